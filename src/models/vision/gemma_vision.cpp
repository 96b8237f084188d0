#include "models/vision/gemma_vision.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "models/vision/families.h"
#include "models/vision/siglip.h"

namespace lockstep {
namespace {

constexpr size_t kMaxGemma4Square = 4;
constexpr size_t kMaxGemma4Rows = 4096;
constexpr size_t kMaxGemma4Pixels = kMaxTileSide * kMaxTileSide;

}  // namespace

void require_gemma_family(const Model& text, std::string_view family) {
  if (text.architecture.starts_with(family)) return;
  fail(ErrorKind::kUnsupported,
       "the tower is for a {} model, but this one is {}; use the mmproj file that was published "
       "with the model",
       family, text.architecture);
}

Gemma4Sides::Gemma4Sides(const VisionSource& source) {
  const Settings settings = tower_settings(source);
  patch = settings.size({"patch_size", "patch_size"}, kMaxPatchSide, 16);
  square = settings.size({"pooling_kernel_size", "projector.scale_factor"}, kMaxGemma4Square, 3);
  const Metadata& own = source.preprocessing;
  if (own.size("patch_size", kMaxPatchSide, patch) != patch ||
      own.size("pooling_kernel_size", kMaxGemma4Square, square) != square) {
    fail(ErrorKind::kCorrupt,
         "the image processor's 'patch_size' and 'pooling_kernel_size' should be the tower's {} "
         "and {}",
         patch, square);
  }
  const size_t most =
      std::min(kMaxGemma4Rows, kMaxGemma4Pixels / (square_pixels() * square_pixels()));
  budget = own.size("max_soft_tokens", most, std::min<size_t>(most, 280));
  // The converter moves the channels first, where it turns a projection into a convolution.
  order = source.is_gguf() ? PatchOrder::kChannelsFirst : PatchOrder::kChannelsLast;
}

AxisPositions::AxisPositions(ModelBuilder& builder, const Name& name, size_t places, size_t needed,
                             bool is_by_axis)
    : table_(builder.table(
          name, {is_by_axis ? 2 : places, is_by_axis ? places : 2, builder.model().width})),
      axis_stride_(is_by_axis ? places : 1),
      place_stride_(is_by_axis ? 1 : 2) {
  if (places >= needed) return;
  fail(ErrorKind::kCorrupt,
       "a picture's side may have {} patches, but the tower has learned {} positions", needed,
       places);
}

void AxisPositions::add_to(Backend& backend, const PatchGrid& grid, size_t first, Rows rows) const {
  std::vector<size_t> across;
  std::vector<size_t> down;
  for (size_t row = first; row < first + rows.count; ++row) {
    across.push_back(grid.place_of(row).x * place_stride_);
    down.push_back(grid.place_of(row).y * place_stride_ + axis_stride_);
  }
  backend.run(op::LookUp{table_, across, rows, true});
  backend.run(op::LookUp{table_, down, rows, true});
}

size_t read_places(const VisionSource& source, const char* setting, size_t fallback) {
  if (!source.is_gguf()) return tower_settings(source).size({setting, ""}, kMaxWidth, fallback);
  const auto found = source.checkpoint.tensors.find("v.position_embd.weight");
  // Any other shape is refused when the tensor is taken.
  const bool has_places =
      found != source.checkpoint.tensors.end() && found->second.shape.size() == 3;
  return has_places ? found->second.shape[1] : 1;
}

}  // namespace lockstep
