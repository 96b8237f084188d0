// Gemma 4's image processor, with or without a tower. A picture keeps its shape, and is resized up
// or down to as many whole squares of patches as a budget of rows allows.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "models/vision/families.h"
#include "models/vision/gemma_vision.h"

namespace lockstep {
namespace {

class Gemma4Processor final : public ImageProcessor {
 public:
  Gemma4Processor(const VisionSource& source, const Model& text)
      : ImageProcessor(source, {.filter = Filter::kBicubic, .normalises = false}), sides_(source) {
    layout_settings = {sides_.budget};
    marker = placeholder = "<|image|>";
    const int64_t padding =
        source.checkpoint.settings.integer("text_config.pad_token_id").value_or(0);
    if (padding < 0 || std::cmp_greater_equal(padding, text.vocabulary))
      fail(ErrorKind::kCorrupt, "the setting 'pad_token_id' is {}, which is not a token", padding);
    stand_in = token_at(static_cast<size_t>(padding));
  }

  [[nodiscard]] ImageLayout lay_out(ImageSize size,
                                    std::optional<size_t> max_tokens) const override {
    ImageSize squares = squares_within(size, sides_.budget);
    if (squares.width * squares.height > max_tokens.value_or(SIZE_MAX))
      squares = squares_within(size, most_tile_rows(max_tokens));
    const size_t side = sides_.square_pixels();
    return {.resizes = {{squares.width * side, squares.height * side}},
            .tiles = {{squares.width * squares.height, "<|image>"}},
            .text_after = "<image|>"};
  }

  [[nodiscard]] size_t most_tile_rows(std::optional<size_t> max_tokens) const override {
    return std::clamp<size_t>(max_tokens.value_or(SIZE_MAX), 1, sides_.budget);
  }

 private:
  // The arithmetic is that of `transformers`, whose roundings decide the size.
  [[nodiscard]] ImageSize squares_within(ImageSize size, size_t budget) const {
    const size_t side = sides_.square_pixels();
    const double factor = std::sqrt(static_cast<double>(budget * side * side) /
                                    static_cast<double>(size.width * size.height));
    const auto along = [&](size_t pixels) {
      return static_cast<size_t>(factor * static_cast<double>(pixels) / static_cast<double>(side));
    };
    if (along(size.height) == 0)
      return {std::clamp<size_t>(size.width / size.height, 1, budget), 1};
    if (along(size.width) == 0) return {1, std::clamp<size_t>(size.height / size.width, 1, budget)};
    return {along(size.width), along(size.height)};
  }

  Gemma4Sides sides_;
};

}  // namespace

std::unique_ptr<ImageProcessor> read_gemma4_processor(const VisionSource& source,
                                                      const Model& text) {
  require_gemma_family(text, "gemma4");
  return std::make_unique<Gemma4Processor>(source, text);
}

}  // namespace lockstep
