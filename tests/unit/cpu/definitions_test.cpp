// The definitions are right: close to float64 and to the C library, and exact where they can be.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "backend/cpu/isa.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/self_check.h"
#include "base/memory.h"
#include "numerics/maths.h"
#include "numerics/random_weights.h"
#include "numerics/weight_rows.h"

namespace lockstep {
namespace {

TEST(Half, EveryValueSurvivesAndEveryTieGoesToEven) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = bits & 1023;
    const float value = widen(static_cast<Half>(bits));
    ASSERT_EQ(value, std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25));
    ASSERT_EQ(to_half(-value), static_cast<Half>(bits | 0x8000));

    const float tie = value + std::ldexp(1.0f, std::max(exponent, 1) - 26);
    ASSERT_EQ(to_half(std::nextafter(tie, 0.0f)), static_cast<Half>(bits));
    ASSERT_EQ(to_half(tie), static_cast<Half>(bits + bits % 2));
    ASSERT_EQ(to_half(std::nextafter(tie, INFINITY)), static_cast<Half>(bits + 1));
  }
  EXPECT_TRUE(std::isnan(widen(to_half(NAN))));
  EXPECT_EQ(widen(to_half(1e9f)), INFINITY);
}

TEST(Maths, FloatExpIsAccurateWithinItsLimits) {
  for (int i = -60000; i <= 60000; ++i) {
    const float x = static_cast<float>(i) / 1000;
    ASSERT_NEAR(maths::exp(x) / std::exp(static_cast<double>(x)), 1.0, 1.2e-7) << x;
  }
  EXPECT_EQ(maths::exp(0.0f), 1.0f);
  EXPECT_EQ(maths::exp(-60.001f), 0.0f);
  EXPECT_EQ(maths::exp(-INFINITY), 0.0f);
  EXPECT_EQ(maths::exp(INFINITY), maths::exp(60.0f));
  EXPECT_TRUE(std::isnan(maths::exp(NAN)));
}

TEST(Maths, DoubleFunctionsAgreeWithTheCLibrary) {
  Random random(1);
  for (int i = 0; i < 20000; ++i) {
    const double x = random.signed_unit() * 699.0;
    ASSERT_NEAR(maths::exp(x) / std::exp(x), 1.0, 1e-15) << x;
    const double y = i % 2 == 0 ? std::exp(x) : 1 + x * 1e-9;
    ASSERT_NEAR(maths::log(y), std::log(y), std::abs(std::log(y)) * 1e-15) << y;
    const double angle = std::ldexp(random.signed_unit(), i % 29);
    ASSERT_NEAR(maths::sine_cosine(angle).sine, std::sin(angle), 1e-15) << angle;
    ASSERT_NEAR(maths::sine_cosine(angle).cosine, std::cos(angle), 1e-15) << angle;
  }
}

TEST(Activations, RoundTiesToEvenAndReach127) {
  const float x[] = {-127, 0.5f, 1.5f, 2.5f, -0.5f, -3.5f, 126.6f};
  ActivationBlock block;
  kernel_table(Isa::kScalar).quantise(x, 7, &block, 1);
  EXPECT_EQ(std::vector<int>(block.quants, block.quants + 8),
            (std::vector<int>{-127, 0, 2, 2, 0, -4, 127, 0}));
  EXPECT_EQ(block.scale, 1.0f);
}

TEST(Activations, AValueThatIsNotFiniteIsNotHidden) {
  for (const float bad : {NAN, INFINITY}) {
    const float x[] = {1, bad};
    ActivationBlock block;
    kernel_table(Isa::kScalar).quantise(x, 2, &block, 1);
    EXPECT_TRUE(std::isnan(block.scale));
  }
}

