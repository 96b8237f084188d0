// Finding the four-bit matrices among a safetensors checkpoint's tensors.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/integers.h"
#include "base/message_text.h"
#include "formats/int4_scheme.h"

namespace lockstep {
namespace {

using Layout = Int4Scheme::Layout;
using Packing = NibbleTable::Packing;
using Shape = std::vector<size_t>;

// Takes one module's tensors out of the checkpoint.
class Module {
 public:
  Module(std::string prefix, TensorMap& tensors, bool has_values)
      : prefix_(std::move(prefix)), tensors_(tensors), has_values_(has_values) {}

  [[nodiscard]] bool has_values() const { return has_values_; }

  [[nodiscard]] bool has(const std::string& part) const {
    return tensors_.contains(prefix_ + part);
  }

  StoredTensor take(const std::string& part, size_t dimensions) {
    auto node = tensors_.extract(prefix_ + part);
    if (node.empty()) fail(ErrorKind::kCorrupt, "tensor {} is missing", name(part));
    const Shape& shape = node.mapped().shape;
    if (shape.size() != dimensions || element_count(node.key(), shape) == 0) {
      fail(ErrorKind::kCorrupt, "tensor {} should fill {} dimensions, but has shape [{}]",
           name(part), dimensions, list_text(shape));
    }
    return std::move(node.mapped());
  }

  StoredTensor take_scales(const std::string& part) {
    StoredTensor scales = take(part, 2);
    if (!scales.type) refuse_type(part, scales, "F16, BF16 or F32");
    return scales;
  }

  // A tensor of I32.
  std::string_view take_words(const std::string& part, const Shape& shape) {
    const StoredTensor words = take(part, shape.size());
    if (words.type_name != "I32") refuse_type(part, words, "I32");
    if (words.shape != shape || words.bytes.size() != element_count(part, shape) * 4) {
      fail(ErrorKind::kUnsupported,
           "for four-bit weights, tensor {} should have shape [{}], but has [{}] in {} bytes",
           name(part), list_text(shape), list_text(words.shape), words.bytes.size());
    }
    return words.bytes;
  }

  // A dimension of a tensor that has not been taken yet; 0 if it has no such dimension.
  [[nodiscard]] size_t extent(const std::string& part, size_t dimension) const {
    const auto found = tensors_.find(prefix_ + part);
    if (found == tensors_.end() || found->second.shape.size() <= dimension) return 0;
    return found->second.shape[dimension];
  }

  [[nodiscard]] std::string name(const std::string& part) const { return excerpt(prefix_ + part); }

  [[noreturn]] void refuse_type(const std::string& part, const StoredTensor& tensor,
                                std::string_view wanted) const {
    fail(ErrorKind::kUnsupported, "tensor {} has type {}; expected {}", name(part),
         excerpt(tensor.type_name), wanted);
  }

