// Quantised activations, and the way from a weight type to its layouts.
#pragma once

#include "numerics/blocks/codebook_blocks.h"
#include "numerics/blocks/fp8_block.h"
#include "numerics/blocks/nvfp4_block.h"
#include "numerics/blocks/small_blocks.h"
#include "numerics/blocks/strips.h"
#include "numerics/blocks/super_blocks.h"
#include "numerics/constants.h"
#include "numerics/weight_type.h"

namespace lockstep {

// 32 activations of one token: value i is scale * quants[i].
struct alignas(64) ActivationBlock {
  int8_t quants[kBlockValues];
  float scale;
  float scaled_sum;  // scale * the sum of the quants
  // Tuned kernels multiply by weights plus a zero point. These are the sums of quants that take it
  // out again, in a form that belongs to the instruction set.
  int32_t less_8;
  int32_t less_16;
  int32_t less_128;
  int32_t halves_less_32[2];
};

// Names a weight type's two layouts, for `visit_weight_type`.
template <class Stored, class Panel>
struct Layouts {
  static_assert(sizeof(Panel) == kPanelRows * sizeof(Stored));
};

template <class T>
using FloatLayouts = Layouts<FloatBlock<T, 1>, FloatBlock<T, kPanelRows>>;
template <template <size_t> class Block>
using QuantisedLayouts = Layouts<Block<1>, Block<kPanelRows>>;
template <template <size_t> class Block>
using SuperLayouts = Layouts<Block<1>, Strips<Block>>;
template <size_t kInputs, class Top>
using Int4Layouts = Layouts<Int4Block<kInputs, Top, 1>, Int4Block<kInputs, Top, kPanelRows>>;
template <size_t kInputs>
using Fp8Layouts = Layouts<Fp8Block<kInputs, 1>, Fp8Block<kInputs, kPanelRows>>;

template <class Visitor>
constexpr void visit_weight_type(WeightType type, const Visitor& visit) {
  switch (type) {
    case WeightType::kF32:
      return visit(FloatLayouts<float>());
    case WeightType::kF16:
      return visit(FloatLayouts<Half>());
    case WeightType::kBF16:
      return visit(FloatLayouts<BFloat>());
    case WeightType::kQ8_0:
      return visit(QuantisedLayouts<Q8_0Block>());
    case WeightType::kQ4_0:
      return visit(QuantisedLayouts<Q4_0Block>());
    case WeightType::kQ4_1:
      return visit(QuantisedLayouts<Q4_1Block>());
    case WeightType::kQ5_0:
      return visit(QuantisedLayouts<Q5_0Block>());
    case WeightType::kQ5_1:
      return visit(QuantisedLayouts<Q5_1Block>());
    case WeightType::kQ2_K:
      return visit(SuperLayouts<Q2_KBlock>());
    case WeightType::kQ3_K:
      return visit(SuperLayouts<Q3_KBlock>());
    case WeightType::kQ4_K:
      return visit(SuperLayouts<Q4_KBlock>());
    case WeightType::kQ5_K:
      return visit(SuperLayouts<Q5_KBlock>());
    case WeightType::kQ6_K:
      return visit(SuperLayouts<Q6_KBlock>());
    case WeightType::kIQ4_NL:
      return visit(QuantisedLayouts<IQ4_NLBlock>());
    case WeightType::kIQ4_XS:
      return visit(SuperLayouts<IQ4_XSBlock>());
    case WeightType::kMXFP4:
      return visit(QuantisedLayouts<MXFP4Block>());
    case WeightType::kNVFP4:
      return visit(QuantisedLayouts<NVFP4Block>());
    case WeightType::kIQ3_S:
      return visit(SuperLayouts<IQ3_SBlock>());
    case WeightType::kIQ3_XXS:
      return visit(SuperLayouts<IQ3_XXSBlock>());
    case WeightType::kIQ2_S:
      return visit(SuperLayouts<IQ2_SBlock>());
    case WeightType::kIQ2_XS:
      return visit(SuperLayouts<IQ2_XSBlock>());
    case WeightType::kIQ2_XXS:
      return visit(SuperLayouts<IQ2_XXSBlock>());
    case WeightType::kIQ1_S:
      return visit(SuperLayouts<IQ1_SBlock>());
    case WeightType::kIQ1_M:
      return visit(SuperLayouts<IQ1_MBlock>());
    case WeightType::kInt4By32:
      return visit(Int4Layouts<32, BFloat>());
    case WeightType::kInt4By64:
      return visit(Int4Layouts<64, BFloat>());
    case WeightType::kInt4By128:
      return visit(Int4Layouts<128, BFloat>());
    case WeightType::kInt4Wide:
      return visit(Int4Layouts<32, float>());
    case WeightType::kFp8By32:
      return visit(Fp8Layouts<32>());
    case WeightType::kFp8By128:
      return visit(Fp8Layouts<128>());
  }
}

// Calls `visit(the type's index, its layouts)` for each type.
template <class Visitor>
void for_each_weight_type(const Visitor& visit) {
  for (size_t index = 0; index < kWeightTypes.size(); ++index) {
    visit_weight_type(static_cast<WeightType>(index), [&](auto layouts) { visit(index, layouts); });
  }
}

}  // namespace lockstep
