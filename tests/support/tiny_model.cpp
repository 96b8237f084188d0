#include "support/tiny_model.h"

#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "models/spreading.h"
#include "numerics/random_weights.h"
#include "numerics/weight_rows.h"

namespace lockstep {
namespace {

// The recurrent layers' shape. A value head takes a strip and a part of one.
constexpr size_t kKeyHeads = 2;
constexpr size_t kKeyWidth = 6;
constexpr size_t kValueHeads = 4;
constexpr size_t kValues = kValueHeads * 40;

// qwen4exp's. Its indexer keeps two blocks of four tokens.
constexpr size_t kStreams = 3;
constexpr size_t kStreamRank = 32;
constexpr size_t kExperts = 5;
constexpr size_t kExpertWidth = 32;
constexpr size_t kIndexHeads = 2;
constexpr size_t kIndexWidth = 10;
constexpr size_t kNgramWidth = 16;

bool is_qwen_hybrid(const TinyShape& shape) {
  return shape.architecture == "qwen35" || shape.architecture == "qwen4exp";
}

}  // namespace

TinyCheckpoint::TinyCheckpoint(TinyShape tiny_shape) : shape(std::move(tiny_shape)) {
  add_settings();
  add("token_embd.weight", {kTinyVocabulary, shape.width}, 1);
  if (shape.architecture == "gpt2") add("position_embd.weight", {shape.context, shape.width}, 1);
  if (shape.architecture == "qwen4exp") {
    for (size_t index = 0; index < shape.layers; ++index) add_streamed_block(index);
    add_stream_mixer("output_hc_", false);
  } else {
    for (size_t index = 0; index < shape.layers; ++index) add_block(index);
    add_norm(shape.architecture == "lfm2" ? "token_embd_norm" : "output_norm", shape.width);
  }
  checkpoint = open_checkpoint(folder_.write("tiny.gguf", writer_.file()));
}

void TinyCheckpoint::add_settings() {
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
      .real(prefix + "rope.freq_base", kTinyRotaryBase)
      .whole(prefix + "attention.sliding_window", shape.window)
      .whole(prefix + "attention.sliding_window_pattern", shape.period)
      .whole(prefix + "shortconv.l_cache", kTinyTaps)
      .whole(prefix + "ssm.conv_kernel", kTinyTaps)
      .whole(prefix + "ssm.group_count", kKeyHeads)
      .whole(prefix + "ssm.state_size", kKeyWidth)
      .whole(prefix + "ssm.time_step_rank", kValueHeads)
      .whole(prefix + "ssm.inner_size", kValues);
  if (shape.architecture != "qwen4exp") return;
  writer_.whole(prefix + "hyper_connection.count", kStreams)
      .whole(prefix + "hyper_connection.low_rank", kStreamRank)
      .whole(prefix + "expert_count", kExperts)
      .whole(prefix + "expert_used_count", 3)
      .whole(prefix + "expert_feed_forward_length", kExpertWidth)
      .whole(prefix + "expert_shared_feed_forward_length", kExpertWidth)
      .whole(prefix + "attention.indexer.head_count", kIndexHeads)
      .whole(prefix + "attention.indexer.key_length", kIndexWidth)
      .whole(prefix + "attention.indexer.top_k", 8)
      .whole(prefix + "attention.compress_ratios", 4)
      .whole(prefix + "embedding_length_per_layer_input", kNgramWidth)
      .whole(prefix + "ple.heads_per_ngram", 1)
      .whole(prefix + "ple.eos_token_id", 3)
      .wholes(prefix + "ple.layer_multipliers", {1000003, 7919, -104729})
      .wholes(prefix + "ple.head_offsets", {0, 41})
      .wholes(prefix + "ple.head_vocab_sizes", {41, 43});
}

void TinyCheckpoint::add_tensor(const std::string& name, const std::vector<size_t>& extents,
                                WeightType type, std::span<const std::byte> bytes) {
  std::vector<float>& decoded = values[name];
  decoded.resize(element_count(name, extents));
  decode_row(type, bytes.data(), decoded);
  writer_.tensor(name, extents, GgufWriter::number_of(type),
                 {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void TinyCheckpoint::add(const std::string& name, const std::vector<size_t>& extents,
                         float magnitude) {
  const bool is_matrix = extents.size() >= 2 && extents.back() >= shape.width;
  const WeightType type = is_matrix ? shape.type : WeightType::kF32;
  Random random(values.size());
  std::vector<std::byte> bytes =
      random_weights(type, element_count(name, extents), magnitude, random);
  if (shape.broken_position && name == "position_embd.weight") {
    std::fill_n(&bytes[stored_bytes(type, *shape.broken_position * shape.width)], 4,
                std::byte{0xFF});
  }
  add_tensor(name, extents, type, bytes);
}

void TinyCheckpoint::add_linear(const std::string& name, size_t outputs, size_t inputs) {
  add(name + ".weight", {outputs, inputs}, 2 / std::sqrt(static_cast<float>(inputs)));
  if (shape.architecture == "gpt2") add(name + ".bias", {outputs}, 0.3f);
}

void TinyCheckpoint::add_norm(const std::string& name, size_t count) {
  add(name + ".weight", {count}, 2);
  if (shape.architecture == "gpt2") add(name + ".bias", {count}, 0.3f);
}

void TinyCheckpoint::add_attention(const std::string& block) {
  const size_t queries = shape.heads * shape.head_width;
  if (shape.architecture == "gpt2")
    return add_linear(block + "attn_qkv", 3 * shape.width, shape.width);
  add_linear(block + "attn_q", (is_qwen_hybrid(shape) ? 2 : 1) * queries, shape.width);
  add_linear(block + "attn_k", shape.kv_heads * shape.head_width, shape.width);
  add_linear(block + "attn_v", shape.kv_heads * shape.head_width, shape.width);
  if (shape.architecture == "granitehybrid") return;
  add_norm(block + "attn_q_norm", shape.head_width);
  add_norm(block + "attn_k_norm", shape.head_width);
}

void TinyCheckpoint::add_recurrent(const std::string& block) {
  if (shape.architecture == "lfm2") {
    add_linear(block + "shortconv.in_proj", 3 * shape.width, shape.width);
    add(block + "shortconv.conv.weight", {shape.width, kTinyTaps}, 1);
    return add_linear(block + "shortconv.out_proj", shape.width, shape.width);
  }
  constexpr size_t kConvolved = 2 * kKeyHeads * kKeyWidth + kValues;
  if (is_qwen_hybrid(shape)) {
    add_linear(block + "attn_qkv", kConvolved, shape.width);
    add_linear(block + "attn_gate", kValues, shape.width);
    add_linear(block + "ssm_alpha", kValueHeads, shape.width);
    add_linear(block + "ssm_beta", kValueHeads, shape.width);
    add_norm(block + "ssm_norm", kValues / kValueHeads);
  } else {
    add_linear(block + "ssm_in", kValues + kConvolved + kValueHeads, shape.width);
    add(block + "ssm_d", {kValueHeads}, 1);
    const std::vector<float> ones(kValues, 1);
    add_tensor(block + "ssm_norm.weight", {kKeyHeads, kValues / kKeyHeads}, WeightType::kF32,
               std::as_bytes(std::span(ones)));
  }
  // From slow enough that a skipped transition never fades, to almost at once.
  constexpr float kDecayRates[kValueHeads] = {-1e-6f, -1e-3f, -0.1f, -30};
  add_tensor(block + "ssm_a", {kValueHeads}, WeightType::kF32,
             std::as_bytes(std::span(kDecayRates)));
  add(block + "ssm_dt.bias", {kValueHeads}, 1);
  add(block + "ssm_conv1d.weight", {kConvolved, kTinyTaps}, 1);
  add_linear(block + "ssm_out", shape.width, kValues);
}

void TinyCheckpoint::add_block(size_t index) {
  const std::string block = "blk." + std::to_string(index) + ".";
  const std::string& name = shape.architecture;
  const bool is_hybrid = name == "qwen35" || name == "granitehybrid" || name == "lfm2";
  const bool attends = !is_hybrid || (index + 1) % shape.period == 0;
  add_norm(block + "attn_norm", shape.width);
  if (attends) {
    add_attention(block);
  } else {
    add_recurrent(block);
  }
  if (name != "gpt2") add_linear(block + "ffn_gate", shape.hidden, shape.width);
  if (attends) add_linear(block + "attn_output", shape.width, shape.heads * shape.head_width);
  if (name != "qwen35") add_norm(block + "ffn_norm", shape.width);
  if (name == "qwen35" || name == "gemma3") add_norm(block + "post_attention_norm", shape.width);
  if (name == "gemma3") add_norm(block + "post_ffw_norm", shape.width);
  add_linear(block + "ffn_up", shape.hidden, shape.width);
  add_linear(block + "ffn_down", shape.width, shape.hidden);
}

void TinyCheckpoint::add_stream_mixer(const std::string& module, bool injects) {
  add_norm(module + "norm", kStreams * shape.width);
  add_linear(module + "down", kStreamRank, kStreams * shape.width);
  add_linear(module + "up", kStreams * shape.width, kStreamRank);
  if (injects) add_linear(module + "inject", kStreams, kStreams * shape.width);
}

void TinyCheckpoint::add_ngram_embedding(const std::string& block) {
  add("per_layer_token_embd.weight", {41 + 43, kNgramWidth}, 1);
  add_linear(block + "ple_key", kStreams * shape.width, 2 * kNgramWidth);
  add_linear(block + "ple_value", shape.width, 2 * kNgramWidth);
  for (const char* name : {"key", "query", "conv"})
    add_norm(block + "ple_norm_" + name, kStreams * shape.width);
  add(block + "ple_conv1d.weight", {kStreams * shape.width, kTinyTaps}, 1);
}

void TinyCheckpoint::add_streamed_block(size_t index) {
  const std::string block = "blk." + std::to_string(index) + ".";
  if (index == 0) add_ngram_embedding(block);
  add_stream_mixer(block + "hc_attn_", true);
  if ((index + 1) % shape.period == 0) {
    add_attention(block);
    add_linear(block + "attn_output", shape.width, shape.heads * shape.head_width);
    add_linear(block + "indexer.q_proj", kIndexHeads * kIndexWidth, shape.width);
    add_linear(block + "indexer.k_proj", kIndexWidth, shape.width);
    add_norm(block + "indexer.q_norm", kIndexWidth);
    add_norm(block + "indexer.k_norm", kIndexWidth);
  } else {
    add_recurrent(block);
  }
  add_stream_mixer(block + "hc_ffn_", true);
  add_linear(block + "ffn_gate_inp", kExperts, shape.width);
  add_linear(block + "ffn_gate_inp_shexp", 1, shape.width);
  add(block + "ffn_gate_up_exps.weight", {kExperts, 2 * kExpertWidth, shape.width}, 0.4f);
  add(block + "ffn_down_exps.weight", {kExperts, shape.width, kExpertWidth}, 0.4f);
  add_linear(block + "ffn_gate_shexp", kExpertWidth, shape.width);
  add_linear(block + "ffn_up_shexp", kExpertWidth, shape.width);
  add_linear(block + "ffn_down_shexp", shape.width, kExpertWidth);
}

std::vector<TinyFamily> tiny_families() {
  return {{"Dense", {.type = WeightType::kQ4_0}},
          {"DeltaNet", {.architecture = "qwen35", .type = WeightType::kQ8_0}},
          {"Mamba", {.architecture = "granitehybrid", .type = WeightType::kBF16}, KvType::kF32},
          {"Convolution", {.architecture = "lfm2"}, KvType::kQ8_0},
          {"Sparse", {.architecture = "qwen4exp", .type = WeightType::kQ8_0}},
          {"Windowed", {.architecture = "gemma3"}},
          {"OnlyWindowed", {.architecture = "gemma3", .window = 45, .period = 9}, KvType::kQ8_0}};
}

std::vector<TokenId> random_tokens(size_t count, uint64_t seed) {
  Random random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = token_at(random.below(kTinyVocabulary));
  return tokens;
}

Model load_under(const Conditions& conditions, FunctionRef<Model(std::shared_ptr<Backend>)> plan) {
  Model model =
      plan(conditions.backend ? conditions.backend
                              : make_cpu_backend(conditions.isa,
                                                 std::make_shared<ThreadPool>(conditions.threads)));
  std::vector<size_t> ends;
  for (const std::shared_ptr<Backend>& backend : conditions.further_backends) {
    add_replica(model, plan(backend));
    ends.push_back(divide_up(spreadable_blocks(model) * model.replicas.size(),
                             conditions.further_backends.size()));
  }
  spread_blocks(model, ends);
  model.weights->load({});
  return model;
}

TinyRunner::TinyRunner(const Checkpoint& checkpoint, const ModelOptions& options,
                       const Conditions& conditions)
    : model(load_under(conditions,
                       [&](std::shared_ptr<Backend> backend) {
                         return plan_model(checkpoint, options, std::move(backend));
                       })),
      pools(model.state, state_parts(model)),
      runner(model, conditions.chunk) {}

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
  Sequence sequence(pools);
  return logits(sequence, tokens);
}

}  // namespace lockstep
