// Checks the CUDA back end on a real GPU, and prints a row of a table for each result.
//
//   gpu_check conformance | hashes | two-gpus | ceilings | TYPE...
//
// A weight type, such as Q4_0, is timed on a 7B shape, whose logits are also compared with the
// CPU's.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "backend/conformance/suite.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/split_backend.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "gpu/shaped_model.h"
#include "support/encoder_hashes.h"
#include "support/recorded_hashes.h"
#include "support/tower_hash.h"

namespace lockstep {
namespace {

class GpuCheck {
 public:
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  void run(std::string_view name) {
    if (name == "conformance") return check_conformance();
    if (name == "hashes") return check_hashes();
    if (name == "two-gpus") return check_two_gpus();
    if (name == "ceilings") return print_ceilings();
    const auto* type = std::ranges::find(kWeightTypes, name, &WeightTypeInfo::name);
    if (type == kWeightTypes.end()) throw std::invalid_argument("there is no such check");
    time_shaped_model(static_cast<WeightType>(type - kWeightTypes.begin()));
  }

 private:
  static void print_row(std::string_view name, std::string_view result) {
    fmt::print("{:<44}{}\n", name, result);
    std::fflush(stdout);
  }
  void print_count(std::string_view name, size_t passed, size_t all) {
    print_row(name, fmt::format("{} of {} equal", passed, all));
    has_failed_ |= passed != all;
  }

  [[nodiscard]] std::shared_ptr<Backend> backend_on(std::shared_ptr<cuda::Device> device) const {
    return make_split_backend(make_cuda_backend(std::move(device), pool_),
                              make_cpu_backend(best_isa(), pool_));
  }
  [[nodiscard]] std::shared_ptr<Backend> new_backend() const { return backend_on(device_); }

  void check_conformance() {
    const std::vector<conformance::Check> checks = conformance::all_checks();
    size_t passed = 0;
    for (const conformance::Check& check : checks) {
      const std::string difference = conformance::difference(check, *new_backend());
      difference.empty() ? void(++passed) : print_row("DIFFERS", difference);
    }
    print_count("conformance checks", passed, checks.size());
  }

  // Chunks of one token run as graphs, and the larger ones reach each matmul kernel.
  void check_hashes() {
    std::vector<Recording> all = recordings();
    for (const TinyFamily& family : tiny_families())
      all.push_back({family.name,
                     family.shape,
                     {.kv = family.kv},
                     kFamilyHashTokens,
                     0,
                     family_hash(family.name)});
    size_t passed = 0;
    size_t runs = 0;
    for (const Recording& recording : all) {
      const TinyCheckpoint tiny(recording.shape);
      for (const size_t chunk : {1, 11, 64}) {
        TinyRunner runner(tiny, recording.options, {.chunk = chunk, .backend = new_backend()});
        const bool is_same =
            hash_of(runner.logits(random_tokens(recording.tokens, 1))) == recording.hash;
        is_same ? void(++passed)
                : print_row("DIFFERS", fmt::format("{} in chunks of {}", recording.name, chunk));
        ++runs;
      }
    }
    for (const ArchitectureHash& recorded : architecture_hashes()) {
      for (const size_t chunk : {1, 11, 64}) {
        recorded.compute({.chunk = chunk, .backend = new_backend()}) == recorded.hash
            ? void(++passed)
            : print_row("DIFFERS", fmt::format("{} in chunks of {}", recorded.fixture, chunk));
        ++runs;
      }
    }
    for (const EncoderHash& recorded : encoder_hashes()) {
      recorded.compute({.backend = new_backend()}) == recorded.hash
          ? void(++passed)
          : print_row("DIFFERS", recorded.fixture);
      ++runs;
    }
    print_count("recorded hashes, in chunks of 1, 11 and 64", passed, runs);
    print_count("a vision tower's hash",
                hash_of(TinyTower(new_backend()).rows()) == kTowerHash ? 1 : 0, 1);
  }

  // Without a second GPU, the first is opened again, which gives it a stream of its own.
  void check_two_gpus() {
    std::shared_ptr<cuda::Device> second;
    std::string_view name = "architectures' hashes on two GPUs";
    try {
      second = open_cuda_device(1);
    } catch (const Error&) {
      second = open_cuda_device(0);
      name = "architectures' hashes on one GPU, as two";
    }
    size_t passed = 0;
    for (const ArchitectureHash& recorded : architecture_hashes()) {
      const Conditions conditions = {
          .chunk = 3, .backend = new_backend(), .further_backends = {backend_on(second)}};
      recorded.compute(conditions) == recorded.hash ? void(++passed)
                                                    : print_row("DIFFERS", recorded.fixture);
    }
    print_count(name, passed, architecture_hashes().size());
  }

  const Work& ceilings() {
    if (ceilings_.bytes == 0) ceilings_ = measure_cuda_ceilings(device_);
    return ceilings_;
  }

