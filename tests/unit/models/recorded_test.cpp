// Each weight and KV type is close to a plain float64 forward pass, and has a recorded hash that
// every instruction set and compiler must reproduce. A change that moves one of these hashes must
// raise kNumericsVersion.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "support/each_isa.h"
#include "support/encoder_hashes.h"
#include "support/protected_backend.h"
#include "support/recorded_hashes.h"
#include "support/tiny_model.h"

namespace lockstep {
namespace {

// Qwen3 or GPT-2, a token at a time, with the C library's maths.
class Reference {
 public:
  using Vector = std::vector<double>;

  Reference(const TinyCheckpoint& tiny, Activations activations)
      : tiny_(tiny),
        shape_(tiny.shape),
        is_gpt2_(shape_.architecture == "gpt2"),
        rounds_(is_quantised(shape_.type) && activations == Activations::kInt8) {}

  Vector next_logits(TokenId token) {
    Vector x = row("token_embd.weight", index_of(token));
    if (is_gpt2_) add(x, row("position_embd.weight", position_));
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      add(x, linear(block + "attn_output", attention(block, norm(block + "attn_norm", x))));
      add(x, linear(block + "ffn_down", activations(block, norm(block + "ffn_norm", x))));
    }
    ++position_;
    return linear("token_embd", norm("output_norm", x));
  }

 private:
  [[nodiscard]] Vector row(const std::string& name, size_t index) const {
    const float* values = &tiny_.values.at(name)[index * shape_.width];
    return {values, values + shape_.width};
  }

  template <class Addend>
  static void add(Vector& x, const Addend& y) {
    for (size_t i = 0; i < x.size(); ++i) x[i] += y[i];
  }

  [[nodiscard]] Vector biased(const std::string& name, Vector x) const {
    if (tiny_.values.contains(name + ".bias")) add(x, tiny_.values.at(name + ".bias"));
    return x;
  }

  static double dot(const double* x, const float* y, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; ++i) sum += x[i] * y[i];
    return sum;
  }

  // Quantised weights meet activations that are rounded to int8, in blocks of 32.
  static void round_to_int8(Vector& x) {
    for (size_t first = 0; first < x.size(); first += 32) {
      const std::span<double> block(&x[first], 32);
      double step = 0;
      for (const double value : block) step = std::max(step, std::abs(value) / 127);
      for (double& value : block) value = step > 0 ? std::nearbyint(value / step) * step : 0;
    }
  }

  [[nodiscard]] Vector linear(const std::string& name, Vector x) const {
    if (rounds_) round_to_int8(x);
    const std::vector<float>& weights = tiny_.values.at(name + ".weight");
    Vector y(weights.size() / x.size());
    for (size_t o = 0; o < y.size(); ++o) y[o] = dot(x.data(), &weights[o * x.size()], x.size());
    return biased(name, y);
  }

  [[nodiscard]] Vector norm(const std::string& name, Vector x) const {
    const auto count = static_cast<double>(x.size());
    if (is_gpt2_) add(x, Vector(x.size(), -std::accumulate(x.begin(), x.end(), 0.0) / count));
    const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count;
    const double root = std::sqrt(mean_square + (is_gpt2_ ? 1e-5 : kTinyEpsilon));
    const std::vector<float>& weights = tiny_.values.at(name + ".weight");
    for (size_t i = 0; i < x.size(); ++i) x[i] *= weights[i] / root;
    return biased(name, x);
  }

