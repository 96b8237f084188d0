// A tensor as a file holds it.
#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "numerics/weight_type.h"

namespace lockstep {

class MappedFile;
struct Fp8Tensor;
struct Int4Tensor;

struct StoredTensor {
  std::optional<WeightType> type;  // nothing for a type that Lockstep cannot run
  std::string type_name;           // the file's own name for the type
  std::vector<size_t> shape;       // outermost first, as in PyTorch
  std::string_view bytes;          // empty where the type's size is unknown
  const MappedFile* file = nullptr;
  // If set, the rows of `type` come from here, and not straight from `bytes`.
  std::shared_ptr<const Int4Tensor> packed;
  std::shared_ptr<const Fp8Tensor> fp8;  // likewise
  bool is_optional = false;              // leaving it out changes nothing
  // Only MXFP4 in safetensors has these, one for each block. `bytes` then has just the nibbles.
  std::string_view exponents;
};

using TensorMap = std::map<std::string, StoredTensor, std::less<>>;

// One of an array of T in a file's bytes, which need not be aligned.
template <class T>
T load_item(std::string_view bytes, size_t index = 0) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

// The product of `shape`. Raises kCorrupt, naming the tensor, if that is absurdly large.
size_t element_count(std::string_view name, const std::vector<size_t>& shape);

// The tensor's part of a file's `data`. Raises kCorrupt if the file is too short for it.
std::string_view tensor_bytes(std::string_view name, std::string_view data, size_t offset,
                              size_t size);

// Raises kCorrupt unless the tensor has as many bytes as its type and shape call for. A type that
// Lockstep cannot run is taken to have one byte for each element.
void require_whole_tensor(std::string_view name, const StoredTensor& tensor);

// Raises kCorrupt if two tensors of one file share bytes.
void refuse_overlaps(const TensorMap& tensors);

// GGUF and safetensors agree on the names of the types that they share.
std::optional<WeightType> weight_type_named(std::string_view name);

}  // namespace lockstep