  void print_ceilings() {
    print_row("device", device_->properties().name);
    print_row("ceiling: reads", fmt::format("{:.0f} GB/s", ceilings().bytes / 1e9));
    print_row("ceiling: int8 multiply-adds by mma",
              fmt::format("{:.0f} T/s", ceilings().int8_multiply_adds / 1e12));
    print_row("ceiling: float32 multiply-adds",
              fmt::format("{:.1f} T/s", ceilings().float_multiply_adds / 1e12));
  }

  // A loaded model, and the time that its steps take.
  struct Timed {
    Timed(const Checkpoint& checkpoint, std::shared_ptr<Backend> backend)
        : model(plan_model(checkpoint, {}, std::move(backend))),
          pools(model.state, model.backend()),
          runner(model, kPrompt) {
      model.weights->load({});
    }

    // Each sequence gets `rows` more tokens, and logits for the last, which go into `hash`.
    double step(std::deque<Sequence>& sequences, size_t rows) {
      std::vector<Span> spans;
      spans.reserve(sequences.size());
      for (Sequence& sequence : sequences)
        spans.push_back({&sequence, sequence.end(),
                         std::span(tokens).subspan(sequence.end().index % 16, rows), 1});
      std::vector<float> logits;
      const Stopwatch stopwatch;
      runner.forward(spans, [&](const LogitsRow& row) {
        logits.assign(row.checked().begin(), row.checked().end());
      });
      const double seconds = stopwatch.seconds();
      hash = hash_of(logits, hash);
      return seconds;
    }

    // The median, in tokens a second, of `steps` steps that follow `depth` tokens.
    double speed(size_t sequence_count, size_t depth, size_t rows, size_t steps) {
      std::deque<Sequence> sequences;
      std::vector<double> seconds;
      for (size_t i = 0; i < steps; ++i) {
        // Each prompt starts again, while decoding goes on.
        if (rows > 1 || i == 0) {
          sequences.clear();
          while (sequences.size() < sequence_count) sequences.emplace_back(pools);
          for (size_t done = 0; done < depth; done += kPrompt) step(sequences, kPrompt);
        }
        seconds.push_back(step(sequences, rows));
      }
      std::sort(seconds.begin(), seconds.end());
      return static_cast<double>(sequence_count * rows) / seconds[steps / 2];
    }

    uint64_t hash_of_a_short_run() {
      hash = 0;
      std::deque<Sequence> sequences;
      sequences.emplace_back(pools);
      for (const size_t rows : {70, 12, 3, 1, 1, 1, 1}) step(sequences, rows);
      return hash;
    }

    Model model;
    StatePools pools;
    Runner runner;
    std::vector<TokenId> tokens = random_tokens(kPrompt + 16, 1);
    uint64_t hash = 0;
  };

  void time_shaped_model(WeightType type) {
    const TempFolder folder;
    const Checkpoint checkpoint = shaped_checkpoint(folder, type);
    const std::string name = fmt::format("7B {}: ", info_of(type).name);
    const double bandwidth = ceilings().bytes;
    Timed gpu(checkpoint, new_backend());
    const auto print_decoding = [&](std::string_view what, size_t sequences, size_t depth) {
      constexpr size_t kSteps = 128;
      const double speed = gpu.speed(sequences, depth, 1, kSteps);
      const StateLayout& state = gpu.model.state;
      const size_t bytes = gpu.model.weights->resident_bytes() +
                           sequences * state.pages_for(depth + kSteps / 2) * state.page_bytes;
      print_row(name + std::string(what),
                fmt::format("{:.0f} tokens/s, {:.0f}% of the reads", speed,
                            100 * speed / static_cast<double>(sequences) *
                                static_cast<double>(bytes) / bandwidth));
    };
    print_row(name + "prefill 512", fmt::format("{:.0f} tokens/s", gpu.speed(1, 0, kPrompt, 7)));
    print_decoding("decode", 1, 0);
    if (type == WeightType::kQ4_0) {
      print_row(name + "prefill 512 at depth 4,096",
                fmt::format("{:.0f} tokens/s", gpu.speed(1, 4096, kPrompt, 1)));
      print_decoding("decode at depth 4,096", 1, 4096);
      print_decoding("decode 4 sequences", 4, 0);
      print_decoding("decode 16 sequences", 16, 0);
    }
    const uint64_t on_cpu =
        Timed(checkpoint, make_cpu_backend(best_isa(), pool_)).hash_of_a_short_run();
    print_count(name + "logits against the CPU's", gpu.hash_of_a_short_run() == on_cpu ? 1 : 0, 1);
  }

  static constexpr size_t kPrompt = 512;

  std::shared_ptr<cuda::Device> device_ = open_cuda_device(0);
  std::shared_ptr<ThreadPool> pool_ = std::make_shared<ThreadPool>(available_cores());
  Work ceilings_;
  bool has_failed_ = false;
};

}  // namespace
}  // namespace lockstep

int main(int count, char** words) try {
  lockstep::GpuCheck check;
  for (int i = 1; i < count; ++i) check.run(words[i]);
  return check.has_failed() ? 1 : 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu_check: {}\n", error.what());
  return 1;
}