  [[nodiscard]] Vector activations(const std::string& block, const Vector& x) const {
    Vector up = linear(block + "ffn_up", x);
    const Vector gate = is_gpt2_ ? up : linear(block + "ffn_gate", x);
    for (size_t i = 0; i < up.size(); ++i) {
      const double g = gate[i];
      up[i] *=
          is_gpt2_
              ? (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (g + 0.044715 * g * g * g))) / 2
              : g / (1 + std::exp(-g));
    }
    return up;
  }

  // The heads of the queries, keys or values: part 0, 1 or 2.
  [[nodiscard]] std::vector<Vector> heads(const std::string& block, const Vector& x,
                                          size_t part) const {
    const std::string name = block + "attn_" + (is_gpt2_ ? "qkv" : std::string(1, "qkv"[part]));
    const Vector all = linear(name, x);
    const size_t width = shape_.head_width;
    std::vector<Vector> result;
    for (size_t h = 0; h < (part == 0 ? shape_.heads : shape_.kv_heads); ++h) {
      const double* first = &all[(is_gpt2_ ? part * shape_.width : 0) + h * width];
      Vector& head = result.emplace_back(first, first + width);
      if (is_gpt2_ || part == 2) continue;
      const Vector normed = norm(name + "_norm", head);
      for (size_t i = 0, j = width / 2; j < width; ++i, ++j) {
        const double angle =
            static_cast<double>(position_) *
            std::pow(kTinyRotaryBase, -2.0 * static_cast<double>(i) / static_cast<double>(width));
        head[i] = normed[i] * std::cos(angle) - normed[j] * std::sin(angle);
        head[j] = normed[j] * std::cos(angle) + normed[i] * std::sin(angle);
      }
    }
    return result;
  }

  Vector attention(const std::string& block, const Vector& x) {
    auto& history = history_[block];
    history.emplace_back(heads(block, x, 1), heads(block, x, 2));
    const std::vector<Vector> queries = heads(block, x, 0);
    Vector outputs;
    for (size_t h = 0; h < shape_.heads; ++h) {
      const size_t kv_head = h / (shape_.heads / shape_.kv_heads);
      Vector sums(shape_.head_width);
      double total = 0;
      for (const auto& [keys, values] : history) {
        const double score =
            std::inner_product(queries[h].begin(), queries[h].end(), keys[kv_head].begin(), 0.0);
        const double weight = std::exp(score / std::sqrt(shape_.head_width));
        total += weight;
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values[kv_head][i];
      }
      for (const double sum : sums) outputs.push_back(sum / total);
    }
    return outputs;
  }

  const TinyCheckpoint& tiny_;
  const TinyShape& shape_;
  bool is_gpt2_;
  bool rounds_;
  size_t position_ = 0;
  std::map<std::string, std::vector<std::pair<std::vector<Vector>, std::vector<Vector>>>> history_;
};

TEST(RecordedLogits, AreCloseToFloat64) {
  for (const Recording& recording : recordings()) {
    const TinyCheckpoint tiny(recording.shape);
    const std::vector<TokenId> tokens = random_tokens(recording.tokens, 1);
    const std::vector<float> found = TinyRunner(tiny, recording.options).logits(tokens);
    Reference reference(tiny, recording.options.activations);
    double largest = 0;
    double error = 0;
    size_t at = 0;
    for (const TokenId token : tokens) {
      for (const double expected : reference.next_logits(token)) {
        largest = std::max(largest, std::abs(expected));
        error = std::max(error, std::abs(found[at++] - expected));
      }
    }
    EXPECT_LT(error / largest, recording.tolerance) << recording.name;
  }
}

using RecordedHashes = IsaTest;
LOCKSTEP_FOR_EVERY_ISA(RecordedHashes);

TEST_P(RecordedHashes, AreReproduced) {
  for (const Recording& recording : recordings()) {
    TinyRunner runner(TinyCheckpoint(recording.shape), recording.options, {GetParam(), 2, 11});
    const uint64_t hash = hash_of(runner.logits(random_tokens(recording.tokens, 1)));
    EXPECT_EQ(hash, recording.hash) << recording.name << " gives 0x" << std::hex << hash;
  }
}

