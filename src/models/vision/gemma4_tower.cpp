// Gemma 4's tower: blocks like its text model's, over patches that are rotated by their column and
// their row. The mean of each square of patches becomes one row.
#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "base/error.h"
#include "layers/clipped_layers.h"
#include "models/parts/rotary_settings.h"
#include "models/vision/families.h"
#include "models/vision/gemma_vision.h"

namespace lockstep {
namespace {

// Reads the tower's blocks into the builder's model.
class Gemma4TowerBlocks {
 public:
  Gemma4TowerBlocks(ModelBuilder& builder, double epsilon)
      : builder_(builder),
        settings_(builder.settings()),
        width_(builder.model().width),
        epsilon_(epsilon),
        hidden_(settings_.size({"intermediate_size", "feed_forward_length"}, kMaxWidth, 3072)),
        heads_(settings_.size({"num_attention_heads", "attention.head_count"}, kMaxHeads, 12)),
        head_width_(settings_.is_gguf() ? builder.rows_of({"", "v.blk.0.attn_q_norm.weight"})
                                        : settings_.size({"head_dim", ""}, kMaxHeadWidth, 64)) {
    settings_.expect({"hidden_activation", ""}, {"gelu_pytorch_tanh"});
    if (head_width_ == 0 || head_width_ % 4 != 0 || head_width_ > kMaxHeadWidth) {
      fail(ErrorKind::kCorrupt,
           "the tower's heads should be a multiple of 4 wide, up to {}, but are {}", kMaxHeadWidth,
           head_width_);
    }
    // `transformers` used to call this type "default".
    settings_.expect({"rope_parameters.rope_type", ""}, {"axial", "default"});
    const double theta = settings_.positive({"rope_parameters.rope_theta", ""}, 100);
    builder.add_rotary(plain_rotary(head_width_ / 2, std::max(1.0, theta)));
  }

  void add(size_t index) {
    const Name block = Name{"", "v."} + block_name("encoder.layers", index);
    builder_.add_layer<ClippedPatchAttention>(attention(block));
    const Name module = block + Name{"mlp.", "ffn_"};
    builder_.add_layer<ClippedMlp>(
        ClippedMlpParts{{norm(block + Name{"pre_feedforward_layernorm", "ln2"}),
                         norm(block + Name{"post_feedforward_layernorm", "ffn_post_norm"})},
                        linear(module + Name{"gate_proj", "gate"}, {hidden_, width_}),
                        linear(module + Name{"up_proj", "up"}, {hidden_, width_}),
                        linear(module + Name{"down_proj", "down"}, {width_, hidden_})});
    builder_.end_block();
  }

 private:
  Norm norm(const Name& name) { return builder_.norm(name, Norm::Kind::kRms, width_, epsilon_); }

  ClippedLinear linear(const Name& name, const MatrixShape& shape) {
    const Linear* matrix = builder_.linear(name + Name{".linear", ""}, shape);
    const bool clips = settings_.is_gguf()
                           ? builder_.has_tensor(name + Name{"", ".input_min"})
                           : settings_.flag({"use_clipped_linears", ""}).value_or(false);
    if (!clips) return {matrix, std::nullopt};
    const auto bound = [&](const char* suffix) {
      return builder_.read(name + Name{suffix, suffix}, {1})[0];
    };
    const ClippedLinear::Bounds bounds = {bound(".input_min"), bound(".input_max"),
                                          bound(".output_min"), bound(".output_max")};
    if (bounds.input_low <= bounds.input_high && bounds.output_low <= bounds.output_high)
      return {matrix, bounds};
    fail(ErrorKind::kCorrupt, "the bounds of '{}' should each have a minimum up to their maximum",
         settings_.is_gguf() ? name.gguf : name.safetensors);
  }

  // In the checkpoint, each half of a head turns by itself, the first by the column and the second
  // by the row. A back end pairs the halves of a whole head, so the middle quarters change places.
  // Queries and keys change alike, which leaves their products as they are.
  [[nodiscard]] size_t stored_place(size_t place) const {
    const size_t quarter = head_width_ / 4;
    const size_t part = place % head_width_ / quarter;
    return part == 1 ? place + quarter : part == 2 ? place - quarter : place;
  }

