#include "engine/host/gpu_indices.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"

namespace lockstep {

std::vector<int> gpu_indices(const EngineOptions& options) {
  constexpr size_t kMostGpus = 16;
  constexpr std::string_view kPrefix = "cuda:";
  const std::string_view device = options.device;
  if (device == "cpu" && options.gpu_bytes)
    fail(ErrorKind::kInvalidArgument, "--gpu-ram needs --device cuda");
  if (device == "cpu") return {};
  if (device == "cuda") return {0};
  std::vector<int> indices;
  for (size_t begin = 0, end = 0; begin <= device.size(); begin = end + 1) {
    end = std::min(device.find(',', begin), device.size());
    std::string_view item = device.substr(begin, end - begin);
    while (item.starts_with(' ')) item.remove_prefix(1);
    if (item.starts_with(kPrefix)) item.remove_prefix(kPrefix.size());
    const std::optional<uint16_t> index = parse_number<uint16_t>(item);
    if (!index || !device.starts_with(kPrefix) || indices.size() == kMostGpus) {
      fail(ErrorKind::kInvalidArgument,
           "--device: expected cpu, cuda or cuda:N, or up to {} GPUs as in cuda:0,1; found {}",
           kMostGpus, excerpt(device));
    }
    if (std::ranges::count(indices, *index) > 0)
      fail(ErrorKind::kInvalidArgument, "--device names cuda:{} twice", *index);
    indices.push_back(*index);
  }
  return indices;
}

}  // namespace lockstep
