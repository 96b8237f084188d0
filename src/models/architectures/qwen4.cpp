// Qwen4 and its preview: Qwen3.5's blocks between several residual streams, with an indexer that
// selects attention's keys, and perhaps an n-gram embedding.
#include <algorithm>

#include "base/error.h"
#include "layers/ngram_embedding.h"
#include "models/architectures/architectures.h"
#include "models/drafters.h"
#include "models/parts/decoder.h"
#include "models/parts/expert_parts.h"
#include "models/parts/qwen_hybrid.h"
#include "models/parts/recurrent_parts.h"

namespace lockstep {
namespace {

constexpr size_t kLongestNgram = 8;

// GGUF keeps these among its settings, since it would round them in a tensor.
std::vector<int64_t> read_constants(ModelBuilder& builder, const Name& module, const Name& name,
                                    size_t count) {
  if (!builder.settings().is_gguf()) return builder.integers(module + name, count);
  const std::span<const int64_t> values = builder.settings().integers(name);
  if (values.size() != count) {
    fail(ErrorKind::kCorrupt, "the setting '{}' should have {} values, but has {}", name.gguf,
         count, values.size());
  }
  return {values.begin(), values.end()};
}

// Returns how many rows the shards have.
size_t add_shards(ModelBuilder& builder, const Name& module, size_t width, NgramTable& table) {
  size_t rows = 0;
  const auto add = [&](const Name& name) {
    const size_t count = builder.rows_of(name);
    const Table shard = builder.table(name, {count, width}, TableKind::kSparse);
    if (count > 0) table.shards.push_back({shard, std::exchange(rows, rows + count)});
  };
  const auto shard_name = [&](size_t index) {
    return module + Name{fmt::format("ngram_embedding.shard_{}.weight", index), "-"};
  };
  if (!builder.has_tensor(shard_name(0)))
    add({module.safetensors + "ngram_embedding.weight", "per_layer_token_embd.weight"});
  for (size_t index = 0; builder.has_tensor(shard_name(index)); ++index) add(shard_name(index));
  return rows;
}

NgramTable read_ngram_table(ModelBuilder& builder, const Name& module, size_t longest, size_t heads,
                            size_t width) {
  const std::span<const int64_t> ends =
      builder.settings().integers({"eos_token_id", "ple.eos_token_id"});
  if (ends.empty())
    fail(ErrorKind::kCorrupt, "an n-gram embedding needs the setting 'eos_token_id'");
  NgramTable table = {.multipliers = read_constants(
                          builder, module, {"layer_multipliers", "ple.layer_multipliers"}, longest),
                      .end_token = static_cast<uint64_t>(ends[0])};
  const auto firsts =
      read_constants(builder, module, {"ngram_heads_offsets", "ple.head_offsets"}, heads);
  const auto sizes =
      read_constants(builder, module, {"ngram_heads_vocab_sizes", "ple.head_vocab_sizes"}, heads);
  const auto rows = static_cast<int64_t>(add_shards(builder, module, width, table));
  for (size_t head = 0; head < heads; ++head) {
    if (firsts[head] < 0 || sizes[head] < 1 || sizes[head] > rows - firsts[head]) {
      fail(ErrorKind::kCorrupt, "n-gram head {} has {} rows from {}, but the table has {}", head,
           sizes[head], firsts[head], rows);
    }
    table.heads.push_back({firsts[head], sizes[head]});
  }
  return table;
}

// The checkpoints call it PLE. Nothing if the block has none.
std::optional<NgramEmbeddingParts> read_ngram_embedding(ModelBuilder& builder, Decoder& decoder,
                                                        size_t index, size_t streams) {
  const Settings& settings = builder.settings();
  const Name module = Decoder::in_block(index, {"ple.", "ple_"});
  if (!builder.has_tensor(module + Name{"key_proj.weight", "key.weight"})) return std::nullopt;

  const size_t longest = settings.size({"ngram_size", "ple.ngram_size"}, kLongestNgram, 3);
  const size_t heads =
      (longest - 1) * settings.size({"heads_per_ngram", "ple.heads_per_ngram"}, kMaxHeads, 8);
  const size_t stated = settings.size({"ple_embed_dim", "embedding_length_per_layer_input"},
                                      kMaxWidth, decoder.width());
  const size_t inputs = settings.is_gguf() ? stated * heads : stated;
  if (heads == 0 || inputs % heads != 0) {
    fail(ErrorKind::kCorrupt, "an n-gram embedding of {} values does not divide among {} heads",
         inputs, heads);
  }
  std::vector<float> by_age(longest * longest);
  for (size_t age = 0; age < longest; ++age) by_age[(longest - 1 - age) * longest + age] = 1;

  const size_t all = streams * decoder.width();
  const auto norm = [&](const std::string& name) {
    return decoder.norm(module + Name{name, name}, all);
  };
  const size_t taps = settings.size({"ple_conv_kernel_size", "ple.conv_kernel"}, kMaxTaps, 4);
  return NgramEmbeddingParts{
      .table = read_ngram_table(builder, module + Name{"ple_embedding.", ""}, longest, heads,
                                inputs / heads),
      .recall = fixed_convolution(builder, by_age, longest),
      .key = builder.linear(module + Name{"key_proj", "key"}, {all, inputs}),
      .value = builder.linear(module + Name{"value_proj", "value"}, {decoder.width(), inputs}),
      .key_norm = norm("norm_key"),
      .query_norm = norm("norm_query"),
      .convolution_norm = norm("norm_conv"),
      .convolution = read_convolution(builder, module + Name{"conv1d", "conv1d"}, all, taps,
                                      Bias::kNone, Activation::kSilu, longest)};
}

constexpr size_t kMaxStreams = 16;

class Qwen4Blocks {
 public:
  Qwen4Blocks(ModelBuilder& builder, Decoder& decoder)
      : builder_(builder),
        settings_(builder.settings()),
        decoder_(decoder),
        streams_(settings_.size({"hc_count", "hyper_connection.count"}, kMaxStreams, 4)),
        attention_(gated_attention(builder, decoder, 1)) {}