  ClippedLinear rotated_linear(const Name& name, size_t heads) {
    MatrixShape shape = {heads * head_width_, width_};
    for (size_t i = 0; i < shape.outputs; ++i)
      shape.order.listed.push_back(static_cast<uint32_t>(stored_place(i)));
    return linear(name, shape);
  }

  Norm rotated_norm(const Name& name) {
    const std::vector<float> stored =
        builder_.read(name + Name{".weight", ".weight"}, {head_width_});
    std::vector<float> weights(head_width_);
    for (size_t i = 0; i < head_width_; ++i) weights[i] = stored[stored_place(i)];
    return {Norm::Kind::kRms, static_cast<float>(epsilon_), builder_.keep(weights)};
  }

  ClippedPatchAttentionParts attention(const Name& block) {
    const Name module = block + Name{"self_attn.", "attn_"};
    const size_t kv_heads = std::max<size_t>(
        1, builder_.rows_of(module + Name{"k_proj.linear.weight", "k.weight"}) / head_width_);
    if (heads_ % kv_heads != 0) {
      fail(ErrorKind::kCorrupt, "expected heads in equal groups, found {} query and {} KV heads",
           heads_, kv_heads);
    }
    return {
        .attention = {.branch = {norm(block + Name{"input_layernorm", "ln1"}),
                                 norm(block + Name{"post_attention_layernorm", "attn_post_norm"})},
                      .query_norm = rotated_norm(module + Name{"q_norm", "q_norm"}),
                      .key_norm = rotated_norm(module + Name{"k_norm", "k_norm"}),
                      .rotary = {0, head_width_},
                      .scale = 1,
                      .placement = builder_.place_kv(kv_heads, head_width_)},
        .query = rotated_linear(module + Name{"q_proj", "q"}, heads_),
        .key = rotated_linear(module + Name{"k_proj", "k"}, kv_heads),
        .value = linear(module + Name{"v_proj", "v"}, {kv_heads * head_width_, width_}),
        .output = linear(module + Name{"o_proj", "out"}, {width_, heads_ * head_width_}),
        .value_norm = builder_.constant_norm(head_width_, epsilon_)};
  }

  ModelBuilder& builder_;
  const Settings& settings_;
  size_t width_;
  double epsilon_;
  size_t hidden_;
  size_t heads_;
  size_t head_width_;
};

// Each row becomes (row - bias) * scale. Each of the tables has one row.
struct Standardisation {
  Table bias;
  Table scale;

  void apply(Backend& backend, Rows rows, Rows spare) const {
    const std::vector<size_t> zeros(rows.count);
    backend.run(op::LookUp{bias, zeros, spare});
    backend.run(op::Blend{rows, 1, spare, -1});
    backend.run(op::LookUp{scale, zeros, spare});
    backend.run(op::Gate{rows, spare, Activation::kNone});
  }
};

class Gemma4Tower final : public Tower {
 public:
  Gemma4Tower(ModelBuilder& builder, const VisionSource& source, const Model& text)
      : sides_(source),
        positions_(builder, {"patch_embedder.position_embedding_table", "v.position_embd.weight"},
                   read_places(source, "position_embedding_size", 10240),
                   sides_.budget * sides_.square, true) {
    const Settings& settings = builder.settings();
    const size_t width = builder.model().width;
    const size_t patch = sides_.patch;
    const double epsilon =
        settings.positive({"rms_norm_eps", "attention.layer_norm_epsilon"}, 1e-6);
    embedding_ = source.is_gguf()
                     ? builder.flat_linear({"", "v.patch_embd"}, {width, kChannels, patch, patch},
                                           Bias::kNone)
                     : builder.exact_linear({"patch_embedder.input_proj", ""},
                                            {width, kChannels * patch * patch});
    Gemma4TowerBlocks blocks(builder, epsilon);
    for (size_t index = 0; index < builder.model().blocks; ++index) blocks.add(index);

    const Name bias = {"std_bias", "v.std_bias"};
    if (source.is_gguf() ? builder.has_tensor(bias)
                         : settings.flag({"standardize", ""}).value_or(false)) {
      standardisation_ = {builder.table(bias, {1, width}),
                          builder.table({"std_scale", "v.std_scale"}, {1, width})};
    }
    final_norm_ = builder.constant_norm(width, epsilon);
    builder.set_prefix("model.embed_vision.");
    row_width = text.width;
    row_patches = sides_.square * sides_.square;
    projection_ =
        builder.linear({"embedding_projection", "mm.input_projection"}, {row_width, width});
  }

