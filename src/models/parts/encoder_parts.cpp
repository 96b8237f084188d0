#include "models/parts/encoder_parts.h"

#include <cmath>

#include "base/error.h"

namespace lockstep {

Norm read_layer_norm(ModelBuilder& builder, const Name& name, size_t width, double epsilon) {
  const bool is_old = builder.has_tensor(name + Name{".gamma", ".gamma"});
  const Name bias = name + Name{is_old ? ".beta" : ".bias", ".bias"};
  return {Norm::Kind::kLayer, static_cast<float>(epsilon),
          builder.vector(name + Name{is_old ? ".gamma" : ".weight", ".weight"}, width),
          builder.has_tensor(bias) ? builder.vector(bias, width) : nullptr};
}

// The converter drops the outer dimension of a table with one row.
void read_token_types(ModelBuilder& builder) {
  constexpr size_t kMaxTypes = 1024;
  const Name name = {"embeddings.token_type_embeddings.weight", "token_types.weight"};
  if (!builder.has_tensor(name)) return;
  Model& model = builder.model();
  const size_t rows = builder.rows_of(name);
  model.token_types = builder.settings().is_gguf()
                          ? (rows == model.width ? 1 : std::clamp<size_t>(rows, 1, kMaxTypes))
                          : builder.settings().size({"type_vocab_size", ""}, kMaxTypes, 2);
  model.type_embedding = builder.table(name, {model.token_types, model.width});
}

SelfAttentionParts read_encoder_attention(ModelBuilder& builder, const EncoderAttentionNames& names,
                                          size_t heads, const Branch& branch) {
  const size_t width = builder.model().width;
  const size_t head_width = builder.head_width_for(heads);
  const bool is_fused = builder.has_tensor(names.fused + Name{".weight", ".weight"});
  const auto input = [&](const Name& own, size_t third) {
    if (!is_fused) return builder.linear(own, {width, width}, Bias::kIfPresent);
    return builder.linear(names.fused, {width, width, {.first = third * width}, 3 * width},
                          Bias::kIfPresent);
  };
  return {.branch = branch,
          .query = input(names.query, 0),
          .key = input(names.key, 1),
          .value = input(names.value, 2),
          .output = builder.linear(names.output, {width, width}, Bias::kIfPresent),
          .scale = 1.0f / std::sqrt(static_cast<float>(head_width)),
          .placement = builder.place_kv(heads, head_width),
          .is_bidirectional = true};
}

void add_score_layer(ModelBuilder& builder, const Name& name, bool may_be_yes_and_no) {
  const size_t width = builder.model().width;
  const size_t rows = builder.rows_of(name + Name{".weight", ".weight"});
  const size_t labels = rows == width || rows == 0 ? 1 : rows;
  if (labels > (may_be_yes_and_no ? 2 : 1)) {
    fail(ErrorKind::kUnsupported,
         "the model is a classifier with {} labels; Lockstep runs only rerankers, which have one",
         labels);
  }
  builder.model().readout->is_difference = labels == 2;
  builder.model().readout->steps.push_back(
      {builder.exact_linear(name, {labels, width}, Bias::kIfPresent)});
}

void finish_readout(ModelBuilder& builder) {
  constexpr double kModuleEpsilon = 1e-5;
  const EncoderRecipe& recipe = *builder.recipe();
  Readout& readout = *builder.model().readout;
  if (recipe.head == EncoderRecipe::Head::kClassifier && readout.steps.empty())
    fail(ErrorKind::kUnsupported, "Lockstep does not run this architecture's classifier");
  if (recipe.head != EncoderRecipe::Head::kPooling && !recipe.modules.empty())
    fail(ErrorKind::kUnsupported, "Lockstep runs further modules only after a pooling");
  readout.width = readout.steps.empty() ? readout.poolings.size() * builder.model().width : 1;
  builder.set_prefix("");
  for (const RecipeModule& module : recipe.modules) {
    if (module.kind == RecipeModule::Kind::kDense) {
      readout.steps.push_back(
          {builder.exact_linear({module.folder + "/linear", module.folder},
                                {module.outputs, readout.width},
                                module.has_bias ? Bias::kRequired : Bias::kNone),
           module.activation});
      readout.width = module.outputs;
    } else if (module.kind == RecipeModule::Kind::kLayerNorm) {
      readout.steps.push_back({.norm = read_layer_norm(builder, {module.folder + "/norm", ""},
                                                       readout.width, kModuleEpsilon)});
    } else if (&module == &recipe.modules.back()) {
      readout.normalises = true;
    } else {
      readout.steps.push_back({.normalises = true});
    }
  }
  // sentence-transformers does not normalise what is left.
  if (recipe.dimensions && *recipe.dimensions < readout.width) {
    if (std::exchange(readout.normalises, false)) readout.steps.push_back({.normalises = true});
    readout.width = *recipe.dimensions;
  }
  if (recipe.task == EncoderTask::kRerank && readout.width != 1) {
    fail(ErrorKind::kUnsupported, "the model gives {} values for a pair; a reranker gives one",
         readout.width);
  }
}

}  // namespace lockstep
