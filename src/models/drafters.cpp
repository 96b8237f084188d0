// Telling drafters' checkpoints apart.
#include "models/drafters.h"

#include <algorithm>

namespace lockstep {
namespace {

template <class Test>
bool has_tensor_where(const Checkpoint& checkpoint, const Test& test) {
  return std::any_of(checkpoint.tensors.begin(), checkpoint.tensors.end(),
                     [&](const auto& entry) { return test(std::string_view(entry.first)); });
}

}  // namespace

bool has_mtp_head(const Checkpoint& checkpoint) {
  return has_tensor_where(checkpoint, [](std::string_view name) {
    return name.starts_with("mtp.") || name.find(".nextn.") != name.npos;
  });
}

bool has_own_blocks(const Checkpoint& checkpoint) {
  return has_tensor_where(checkpoint, [](std::string_view name) {
    return !name.starts_with("mtp.") && name.find(".0.") != name.npos;
  });
}

bool is_block_drafter(const Checkpoint& checkpoint) {
  return checkpoint.tensors.contains("fc.weight") &&
         checkpoint.tensors.contains("hidden_norm.weight");
}

}  // namespace lockstep