// This checkpoint is compared with its reference in tests/python.
TEST_P(RecordedHashes, OfPackedIntegersAreReproduced) {
  const Checkpoint checkpoint = open_checkpoint(LOCKSTEP_FIXTURES "/int4/gptq-asymmetric");
  const uint64_t hash =
      hash_of(TinyRunner(checkpoint, {}, {GetParam(), 2, 11}).logits(random_tokens(12, 1)));
  EXPECT_EQ(hash, kPackedIntegersHash) << "gives 0x" << std::hex << hash;
}

// These families are compared with their references in tests/python.
TEST_P(RecordedHashes, OfHybridAndWindowedModelsAreReproduced) {
  for (const TinyFamily& family : tiny_families()) {
    TinyRunner runner(TinyCheckpoint(family.shape), {.kv = family.kv}, {GetParam(), 2, 11});
    const uint64_t hash = hash_of(runner.logits(random_tokens(kFamilyHashTokens, 1)));
    EXPECT_EQ(hash, family_hash(family.name)) << family.name << " gives 0x" << std::hex << hash;
  }
}

TEST_P(RecordedHashes, OfArchitecturesAreReproduced) {
  for (const ArchitectureHash& recorded : architecture_hashes()) {
    const uint64_t hash = recorded.compute({GetParam(), 2, 11});
    EXPECT_EQ(hash, recorded.hash) << recorded.fixture << " gives 0x" << std::hex << hash;
  }
}

TEST_P(RecordedHashes, OfEncodersAreReproduced) {
  for (const EncoderHash& recorded : encoder_hashes()) {
    const uint64_t hash = recorded.compute({GetParam(), 2});
    EXPECT_EQ(hash, recorded.hash) << recorded.fixture << " gives 0x" << std::hex << hash;
  }
}

// Each device's memory is unreadable while another works.
TEST(SeveralDevices, GiveEveryHash) {
  const auto device = [] {
    return std::make_shared<ProtectedBackend>(
        make_cpu_backend(best_isa(), std::make_shared<ThreadPool>(1)));
  };
  const auto three = [&]() -> Conditions {
    return {.chunk = 11, .backend = device(), .further_backends = {device(), device()}};
  };
  for (const EncoderHash& recorded : encoder_hashes())
    EXPECT_EQ(recorded.compute(three()), recorded.hash) << recorded.fixture;
  for (const ArchitectureHash& recorded : architecture_hashes())
    EXPECT_EQ(recorded.compute(three()), recorded.hash) << recorded.fixture;
  for (const TinyFamily& family : tiny_families()) {
    TinyRunner runner(TinyCheckpoint(family.shape), {.kv = family.kv}, three());
    EXPECT_GT(runner.model.weights->resident_bytes_on(1), 0) << family.name;
    EXPECT_EQ(hash_of(runner.logits(random_tokens(kFamilyHashTokens, 1))), family_hash(family.name))
        << family.name;
  }
}

TEST(ReferenceBackend, GivesEveryHash) {
  const Conditions conditions = {.chunk = 11, .backend = make_reference_backend()};
  for (const EncoderHash& recorded : encoder_hashes())
    EXPECT_EQ(recorded.compute(conditions), recorded.hash) << recorded.fixture;
  for (const ArchitectureHash& recorded : architecture_hashes())
    EXPECT_EQ(recorded.compute(conditions), recorded.hash) << recorded.fixture;
  for (const Recording& recording : recordings()) {
    TinyRunner runner(TinyCheckpoint(recording.shape), recording.options, conditions);
    EXPECT_EQ(hash_of(runner.logits(random_tokens(recording.tokens, 1))), recording.hash)
        << recording.name;
  }
  for (const TinyFamily& family : tiny_families()) {
    TinyRunner runner(TinyCheckpoint(family.shape), {.kv = family.kv}, conditions);
    EXPECT_EQ(hash_of(runner.logits(random_tokens(kFamilyHashTokens, 1))), family_hash(family.name))
        << family.name;
  }
}

}  // namespace
}  // namespace lockstep
