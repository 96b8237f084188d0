// The tower of Qwen3-VL, Qwen3.5 and Qwen4: a vision transformer that reads a whole picture of any
// shape, and an MLP that merges each square of its patches into one row. Qwen3-VL also merges the
// outputs of some earlier blocks, which it calls deepstack.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "layers/mlp.h"
#include "layers/patch_attention.h"
#include "models/parts/encoder_parts.h"
#include "models/parts/rotary_settings.h"
#include "models/rotations.h"
#include "models/vision/families.h"
#include "models/vision/patches.h"
#include "models/vision/qwen_processor.h"

namespace lockstep {
namespace {

// No setting changes it. An mmproj file states one, but that is the text model's.
constexpr double kQwenTowerEpsilon = 1e-6;

Norm read_qwen_tower_norm(ModelBuilder& builder, const Name& name, size_t width) {
  return builder.norm(name, Norm::Kind::kLayer, width, kQwenTowerEpsilon);
}

// Every frame holds the same picture, so the convolution's kernels for the frames are added up.
// That halves its work, and gives the same bits from GGUF, which has a tensor for each frame.
std::vector<float> read_summed_kernel(ModelBuilder& builder, const QwenSides& sides) {
  const size_t width = builder.model().width;
  if (builder.settings().is_gguf()) {
    const std::vector<size_t> shape = {width, kChannels, sides.patch, sides.patch};
    std::vector<float> sum = builder.read({"", "v.patch_embd.weight"}, shape);
    const std::vector<float> second = builder.read({"", "v.patch_embd.weight.1"}, shape);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += second[i];
    return sum;
  }
  const std::vector<float> stored = builder.read(
      {"patch_embed.proj.weight", ""}, {width, kChannels, sides.frames, sides.patch, sides.patch});
  const size_t area = sides.patch * sides.patch;
  std::vector<float> sum(stored.size() / sides.frames);
  for (size_t i = 0; i < sum.size(); ++i) {
    const float* frames = &stored[i / area * sides.frames * area + i % area];
    sum[i] = frames[0];
    for (size_t frame = 1; frame < sides.frames; ++frame) sum[i] += frames[frame * area];
  }
  return sum;
}

// Learned positions on a square, which is stretched bilinearly over a picture, corner to corner.
class StretchedPositions {
 public:
  explicit StretchedPositions(ModelBuilder& builder) : width_(builder.model().width) {
    const Name name = {"pos_embed.weight", "v.position_embd.weight"};
    const size_t rows = builder.settings().size(
        {"num_position_embeddings", ""}, kMaxWidth,
        builder.settings().is_gguf() ? std::max<size_t>(builder.rows_of(name), 1) : 2304);
    side_ = static_cast<size_t>(std::sqrt(static_cast<double>(rows)));
    table_ = builder.read(name, {rows, width_});
  }

  // Fills each row of `output` with a patch's position, from the patch `first` on.
  void upload(Backend& backend, const PatchGrid& grid, size_t first, Rows output) const {
    std::vector<float> values(output.count * width_);
    for (size_t row = 0; row < output.count; ++row) {
      const PatchGrid::Place place = grid.place_of(first + row);
      for (const Neighbour& y : neighbours(place.y, grid.size.height)) {
        for (const Neighbour& x : neighbours(place.x, grid.size.width)) {
          const float* learned = &table_[(y.index * side_ + x.index) * width_];
          const float weight = y.weight * x.weight;
          for (size_t i = 0; i < width_; ++i) values[row * width_ + i] += weight * learned[i];
        }
      }
    }
    backend.upload_rows(values.data(), output);
  }

 private:
  struct Neighbour {
    size_t index;
    float weight;
  };

  [[nodiscard]] std::array<Neighbour, 2> neighbours(size_t patch, size_t patches) const {
    const size_t steps = std::max<size_t>(patches - 1, 1);
    const size_t before = patch * (side_ - 1) / steps;
    const float past = static_cast<float>(patch * (side_ - 1) % steps) / static_cast<float>(steps);
    return {{{before, 1 - past}, {std::min(before + 1, side_ - 1), past}}};
  }