  [[nodiscard]] size_t streams() const { return streams_; }

  void add_block(size_t index, bool is_recurrent) {
    add_streamed(Decoder::in_block(index, {"attn_hyper_connection.", "hc_attn_"}),
                 is_recurrent ? delta_net(index) : attention(index));
    add_streamed(Decoder::in_block(index, {"mlp_hyper_connection.", "hc_ffn_"}),
                 read_qwen_feed_forward(builder_, decoder_, index, Branch::bare()));
    builder_.end_block();
  }

  // The last mixer has the only final norm.
  void finish(const Name& mixer) {
    builder_.model().final_mixer = read_mixer(mixer);
    builder_.model().final_norm = Branch::bare().norm;
  }

 private:
  StreamMixer read_mixer(const Name& module) {
    const size_t all = streams_ * decoder_.width();
    const size_t rank = settings_.size({"hc_lowrank", "hyper_connection.low_rank"}, kMaxWidth, 320);
    return {.streams = streams_,
            .norm = decoder_.norm(module + Name{"hc_norm", "norm"}, all),
            .down = builder_.linear(module + Name{"input_mix_weight_down", "down"}, {rank, all}),
            .up = builder_.linear(module + Name{"input_mix_weight_up", "up"}, {all, rank})};
  }

  void add_streamed(const Name& module, std::unique_ptr<Layer> inner) {
    StreamMixer mixer = read_mixer(module);
    mixer.inject = builder_.linear(module + Name{"block_inject_weight", "inject"},
                                   {streams_, streams_ * decoder_.width()});
    builder_.model().layers.push_back(std::make_unique<StreamedLayer>(mixer, std::move(inner)));
  }

  // GGUF has no setting for the gate, and always means a sigmoid.
  std::unique_ptr<Layer> delta_net(size_t index) {
    DeltaNetParts parts = read_delta_net(builder_, decoder_, index, Branch::bare());
    const Name gate = {"output_gate_type", ""};
    settings_.expect(gate, {"sigmoid", "silu"});
    if (settings_.is_gguf() || settings_.text(gate) == "sigmoid")
      parts.gate_activation = Activation::kSigmoid;
    return std::make_unique<DeltaNet>(parts);
  }

  std::unique_ptr<Layer> attention(size_t index) {
    SelfAttentionParts parts = decoder_.attention(index, Branch::bare(), attention_);
    parts.indexer = read_indexer(index);
    return std::make_unique<SelfAttention>(parts);
  }

  // GGUF lists it for each block, but converters leave 0 for some or all of those that have one.
  [[nodiscard]] size_t indexer_block_tokens() const {
    const Name name = {"indexer_compress_ratio", "attention.compress_ratios"};
    const std::span<const int64_t> items = settings_.integers(name);
    const auto stated = std::find_if(items.begin(), items.end(), [](int64_t x) { return x != 0; });
    if (stated == items.end() && (items.empty() || settings_.is_gguf())) return 4;
    if (std::any_of(stated, items.end(), [&](int64_t x) { return x != 0 && x != *stated; }))
      fail(ErrorKind::kUnsupported, "the indexers' blocks differ in size");
    return settings_.size_for_block(name, stated - items.begin(), kMaxTaps);
  }

