// Each back end gives the reference's bits for every operation.
#include <gtest/gtest.h>

#include "backend/conformance/suite.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/projected_pool.h"
#include "support/each_isa.h"
#include "support/protected_backend.h"

namespace lockstep::conformance {
namespace {

using CpuBackend = IsaTest;
LOCKSTEP_FOR_EVERY_ISA(CpuBackend);

TEST_P(CpuBackend, Conforms) {
  for (const Check& check : all_checks()) {
    const size_t threads = 1 + check.name.size() % 3;
    EXPECT_EQ(
        difference(check, *make_cpu_backend(GetParam(), std::make_shared<ThreadPool>(threads))),
        "");
  }
}

// Many threads get strips of panels, larger batches of experts, and experts side by side.
TEST(Conformance, HoldsWithTheWorkCutForManyThreads) {
  for (const Check& check : all_checks())
    EXPECT_EQ(difference(check, *make_cpu_backend(best_isa(), std::make_shared<ProjectedPool>(24))),
              "");
}

// This also shows that the suite itself reads a back end's memory only by downloading it.
TEST(Conformance, ReachesEveryOperation) {
  std::set<size_t> operations;
  for (const Check& check : all_checks()) {
    ProtectedBackend backend(make_cpu_backend(best_isa(), std::make_shared<ThreadPool>(1)));
    Trial trial(backend, 1);
    check.run(trial);
    operations.merge(trial.operations_run);
  }
  EXPECT_EQ(operations.size(), std::variant_size_v<Operation>);
}

class OneWeight final : public RowSource {
 public:
  explicit OneWeight(float weight) : weight_(weight) {}
  PanelRows read(size_t /*panel*/, std::vector<std::byte>& /*scratch*/) const override {
    return {{reinterpret_cast<const std::byte*>(&weight_)}, 1};
  }

 private:
  float weight_;
};

// A GPU's check at start-up runs many short-lived matrices on one back end.
TEST(PanelsFromFiles, AreNotTakenForThoseOfAnEarlierSourceAtTheSameAddress) {
  const auto backend = make_cpu_backend(best_isa(), std::make_shared<ThreadPool>(1));
  backend->reserve(1, 1);
  std::optional<OneWeight> source;
  for (const float weight : {2.0f, 3.0f}) {
    const Linear linear = {{.outputs = 1, .inputs = 1, .source = &source.emplace(weight)}};
    float input = 1;
    float output = 0;
    backend->project({&input, 1, 1, 1}, nullptr, {{&linear, {&output, 1, 1, 1}}});
    EXPECT_EQ(output, weight);
  }
}

// It fuses a multiplication and an addition that the definition rounds apart.
class FusingBackend final : public HostBackend {
 public:
  void reserve(size_t /*rows*/, size_t /*inputs*/) override {}
  void poison_scratch() override {}
  void pack(std::span<const PanelRef> panels) override { reference_->pack(panels); }

 private:
  void compute(const Operation& operation) override {
    const auto* blend = std::get_if<op::Blend>(&operation);
    if (blend == nullptr) return reference_->run(operation);
    for (size_t row = 0; row < blend->x.count; ++row) {
      for (size_t i = 0; i < blend->x.width; ++i)
        blend->x[row][i] =
            std::fma(blend->x[row][i], blend->x_scale, blend->y[row][i] * blend->y_scale);
    }
  }

  std::shared_ptr<Backend> reference_ = make_reference_backend();
};

TEST(Conformance, CatchesOneRoundingThatDiffers) {
  FusingBackend backend;
  std::string differences;
  for (const Check& check : row_checks()) differences += difference(check, backend);
  EXPECT_NE(differences.find("elementwise"), std::string::npos);
  EXPECT_EQ(differences.find("norms"), std::string::npos);
}

TEST(ProtectedBackendDeathTest, StopsAReadFromOutside) {
  ProtectedBackend backend(make_reference_backend());
  const Buffer buffer = backend.allocate(1, Memory::Pages::kSmall);
  EXPECT_DEATH(std::exit(*reinterpret_cast<volatile char*>(buffer.get()) * 0), "");
}

}  // namespace
}  // namespace lockstep::conformance
