#include "formats/int4_scheme.h"

#include <algorithm>

#include "base/error.h"

namespace lockstep {
namespace {

using Layout = Int4Scheme::Layout;
using ZeroPoints = Int4Tensor::ZeroPoints;

// The settings whose keys start with a prefix.
struct Section {
  const Metadata& values;
  std::string prefix;

  [[nodiscard]] std::string word(const std::string& key, std::string_view fallback) const {
    std::string text(values.text(prefix + key).value_or(fallback));
    for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return text;
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view found,
                           std::string_view supported) const {
    fail(
        ErrorKind::kUnsupported,
        "{} is {}, and Lockstep reads {}; use the original checkpoint with --quant, or a GGUF file",
        excerpt(prefix + key), found, supported);
  }

  void require(const std::string& key, std::string_view wanted) const {
    const std::string found = word(key, wanted);
    if (found != wanted) refuse(key, excerpt(found), wanted);
  }

  void require_four(const std::string& key) const {
    const int64_t bits = values.integer(prefix + key).value_or(4);
    if (bits != 4) refuse(key, std::to_string(bits), "four bits");
  }

  void require_absent(const std::string& key, std::string_view supported) const {
    if (!values.keys_under(prefix + key + ".").empty()) refuse(key, "set", supported);
  }

  [[nodiscard]] size_t group() const {
    const int64_t size = values.integer(prefix + "group_size").value_or(-1);
    if (size == -1) return 0;
    if (size < 32 || size > INT32_MAX || size % 32 != 0) {
      refuse("group_size", std::to_string(size), "multiples of 32, and -1");
    }
    return static_cast<size_t>(size);
  }
};

Int4Scheme read_gptq(const Section& section) {
  section.require_four("bits");
  section.require("pack_dtype", "int32");
  const std::string format =
      section.values.flag(section.prefix + "is_marlin_format") == true
          ? "marlin"
          : section.word("checkpoint_format", section.word("format", "gptq"));
  if (format == "gptq_v2") return {Layout::kGptq, ZeroPoints::kAsStored, section.group()};
  if (format != "gptq") section.refuse("checkpoint_format", excerpt(format), "gptq and gptq_v2");
  // GPTQModel takes the ones off a whole word, so a zero point of 0 borrows from its neighbour.
  const bool borrows = section.word("meta.quantizer.0", "").starts_with("gptqmodel");
  return {Layout::kGptq, borrows ? ZeroPoints::kPlusOneWithCarries : ZeroPoints::kPlusOne,
          section.group()};
}

Int4Scheme read_awq(const Section& section) {
  section.require_four("bits");
  section.require("version", "gemm");
  return {Layout::kAwq, ZeroPoints::kAsStored, section.group()};
}

// AutoRound has no layout of its own, and names the one that it took.
Int4Scheme read_auto_round(const Section& section) {
  section.require_four("bits");
  section.require("data_type", "int");
  const std::string format = section.word("packing_format", "auto_round:auto_gptq");
  if (format == "auto_round:auto_awq") return read_awq(section);
  if (format == "auto_round:auto_gptq")
    return {Layout::kGptq, ZeroPoints::kPlusOne, section.group()};
  if (format != "auto_round" && format != "auto_round:gptqmodel") {
    section.refuse("packing_format", excerpt(format), "its GPTQ and AWQ layouts");
  }
  return {Layout::kGptq, ZeroPoints::kAsStored, section.group()};
}

Int4Scheme read_compressed_tensors(const Section& section) {
  section.require("format", "pack-quantized");
  section.require_absent("transform_config", "weights without transforms");
  section.require_absent("kv_cache_scheme", "only quantised weights");
  Int4Scheme scheme = {Layout::kCompressedTensors};
  const std::string groups = section.prefix + "config_groups.";
  for (const std::string& name : section.values.keys_under(groups)) {
    const Section group = {section.values, groups + name + "."};
    group.require_absent("input_activations", "only quantised weights");
    group.require_absent("output_activations", "only quantised weights");
    const Section weights = {section.values, group.prefix + "weights."};
    weights.require_four("num_bits");
    weights.require("type", "int");
    if (weights.word("strategy", "") != "channel") weights.require("strategy", "group");
    scheme.group = std::max(scheme.group, weights.group());
  }
  return scheme;
}

}  // namespace

std::optional<Int4Scheme> read_int4_scheme(const Metadata& config) {
  for (const char* prefix : {"quantization_config.", "text_config.quantization_config."}) {
    const Section section = {config, prefix};
    const std::string method = section.word("quant_method", "");
    if (method.empty()) continue;
    if (method == "gptq") return read_gptq(section);
    if (method == "awq") return read_awq(section);
    if (method == "auto-round") return read_auto_round(section);
    if (method == "compressed-tensors") return read_compressed_tensors(section);
    section.refuse("quant_method", excerpt(method), "gptq, awq, auto-round and compressed-tensors");
  }
  return std::nullopt;
}

Int4Scheme read_gptq_scheme(const Metadata& quantize_config) {
  const Section section = {quantize_config, ""};
  section.require("quant_method", "gptq");
  return read_gptq(section);
}

}  // namespace lockstep
