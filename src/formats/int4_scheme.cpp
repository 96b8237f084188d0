#include "formats/int4_scheme.h"

#include "base/error.h"
#include "formats/fp8_checkpoint.h"
#include "formats/scheme_section.h"

namespace lockstep {
namespace {

using Layout = Int4Scheme::Layout;
using ZeroPoints = Int4Tensor::ZeroPoints;
using Section = SchemeSection;

// Reads and checks the settings that all quantisation methods have.
Int4Scheme read_common(const Section& section, Layout layout, ZeroPoints zero_points) {
  section.require_four("bits");
  for (const char* key : {"rotation", "rotation_config", "spinquant_config", "transform_config"}) {
    section.require_absent(key, "weights without rotations");
  }
  Int4Scheme scheme = {layout, zero_points};
  for (const std::string_view full : section.values.keys_starting_with(section.prefix)) {
    const std::string key(full.substr(section.prefix.size()));
    if (key != "group_size" && !key.ends_with(".group_size")) continue;
    const int64_t size = section.values.integer(full).value_or(-1);
    if (size == -1) continue;
    if (size < 32 || size > INT32_MAX || size % 32 != 0) {
      section.refuse(key, std::to_string(size), "multiples of 32, and -1");
    }
    scheme.group_sizes.insert(static_cast<size_t>(size));
  }
  return scheme;
}

Int4Scheme read_gptq(const Section& section) {
  section.require("pack_dtype", "int32");
  const std::string format =
      section.is_on("is_marlin_format")
          ? "marlin"
          : section.word("checkpoint_format", section.word("format", "gptq"));
  if (format != "gptq" && format != "gptq_v2") {
    section.refuse("checkpoint_format", excerpt(format), "gptq and gptq_v2");
  }
  ZeroPoints zero_points = ZeroPoints::kPlusOne;
  // GPTQModel subtracts 0x11111111 from each word, so a zero point of 0 borrows from the next.
  for (const std::string& key : section.keys_of("meta.quantizer")) {
    if (section.word(key, "").starts_with("gptqmodel"))
      zero_points = ZeroPoints::kPlusOneWithCarries;
  }
  Int4Scheme scheme =
      read_common(section, Layout::kGptq, format == "gptq" ? zero_points : ZeroPoints::kAsStored);
  scheme.has_group_indices = section.is_on("desc_act") && !section.is_on("static_groups");
  return scheme;
}

Int4Scheme read_awq(const Section& section) {
  section.require("version", "gemm");
  return read_common(section, Layout::kAwq, ZeroPoints::kAsStored);
}

// AutoRound has no layout of its own, and names the one that it exported to.
Int4Scheme read_auto_round(const Section& section) {
  section.require("data_type", "int");
  const std::string format = section.word("packing_format", "auto");
  if (format == "auto_round:auto_awq" || format == "auto_round:awq") return read_awq(section);
  if (format == "auto_round:auto_gptq" || format == "auto_round:gptq" || format == "auto") {
    return read_common(section, Layout::kGptq, ZeroPoints::kPlusOne);
  }
  if (format != "auto_round" && format != "auto_round:gptqmodel") {
    section.refuse("packing_format", excerpt(format), "its GPTQ and AWQ layouts");
  }
  return read_common(section, Layout::kGptq, ZeroPoints::kAsStored);
}

Int4Scheme read_compressed_tensors(const Section& section) {
  if (const std::string format = section.word("format", "pack-quantized");
      format != "pack-quantized")
    section.refuse("format", excerpt(format), "pack-quantized and float-quantized");
  section.require_absent("kv_cache_scheme", "only quantised weights");
  Int4Scheme scheme = read_common(section, Layout::kCompressedTensors, ZeroPoints::kAsStored);
  const std::set<std::string> groups = section.groups_of("config_groups");
  scheme.has_group_indices = scheme.has_zero_points = !groups.empty();
  for (const std::string& name : groups) {
    const Section group = {section.values, section.prefix + name + "."};
    group.require_absent("input_activations", "only quantised weights");
    group.require_absent("output_activations", "only quantised weights");
    const Section weights = {section.values, group.prefix + "weights."};
    weights.require_four("num_bits");
    weights.require("type", "int");
    if (weights.word("strategy", "") != "channel") weights.require("strategy", "group");
    scheme.has_zero_points &= section.values.flag(weights.prefix + "symmetric") == false;
    scheme.has_group_indices &= section.values.has_text(weights.prefix + "actorder", "group");
  }
  return scheme;
}

}  // namespace

std::optional<Int4Scheme> read_int4_scheme(const Metadata& config) {
  if (calls_for_fp8(config)) return std::nullopt;
  for (const char* prefix : {"quantization_config.", "text_config.quantization_config."}) {
    const Section section = {config, prefix};
    const std::string method = section.word("quant_method", "");
    if (method.empty() || method == "mxfp4") continue;
    if (method == "gptq") return read_gptq(section);
    if (method == "awq") return read_awq(section);
    if (method == "auto-round") return read_auto_round(section);
    if (method == "compressed-tensors") return read_compressed_tensors(section);
    section.refuse("quant_method", excerpt(method),
                   "gptq, awq, auto-round, compressed-tensors, fp8 and mxfp4");
  }
  return std::nullopt;
}

Int4Scheme read_gptq_scheme(const Metadata& quantize_config) {
  const Section section = {quantize_config, ""};
  section.require("quant_method", "gptq");
  return read_gptq(section);
}

}  // namespace lockstep