  size_t width_;
  size_t side_;
  std::vector<float> table_;
};

// The first half of a head's pairs turn by the patch's row, and the others by its column.
RotaryColumns add_axial_rotary(ModelBuilder& builder, size_t head_width) {
  const Settings& settings = builder.settings();
  settings.expect({"rope_parameters.rope_type", ""}, {"axial", "default"});
  const double theta = settings.positive({"rope_parameters.rope_theta", ""}, 10000);
  if (head_width % 4 != 0 || theta <= 1) {
    fail(ErrorKind::kCorrupt,
         "rotary positions on two axes need heads in four equal parts and a base above 1, but "
         "these are {} and {}",
         head_width, theta);
  }
  const std::vector<float> frequencies = plain_rotary(head_width / 2, theta).frequencies;
  Rotary rotary;
  for (const int axis : {1, 2}) {
    rotary.frequencies.insert(rotary.frequencies.end(), frequencies.begin(), frequencies.end());
    rotary.axes.resize(rotary.frequencies.size(), static_cast<uint8_t>(axis));
  }
  return builder.add_rotary(std::move(rotary));
}

void add_qwen_tower_block(ModelBuilder& builder, size_t index, size_t heads, RotaryColumns rotary) {
  const Settings& settings = builder.settings();
  const size_t width = builder.model().width;
  const Name block = Name{"", "v."} + block_name("blocks", index);
  const Name module = block + Name{"attn.", "attn_"};
  const Name fused = module + Name{"qkv", "qkv"};
  SelfAttentionParts attention = read_encoder_attention(
      builder, {fused, fused, fused, fused, module + Name{"proj", "out"}}, heads,
      {read_qwen_tower_norm(builder, block + Name{"norm1", "ln1"}, width)});
  attention.rotary = rotary;
  builder.add_layer<PatchAttention>(attention);

  const size_t hidden =
      settings.size({"intermediate_size", "feed_forward_length"}, kMaxWidth, 4304);
  const Name activation = {"hidden_act", ""};
  settings.expect(activation, {"gelu_pytorch_tanh", "gelu"});
  builder.add_layer<Mlp>(MlpParts{
      {read_qwen_tower_norm(builder, block + Name{"norm2", "ln2"}, width)},
      {builder.linear(block + Name{"mlp.linear_fc1", "ffn_up"}, {hidden, width}, Bias::kRequired),
       nullptr, settings.text(activation) == "gelu" ? Activation::kErfGelu : Activation::kGelu},
      builder.linear(block + Name{"mlp.linear_fc2", "ffn_down"}, {width, hidden},
                     Bias::kRequired)});
  builder.end_block();
}

bool takes_deepstack(const Model& text) {
  return text.architecture.starts_with("qwen3_vl") || text.architecture.starts_with("qwen3vl");
}

// What starts the names of the tensors that merge this block's output, if any do. The later
// families' settings may list such blocks too, but `transformers` ignores that.
std::optional<Name> deepstack_of(const ModelBuilder& builder, const Model& text, size_t block) {
  if (builder.settings().is_gguf()) {
    const Name module = {"", fmt::format("v.deepstack.{}.", block)};
    return builder.has_tensor(module + Name{"", "fc1.weight"}) ? std::optional(module)
                                                               : std::nullopt;
  }
  if (!takes_deepstack(text) || !builder.has_tensor({"deepstack_merger_list.0.norm.weight", ""}))
    return std::nullopt;
  static constexpr int64_t kUsual[] = {8, 16, 24};
  const Name name = {"deepstack_visual_indexes", ""};
  const std::span<const int64_t> blocks =
      builder.settings().has(name) ? builder.settings().integers(name) : kUsual;
  const auto found = std::ranges::find(blocks, static_cast<int64_t>(block));
  if (found == blocks.end()) return std::nullopt;
  return Name{fmt::format("deepstack_merger_list.{}.", found - blocks.begin()), ""};
}

class QwenTower final : public Tower {
 public:
  QwenTower(ModelBuilder& builder, const Model& text)
      : sides_(builder.settings()),
        text_width_(text.width),
        kernel_(read_summed_kernel(builder, sides_)),
        positions_(builder) {
    const Settings& settings = builder.settings();
    Model& own = builder.model();
    add_embedding(builder);
    const size_t heads = settings.size({"num_heads", "attention.head_count"}, kMaxHeads, 16);
    const RotaryColumns rotary = add_axial_rotary(builder, builder.head_width_for(heads));
    for (size_t block = 0; block < own.blocks; ++block) {
      add_qwen_tower_block(builder, block, heads, rotary);
      if (const std::optional<Name> module = deepstack_of(builder, text, block)) {
        deepstack_.push_back(read_merger(
            builder,
            read_qwen_tower_norm(builder, *module + Name{"norm", "norm"}, joined_width(own)),
            *module + Name{"linear_fc1", "fc1"}, *module + Name{"linear_fc2", "fc2"}));
      }
    }
    final_norm_ = read_qwen_tower_norm(builder, {"merger.norm", "v.post_ln"}, own.width);
    merger_ = read_merger(builder, std::nullopt, {"merger.linear_fc1", "mm.0"},
                          {"merger.linear_fc2", "mm.2"});
    row_patches = sides_.square * sides_.square;
    row_width = (1 + deepstack_.size()) * text.width;

    // Qwen3-VL and Qwen3.5 have models of the same width, and mmproj files of the same type.
    if (deepstack_.size() > text.blocks ||
        (settings.is_gguf() && deepstack_.empty() == takes_deepstack(text))) {
      fail(ErrorKind::kUnsupported,
           "a tower with {} deepstack layers is not for this {} model; use the tower that was "
           "published with it",
           deepstack_.size(), text.architecture);
    }
  }

