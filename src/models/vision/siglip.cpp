#include "models/vision/siglip.h"

#include <utility>
#include <vector>

#include "layers/mlp.h"
#include "layers/patch_attention.h"
#include "models/parts/encoder_parts.h"

namespace lockstep {
namespace {

Activation read_siglip_activation(const Settings& settings) {
  const Name name = {"hidden_act", ""};
  settings.expect(name, {"gelu_pytorch_tanh", "gelu"});
  return settings.text(name) == "gelu" ? Activation::kErfGelu : Activation::kGelu;
}

// Early mmproj files, which are still the ones that most people have, swap the two names.
MlpParts read_siglip_mlp(ModelBuilder& builder, const Name& block, const Norm& norm) {
  const size_t width = builder.model().width;
  const size_t hidden =
      builder.settings().size({"intermediate_size", "feed_forward_length"}, kMaxWidth, 3072);
  Name up = block + Name{"mlp.fc1", "ffn_up"};
  Name down = block + Name{"mlp.fc2", "ffn_down"};
  if (builder.settings().is_gguf() && builder.rows_of(up + Name{"", ".weight"}) != hidden)
    std::swap(up, down);
  return {{norm},
          {builder.linear(up, {hidden, width}, Bias::kRequired), nullptr,
           read_siglip_activation(builder.settings())},
          builder.linear(down, {width, hidden}, Bias::kRequired)};
}

}  // namespace

SiglipSides::SiglipSides(const Settings& settings, const SiglipDefaults& defaults)
    : tile(settings.size({"image_size", "image_size"}, kMaxTileSide, 224)),
      patch(settings.size({"patch_size", "patch_size"}, std::min(tile, kMaxPatchSide),
                          defaults.patch)) {}

SiglipTower::SiglipTower(ModelBuilder& builder, const SiglipDefaults& defaults)
    : sides_(builder.settings(), defaults) {
  const Settings& settings = builder.settings();
  Model& own = builder.model();
  own.width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth, defaults.width);
  own.blocks = settings.size({"num_hidden_layers", "block_count"}, kMaxLayers, 12);
  const size_t heads =
      settings.size({"num_attention_heads", "attention.head_count"}, kMaxHeads, defaults.heads);
  const double epsilon =
      settings.positive({"layer_norm_eps", "attention.layer_norm_epsilon"}, 1e-6);
  const auto norm = [&](const Name& name) {
    return builder.norm(name, Norm::Kind::kLayer, own.width, epsilon);
  };

  embedding_ =
      builder.flat_linear({"embeddings.patch_embedding", "v.patch_embd"},
                          {own.width, kChannels, sides_.patch, sides_.patch}, Bias::kRequired);
  positions_ = builder.table({"embeddings.position_embedding.weight", "v.position_embd.weight"},
                             {sides_.patches() * sides_.patches(), own.width});
  for (size_t index = 0; index < own.blocks; ++index) {
    const Name block = Name{"", "v."} + block_name("encoder.layers", index);
    const Name module = block + Name{"self_attn.", "attn_"};
    builder.add_layer<PatchAttention>(
        read_encoder_attention(builder,
                               {module + Name{"qkv_proj", "qkv"}, module + Name{"q_proj", "q"},
                                module + Name{"k_proj", "k"}, module + Name{"v_proj", "v"},
                                module + Name{"out_proj", "out"}},
                               heads, {norm(block + Name{"layer_norm1", "ln1"})}));
    builder.add_layer<Mlp>(
        read_siglip_mlp(builder, block, norm(block + Name{"layer_norm2", "ln2"})));
    builder.end_block();
  }
  final_norm_ = norm({"post_layernorm", "v.post_ln"});
}

void SiglipTower::set_projector(const SiglipProjector& projector) {
  projector_ = projector;
  row_width = projector.linear->matrix.outputs;
  row_patches = projector.square * projector.square;
}

void SiglipTower::plan(TowerPass& pass, const Pixels& tile, const PixelValues& values) const {
  const PatchGrid grid(tile, sides_.patch, projector_.square);
  Backend& backend = pass.backend();
  const Rows residual = pass.make_rows(grid.patches(), embedding_->matrix.outputs);
  const Rows patches = pass.make_step_rows(grid.patches(), grid.patch_values());
  pass.add_stage(grid.patches(), [=, this, &backend, &tile, &values](size_t first, size_t count) {
    const Rows output = residual.slice(first, count);
    upload_patches(backend, tile, values, grid, first, patches.slice(0, count));
    backend.project(patches.slice(0, count), nullptr, {{embedding_, output}});
    std::vector<size_t> places;
    for (size_t row = first; row < first + count; ++row)
      places.push_back(grid.place_of(row).y * grid.size.width + grid.place_of(row).x);
    backend.run(op::LookUp{positions_, places, output, true});
  });
  pass.add_layers(0, model.layers.size(), residual);
  pass.add_stage(grid.patches(), [=, this, &backend](size_t first, size_t count) {
    const Rows rows = residual.slice(first, count);
    backend.run(op::Normalise{rows, final_norm_, rows});
  });
  plan_projector(pass, grid, residual);
}

void SiglipTower::plan_projector(TowerPass& pass, const PatchGrid& grid, Rows patches) const {
  Backend& backend = pass.backend();
  const Rows squares = pass.make_step_rows(grid.squares(), projector_.linear->matrix.inputs);
  const Rows result = pass.make_rows(grid.squares(), row_width);
  pass.add_stage(grid.squares(), [=, this, &backend](size_t first, size_t count) {
    const Rows input = squares.slice(0, count);
    const std::optional<Norm>& norm = projector_.norm_of_mean;
    if (norm) {
      average_squares(backend, patches, grid, first, input);
    } else {
      join_squares(backend, patches, grid, first, input);
    }
    backend.project(input, norm ? &*norm : nullptr,
                    {{projector_.linear, result.slice(first, count)}});
  });
  pass.set_result(result);
}

}  // namespace lockstep
