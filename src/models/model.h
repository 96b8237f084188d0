// A model: embeddings, a list of residual branches, and an output head.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "formats/encoder_recipe.h"
#include "layers/layer.h"
#include "layers/streams.h"
#include "lockstep/options.h"
#include "models/loading/weights.h"
#include "state/state_pools.h"

namespace lockstep {

inline constexpr size_t kDefaultPageTokens = 32;

// What decides how a checkpoint is held in memory.
struct ModelOptions {
  Quant quant = Quant::kNone;
  KvType kv = KvType::kF16;
  size_t page_tokens = kDefaultPageTokens;  // a multiple of kTileKeys
  Activations activations = Activations::kInt8;
  std::optional<size_t> context_tokens;  // only if the user has chosen one
};

// LongRoPE has one set of rotary factors for its original context, and another for a longer one.
// The choice changes every logit, so it is made once, by ModelOptions::context_tokens alone.
struct LongRope {
  size_t short_tokens;
  size_t long_tokens;
  bool is_long;
};

struct Rotary {
  std::vector<float> frequencies;     // one for each pair; none for a model without rotation
  float gain = 1;                     // on the cosines and sines
  size_t lag = 0;                     // it turns as for the position this many before
  const float* in_backend = nullptr;  // a copy of the frequencies
  // For each pair, which of a row's RotaryIds turns it. Empty if the index alone does.
  std::vector<uint8_t> axes = {};
};

// The keys and values that layers without their own attend to: the last of each kind.
struct SharedKv {
  std::optional<KvPlacement> full;
  std::optional<KvPlacement> windowed;
};

// One step from an encoder's pooled vector towards its result. It either normalises, or runs those
// of its other parts that it has, in this order.
struct ReadoutStep {
  const Linear* linear = nullptr;
  Activation activation = Activation::kNone;
  std::optional<Norm> norm;
  bool normalises = false;  // to a length of 1
};

// What an encoder has in place of an output head.
struct Readout {
  std::vector<Pooling> poolings;  // side by side
  bool pools_prompt = true;
  std::vector<ReadoutStep> steps;
  bool is_difference = false;  // of two logits, a reranker's yes and its no
  bool normalises = false;     // at the end, after any dimensions have been dropped
  size_t width = 0;            // of the result, which is the first so many values
};

struct Model {
  std::string architecture;
  ModelOptions options;
  size_t vocabulary = 0;
  size_t width = 0;
  size_t blocks = 0;
  size_t context_tokens = 0;  // what it was trained for
  std::optional<LongRope> long_rope;
  StateLayout state;
  SharedKv shared_kv;
  // For a drafter that keeps no state and reads its target's. Its spans lie on rows that the
  // target's sequences have computed, and leave those sequences as they are.
  bool borrows_state = false;

  std::unique_ptr<Weights> weights;
  Table token_embedding;
  std::optional<Table> position_embedding;  // which makes context_tokens a hard limit
  size_t first_position_row = 0;
  std::optional<Table> type_embedding;
  size_t token_types = 0;
  float embedding_scale = 1;
  std::optional<Norm> embedding_norm;
  bool keeps_embeddings = false;  // for layers that read them again
  size_t feature_width = 0;       // for a drafter that is given its target's hidden states
  bool images_see_ahead = false;  // whether in any layer an image's rows see its later ones
  std::vector<Rotary> rotaries;
  std::vector<std::unique_ptr<Layer>> layers;
  std::vector<size_t> block_ends;  // for each block, how many layers have run by its end
  std::vector<StateOffsets> block_state_ends;  // and where its state ends
  std::optional<StreamMixer> final_mixer;      // for a model with several residual streams
  Norm final_norm;
  const Linear* head = nullptr;
  float logit_scale = 1;
  std::optional<float> logit_cap;
  // Only an encoder has this, and it has no head. It computes each input whole in one span, so its
  // layers keep no state, and take turns with the same room for keys and values.
  std::optional<Readout> readout;

  // On several devices, this model is on the first, which keeps the embedding, the head and the
  // last blocks. Each further device has a replica: the model planned again on its back end, of
  // which it loads and runs only some blocks. models/spreading.h sets both of these.
  std::vector<Model> replicas;
  std::vector<size_t> replica_ends;  // for each, the block before which its share ends

  [[nodiscard]] Backend& backend() const { return *weights->backend(); }
  [[nodiscard]] size_t devices() const { return 1 + replicas.size(); }
  [[nodiscard]] const Model& on(size_t device) const {
    return device == 0 ? *this : replicas[device - 1];
  }
  // How many layers there are up to the last that keeps state.
  [[nodiscard]] size_t mixing_layers() const {
    size_t count = layers.size();
    while (count > 0 && layers[count - 1]->is_row_wise()) --count;
    return count;
  }
  [[nodiscard]] bool has_long_factors() const { return long_rope && long_rope->is_long; }
  [[nodiscard]] size_t residual_width() const {
    return width * (final_mixer ? final_mixer->streams : 1);
  }
  [[nodiscard]] size_t scratch_width() const {
    size_t widest = final_mixer ? final_mixer->scratch_width() : 0;
    for (const auto& layer : layers) widest = std::max(widest, layer->scratch_width());
    return widest;
  }
  // Of all the rotary tables' cosines and sines for one position.
  [[nodiscard]] size_t rotary_width() const {
    size_t total = 0;
    for (const Rotary& rotary : rotaries) total += 2 * rotary.frequencies.size();
    return total;
  }
};

// Raises kUnsupported, naming what there is, if Lockstep does not run the architecture.
void require_supported_architecture(const Checkpoint& checkpoint);

// Checks every setting and every tensor's type and shape, and reads no matrix: that is left to
// `weights->load()`. The model does not refer to `checkpoint` afterwards.
Model plan_model(const Checkpoint& checkpoint, const ModelOptions& options,
                 std::shared_ptr<Backend> backend);
// The same for an embedding model or a reranker, whose recipe has been attached to the checkpoint.
// Its keys and values are never stored, so they stay in float32 whatever `options` says.
Model plan_encoder(const Checkpoint& checkpoint, const EncoderRecipe& recipe, ModelOptions options,
                   std::shared_ptr<Backend> backend);
// Whether plan_encoder() is for this checkpoint. Some of those can generate as well.
bool is_encoder(const Checkpoint& checkpoint);
// As plan_model(), for a caller that only asks about the model. It would run far too slowly.
Model inspect_model(const Checkpoint& checkpoint, const ModelOptions& options);

}  // namespace lockstep