  IndexerParts read_indexer(size_t index) {
    const bool is_dense =
        settings_.architecture() == "qwen4" || settings_.architecture() == "qwen4_text";
    const size_t heads = settings_.size({"indexer_n_heads", "attention.indexer.head_count"},
                                        kMaxHeads, is_dense ? 16 : 4);
    const size_t width =
        settings_.size({"indexer_head_dim", "attention.indexer.key_length"}, kMaxHeadWidth, 256);
    const size_t budget =
        settings_.size({"indexer_budget", "attention.indexer.top_k"}, kMaxSelectedKeys, 2048);
    const size_t block_tokens = indexer_block_tokens();
    static_cast<void>(settings_.size({"indexer_kv_heads", ""}, 1, 1));
    if (budget % block_tokens != 0 || attention_.rotary.width > width) {
      fail(ErrorKind::kCorrupt,
           "expected an indexer with a budget of whole blocks and room for {} rotary values, found "
           "{} keys in blocks of {}, and heads of {}",
           attention_.rotary.width, budget, block_tokens, width);
    }

    // Safetensors holds the queries and the key in one tensor.
    const Name module = Decoder::in_block(index, {"self_attn.indexer.", "indexer."});
    const auto projection = [&](const std::string& gguf, size_t first, size_t outputs) {
      const MatrixShape part = {outputs, decoder_.width(), {.first = first}, (heads + 1) * width};
      return builder_.linear(module + Name{"index_qk_proj", gguf},
                             settings_.is_gguf() ? MatrixShape{outputs, decoder_.width()} : part);
    };
    return {.query = projection("q_proj", 0, heads * width),
            .key = projection("k_proj", heads * width, width),
            .query_norm = decoder_.norm(module + Name{"q_layernorm", "q_norm"}, width),
            .key_norm = decoder_.norm(module + Name{"k_layernorm", "k_norm"}, width),
            .pooling = fixed_convolution(
                builder_, std::vector(block_tokens * width, 1 / static_cast<float>(block_tokens)),
                block_tokens),
            .block_rotary = rotary_at_start_of(block_tokens),
            .budget_blocks = budget / block_tokens,
            .placement = builder_.place_index(width, block_tokens)};
  }

  RotaryColumns rotary_at_start_of(size_t block_tokens) {
    if (block_rotary_.width == 0 && attention_.rotary.width > 0) {
      Rotary lagging = builder_.model().rotaries[0];
      lagging.lag = block_tokens - 1;
      block_rotary_ = builder_.add_rotary(std::move(lagging));
    }
    return block_rotary_;
  }

  ModelBuilder& builder_;
  const Settings& settings_;
  Decoder& decoder_;
  size_t streams_;
  AttentionDesign attention_;
  RotaryColumns block_rotary_;
};

}  // namespace

void build_qwen4(ModelBuilder& builder) {
  Decoder decoder(builder, {.head_width = 256, .norms_add_one = true});
  Qwen4Blocks blocks(builder, decoder);
  for (size_t index = 0; index < decoder.blocks(); ++index) {
    if (const auto parts = read_ngram_embedding(builder, decoder, index, blocks.streams()))
      builder.add_layer<NgramEmbedding>(*parts);
    blocks.add_block(index, is_delta_net_block(builder, index));
  }
  blocks.finish({"hyper_connection_mixer.", "output_hc_"});
}

void build_qwen4_mtp(ModelBuilder& builder, const Model& target) {
  Decoder decoder(builder,
                  {.head_width = 256, .norms_add_one = true, .target = &target, .prefix = "mtp."});
  Qwen4Blocks blocks(builder, decoder);
  const bool is_gguf = builder.settings().is_gguf();
  const size_t index = is_gguf ? decoder.blocks() : 0;
  const size_t width = decoder.width();
  require_fit("width of all streams", blocks.streams() * width, target.residual_width());
  builder.add_layer<JoinStreams>(JoinStreamsParts{
      .embedding_norm = decoder.norm(in_mtp_head(index, {"pre_fc_norm_embedding", "enorm"})),
      .feature_norm = decoder.norm(in_mtp_head(index, {"pre_fc_norm_hidden", "hnorm"}),
                                   target.residual_width()),
      .from_features = builder.linear(in_mtp_head(index, {"fc_hidden", "eh_proj"}),
                                      {width, is_gguf ? 2 * width : width}),
      .from_embedding = is_gguf ? nullptr : builder.linear({"fc_embedding", ""}, {width, width})});
  blocks.add_block(index, false);
  blocks.finish(in_mtp_head(index, {"hyper_connection_mixer.", "hc_head_"}));
  builder.model().blocks = 1;
  builder.model().feature_width = target.residual_width();
}

}  // namespace lockstep
