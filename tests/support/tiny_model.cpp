#include "support/tiny_model.h"

#include <cmath>

#include "kernels/self_check.h"

namespace lockstep {

TinyCheckpoint::TinyCheckpoint(const TinyShape& tiny_shape) : shape(tiny_shape) {
  const std::string prefix = shape.architecture + ".";
  writer_.text("general.architecture", shape.architecture)
      .whole(prefix + "embedding_length", shape.width)
      .whole(prefix + "block_count", shape.layers)
      .whole(prefix + "context_length", shape.context)
      .whole(prefix + "feed_forward_length", shape.hidden)
      .whole(prefix + "attention.head_count", shape.heads)
      .whole(prefix + "attention.head_count_kv", shape.kv_heads)
      .whole(prefix + "attention.key_length", shape.head_width)
      .real(prefix + "attention.layer_norm_rms_epsilon", kTinyEpsilon)
      .real(prefix + "rope.freq_base", kTinyRotaryBase);
  add("token_embd.weight", {kTinyVocabulary, shape.width}, 1);
  if (shape.architecture == "gpt2") add("position_embd.weight", {shape.context, shape.width}, 1);
  for (size_t i = 0; i < shape.layers; ++i) add_block("blk." + std::to_string(i) + ".");
  add_norm("output_norm", shape.width);
  checkpoint = open_checkpoint(folder_.write("tiny.gguf", writer_.file()));
}

void TinyCheckpoint::add(const std::string& name, const std::vector<size_t>& extents,
                         float magnitude) {
  const WeightType type = extents.size() == 1 ? WeightType::kF32 : shape.type;
  Random random(values.size());
  std::vector<float>& decoded = values[name];
  decoded.resize(element_count(name, extents));
  const std::vector<std::byte> bytes = random_weights(type, decoded.size(), magnitude, random);
  decode_row(type, bytes.data(), decoded);
  writer_.tensor(name, extents, GgufWriter::number_of(type),
                 {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void TinyCheckpoint::add_linear(const std::string& name, size_t outputs, size_t inputs) {
  add(name + ".weight", {outputs, inputs}, 2 / std::sqrt(static_cast<float>(inputs)));
  if (shape.architecture == "gpt2") add(name + ".bias", {outputs}, 0.3f);
}

void TinyCheckpoint::add_norm(const std::string& name, size_t count) {
  add(name + ".weight", {count}, 2);
  if (shape.architecture == "gpt2") add(name + ".bias", {count}, 0.3f);
}

void TinyCheckpoint::add_block(const std::string& block) {
  const size_t queries = shape.heads * shape.head_width;
  add_norm(block + "attn_norm", shape.width);
  if (shape.architecture == "gpt2") {
    add_linear(block + "attn_qkv", 3 * shape.width, shape.width);
  } else {
    add_linear(block + "attn_q", queries, shape.width);
    add_linear(block + "attn_k", shape.kv_heads * shape.head_width, shape.width);
    add_linear(block + "attn_v", shape.kv_heads * shape.head_width, shape.width);
    add_norm(block + "attn_q_norm", shape.head_width);
    add_norm(block + "attn_k_norm", shape.head_width);
    add_linear(block + "ffn_gate", shape.hidden, shape.width);
  }
  add_linear(block + "attn_output", shape.width, queries);
  add_norm(block + "ffn_norm", shape.width);
  add_linear(block + "ffn_up", shape.hidden, shape.width);
  add_linear(block + "ffn_down", shape.width, shape.hidden);
}

std::vector<TokenId> random_tokens(size_t count, uint64_t seed) {
  Random random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = token_at(random.below(kTinyVocabulary));
  return tokens;
}

namespace {

Model loaded(const Checkpoint& checkpoint, const ModelOptions& options, ThreadPool& pool) {
  Model model = plan_model(checkpoint, options);
  model.weights->load(pool, {});
  return model;
}

}  // namespace

TinyRunner::TinyRunner(const TinyCheckpoint& tiny, const ModelOptions& options,
                       const Conditions& conditions)
    : pool(conditions.threads),
      model(loaded(tiny.checkpoint, options, pool)),
      pages(options.page_tokens, model.page_bytes),
      runner(model, kernel_table(conditions.isa), pool, conditions.chunk) {}

std::vector<float> TinyRunner::logits(Sequence& sequence, std::span<const TokenId> tokens) {
  std::vector<float> all;
  while (!tokens.empty()) {
    const size_t count = std::min(tokens.size(), runner.max_rows());
    const Span span = {&sequence, sequence.end(), tokens.first(count), count};
    runner.forward({&span, 1}, [&](const LogitsRow& row) {
      const std::span<const float> values = row.checked();
      all.insert(all.end(), values.begin(), values.end());
    });
    tokens = tokens.subspan(count);
  }
  return all;
}

std::vector<float> TinyRunner::logits(std::span<const TokenId> tokens) {
  Sequence sequence(pages);
  return logits(sequence, tokens);
}

}  // namespace lockstep
