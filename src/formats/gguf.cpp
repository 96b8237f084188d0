#include "formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxEntries = 1 << 20;    // of settings, and of tensors
constexpr uint64_t kMaxListItems = 1 << 24;  // in all lists together
constexpr uint32_t kMaxGgufDimensions = 4;

enum class ValueType : uint32_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

// By GGML type number; the gaps are types that were withdrawn.
constexpr std::array<std::string_view, 41> kTensorTypeNames = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4"};

class Parser {
 public:
  explicit Parser(std::string_view bytes) : bytes_(bytes) {}

  GgufContents parse() {
    GgufContents contents;
    const std::vector<Placement> placements = read_header(contents);
    place(placements, contents.metadata.size("general.alignment", 1 << 20, 32));
    refuse_overlaps(contents.tensors);
    return contents;
  }

  size_t header_bytes() {
    try {
      GgufContents contents;
      read_header(contents);
    } catch (const Error&) {
      if (missing_bytes_ == 0) throw;
      return bytes_.size() + std::min<uint64_t>(missing_bytes_, SIZE_MAX - bytes_.size());
    }
    return at_;
  }

 private:
  struct Placement {
    TensorMap::iterator entry;
    uint64_t offset;  // from the start of the data
  };

  std::vector<Placement> read_header(GgufContents& contents) {
    read_preamble();
    const uint64_t tensor_count = read_count("tensors");
    const uint64_t setting_count = read_count("settings");
    for (uint64_t i = 0; i < setting_count; ++i) {
      const std::string_view key = read_string();
      if (!contents.metadata.insert(std::string(key), read_value(key))) {
        fail(ErrorKind::kCorrupt, "the setting {} appears twice", excerpt(key));
      }
    }
    std::vector<Placement> placements;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): the count is only the file's claim
    for (uint64_t i = 0; i < tensor_count; ++i) placements.push_back(read_tensor(contents.tensors));
    return placements;
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - at_) {
      missing_bytes_ = count - (bytes_.size() - at_);
      fail(ErrorKind::kCorrupt,
           "the file is truncated inside its header, at byte {}; download it again", bytes_.size());
    }
    at_ += count;
    return bytes_.substr(at_ - count, count);
  }

  template <class T>
  T read() {
    return load_item<T>(take(sizeof(T)));
  }

  std::string_view read_string() { return take(read<uint64_t>()); }

  uint64_t read_count(std::string_view what) {
    const auto count = read<uint64_t>();
    if (count > kMaxEntries) {
      fail(ErrorKind::kLimit, "the header claims {} {}; the limit is {}", count, what, kMaxEntries);
    }
    return count;
  }

  void read_preamble() {
    if (!bytes_.starts_with("GGUF")) {
      fail(ErrorKind::kCorrupt, "expected a GGUF file, but {}",
           bytes_.empty() ? "it is empty" : "it does not start with 'GGUF'");
    }
    take(4);
    const auto version = read<uint32_t>();
    if (version != 2 && version != 3) {
      fail(ErrorKind::kUnsupported, "expected little-endian GGUF version 2 or 3, found version {}",
           version);
    }
  }

  int64_t read_integer(ValueType type, std::string_view key) {
    switch (type) {
      case ValueType::kBool:
      case ValueType::kU8:
        return read<uint8_t>();
      case ValueType::kI8:
        return read<int8_t>();
      case ValueType::kU16:
        return read<uint16_t>();
      case ValueType::kI16:
        return read<int16_t>();
      case ValueType::kU32:
        return read<uint32_t>();
      case ValueType::kI32:
        return read<int32_t>();
      case ValueType::kU64:
      case ValueType::kI64:
        return read<int64_t>();
      case ValueType::kArray:
        fail(ErrorKind::kUnsupported, "the setting {} is a list of lists", excerpt(key));
      default:
        fail(ErrorKind::kCorrupt, "the setting {} has the unknown type {}", excerpt(key),
             static_cast<uint32_t>(type));
    }
  }

  static bool is_real(ValueType type) { return type == ValueType::kF32 || type == ValueType::kF64; }
  double read_real(ValueType type) {
    return type == ValueType::kF32 ? read<float>() : read<double>();
  }

  template <class ReadItem>
  Metadata::Value read_items(std::string_view key, const ReadItem& read_item) {
    const auto count = read<uint64_t>();
    if (count > kMaxListItems - list_items_) {
      fail(ErrorKind::kLimit, "the list {} claims {} items; the limit for all lists is {}",
           excerpt(key), count, kMaxListItems);
    }
    list_items_ += count;
    std::vector<decltype(read_item())> items;
    items.reserve(std::min<uint64_t>(count, bytes_.size() - at_));
    for (uint64_t i = 0; i < count; ++i) items.push_back(read_item());
    return items;
  }

  Metadata::Value read_value(std::string_view key) {
    const auto type = read<ValueType>();
    if (type == ValueType::kBool) return read<uint8_t>() != 0;
    if (type == ValueType::kString) return std::string(read_string());
    if (is_real(type)) return read_real(type);
    if (type != ValueType::kArray) return read_integer(type, key);

    const auto item = read<ValueType>();
    if (item == ValueType::kString) return read_items(key, [&] { return read_string(); });
    if (is_real(item)) return read_items(key, [&] { return read_real(item); });
    return read_items(key, [&] { return read_integer(item, key); });
  }

  Placement read_tensor(TensorMap& tensors) {
    const std::string_view name = read_string();
    const auto dimensions = read<uint32_t>();
    if (dimensions > kMaxGgufDimensions) {
      fail(ErrorKind::kCorrupt, "tensor {} claims {} dimensions; GGUF allows {}", excerpt(name),
           dimensions, kMaxGgufDimensions);
    }
    StoredTensor tensor;
    tensor.shape.resize(dimensions);
    for (uint32_t d = dimensions; d-- > 0;) tensor.shape[d] = read<uint64_t>();

    const auto number = read<uint32_t>();
    const bool is_known = number < kTensorTypeNames.size() && !kTensorTypeNames[number].empty();
    tensor.type_name = is_known ? kTensorTypeNames[number] : fmt::format("number {}", number);
    tensor.type = weight_type_named(tensor.type_name);

    const auto [entry, is_new] = tensors.emplace(name, std::move(tensor));
    if (!is_new) fail(ErrorKind::kCorrupt, "tensor {} appears twice", excerpt(name));
    return {entry, read<uint64_t>()};
  }

  void place(const std::vector<Placement>& placements, size_t alignment) const {
    const size_t start = std::min((at_ + alignment - 1) / alignment * alignment, bytes_.size());
    const std::string_view data = bytes_.substr(start);
    for (const auto& [entry, offset] : placements) {
      auto& [name, tensor] = *entry;
      const size_t elements = element_count(name, tensor.shape);
      if (!tensor.type) continue;
      const size_t row = tensor.shape.empty() ? 1 : tensor.shape.back();
      if (row % info_of(*tensor.type).block_values != 0) {
        fail(ErrorKind::kCorrupt, "tensor {} has rows of {} values, not whole {} blocks",
             excerpt(name), row, tensor.type_name);
      }
      tensor.bytes = tensor_bytes(name, data, offset, stored_bytes(*tensor.type, elements));
    }
  }

  std::string_view bytes_;
  size_t at_ = 0;
  uint64_t list_items_ = 0;
  uint64_t missing_bytes_ = 0;  // of the read that passed the end
};

}  // namespace

GgufContents parse_gguf(std::string_view bytes) { return Parser(bytes).parse(); }

size_t gguf_header_bytes(std::string_view start) { return Parser(start).header_bytes(); }

}  // namespace lockstep
