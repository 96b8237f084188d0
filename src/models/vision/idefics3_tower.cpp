// Idefics3 and SmolVLM. A picture is cut into square tiles, which are followed by a small copy of
// the whole. Each runs alone through SigLIP, and each square of its patches becomes one row.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/integers.h"
#include "models/vision/families.h"
#include "models/vision/siglip.h"

namespace lockstep {
namespace {

constexpr SiglipDefaults kIdeficsDefaults = {.width = 1152, .heads = 16, .patch = 32};
constexpr std::string_view kAroundTiles = "<fake_token_around_image>";

size_t read_square_side(const VisionSource& source, const SiglipSides& sides) {
  const size_t square = source.checkpoint.settings.size(
      source.is_gguf() ? "clip.vision.projector.scale_factor" : "scale_factor", kMaxPatchSide, 2);
  if (sides.patches() % square != 0) {
    fail(ErrorKind::kCorrupt, "a scale factor of {} does not divide a side of {} patches", square,
         sides.patches());
  }
  return square;
}

// The size with the same shape whose longer side is `longer`. `fit` rounds the other side. The
// arithmetic is that of `transformers`, whose roundings decide the size.
template <class Fit>
ImageSize with_longer_side(ImageSize size, size_t longer, const Fit& fit) {
  const double aspect = static_cast<double>(size.width) / static_cast<double>(size.height);
  const auto side = static_cast<double>(longer);
  if (size.width >= size.height) return {longer, fit(static_cast<size_t>(side / aspect))};
  return {fit(static_cast<size_t>(side * aspect)), longer};
}

class Idefics3Processor final : public ImageProcessor {
 public:
  explicit Idefics3Processor(const VisionSource& source)
      : ImageProcessor(source, {Filter::kLanczos}),
        splits_(source.preprocessing.flag("do_image_splitting").value_or(true)) {
    const SiglipSides sides(tower_settings(source), kIdeficsDefaults);
    const size_t squares = sides.patches() / read_square_side(source, sides);
    tile_ = sides.tile;
    tile_rows_ = squares * squares;
    const Metadata& settings = source.is_gguf() ? source.checkpoint.settings : source.preprocessing;
    // The models have tokens for the places of no more tiles than this along a side.
    constexpr size_t kMostTiles = 6;
    longest_ =
        settings.size(source.is_gguf() ? "clip.vision.preproc_image_size" : "size.longest_edge",
                      std::min(kMaxTileSide, kMostTiles * tile_), tile_);
    if (settings.size("max_image_size.longest_edge", kMaxTileSide, tile_) != tile_)
      fail(ErrorKind::kUnsupported, "the setting 'max_image_size' should be the tower's {}", tile_);
    layout_settings = {longest_, splits_ ? 1U : 0U};
    marker = placeholder = "<image>";
  }

  // Under a cap, the longer side loses one tile at a time.
  [[nodiscard]] ImageLayout lay_out(ImageSize size,
                                    std::optional<size_t> max_tokens) const override {
    for (size_t longest = longest_;; longest = (longest - 1) / tile_ * tile_) {
      ImageLayout layout = lay_out_within(size, longest);
      if (layout.tiles.size() == 1 || layout.rows() <= max_tokens.value_or(SIZE_MAX)) return layout;
    }
  }

  [[nodiscard]] size_t most_tile_rows(std::optional<size_t> /*max_tokens*/) const override {
    return tile_rows_;
  }

  [[nodiscard]] std::vector<Pixels> cut(Pixels picture, const ImageLayout& layout) const override {
    std::vector<Pixels> whole = ImageProcessor::cut(std::move(picture), layout);
    if (layout.tiles.size() == 1) return whole;
    std::vector<Pixels> tiles;
    for (size_t top = 0; top < whole[0].size.height; top += tile_) {
      for (size_t left = 0; left < whole[0].size.width; left += tile_)
        tiles.push_back(crop(whole[0], left, top, {tile_, tile_}));
    }
    tiles.push_back(resize(whole[0], {tile_, tile_}, filter));
    return tiles;
  }

 private:
  [[nodiscard]] ImageLayout lay_out_within(ImageSize size, size_t longest) const {
    const ImageSize scaled = with_longer_side(
        size, longest, [](size_t side) { return std::max<size_t>(round_up(side, 2), 1); });
    const auto whole_tiles = [&](size_t side) {
      return round_up(std::max<size_t>(side, 1), tile_);
    };
    const ImageSize tiled =
        splits_ ? with_longer_side(scaled, whole_tiles(std::max(scaled.width, scaled.height)),
                                   whole_tiles)
                : ImageSize{tile_, tile_};
    ImageLayout layout = {.resizes = {scaled, tiled}, .text_after = std::string(kAroundTiles)};
    std::string breaks;
    if (tiled != ImageSize{tile_, tile_}) {
      for (size_t row = 1; row <= tiled.height / tile_; ++row, breaks = "\n") {
        for (size_t column = 1; column <= tiled.width / tile_; ++column) {
          layout.tiles.push_back(
              {tile_rows_, fmt::format("{}{}<row_{}_col_{}>", std::exchange(breaks, ""),
                                       kAroundTiles, row, column)});
        }
      }
      breaks += "\n";
    }
    layout.tiles.push_back({tile_rows_, fmt::format("{}{}<global-img>", breaks, kAroundTiles)});
    return layout;
  }

  bool splits_;
  size_t tile_;
  size_t tile_rows_;
  size_t longest_;
};

}  // namespace

std::unique_ptr<ImageProcessor> read_idefics3_processor(const VisionSource& source,
                                                        const Model& /*text*/) {
  return std::make_unique<Idefics3Processor>(source);
}

std::unique_ptr<Tower> build_idefics3_tower(ModelBuilder& builder, const VisionSource& source,
                                            const Model& text) {
  builder.set_prefix("model.vision_model.");
  auto tower = std::make_unique<SiglipTower>(builder, kIdeficsDefaults);
  const size_t square = read_square_side(source, tower->sides());
  builder.set_prefix("model.connector.");
  const Linear* connector = builder.linear({"modality_projection.proj", "mm.model.fc"},
                                           {text.width, square * square * builder.model().width});
  tower->set_projector({square, connector});
  return tower;
}

}  // namespace lockstep
