// What an architecture's file uses to describe its model.
#pragma once

#include <set>
#include <span>
#include <string>

#include "layers/self_attention.h"
#include "models/loading/settings.h"
#include "models/loading/tensor_scales.h"
#include "models/model.h"

namespace lockstep {

enum class Bias { kNone, kRequired, kIfPresent };

struct MatrixShape {
  size_t outputs;
  size_t inputs;
  RowOrder order = {};
  size_t stored_outputs = 0;  // where the tensor holds several matrices
};

// Tensors are named without ".weight" and ".bias", and in safetensors without the base model's
// prefix.
class ModelBuilder {
 public:
  ModelBuilder(const Checkpoint& checkpoint, const ModelOptions& options,
               std::shared_ptr<Backend> backend, const EncoderRecipe* recipe = nullptr);
  // For a drafter, which shares its target's options and back end.
  ModelBuilder(const Checkpoint& checkpoint, const Model& target)
      : ModelBuilder(checkpoint, target.options, target.weights->backend()) {}
  // For the vision tower of `text`. As in an encoder, its layers take turns with one room for keys
  // and values, which stay in float32.
  static ModelBuilder for_tower(const Checkpoint& checkpoint, Settings settings, const Model& text,
                                std::shared_ptr<Backend> backend);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  Model& model() { return model_; }
  // Null unless the model is to be an encoder.
  [[nodiscard]] const EncoderRecipe* recipe() const { return recipe_; }

  // Sets the vocabulary, the token embedding and the head, which may share it. The embedding's
  // name also shows which of `prefixes` the base model has. Needs model().width. An encoder gets no
  // head, but at most its rows for the recipe's answer tokens.
  void add_embedding_and_head(const Name& embedding, std::initializer_list<std::string> prefixes,
                              bool tied_by_default);

  // For a drafter, instead: takes them from `target`, which outlives it. Raises kInvalidArgument
  // if the width or the vocabulary differs. `prefix` starts its tensors' names in safetensors.
  void borrow_embedding_and_head(const Model& target, std::string prefix);

  // For a model that calls neither of those: what starts later tensors' names in safetensors.
  void set_prefix(std::string prefix) {
    if (!settings_.is_gguf()) prefix_ = std::move(prefix);
  }
  // Sets the first of `prefixes` under which `tensor` is found, or else the very first.
  void choose_prefix(std::initializer_list<std::string> prefixes, const std::string& tensor);

  const Linear* linear(const Name& name, const MatrixShape& shape, Bias bias = Bias::kNone);
  // One that --quant leaves alone, since it makes choices.
  const Linear* exact_linear(const Name& name, const MatrixShape& shape, Bias bias = Bias::kNone);
  // A convolution's kernel of `extents`, with all but the first as its inputs. --quant leaves it
  // alone, since it reads pixels.
  const Linear* flat_linear(const Name& name, const std::vector<size_t>& extents, Bias bias);
  // One of `count` that a tensor stacks. This takes the tensor's full name. `biases`, if there are
  // any, has a value for each of the tensor's outputs.
  const Linear* stacked_linear(const Name& name, size_t index, size_t count, MatrixShape shape,
                               std::span<const float> biases = {});
  // The transpose of `shape.inputs` rows of a tensor that has `shape.stored_outputs`. Quantised
  // blocks cannot be transposed, so their exact values are held as float32.
  const Linear* transposed_linear(const Name& name, MatrixShape shape);
  // The bias that a flag in config.json asks for. GGUF has no such flags.
  [[nodiscard]] Bias bias_if(const std::string& flag, bool by_default = false) const;
  // Null if there is none.
  const float* bias(const Name& name, const MatrixShape& shape, Bias bias);
  Norm norm(const Name& name, Norm::Kind kind, size_t width, double epsilon);
  // An RMS norm with no weights in the checkpoint, whose output is multiplied by `gain`.
  Norm constant_norm(size_t width, double epsilon, double gain = 1);
  // These take a tensor's full name. Dimensions of 1 do not count in its shape.
  // A table's rows are its last dimension, and are numbered through all the others.
  Table table(const Name& name, const std::vector<size_t>& shape,
              TableKind kind = TableKind::kEmbedding);
  std::vector<float> read(const Name& name, const std::vector<size_t>& shape);
  const float* vector(const Name& name, size_t count) { return keep(read(name, {count})); }
  std::vector<int64_t> integers(const Name& name, size_t count);
  // Its outermost extent; 0 if there is no such tensor.
  [[nodiscard]] size_t rows_of(const Name& name) const;
  [[nodiscard]] bool has_tensor(const Name& name) const;
  [[nodiscard]] bool has_shape(const Name& name, const std::vector<size_t>& shape) const;
  const float* keep(const std::vector<float>& values) { return model_.weights->add_vector(values); }

  // Raises kCorrupt unless the heads divide the model's width.
  [[nodiscard]] size_t head_width_for(size_t heads) const;
  // Room in each page for one more attention layer, which sees `window` keys, or all for 0.
  KvPlacement place_kv(size_t kv_heads, size_t head_width, size_t window = 0,
                       KvKind kind = KvKind::kKeysAndValues);
  IndexPlacement place_index(size_t width, size_t block_tokens);
  // Room in the recurrent state, as an offset in floats.
  size_t place_recurrent(size_t floats);
  RotaryColumns add_rotary(Rotary rotary);

  template <class Kind, class Parts>
  void add_layer(const Parts& parts) {
    model_.layers.push_back(std::make_unique<Kind>(parts));
  }
  // The layers since the last call are one block, whose output a drafter may ask for.
  void end_block();

  // Declares that tensors with this in their name play no part.
  void ignore(std::string_view part);
  void ignore_tensor(const std::string& name) { ignored_.insert(name); }

  // Raises kCorrupt if a tensor is left over, since dropping it could change the answers.
  Model finish();

 private:
  ModelBuilder(const Checkpoint& checkpoint, Settings settings, const ModelOptions& options,
               std::shared_ptr<Backend> backend, const EncoderRecipe* recipe, bool keeps_state);

  [[nodiscard]] std::string full_name(const Name& name, std::string_view suffix) const;
  enum class Packed { kRefused, kAccepted };
  const StoredTensor& take(const std::string& name, const std::vector<size_t>& shape,
                           Packed packed = Packed::kRefused);
  Linear& add_matrix(const StoredTensor& stored, const MatrixShape& shape,
                     std::optional<Quant> quant, std::vector<float> bias = {});
  std::vector<float> read_bias(const Name& name, const MatrixShape& shape, Bias bias);

  void add_answer_rows(const StoredTensor& head);

  const Checkpoint& checkpoint_;
  const EncoderRecipe* recipe_;
  bool keeps_state_;
  Settings settings_;
  Model model_;
  std::string prefix_;
  std::set<std::string, std::less<>> used_;
  std::set<std::string, std::less<>> ignored_;
  TensorScales scales_;
};

// The prefix of the tensors in block `index`, as in "layers.3." and "blk.3.".
Name block_name(std::string_view safetensors_list, size_t index);

}  // namespace lockstep