  void plan(TowerPass& pass, const Pixels& tile, const PixelValues& values) const override {
    const PatchGrid grid(tile, sides_.patch, sides_.square);
    const Rows residual = plan_embedding(pass, tile, values, grid);
    pass.add_layers(0, model.layers.size(), residual, plan_rotations(pass, grid));

    Backend& backend = pass.backend();
    const Rows means = pass.make_step_rows(grid.squares(), model.width);
    const Rows spare = pass.make_step_rows(grid.squares(), model.width);
    const Rows result = pass.make_rows(grid.squares(), row_width);
    pass.add_stage(grid.squares(), [=, this, &backend](size_t first, size_t count) {
      const Rows rows = means.slice(0, count);
      average_squares(backend, residual, grid, first, rows,
                      std::sqrt(static_cast<float>(model.width)));
      if (standardisation_) standardisation_->apply(backend, rows, spare.slice(0, count));
      backend.project(rows, &final_norm_, {{projection_, result.slice(first, count)}});
    });
    pass.set_result(result);
  }

 private:
  // The processor's values run from 0 to 1, and the tower itself centres them.
  Rows plan_embedding(TowerPass& pass, const Pixels& tile, PixelValues values,
                      const PatchGrid& grid) const {
    for (auto& channel : values) {
      for (float& value : channel) value = 2 * (value - 0.5f);
    }
    Backend& backend = pass.backend();
    const Rows residual = pass.make_rows(grid.patches(), model.width);
    const Rows patches = pass.make_step_rows(grid.patches(), grid.patch_values());
    pass.add_stage(grid.patches(), [=, this, &backend, &tile](size_t first, size_t count) {
      const Rows output = residual.slice(first, count);
      upload_patches(backend, tile, values, grid, first, patches.slice(0, count), sides_.order);
      backend.project(patches.slice(0, count), nullptr, {{embedding_, output}});
      positions_.add_to(backend, grid, first, output);
    });
    return residual;
  }

  // A patch has the cosines of its column and of its row, and then the sines of both.
  Rows plan_rotations(TowerPass& pass, const PatchGrid& grid) const {
    Backend& backend = pass.backend();
    const float* frequencies = model.rotaries[0].in_backend;
    const size_t pairs = model.rotaries[0].frequencies.size();
    const Rows rotations = pass.make_rows(grid.patches(), 4 * pairs);
    const Rows of_axis = pass.make_step_rows(grid.patches(), 2 * pairs);
    pass.add_stage(grid.patches(), [=, &backend](size_t first, size_t count) {
      const Rows from = of_axis.slice(0, count);
      const Rows to = rotations.slice(first, count);
      std::vector<size_t> places(count);
      for (size_t axis = 0; axis < 2; ++axis) {
        for (size_t i = 0; i < count; ++i) {
          const PatchGrid::Place place = grid.place_of(first + i);
          places[i] = axis == 0 ? place.x : place.y;
        }
        backend.run(op::FillRotations{frequencies, 1, 0, places, from});
        backend.copy_rows(from.columns(0, pairs), to.columns(axis * pairs, pairs));
        backend.copy_rows(from.columns(pairs, pairs), to.columns((2 + axis) * pairs, pairs));
      }
    });
    return rotations;
  }

  Gemma4Sides sides_;
  AxisPositions positions_;
  const Linear* embedding_;
  std::optional<Standardisation> standardisation_;
  Norm final_norm_;
  const Linear* projection_;
};

}  // namespace

std::unique_ptr<Tower> build_gemma4_tower(ModelBuilder& builder, const VisionSource& source,
                                          const Model& text) {
  const Settings& settings = builder.settings();
  builder.model().width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth, 768);
  builder.model().blocks = settings.size({"num_hidden_layers", "block_count"}, kMaxLayers, 16);
  builder.set_prefix("model.vision_tower.");
  return std::make_unique<Gemma4Tower>(builder, source, text);
}

}  // namespace lockstep
