// The tuned kernels give the definitions' bits.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "kernels/matrix.h"
#include "kernels/self_check.h"
#include "support/each_isa.h"
#include "support/errors.h"

namespace lockstep {
namespace {

using Tuned = IsaTest;
LOCKSTEP_FOR_TUNED_ISAS(Tuned);

TEST_P(Tuned, MatmulsAgreeForEveryTypeAndNumberOfTokens) {
  for (size_t index = 0; index < kWeightTypes.size(); ++index) {
    const auto type = static_cast<WeightType>(index);
    for (const size_t wanted : {1, 33, 256, 600}) {
      const size_t inputs = type == WeightType::kQ6_K ? round_up(wanted, 256) : wanted;
      EXPECT_TRUE(KernelComparison(kernels, wanted).matmul_agrees(type, inputs, 17))
          << info_of(type).name << " with " << inputs << " inputs";
    }
  }
}

TEST_P(Tuned, IntegerSumsDoNotSaturate) {
  const KernelTable definitions = kernel_table(Isa::kScalar);
  for (const WeightType type : {WeightType::kQ8_0, WeightType::kQ4_0, WeightType::kQ6_K}) {
    for (const int byte : {0x00, 0x7F, 0x80, 0xFF}) {
      Matrix matrix{type, kPanelRows, 256};
      const Memory memory(matrix.bytes());
      std::memset(memory.data(), byte, matrix.bytes());
      visit_weight_type(type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
        if constexpr (Panel::kValues > 1) {
          for (Panel& block : std::span(memory.data<Panel>(), 256 / Panel::kValues)) {
            std::fill_n(block.scales, kPanelRows, to_half(1));
          }
        }
      });
      std::vector<float> x(256, 127);
      x.resize(512, -127);
      ActivationBlock blocks[16];
      definitions.quantise(x.data(), 512, blocks);
      std::vector<float> expected(2 * kPanelRows), found(2 * kPanelRows);
      const Operand operand = {.blocks = blocks, .block_stride = 8};
      definitions.multiply[static_cast<size_t>(type)](memory.data(), 256, operand, 2,
                                                      expected.data());
      kernels.multiply[static_cast<size_t>(type)](memory.data(), 256, operand, 2, found.data());
      EXPECT_EQ(found, expected) << info_of(type).name << " filled with " << byte;
    }
  }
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
  for (const KvType type : {KvType::kF16, KvType::kF32, KvType::kQ8_0}) {
    for (const size_t width : {1, 6, 16, 40, 64, 80, 128, 512}) {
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
  EXPECT_NO_THROW(self_check(kernels));

  constexpr auto kIndex = static_cast<size_t>(WeightType::kQ4_0);
  KernelTable faulty = kernels;
  faulty.multiply[kIndex] = [](const std::byte* panel, size_t inputs, const Operand& x,
                               size_t tokens, float* sums) {
    kernel_table(Isa::kScalar).multiply[kIndex](panel, inputs, x, tokens, sums);
    if (tokens == 5) sums[70] = std::nextafter(sums[70], INFINITY);
  };
  EXPECT_TRUE(raises(ErrorKind::kNumeric, "Q4_0 kernel", [&] { self_check(faulty); }));

  faulty = kernels;
  faulty.exp = [](float* x, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] = std::exp(x[i]);
  };
  EXPECT_TRUE(raises(ErrorKind::kNumeric, "exp kernel", [&] { self_check(faulty); }));
}

TEST(Isa, OneThatTheCpuLacksIsRefused) {
  const Isa absent = cpu_supports(Isa::kNeon) ? Isa::kAvx2 : Isa::kNeon;
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, name_of(absent), [&] { kernel_table(absent); }));
}

}  // namespace
}  // namespace lockstep
