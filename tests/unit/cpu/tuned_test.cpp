// The tuned kernels give the definitions' bits.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "backend/cpu/self_check.h"
#include "backend/matrix.h"
#include "base/memory.h"
#include "base/platform/cpu.h"
#include "support/each_isa.h"
#include "support/errors.h"

namespace lockstep {
namespace {

using Tuned = IsaTest;
LOCKSTEP_FOR_TUNED_ISAS(Tuned);

TEST_P(Tuned, MatmulsAgreeForEveryTypeAndNumberOfTokens) {
  for_each_weight_type([&](size_t index, auto /*layouts*/) {
    const auto type = static_cast<WeightType>(index);
    const size_t most = type == WeightType::kQ4_1 || type == WeightType::kF16 ? kTileTokens : 11;
    for (const auto& [wanted, tokens] : {std::pair<size_t, size_t>(1, 7), {33, most}, {600, 2}}) {
      const size_t inputs = info_of(type).block_values == 256 ? round_up(wanted, 256) : wanted;
      for (const Activations activations : {Activations::kInt8, Activations::kF32}) {
        EXPECT_TRUE(
            KernelComparison(kernels, wanted).matmul_agrees(type, inputs, tokens, activations))
            << info_of(type).name << " with " << inputs << " inputs";
      }
    }
  });
}

// The other tests use this CPU's tuning.
TEST_P(Tuned, AnotherCpusTuningGivesTheSameBits) {
  Tuning other = kernels.tuning;
  other.few_token_prefetch =
      other.few_token_prefetch == CacheLevel::kL1 ? CacheLevel::kL2 : CacheLevel::kL1;
  other.uses_bfloat_dots = !other.uses_bfloat_dots && cpu_features().bfloat_dots;
  const WeightType types[] = {WeightType::kBF16, WeightType::kQ8_0, WeightType::kQ4_0,
                              WeightType::kQ4_K, WeightType::kQ5_K, WeightType::kQ6_K};
  EXPECT_NO_THROW(self_check(kernel_table(GetParam(), other), types, Activations::kBF16));
}

// Each row's bytes are all alike, which reaches the extremes of every type, and each exponent of
// MXFP4. The two 16-bit sums of AVX2 get the same sign, and opposite ones.
TEST_P(Tuned, IntegerSumsDoNotSaturate) {
  std::vector<float> x;
  for (const auto& [first, second] :
       {std::pair(127, 127), {-127, -127}, {127, -127}, {-127, 127}}) {
    for (size_t i = 0; i < 256; ++i) x.push_back(static_cast<float>(i % 4 < 2 ? first : second));
  }
  for_each_weight_type([&]<class Stored, class Panel>(size_t index, Layouts<Stored, Panel>) {
    Matrix matrix{static_cast<WeightType>(index), kPanelRows, 256};
    const Memory memory(matrix.bytes());
    matrix.data = memory.data();
    for (size_t first = 0; first < 256 && is_quantised(matrix.type); first += kPanelRows) {
      for (Panel& block : std::span(memory.data<Panel>(), 256 / Panel::kValues)) {
        for (size_t row = 0; row < kPanelRows; ++row) {
          std::array<uint8_t, sizeof(Stored)> bytes;
          bytes.fill(static_cast<uint8_t>(first + row));
          auto stored = std::bit_cast<Stored>(bytes);
          if constexpr (requires { stored.scales; }) stored.scales[0] = to_half(1);
          if constexpr (requires { stored.set_block_scale(0, Half()); })
            stored.set_block_scale(0, to_half(1));
          if constexpr (requires { stored.minimums; }) stored.minimums[0] = to_half(1);
          if constexpr (requires { stored.tails; }) stored.set_group(0, 1, row % 2 * 15);
          block.set_row(row, stored);
        }
      }
      EXPECT_TRUE(KernelComparison(kernels, 1).matmul_agrees(matrix, x, Activations::kInt8))
          << info_of(matrix.type).name << " filled with " << first << " and up";
    }
  });
}

TEST_P(Tuned, RowOperationsAgreeForEveryLengthAndMagnitude) {
  for (size_t count = 1; count <= 140; ++count) {
    KernelComparison comparison(kernels, count);
    for (const float magnitude : {1e-39f, 1e-19f, 1e-6f, 1.0f, 100.0f, 1e5f, 1e37f}) {
      ASSERT_EQ(comparison.differing_row_operation(comparison.random_floats(count, magnitude)), "")
          << count << " values of about " << magnitude;
    }
  }
}

TEST_P(Tuned, RowOperationsAgreeOnSpecialValues) {
  KernelComparison comparison(kernels, 1);
  for (const float magnitude : {0.0f, FLT_TRUE_MIN, kSmallestState, kSmallestActivation, 0x1p-25f,
                                60.0f, 65520.0f, FLT_MAX, INFINITY, NAN}) {
    for (const float special : {magnitude, -magnitude}) {
      EXPECT_EQ(comparison.differing_row_operation(std::vector(35, special)), "") << special;
      for (const size_t at : {0, 17, 34}) {
        std::vector<float> x = comparison.random_floats(35, 1);
        x[at] = special;
        EXPECT_EQ(comparison.differing_row_operation(x), "") << special << " at " << at;
      }
    }
  }
  std::vector<float> ties = {127};
  for (int i = -15; i < 16; ++i) ties.push_back(static_cast<float>(i) + 0.5f);
  EXPECT_EQ(comparison.differing_row_operation(ties), "");
}

TEST_P(Tuned, AttentionAgreesForEveryWidthAndRangeOfKeys) {
  uint64_t seed = 0;
  for (const KvType type : {KvType::kF16, KvType::kF32, KvType::kQ8_0, KvType::kInt8}) {
    for (const size_t width : {1, 6, 16, 40, 64, 80, 128, 512, 576}) {
      Random random(++seed);
      std::vector<KeyRange> causal, scattered;
      for (size_t q = 0; q < 13; ++q) {
        causal.push_back({q / 3, 116 + q});
        const size_t begin = random.below(kSegmentKeys + 1);
        scattered.push_back({begin, begin + random.below(kSegmentKeys + 1 - begin) * (q % 5 > 0)});
      }
      KernelComparison comparison(kernels, seed);
      EXPECT_TRUE(comparison.attention_agrees({type, width}, causal)) << "seed " << seed;
      EXPECT_TRUE(comparison.attention_agrees({type, width}, scattered)) << "seed " << seed;
      const KvLayout latent(type, width, KvKind::kLatent);
      EXPECT_TRUE(comparison.attention_agrees(latent, causal)) << "seed " << seed;
      EXPECT_TRUE(comparison.attention_agrees(latent, scattered, 1.5f)) << "seed " << seed;
    }
  }
}

TEST_P(Tuned, RecurrencesAgreeForEveryWidthAndNumberOfTokens) {
  for (const size_t width : {1, 7, 64, 128}) {
    for (const size_t tokens : {1, 2, 3, 32}) {
      KernelComparison comparison(kernels, width + tokens);
      EXPECT_TRUE(comparison.recurrence_agrees(width, tokens, true)) << width << ", " << tokens;
      EXPECT_TRUE(comparison.recurrence_agrees(width, tokens, false)) << width << ", " << tokens;
    }
  }
}

TEST_P(Tuned, TheSelfCheckPassesAndCatchesOneWrongBit) {
  const auto check = [](const KernelTable& table) {
    self_check(table, std::array{WeightType::kBF16, WeightType::kQ4_0}, Activations::kInt8);
  };
  EXPECT_NO_THROW(check(kernels));

  constexpr auto kIndex = static_cast<size_t>(WeightType::kQ4_0);
  KernelTable faulty = kernels;
  faulty.multiply_blocks[kIndex] = [](Panels panels, size_t inputs, const Operand& x, size_t tokens,
                                      float* sums) {
    kernel_table(Isa::kScalar).multiply_blocks[kIndex](panels, inputs, x, tokens, sums);
    if (tokens == 5) sums[70] = std::nextafter(sums[70], INFINITY);
  };
  EXPECT_TRUE(raises(ErrorKind::kNumeric, "Q4_0 kernel", [&] { check(faulty); }));

  faulty = kernels;
  faulty.exp = [](float* x, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] = std::exp(x[i]);
  };
  EXPECT_TRUE(raises(ErrorKind::kNumeric, "exp kernel", [&] { check(faulty); }));
}

TEST(Isa, OneThatTheCpuLacksIsRefused) {
  const Isa absent = cpu_supports(Isa::kNeon) ? Isa::kAvx2 : Isa::kNeon;
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, name_of(absent), [&] { kernel_table(absent); }));
}

}  // namespace
}  // namespace lockstep
