// What gemma4_unified has in place of a tower: each large patch is projected straight to a row, and
// only the text model lets the rows see each other.
#include "models/vision/families.h"
#include "models/vision/gemma_vision.h"

namespace lockstep {
namespace {

class Gemma4UnifiedTower final : public Tower {
 public:
  Gemma4UnifiedTower(ModelBuilder& builder, const VisionSource& source, const Model& text)
      : sides_(source),
        positions_(builder, {"pos_embedding", "v.position_embd.weight"},
                   read_places(source, "mm_posemb_size", 1120), sides_.budget, source.is_gguf()) {
    const size_t width = builder.model().width;
    const size_t inputs = kChannels * sides_.square_pixels() * sides_.square_pixels();
    const auto norm = [&](const Name& name, size_t values) {
      return builder.norm(name, Norm::Kind::kLayer, values, 1e-5);
    };
    pixel_norm_ = norm({"patch_ln1", "v.patch_norm.1"}, inputs);
    embedding_ =
        builder.exact_linear({"patch_dense", "v.patch_embd"}, {width, inputs}, Bias::kRequired);
    embedding_norm_ = norm({"patch_ln2", "v.patch_norm.2"}, width);
    position_norm_ = norm({"pos_norm", "v.patch_norm.3"}, width);
    final_norm_ = builder.constant_norm(
        width, builder.settings().positive({"rms_norm_eps", "attention.layer_norm_epsilon"}, 1e-6));

    builder.set_prefix("model.embed_vision.multimodal_embedder.");
    if (!builder.has_tensor({"embedding_projection.weight", ""}))
      builder.set_prefix("model.embed_vision.");
    row_width = text.width;
    projection_ =
        builder.linear({"embedding_projection", "mm.input_projection"}, {row_width, width});
  }

  void plan(TowerPass& pass, const Pixels& tile, const PixelValues& values) const override {
    Backend& backend = pass.backend();
    const PatchGrid grid(tile, sides_.square_pixels(), 1);
    const Rows patches = pass.make_step_rows(grid.patches(), grid.patch_values());
    const Rows embedded = pass.make_step_rows(grid.patches(), model.width);
    const Rows result = pass.make_rows(grid.patches(), row_width);
    pass.add_stage(grid.patches(), [=, this, &backend, &tile, &values](size_t first, size_t count) {
      const Rows rows = embedded.slice(0, count);
      upload_patches(backend, tile, values, grid, first, patches.slice(0, count), sides_.order);
      backend.project(patches.slice(0, count), &pixel_norm_, {{embedding_, rows}});
      backend.run(op::Normalise{rows, embedding_norm_, rows});
      positions_.add_to(backend, grid, first, rows);
      backend.run(op::Normalise{rows, position_norm_, rows});
      backend.project(rows, &final_norm_, {{projection_, result.slice(first, count)}});
    });
    pass.set_result(result);
  }

 private:
  Gemma4Sides sides_;
  AxisPositions positions_;
  Norm pixel_norm_;
  const Linear* embedding_;
  Norm embedding_norm_;
  Norm position_norm_;
  Norm final_norm_;
  const Linear* projection_;
};

}  // namespace

// The published files have the first of these names, and `transformers`' own modules the second.
std::unique_ptr<Tower> build_gemma4_unified_tower(ModelBuilder& builder, const VisionSource& source,
                                                  const Model& text) {
  builder.model().width =
      builder.settings().size({"mm_embed_dim", "embedding_length"}, kMaxWidth, 3840);
  builder.set_prefix("model.vision_embedder.");
  if (!builder.has_tensor({"pos_embedding", ""})) builder.set_prefix("model.embed_vision.");
  return std::make_unique<Gemma4UnifiedTower>(builder, source, text);
}

}  // namespace lockstep