TEST(Matrix, PanelsHoldTheFilesValuesAndMultiplyLikeFloat64) {
  constexpr size_t kOutputs = 70;
  constexpr size_t kInputs = 512;
  const KernelTable definitions = kernel_table(Isa::kScalar);
  Random random(2);
  std::vector<float> x = KernelComparison(definitions, 3).random_floats(kInputs, 1);
  std::vector<ActivationBlock> blocks(kInputs / kBlockValues);
  definitions.quantise(x.data(), kInputs, blocks.data(), 1);

  for (size_t index = 0; index < kWeightTypes.size(); ++index) {
    SCOPED_TRACE(kWeightTypes[index].name);
    Matrix matrix{static_cast<WeightType>(index), kOutputs, kInputs};
    EXPECT_EQ(matrix.bytes(), stored_bytes(matrix.type, 128 * kInputs));
    const Memory memory(matrix.bytes());
    matrix.data = memory.data();
    const std::vector<std::byte> stored =
        random_weights(matrix.type, kOutputs * kInputs, 1, random);
    std::vector<const std::byte*> rows(kOutputs);
    for (size_t r = 0; r < kOutputs; ++r) rows[r] = &stored[stored_bytes(matrix.type, r * kInputs)];
    pack_panel(matrix, std::span(rows).first(kPanelRows), matrix.panel(0));
    pack_panel(matrix, std::span(rows).subspan(kPanelRows), matrix.panel(1));

    for (size_t r = 0; r < kOutputs; ++r) {
      std::vector<float> expected(kInputs);
      std::vector<float> found(kInputs);
      decode_row(matrix.type, rows[r], expected);
      const std::byte* panel = matrix.panel(r / kPanelRows);
      read_panel_row(matrix, panel, r % kPanelRows, found.data());
      ASSERT_TRUE(same_bits(found, expected)) << r;
      if (r % 23 != 0) continue;

      double exact = 0;
      double rounded = 0;
      for (size_t i = 0; i < kInputs; ++i) {
        const ActivationBlock& block = blocks[i / kBlockValues];
        exact += double{expected[i]} * x[i];
        rounded += double{expected[i]} * block.scale * block.quants[i % kBlockValues];
      }
      const Operand operand = {x.data(), 0, blocks.data(), 1};
      float sums[kPanelRows];
      definitions.multiply_floats[index]({panel}, kInputs, operand, 1, sums);
      EXPECT_NEAR(sums[r % kPanelRows], exact, 2e-5) << r;
      if (!is_quantised(matrix.type)) continue;
      definitions.multiply_blocks[index]({panel}, kInputs, operand, 1, sums);
      EXPECT_NEAR(sums[r % kPanelRows], rounded, 2e-5) << r;
    }
  }
}

TEST(Matrix, QuantisingStaysWithinAStepAndPadsTheLastBlock) {
  const std::vector<float> values = KernelComparison({}, 4).random_floats(75, 1);
  for (const auto& [type, step] :
       {std::pair(WeightType::kQ8_0, 1.0 / 127), {WeightType::kQ4_0, 1.0 / 8}}) {
    std::vector<std::byte> row(stored_bytes(type, values.size()));
    quantise_row(type, values, row.data());
    std::vector<float> decoded(96);
    decode_row(type, row.data(), decoded);
    for (size_t i = 0; i < 75; ++i) EXPECT_NEAR(decoded[i], values[i], step) << i;
    for (size_t i = 75; i < 96; ++i) EXPECT_EQ(decoded[i], 0) << i;
  }
}

TEST(Rows, NormsAndActivationsAreCloseToFloat64) {
  const KernelTable definitions = kernel_table(Isa::kScalar);
  const std::vector<float> x = KernelComparison({}, 5).random_floats(301, 9);
  const std::vector<float> weight = KernelComparison({}, 6).random_floats(301, 1);
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / 301;
  const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 301;
  std::vector<float> rms(301), layer(301), silu = x, gelu = x;
  definitions.rms_norm(x.data(), weight.data(), 0.5f, 301, rms.data());
  definitions.layer_norm(x.data(), weight.data(), 0.5f, 301, layer.data());
  definitions.activate(Activation::kSilu, silu.data(), 301);
  definitions.activate(Activation::kGelu, gelu.data(), 301);
  for (size_t i = 0; i < 301; ++i) {
    const double v = x[i];
    EXPECT_NEAR(rms[i], v / std::sqrt(mean_square + 0.5) * weight[i], 1e-6);
    EXPECT_NEAR(layer[i], (v - mean) / std::sqrt(mean_square - mean * mean + 0.5) * weight[i],
                1e-6);
    EXPECT_NEAR(silu[i], v / (1 + std::exp(-v)), 2e-6);
    EXPECT_NEAR(
        gelu[i],
        v / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v))),
        2e-6);
  }
}

}  // namespace
}  // namespace lockstep
