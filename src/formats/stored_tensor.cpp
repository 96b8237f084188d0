#include "formats/stored_tensor.h"

#include "base/error.h"
#include "base/message_text.h"

namespace lockstep {

size_t element_count(std::string_view name, const std::vector<size_t>& shape) {
  constexpr size_t kMaxElements = size_t{1} << 48;
  size_t count = 1;
  for (const size_t extent : shape) {
    if (extent > kMaxElements || __builtin_mul_overflow(count, extent, &count) ||
        count > kMaxElements) {
      fail(ErrorKind::kCorrupt, "tensor {} claims more than 2^48 elements", excerpt(name));
    }
  }
  return count;
}

std::string_view tensor_bytes(std::string_view name, std::string_view data, size_t offset,
                              size_t size) {
  if (offset > data.size() || size > data.size() - offset) {
    fail(ErrorKind::kCorrupt,
         "the file is truncated: tensor {} needs {} bytes at offset {}, but the data has {} bytes; "
         "download it again",
         excerpt(name), size, offset, data.size());
  }
  return data.substr(offset, size);
}

void require_whole_tensor(std::string_view name, const StoredTensor& tensor) {
  const size_t elements = element_count(name, tensor.shape);
  const size_t bytes = tensor.type ? stored_bytes(*tensor.type, elements) : elements;
  if (tensor.bytes.size() == bytes) return;
  fail(ErrorKind::kCorrupt, "tensor {} of {} [{}] should have {} bytes, but has {}", excerpt(name),
       tensor.type_name, list_text(tensor.shape), bytes, tensor.bytes.size());
}

void refuse_overlaps(const TensorMap& tensors) {
  std::multimap<const char*, const TensorMap::value_type*> by_start;
  for (const auto& entry : tensors) {
    if (!entry.second.bytes.empty()) by_start.emplace(entry.second.bytes.data(), &entry);
  }
  const char* end = nullptr;
  for (const auto& [start, entry] : by_start) {
    if (end != nullptr && start < end) {
      fail(ErrorKind::kCorrupt, "tensor {} overlaps another", excerpt(entry->first));
    }
    end = start + entry->second.bytes.size();
  }
}

std::optional<WeightType> weight_type_named(std::string_view name) {
  for (size_t i = 0; i < kWeightTypes.size(); ++i) {
    if (kWeightTypes[i].name == name) return static_cast<WeightType>(i);
  }
  return std::nullopt;
}

}  // namespace lockstep
