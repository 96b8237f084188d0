// Gemma 3. A picture is stretched to a square and runs through SigLIP, and the mean of each square
// of patches becomes one row.
#include <cmath>
#include <vector>

#include "base/error.h"
#include "models/vision/families.h"
#include "models/vision/gemma_vision.h"
#include "models/vision/siglip.h"

namespace lockstep {
namespace {

constexpr SiglipDefaults kGemma3Defaults = {.width = 768, .heads = 12, .patch = 16};

// The patches along the side of a square.
size_t read_pooled_side(const VisionSource& source, const SiglipSides& sides) {
  const Metadata& settings = source.checkpoint.settings;
  const size_t patches = sides.patches();
  if (source.is_gguf()) {
    const size_t square = settings.size("clip.vision.projector.scale_factor", kMaxTileSide, 4);
    if (patches % square == 0) return square;
    fail(ErrorKind::kCorrupt, "a scale factor of {} does not divide a side of {} patches", square,
         patches);
  }
  const size_t rows = settings.size("mm_tokens_per_image", kMaxWidth, 256);
  const auto across = static_cast<size_t>(std::sqrt(static_cast<double>(rows)));
  if (across * across == rows && patches % across == 0) return patches / across;
  fail(ErrorKind::kCorrupt, "{} by {} patches do not make {} equal squares", patches, patches,
       rows);
}

class Gemma3Processor final : public ImageProcessor {
 public:
  explicit Gemma3Processor(const VisionSource& source)
      : ImageProcessor(source, {Filter::kBilinear}) {
    const SiglipSides sides(tower_settings(source), kGemma3Defaults);
    const size_t across = sides.patches() / read_pooled_side(source, sides);
    tile_ = sides.tile;
    rows_ = across * across;
    if (rows_ > kMaxChunkTokens)
      fail(ErrorKind::kLimit, "an image takes {} tokens; the limit is {}", rows_, kMaxChunkTokens);
    for (const char* name : {"size.width", "size.height"}) {
      if (source.preprocessing.size(name, kMaxTileSide, tile_) != tile_)
        fail(ErrorKind::kUnsupported, "the setting '{}' should be the tower's {}", name, tile_);
    }
    marker = "<start_of_image>";
    placeholder = "<image_soft_token>";
  }

  // The tower reads only one size, so a cap changes nothing.
  [[nodiscard]] ImageLayout lay_out(ImageSize /*size*/,
                                    std::optional<size_t> /*max_tokens*/) const override {
    return {.resizes = {{tile_, tile_}},
            .tiles = {{rows_, "\n\n" + marker}},
            .text_after = "<end_of_image>\n\n"};
  }

  [[nodiscard]] size_t most_tile_rows(std::optional<size_t> /*max_tokens*/) const override {
    return rows_;
  }

 private:
  size_t tile_;
  size_t rows_;
};

SiglipProjector read_gemma3_projector(ModelBuilder& builder, size_t square, size_t outputs) {
  const Settings& settings = builder.settings();
  const size_t width = builder.model().width;
  const Name name = {"mm_soft_emb_norm.weight", "mm.soft_emb_norm.weight"};
  builder.choose_prefix({"multi_modal_projector.", "model.multi_modal_projector."},
                        name.safetensors);
  // The converter has already added the one.
  std::vector<float> weights = builder.read(name, {width});
  for (float& weight : weights) weight += settings.is_gguf() ? 0.0f : 1.0f;
  const double epsilon =
      settings.positive({"layer_norm_eps", "attention.layer_norm_epsilon"}, 1e-6);
  const Norm norm = {Norm::Kind::kRms, static_cast<float>(epsilon), builder.keep(weights)};

  // Both formats store it as [inputs, outputs].
  const Linear* linear = settings.is_gguf()
                             ? builder.transposed_linear(
                                   {"", "mm.input_projection"},
                                   {.outputs = outputs, .inputs = width, .stored_outputs = width})
                             : builder.stacked_linear({"mm_input_projection_weight", ""}, 0, 1,
                                                      {outputs, width, {.transposed = true}});
  return {square, linear, norm};
}

}  // namespace

std::unique_ptr<ImageProcessor> read_gemma3_processor(const VisionSource& source,
                                                      const Model& text) {
  require_gemma_family(text, "gemma3");
  return std::make_unique<Gemma3Processor>(source);
}

std::unique_ptr<Tower> build_gemma3_tower(ModelBuilder& builder, const VisionSource& source,
                                          const Model& text) {
  // Versions of `transformers` nest the tower's tensors in different ways.
  builder.choose_prefix({"vision_tower.vision_model.", "vision_tower.",
                         "model.vision_tower.vision_model.", "model.vision_tower."},
                        "post_layernorm.weight");
  builder.ignore(".head.");  // SigLIP's own pooling, which Gemma does not use
  auto tower = std::make_unique<SiglipTower>(builder, kGemma3Defaults);
  const size_t square = read_pooled_side(source, tower->sides());
  tower->set_projector(read_gemma3_projector(builder, square, text.width));
  return tower;
}

}  // namespace lockstep
