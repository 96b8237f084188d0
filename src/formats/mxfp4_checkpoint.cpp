#include "formats/mxfp4_checkpoint.h"

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/message_text.h"

namespace lockstep {
namespace {

constexpr std::string_view kNibblesSuffix = "_blocks";
constexpr size_t kMxfp4Values = info_of(WeightType::kMXFP4).block_values;
constexpr size_t kNibbleBytes = kMxfp4Values / 2;

void require_plain_bytes(const std::string& name, const StoredTensor& tensor) {
  if (tensor.type_name != "U8") {
    fail(ErrorKind::kUnsupported, "tensor {} has type {}; MXFP4 is stored as U8", excerpt(name),
         excerpt(tensor.type_name));
  }
  require_whole_tensor(name, tensor);
}

void take_exponents(const std::string& name, StoredTensor& nibbles, TensorMap& tensors) {
  require_plain_bytes(name, nibbles);
  std::vector<size_t>& shape = nibbles.shape;
  if (shape.size() < 3 || shape.back() != kNibbleBytes || nibbles.bytes.empty()) {
    fail(ErrorKind::kCorrupt,
         "tensor {} should have rows of blocks of {} bytes, but has shape [{}]", excerpt(name),
         kNibbleBytes, list_text(shape));
  }
  shape.pop_back();

  const std::string other = name.substr(0, name.size() - kNibblesSuffix.size()) + "_scales";
  const auto exponents = tensors.extract(other);
  if (exponents.empty()) fail(ErrorKind::kCorrupt, "tensor {} is missing", excerpt(other));
  require_plain_bytes(other, exponents.mapped());
  if (exponents.mapped().shape != shape) {
    fail(ErrorKind::kCorrupt, "by its blocks, tensor {} should have shape [{}], but has [{}]",
         excerpt(other), list_text(shape), list_text(exponents.mapped().shape));
  }
  shape.back() *= kMxfp4Values;
  nibbles.type = WeightType::kMXFP4;
  nibbles.type_name = info_of(WeightType::kMXFP4).name;
  nibbles.exponents = exponents.mapped().bytes;
}

}  // namespace

void gather_mxfp4_tensors(const Metadata& config, TensorMap& tensors) {
  if (lower_case(config.text("quantization_config.quant_method").value_or("")) != "mxfp4") return;
  for (auto& [name, tensor] : tensors) {
    if (name.ends_with(kNibblesSuffix)) take_exponents(name, tensor, tensors);
  }
}

// A stored byte has two neighbouring inputs. A block's byte has inputs that lie 16 apart.
void read_mxfp4_row(const StoredTensor& tensor, size_t row, std::byte* blocks) {
  const size_t count = tensor.shape.back() / kMxfp4Values;
  for (size_t block = row * count; block < (row + 1) * count; ++block) {
    uint8_t stored[kNibbleBytes];
    std::memcpy(stored, &tensor.bytes[block * kNibbleBytes], sizeof stored);
    uint8_t nibbles[kNibbleBytes];
    for (size_t i = 0; i < kNibbleBytes / 2; ++i) {
      const uint8_t early = stored[i];
      const uint8_t late = stored[kNibbleBytes / 2 + i];
      nibbles[2 * i] = static_cast<uint8_t>((early & 0x0F) | late << 4);
      nibbles[2 * i + 1] = static_cast<uint8_t>(early >> 4 | (late & 0xF0));
    }
    *blocks++ = static_cast<std::byte>(tensor.exponents[block]);
    std::memcpy(blocks, nibbles, sizeof nibbles);
    blocks += sizeof nibbles;
  }
}

}  // namespace lockstep
