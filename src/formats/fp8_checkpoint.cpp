#include "formats/fp8_checkpoint.h"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/integers.h"
#include "base/message_text.h"
#include "formats/fp8_tensor.h"
#include "formats/scheme_section.h"

namespace lockstep {
namespace {

using Fp8BlockShape = std::pair<size_t, size_t>;  // the rows and the columns that share a scale
// All the blocks that the settings allow. The shape of a tensor's scales tells which one it has.
using Fp8Scheme = std::set<Fp8BlockShape>;

constexpr Fp8BlockShape kPerTensor = {SIZE_MAX, SIZE_MAX};  // cut to the size of each tensor
constexpr Fp8BlockShape kPerChannel = {1, SIZE_MAX};
constexpr size_t kMostBlockShapes = 16;

// The setting has the rows and the columns, or with `extents` of 1 only the columns.
Fp8BlockShape read_block_shape(const SchemeSection& section, const std::string& key,
                               size_t extents) {
  const std::span<const int64_t> sizes = section.values.integers(section.prefix + key);
  if (sizes.size() != extents || sizes.front() < 1 || sizes.back() < 1 || sizes.back() % 32 != 0)
    section.refuse(key, fmt::format("[{}]", excerpt(list_text(sizes))), "multiples of 32 columns");
  return {extents == 2 ? static_cast<size_t>(sizes[0]) : 1, static_cast<size_t>(sizes.back())};
}

Fp8Scheme read_fp8_method(const SchemeSection& section) {
  section.require("fmt", "e4m3");
  section.require("expert_dtype", "fp8");
  if (section.values.contains(section.prefix + "weight_block_size"))
    return {read_block_shape(section, "weight_block_size", 2)};
  // A null there means one scale for a tensor, and no setting at all means the usual blocks.
  return {kPerTensor, kPerChannel, {128, 128}};
}

Fp8Scheme read_float_quantized(const SchemeSection& section) {
  section.require_absent("transform_config", "weights without rotations");
  Fp8Scheme scheme;
  for (const std::string& group : section.groups_of("config_groups")) {
    const SchemeSection weights = {section.values, section.prefix + group + ".weights."};
    weights.require("type", "float");
    const int64_t bits = section.values.integer(weights.prefix + "num_bits").value_or(8);
    if (bits != 8) weights.refuse("num_bits", std::to_string(bits), "floats of eight bits");
    const std::string strategy = weights.word("strategy", "tensor");
    if (strategy == "tensor" || strategy == "channel") {
      scheme.insert(strategy == "tensor" ? kPerTensor : kPerChannel);
    } else if (strategy == "block" || strategy == "group") {
      scheme.insert(strategy == "block" ? read_block_shape(weights, "block_structure", 2)
                                        : read_block_shape(weights, "group_size", 1));
    } else {
      weights.refuse("strategy", excerpt(strategy), "tensor, channel, block and group");
    }
  }
  if (scheme.empty() || scheme.size() > kMostBlockShapes) {
    section.refuse("config_groups", fmt::format("for {} shapes of block", scheme.size()),
                   fmt::format("from 1 to {}", kMostBlockShapes));
  }
  return scheme;
}

std::optional<Fp8Scheme> read_fp8_scheme(const Metadata& config) {
  for (const char* prefix : {"quantization_config.", "text_config.quantization_config."}) {
    const SchemeSection section = {config, prefix};
    const std::string method = section.word("quant_method", "");
    if (method == "fp8") return read_fp8_method(section);
    if (method == "compressed-tensors") {
      const std::string format = section.word("format", "");  // older writers gave the second
      if (format == "float-quantized" || format == "naive-quantized")
        return read_float_quantized(section);
    }
    if (!method.empty()) break;
  }
  return std::nullopt;
}

// Whatever their name, the scales multiply. The shards of a table may share theirs.
TensorMap::iterator find_fp8_scales(const std::string& name, TensorMap& tensors) {
  const std::string table = name.substr(0, name.rfind(".shard_")) + ".weight_scale";
  for (const std::string& candidate : {name + "_scale_inv", name + "_scale", table}) {
    if (const auto found = tensors.find(candidate); found != tensors.end()) return found;
  }
  fail(ErrorKind::kCorrupt, "tensor {} is FP8, but its scales, {}, are missing", excerpt(name),
       excerpt(name + "_scale_inv"));
}

Fp8Tensor::ScaleType fp8_scale_type(const std::string& name, const StoredTensor& scales) {
  using enum Fp8Tensor::ScaleType;
  if (scales.type == WeightType::kF32) return kF32;
  if (scales.type == WeightType::kF16) return kF16;
  if (scales.type == WeightType::kBF16) return kBF16;
  if (scales.type_name == "F8_E8M0" || scales.type_name == "U8") return kPowerOfTwo;
  fail(ErrorKind::kUnsupported, "tensor {} has type {}; expected F32, F16, BF16, F8_E8M0 or U8",
       excerpt(name), excerpt(scales.type_name));
}

// Finds the block for which a tensor of this shape would have these scales.
Fp8BlockShape block_of(const Fp8Scheme& scheme, const std::vector<size_t>& shape,
                       const std::string& name, const StoredTensor& scales) {
  const size_t rows = shape[shape.size() - 2];
  const size_t columns = shape.back();
  const bool is_stacked = shape.size() == 3;
  std::set<Fp8BlockShape> candidates;
  for (const auto& [block_rows, block_columns] : scheme) {
    candidates.emplace(std::min(block_rows, rows), std::min(block_columns, columns));
    // An expert's gate and up projections keep their own scales when they are fused.
    if (is_stacked && block_rows >= rows && rows % 2 == 0)
      candidates.emplace(rows / 2, std::min(block_columns, columns));
  }
  // An embedding has one scale, whatever the settings say of the linear layers.
  if (name.ends_with(".weight_scale") && scales.shape.size() < 2) candidates.emplace(rows, columns);

  std::vector<size_t> found = scales.shape;
  found.resize(std::max(found.size(), shape.size()), 1);
  std::vector<Fp8BlockShape> fitting;
  std::string expected;
  for (const Fp8BlockShape& block : candidates) {
    std::vector<size_t> grid = {divide_up(rows, block.first), divide_up(columns, block.second)};
    if (is_stacked) grid.insert(grid.begin(), shape[0]);
    if (grid == found) fitting.push_back(block);
    expected += fmt::format("{}[{}]", expected.empty() ? "" : " or ", list_text(grid));
  }
  if (fitting.empty()) {
    fail(ErrorKind::kCorrupt, "by the settings, tensor {} should have shape {}, but has [{}]",
         excerpt(name), expected, list_text(scales.shape));
  }
  if (fitting.size() > 1) {
    fail(ErrorKind::kCorrupt, "the shape of tensor {} suits more than one block in the settings",
         excerpt(name));
  }
  return fitting[0];
}

void gather_fp8_tensor(const Fp8Scheme& scheme, const std::string& name, StoredTensor& tensor,
                       TensorMap& tensors) {
  require_whole_tensor(name, tensor);  // the parser does not know the size of this type
  const std::vector<size_t>& shape = tensor.shape;
  if (shape.size() < 2 || shape.size() > 3 || tensor.bytes.empty()) {
    fail(ErrorKind::kUnsupported,
         "tensor {} is FP8, so it should be a matrix or a stack of them, but has shape [{}]",
         excerpt(name), list_text(shape));
  }
  auto& [scales_name, scales] = *find_fp8_scales(name, tensors);
  const Fp8Tensor::ScaleType scale_type = fp8_scale_type(scales_name, scales);
  require_whole_tensor(scales_name, scales);
  const Fp8BlockShape block = block_of(scheme, shape, scales_name, scales);
  tensor.fp8 = std::make_shared<const Fp8Tensor>(
      Fp8Tensor{name, tensor.bytes, shape[shape.size() - 2], shape.back(), block.first,
                block.second, scales.bytes, scale_type});
  tensor.type = tensor.fp8->type();
  scales.is_optional = true;
}

// Lockstep rounds neither activations nor keys and values to FP8, so it has no use for these.
bool is_activation_scale(std::string_view name) {
  constexpr std::string_view kEndings[] = {"activation_scale", "input_scale", ".output_scale",
                                           ".q_scale",         ".k_scale",    ".v_scale",
                                           ".kv_scale"};
  return std::ranges::any_of(kEndings,
                             [&](std::string_view ending) { return name.ends_with(ending); });
}

}  // namespace

bool calls_for_fp8(const Metadata& config) { return read_fp8_scheme(config).has_value(); }

void gather_fp8_tensors(const Metadata& config, TensorMap& tensors) {
  const std::optional<Fp8Scheme> scheme = read_fp8_scheme(config);
  if (!scheme) return;
  for (auto& [name, tensor] : tensors) {
    if (tensor.type_name == "F8_E4M3") gather_fp8_tensor(*scheme, name, tensor, tensors);
    if (is_activation_scale(name)) tensor.is_optional = true;
  }
}

}  // namespace lockstep
