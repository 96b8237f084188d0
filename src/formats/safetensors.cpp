#include "formats/safetensors.h"

#include "base/error.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "base/platform/file.h"

namespace lockstep {
namespace {

constexpr size_t kMaxDimensions = 8;

void check_field(bool is_valid, const std::string& name, const char* field) {
  if (!is_valid) fail(ErrorKind::kCorrupt, "tensor {} has no valid '{}'", excerpt(name), field);
}

std::vector<size_t> read_sizes(const std::string& name, const Json& entry, const char* field) {
  const Json& list = member(entry, field);
  check_field(list.is_array() && list.size() <= kMaxDimensions, name, field);
  for (const Json& item : list) check_field(item.is_number_unsigned(), name, field);
  return list.get<std::vector<size_t>>();
}

StoredTensor read_tensor(const std::string& name, const Json& entry, std::string_view data) {
  const Json& dtype = member(entry, "dtype");
  check_field(dtype.is_string(), name, "dtype");
  StoredTensor tensor;
  tensor.type_name = dtype.get<std::string>();
  tensor.type = weight_type_named(tensor.type_name);
  if (tensor.type && info_of(*tensor.type).block_values > 1) tensor.type.reset();
  tensor.shape = read_sizes(name, entry, "shape");

  const std::vector<size_t> offsets = read_sizes(name, entry, "data_offsets");
  check_field(offsets.size() == 2 && offsets[0] <= offsets[1], name, "data_offsets");
  tensor.bytes = tensor_bytes(name, data, offsets[0], offsets[1] - offsets[0]);
  element_count(name, tensor.shape);  // refuses an absurd shape, whatever the type
  if (tensor.type) require_whole_tensor(name, tensor);
  return tensor;
}

}  // namespace

size_t safetensors_header_bytes(std::string_view start) {
  if (start.size() <= sizeof(uint64_t) || start[sizeof(uint64_t)] != '{') {
    fail(ErrorKind::kCorrupt, "expected a safetensors file, but {}",
         start.empty() ? "it is empty" : "it has no header");
  }
  const auto json_bytes = load_item<uint64_t>(start);
  if (json_bytes > kMaxSafetensorsHeaderBytes) {
    fail(ErrorKind::kLimit, "the header claims {} bytes; the limit is {}", json_bytes,
         kMaxSafetensorsHeaderBytes);
  }
  return sizeof json_bytes + json_bytes;
}

TensorMap parse_safetensors(std::string_view bytes) {
  const size_t header_bytes = safetensors_header_bytes(bytes);
  if (header_bytes > bytes.size()) {
    fail(ErrorKind::kCorrupt, "the file is truncated inside its header; download it again");
  }

  const Json header = parse_json(bytes.substr(0, header_bytes).substr(sizeof(uint64_t)));
  TensorMap tensors;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    tensors.emplace(item.key(), read_tensor(item.key(), item.value(), bytes.substr(header_bytes)));
  }
  refuse_overlaps(tensors);
  return tensors;
}

std::map<std::string, std::string> parse_shard_index(std::string_view text) {
  const Json index = parse_json(text);
  const Json& weight_map = member(index, "weight_map");
  if (!weight_map.is_object()) {
    fail(ErrorKind::kCorrupt, "expected an object with a 'weight_map'");
  }
  std::map<std::string, std::string> files;
  for (const auto& item : weight_map.items()) {
    const auto* file = item.value().get_ptr<const std::string*>();
    if (file == nullptr || !is_plain_file_name(*file)) {
      fail(ErrorKind::kCorrupt, "tensor {} should name a file in the same folder",
           excerpt(item.key()));
    }
    files.emplace(item.key(), *file);
  }
  return files;
}

}  // namespace lockstep