  void plan(TowerPass& pass, const Pixels& tile, const PixelValues& values) const override {
    Backend& backend = pass.backend();
    const PatchGrid grid(tile, sides_.patch, sides_.square);
    const Rows residual = pass.make_rows(grid.patches(), model.width);
    const Rows rotations = pass.make_rows(grid.patches(), model.rotary_width());
    const Rows patches = pass.make_step_rows(grid.patches(), grid.patch_values());
    pass.add_stage(grid.patches(), [=, this, &backend, &tile, &values](size_t first, size_t count) {
      const Rows output = residual.slice(first, count);
      positions_.upload(backend, grid, first, output);
      upload_patches(backend, tile, values, grid, first, patches.slice(0, count));
      backend.project(patches.slice(0, count), nullptr, {{embedding_, output, true}});
      std::vector<RotaryIds> ids;
      for (size_t row = first; row < first + count; ++row)
        ids.push_back({0, grid.place_of(row).y, grid.place_of(row).x});
      upload_rotations(backend, model.rotaries[0], ids, rotations.slice(first, count));
    });

    const Rows joined = pass.make_step_rows(grid.squares(), joined_width(model));
    const Rows result = pass.make_rows(grid.squares(), row_width);
    Columns parts(result);
    const Rows embeddings = parts.take(text_width_);
    size_t layers_done = 0;
    for (const Merger& merger : deepstack_) {
      pass.add_layers(std::exchange(layers_done, merger.after_layers), merger.after_layers,
                      residual, rotations);
      merger.plan(pass, grid, residual, joined, parts.take(text_width_));
    }
    pass.add_layers(layers_done, model.layers.size(), residual, rotations);
    pass.add_stage(grid.patches(), [=, this, &backend](size_t first, size_t count) {
      const Rows rows = residual.slice(first, count);
      backend.run(op::Normalise{rows, final_norm_, rows});
    });
    merger_.plan(pass, grid, residual, joined, embeddings);
    pass.set_result(result);
  }

 private:
  struct Merger {
    size_t after_layers = 0;
    std::optional<Norm> norm;  // of a square's patches together
    HiddenLayer hidden = {};
    const Linear* down = nullptr;

    // The stage counts patches and not squares, so that its steps take no longer than a block's.
    void plan(TowerPass& pass, const PatchGrid& grid, Rows patches, Rows joined,
              Rows output) const {
      pass.add_stage(grid.patches(), [=, this, &pass](size_t first_patch, size_t count) {
        const size_t first = first_patch / grid.square_patches();
        const Rows input = joined.slice(0, (first_patch + count) / grid.square_patches() - first);
        if (input.count == 0) return;
        join_squares(pass.backend(), patches, grid, first, input);
        pass.backend().run(op::FeedForward{
            input, norm ? &*norm : nullptr, hidden, {down, output.slice(first, input.count)}});
      });
    }
  };

  [[nodiscard]] size_t joined_width(const Model& own) const {
    return sides_.square * sides_.square * own.width;
  }

  // --quant leaves it alone, since it reads pixels.
  void add_embedding(ModelBuilder& builder) {
    const size_t width = builder.model().width;
    const Matrix matrix = {WeightType::kF32, width, kernel_.size() / width};
    const StoredTensor stored = {
        .type = matrix.type,
        .shape = {matrix.outputs, matrix.inputs},
        .bytes = {reinterpret_cast<const char*>(kernel_.data()), kernel_.size() * sizeof(float)}};
    embedding_ = &builder.model().weights->add_matrix(
        stored, {}, matrix, builder.read({"patch_embed.proj.bias", "v.patch_embd.bias"}, {width}));
  }

  // It follows the layers that have been added so far.
  Merger read_merger(ModelBuilder& builder, const std::optional<Norm>& norm, const Name& up,
                     const Name& down) const {
    const size_t joined = joined_width(builder.model());
    return {builder.model().layers.size(),
            norm,
            {builder.linear(up, {joined, joined}, Bias::kRequired), nullptr, Activation::kErfGelu},
            builder.linear(down, {text_width_, joined}, Bias::kRequired)};
  }

  QwenSides sides_;
  size_t text_width_;
  std::vector<float> kernel_;  // which `embedding_` is loaded from
  StretchedPositions positions_;
  const Linear* embedding_ = nullptr;
  std::vector<Merger> deepstack_;
  Norm final_norm_;
  Merger merger_;
};

}  // namespace

std::unique_ptr<Tower> build_qwen_tower(ModelBuilder& builder, const VisionSource& /*source*/,
                                        const Model& text) {
  builder.set_prefix("visual.");
  if (!builder.has_tensor({"pos_embed.weight", ""})) builder.set_prefix("model.visual.");
  const Settings& settings = builder.settings();
  builder.model().width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth, 1152);
  builder.model().blocks = settings.size({"depth", "block_count"}, kMaxLayers, 27);
  return std::make_unique<QwenTower>(builder, text);
}

}  // namespace lockstep