 private:
  std::string prefix_;
  TensorMap& tensors_;
  bool has_values_;
};

struct Parts {
  Int4Tensor tensor;
  size_t outputs;
  size_t groups;
  std::string indices;  // the name of the tensor that may give each input's group
};

Parts take_gptq_or_awq(const Int4Scheme& scheme, Module& module) {
  const StoredTensor scales = module.take_scales("scales");
  const size_t groups = scales.shape[0];
  const size_t outputs = scales.shape[1];
  const size_t words = divide_up(outputs, 8);
  Int4Tensor tensor = {.zero_points = scheme.zero_points,
                       .scales = scales.bytes,
                       .scale_type = scales.type.value_or(WeightType::kF32),
                       .scale_group_stride = outputs,
                       .scale_output_stride = 1};
  const size_t rows = module.extent("qweight", 0);
  if (scheme.layout == Layout::kAwq) {
    tensor.inputs = rows;
    tensor.quants = {module.take_words("qweight", {rows, words}), Packing::kAlongOutputsEvenFirst,
                     words, 1};
  } else {
    tensor.inputs = module.has("g_idx") ? module.extent("g_idx", 0) : 8 * rows;
    tensor.quants = {module.take_words("qweight", {divide_up(tensor.inputs, 8), outputs}),
                     Packing::kAlongInputs, outputs, 1};
  }
  const Packing packing =
      scheme.layout == Layout::kAwq ? Packing::kAlongOutputsEvenFirst : Packing::kAlongOutputs;
  tensor.zeros = {module.take_words("qzeros", {groups, words}), packing, words, 1};
  return {tensor, outputs, groups, "g_idx"};
}

// Values and zero points are both signed, and stored plus 8, which cancels.
Parts take_compressed_tensors(const Int4Scheme& scheme, Module& module) {
  const StoredTensor scales = module.take_scales("weight_scale");
  const size_t outputs = scales.shape[0];
  const size_t groups = scales.shape[1];
  Int4Tensor tensor = {.inputs = 8 * module.extent("weight_packed", 1),
                       .zero_points = Int4Tensor::ZeroPoints::kEight,
                       .scales = scales.bytes,
                       .scale_type = scales.type.value_or(WeightType::kF32),
                       .scale_group_stride = 1,
                       .scale_output_stride = groups};
  if (module.has("weight_shape")) {
    const StoredTensor shape = module.take("weight_shape", 1);
    const size_t item_bytes = shape.type_name == "I32" ? 4 : 8;
    if (shape.type || shape.bytes.size() != 2 * item_bytes) {
      module.refuse_type("weight_shape", shape, "two integers");
    }
    if (module.has_values()) {
      tensor.inputs = 0;
      std::memcpy(&tensor.inputs, shape.bytes.data() + item_bytes, item_bytes);
    }
  }
  const size_t words = divide_up(std::min<size_t>(tensor.inputs, SIZE_MAX / 2), 8);
  tensor.quants = {module.take_words("weight_packed", {outputs, words}), Packing::kAlongInputs, 1,
                   words};
  if (scheme.has_zero_points || module.has("weight_zero_point")) {
    tensor.zeros = {module.take_words("weight_zero_point", {divide_up(outputs, 8), groups}),
                    Packing::kAlongOutputs, 1, groups};
    tensor.zero_points = Int4Tensor::ZeroPoints::kAsStored;
  }
  return {tensor, outputs, groups, "weight_g_idx"};
}

// Modules may have group sizes of their own, and a short last group. Their shapes tell which of the
// sizes in the settings is theirs.
size_t group_size(const Int4Scheme& scheme, const Module& module, const Parts& parts) {
  const size_t inputs = parts.tensor.inputs;
  if (parts.groups == 1) return inputs;
  std::vector<size_t> sizes;
  std::copy_if(scheme.group_sizes.begin(), scheme.group_sizes.end(), std::back_inserter(sizes),
               [&](size_t size) { return divide_up(inputs, size) == parts.groups; });
  if (sizes.size() != 1) {
    fail(ErrorKind::kCorrupt,
         "{} has {} inputs in {} groups, which {} group_size in the settings gives",
         module.name("weight"), inputs, parts.groups, sizes.empty() ? "no" : "more than one");
  }
  return sizes[0];
}

std::vector<uint32_t> take_groups(const Int4Scheme& scheme, Module& module, const Parts& parts) {
  const size_t inputs = parts.tensor.inputs;
  std::vector<uint32_t> groups(inputs);
  const bool has_indices = scheme.has_group_indices || module.has(parts.indices);
  const std::string_view words = has_indices ? module.take_words(parts.indices, {inputs}) : "";
  if (has_indices && module.has_values()) {
    std::memcpy(groups.data(), words.data(), words.size());
    const uint32_t last = *std::max_element(groups.begin(), groups.end());
    if (last >= parts.groups) {
      fail(ErrorKind::kCorrupt, "tensor {} names group {}, but there are {}",
           module.name(parts.indices), static_cast<int32_t>(last), parts.groups);
    }
    return groups;
  }
  const size_t size = group_size(scheme, module, parts);
  for (size_t i = 0; i < inputs; ++i) groups[i] = static_cast<uint32_t>(i / size);
  return groups;
}

void gather(const Int4Scheme& scheme, const std::string& prefix, const MappedFile* file,
            TensorMap& tensors, bool has_values) {
  Module module(prefix, tensors, has_values);
  Parts parts = scheme.layout == Layout::kCompressedTensors
                    ? take_compressed_tensors(scheme, module)
                    : take_gptq_or_awq(scheme, module);
  if (!parts.tensor.sort_by_group(take_groups(scheme, module, parts))) {
    fail(ErrorKind::kUnsupported, "the groups of {} are not multiples of 32 inputs",
         module.name("weight"));
  }
  if (module.has("weight")) {
    fail(ErrorKind::kCorrupt, "tensor {} is there both packed and plain", module.name("weight"));
  }
  const auto packed = std::make_shared<const Int4Tensor>(std::move(parts.tensor));
  tensors[prefix + "weight"] = {.type = packed->type,
                                .type_name = std::string(info_of(packed->type).name),
                                .shape = {parts.outputs, packed->inputs},
                                .bytes = packed->quants.bytes,
                                .file = file,
                                .packed = packed};
  // Some writers give every packed matrix a bias, of zeros where the model has none.
  if (const auto bias = tensors.find(prefix + "bias"); bias != tensors.end()) {
    bias->second.is_optional = bias->second.bytes.find_first_not_of('\0') == std::string_view::npos;
  }
}

}  // namespace

void gather_int4_tensors(const Int4Scheme& scheme, TensorMap& tensors, bool has_values) {
  const std::string_view part =
      scheme.layout == Layout::kCompressedTensors ? ".weight_packed" : ".qweight";
  std::vector<std::pair<std::string, const MappedFile*>> modules;
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(part)) continue;
    modules.emplace_back(name.substr(0, name.size() - part.size() + 1), tensor.file);
  }
  for (const auto& [prefix, file] : modules) gather(scheme, prefix, file, tensors, has_values);
}

}  // namespace lockstep
