// BERT, RoBERTa and XLM-RoBERTa: learned positions, and a layer norm after each branch has joined.
#include "base/error.h"
#include "layers/mlp.h"
#include "layers/normalise_residual.h"
#include "models/architectures/architectures.h"
#include "models/parts/encoder_parts.h"

namespace lockstep {
namespace {

// RoBERTa's positions start after its pad token's id. GGUF files leave out the rows before that.
void read_bert_positions(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  settings.expect({"position_embedding_type", ""}, {"absolute"});
  const size_t rows =
      settings.size({"max_position_embeddings", "context_length"}, kMaxContextTokens, 512);
  if (settings.architecture() != "bert") {
    const int64_t pad = settings.integer({"pad_token_id", ""}).value_or(1);
    if (pad < 0 || static_cast<size_t>(pad) + 1 >= rows)
      fail(ErrorKind::kCorrupt, "a pad_token_id of {} leaves none of {} positions", pad, rows);
    model.first_position_row = static_cast<size_t>(pad) + 1;
  }
  model.context_tokens = rows - model.first_position_row;
  model.position_embedding = builder.table(
      {"embeddings.position_embeddings.weight", "position_embd.weight"}, {rows, model.width});
}

// The first token passes a dense layer and tanh. BERT calls that its pooler, and RoBERTa a part of
// its classifier.
void read_bert_classifier(ModelBuilder& builder) {
  const size_t width = builder.model().width;
  const bool is_gguf = builder.settings().is_gguf();
  const bool has_pooler = builder.settings().architecture() == "bert";
  if (is_gguf &&
      !(builder.has_tensor({"", "cls.weight"}) && builder.has_tensor({"", "cls.output.weight"}))) {
    fail(ErrorKind::kUnsupported,
         "the file lacks the pooler that BERT's classifier reads, since llama.cpp's converter "
         "drops it, and its scores would be wrong; use the model's safetensors");
  }
  if (!has_pooler) builder.set_prefix("");
  Readout& readout = *builder.model().readout;
  readout.poolings = {Pooling::kFirst};
  readout.steps = {{builder.exact_linear({has_pooler ? "pooler.dense" : "classifier.dense", "cls"},
                                         {width, width}, Bias::kIfPresent),
                    Activation::kTanh}};
  builder.set_prefix("");
  add_score_layer(builder, {has_pooler ? "classifier" : "classifier.out_proj", "cls.output"});
}

}  // namespace

void build_bert(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  if (settings.flag({"is_decoder", ""}).value_or(false))
    fail(ErrorKind::kUnsupported, "Lockstep does not run BERT with is_decoder");
  Model& model = builder.model();
  const size_t width = model.width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth);
  model.blocks = settings.size({"num_hidden_layers", "block_count"}, kMaxLayers);
  const size_t heads = settings.size({"num_attention_heads", "attention.head_count"}, kMaxHeads);
  const size_t hidden = settings.size({"intermediate_size", "feed_forward_length"}, kMaxWidth);
  const Activation activation =
      activation_named(settings.text({"hidden_act", ""}).value_or("gelu"));
  const double epsilon =
      settings.positive({"layer_norm_eps", "attention.layer_norm_epsilon"}, 1e-12);
  const auto norm = [&](const Name& name) {
    return read_layer_norm(builder, name, width, epsilon);
  };

  builder.add_embedding_and_head({"embeddings.word_embeddings", "token_embd"},
                                 {"", "bert.", "roberta."}, true);
  read_token_types(builder);
  read_bert_positions(builder);
  model.embedding_norm = norm({"embeddings.LayerNorm", "token_embd_norm"});
  for (const char* part : {"position_ids", "token_type_ids", "pooler.", "cls.predictions.",
                           "cls.seq_relationship.", "lm_head."}) {
    builder.ignore(part);
  }

  const Branch branch = {{Norm::Kind::kNone}};
  for (size_t index = 0; index < model.blocks; ++index) {
    const Name block = block_name("encoder.layer", index);
    const Name inputs = block + Name{"attention.self.", "attn_"};
    builder.add_layer<SelfAttention>(read_encoder_attention(
        builder,
        {inputs + Name{"qkv", "qkv"}, inputs + Name{"query", "q"}, inputs + Name{"key", "k"},
         inputs + Name{"value", "v"}, block + Name{"attention.output.dense", "attn_output"}},
        heads, branch));
    builder.add_layer<NormaliseResidual>(
        norm(block + Name{"attention.output.LayerNorm", "attn_output_norm"}));
    builder.add_layer<Mlp>(MlpParts{branch,
                                    {builder.linear(block + Name{"intermediate.dense", "ffn_up"},
                                                    {hidden, width}, Bias::kRequired),
                                     nullptr, activation},
                                    builder.linear(block + Name{"output.dense", "ffn_down"},
                                                   {width, hidden}, Bias::kRequired)});
    builder.add_layer<NormaliseResidual>(
        norm(block + Name{"output.LayerNorm", "layer_output_norm"}));
    builder.end_block();
  }
  model.final_norm = {Norm::Kind::kNone};
  if (builder.recipe()->head == EncoderRecipe::Head::kClassifier) read_bert_classifier(builder);
}

}  // namespace lockstep
