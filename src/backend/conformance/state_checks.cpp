// Checks of the operations that keep state: convolutions, recurrences and attention. The state is
// compared too, since it may be stored by one back end and resumed by another.
#include <fmt/core.h>

#include "backend/conformance/suite.h"
#include "numerics/visibility.h"

namespace lockstep::conformance {
namespace {

// Spans of no rows, of one, with drafts, of drafts alone, and across two flushes of tiny state.
std::vector<SpanView> ragged_spans(Rows states) {
  std::vector<SpanView> spans = {{0, 1, {0}},
                                 {1, 0, {9}},
                                 {.first_row = 1, .rows = 5, .start = {30}, .draft_rows = 3},
                                 {.first_row = 6, .rows = 2, .start = {64}, .draft_rows = 2},
                                 {8, 41, {27}}};
  for (size_t i = 0; i < spans.size(); ++i) spans[i].recurrent = states[i];
  return spans;
}
constexpr size_t kRaggedSpans = 5;
constexpr size_t kRaggedRows = 49;

void convolutions(Trial& trial, size_t taps, size_t dilation, size_t channels) {
  const float* weights = trial.vector(taps * channels);
  const Convolution convolution = {weights, dilation == 1 ? trial.vector(channels) : nullptr,
                                   taps,    Activation::kSilu,
                                   16,      dilation};
  const Rows states = trial.rows(kRaggedSpans, 16 + convolution.kept() * channels);
  const std::vector<SpanView> spans = ragged_spans(states);
  const Rows input = trial.rows(kRaggedRows, channels);
  const Rows output = trial.rows(kRaggedRows, channels);
  trial.run(op::Convolve{convolution, spans, input, output});
  trial.expect(output);
  trial.run(op::Convolve{convolution, spans, output, Rows()});
  trial.expect(states);

  const DynamicConvolution dynamic = {weights, taps, channels / 5};
  trial.run(op::ConvolveDynamic{dynamic, spans, input, trial.rows(kRaggedRows, taps * 5), output});
  trial.expect(output);
}

void recurrences(Trial& trial, size_t key_width, size_t value_width, bool by_delta_rule) {
  Recurrence recurrence = {.key_heads = 2,
                           .key_width = key_width,
                           .value_heads = 4,
                           .value_width = value_width,
                           .by_delta_rule = by_delta_rule,
                           .key_heads_cycle = key_width % 2 == 1,
                           .step_bias = trial.vector(4),
                           .decay_rate = trial.vector(4, 1, -1),
                           .state_offset = 16};
  if (!by_delta_rule) {
    recurrence.skip = trial.vector(4);
    recurrence.least_step = 0.1f;
    recurrence.largest_step = 3;
  }
  // The first two states are so small that they are flushed. The rows are aligned as pages are.
  const size_t floats = 16 + recurrence.state_floats();
  std::vector<float> values = trial.floats(kRaggedSpans * floats);
  for (size_t i = 0; i < 2 * floats; ++i) values[i] *= 0x1p-79f;
  const Buffer buffer = trial.backend().upload_new<float>(values);
  const Rows states = {reinterpret_cast<float*>(buffer.get()), kRaggedSpans, floats, floats};
  const std::vector<SpanView> spans = ragged_spans(states);
  const op::Recur recur = {.recurrence = recurrence,
                           .spans = spans,
                           .queries = trial.rows(kRaggedRows, 2 * key_width),
                           .keys = trial.rows(kRaggedRows, 2 * key_width, 0.2f),
                           .values = trial.rows(kRaggedRows, 4 * value_width),
                           .steps = trial.rows(kRaggedRows, 4, 25),
                           .rates = trial.rows(kRaggedRows, 4, 3)};
  trial.backend().fill(reinterpret_cast<std::byte*>(recur.values.data), std::byte{0},
                       4 * value_width * sizeof(float));
  trial.run(recur);
  trial.expect(recur.values);
  trial.backend().download_rows(states, values.data());
  trial.results.insert(trial.results.end(), values.begin(), values.end());
}

struct AttentionShape {
  KvType type;
  size_t width;
  size_t kv_heads = 1;
  size_t group = 1;
  size_t window = 0;
  size_t block_tokens = 0;  // for an indexer
  size_t page_tokens = 32;
  KvKind kind = KvKind::kKeysAndValues;
  bool has_sinks = false;
  float score_cap = 0;
};

// Two sequences in the same steps, of which the second stays short.
class Attending {
 public:
  Attending(Trial& trial, const AttentionShape& shape, size_t tokens)
      : trial_(trial),
        shape_(shape),
        placement_{{shape.type, shape.width, shape.kind},
                   shape.kv_heads,
                   shape.page_tokens,
                   64,
                   shape.window > 0},
        blocks_{kIndexWidth, std::max<size_t>(shape.block_tokens, 1), shape.page_tokens,
                64 + placement_.bytes(), shape.type != KvType::kF32},
        norm_(trial.norm(Norm::Kind::kRms, shape.width)),
        index_norm_(trial.norm(Norm::Kind::kRms, kIndexWidth)) {
    for (auto& each : pages_)
      each = trial.pages(divide_up(tokens, shape.page_tokens), page_bytes());
  }

  enum class Kind { kCausal, kOnlyStores, kBidirectional, kListed, kFaulty, kAlreadyStored };

  void step(size_t rows, size_t other_rows, Kind kind = Kind::kCausal) {
    const size_t count = rows + other_rows;
    std::vector<SpanView> spans;
    std::vector<KeyRange> visible;
    for (size_t s = 0; s < 2; ++s) {
      SpanView span = {visible.size(), s == 0 ? rows : other_rows, {ends_[s]}};
      if (kind == Kind::kAlreadyStored) span.start.index -= std::min(ends_[s], span.rows / 2);
      const size_t first_page = visible_keys(span.start, shape_.window).begin / shape_.page_tokens;
      PageView& view = shape_.window > 0 ? span.windowed : span.full;
      view = {pages_[s].subspan(first_page), first_page, {ends_[s]}};
      for (size_t i = 0; i < span.rows; ++i) {
        visible.push_back(
            kind == Kind::kBidirectional
                ? visible_keys_in_block(span.start + i, span.start + span.rows, shape_.window)
                : visible_keys(span.start + i, shape_.window));
      }
      ends_[s] = span.start.index + span.rows;
      spans.push_back(span);
    }

    const size_t heads = kind == Kind::kOnlyStores ? 0 : shape_.kv_heads * shape_.group;
    const size_t rotary = std::min(shape_.width, kIndexWidth) / 2 * 2;
    op::Attend attend = {.queries = trial_.rows(count, heads * shape_.width),
                         .keys = trial_.rows(count, shape_.kv_heads * shape_.width),
                         .values = trial_.rows(count, shape_.kv_heads * shape_.width),
                         .query_norm = shape_.group > 1 ? norm_ : nullptr,
                         .key_norm = shape_.group > 1 ? norm_ : nullptr,
                         .rotations = trial_.rows(count, shape_.width % 3 == 0 ? 0 : rotary),
                         .scale = 3 / std::sqrt(static_cast<float>(shape_.width)),
                         .placement = placement_,
                         .spans = spans,
                         .visible = visible};
    attend.score_cap = shape_.score_cap;
    // Some sinks are too small to count, and some leave nothing for the keys.
    if (shape_.has_sinks && heads > 0) attend.sinks = trial_.vector(heads, count % 2 == 0 ? 5 : 80);
    if (kind == Kind::kFaulty) {
      trial_.set(attend.keys, 0, 0, kNotANumber);
      trial_.set(attend.values, 1, 0, -kInfinity);
      trial_.set(attend.values, 2, 0, 1e9f);
      if (shape_.score_cap != 0) trial_.set(attend.queries, 3, 0, kInfinity);
    }
    if (shape_.kind == KvKind::kLatent) attend.values = attend.values.columns(0, 0);
    const KeyIndex index = {.queries = trial_.rows(count, heads > 0 ? 2 * kIndexWidth : 0),
                            .pooled = trial_.rows(count, kIndexWidth),
                            .query_norm = index_norm_,
                            .key_norm = index_norm_,
                            .block_rotations = trial_.rows(count, attend.rotations.width),
                            .budget_blocks = 150 / blocks_.block_tokens,
                            .placement = blocks_};
    if (shape_.block_tokens > 0) attend.index = &index;
    std::vector<std::vector<uint32_t>> lists(kind == Kind::kListed ? count : 0);
    for (size_t row = 1; row < lists.size(); ++row) {
      for (uint32_t key = 0; key < visible[row].end + 2; ++key) {
        if (trial_.random().below(4) > 0) lists[row].push_back(key);
      }
    }
    attend.selected = lists;
    trial_.run(attend);
    trial_.expect(attend.queries);
  }

  void expect_pages() {
    for (const auto& each : pages_) trial_.expect(each, page_bytes());
  }

 private:
  static constexpr size_t kIndexWidth = 10;

  [[nodiscard]] size_t page_bytes() const { return blocks_.offset + blocks_.bytes(); }

  Trial& trial_;
  AttentionShape shape_;
  KvPlacement placement_;
  IndexPlacement blocks_;
  const Norm* norm_;
  const Norm* index_norm_;
  std::span<std::byte* const> pages_[2];
  size_t ends_[2] = {};
};

void attention(Trial& trial, const AttentionShape& shape) {
  using enum Attending::Kind;
  Attending attending(trial, shape, 420);
  attending.step(1, 0);
  attending.step(4, 3, kFaulty);
  attending.step(105, 1, kOnlyStores);
  attending.step(shape.width > 128 ? 19 : 50, 1);
  attending.step(210, 0, kOnlyStores);
  attending.step(1, 1);
  attending.step(6, 2, kAlreadyStored);
  if (shape.block_tokens == 0) {
    attending.step(5, 4, kBidirectional);
    attending.step(3, 2, kListed);
  }
  attending.expect_pages();
}

}  // namespace

std::vector<Check> state_checks() {
  std::vector<Check> checks = {{"convolutions", [](Trial& trial) {
                                  convolutions(trial, 4, 1, 135);
                                  convolutions(trial, 3, 3, 10);
                                  convolutions(trial, 1, 1, 5);
                                }}};
  for (const bool by_delta_rule : {false, true}) {
    checks.push_back({by_delta_rule ? "delta rule" : "state space", [=](Trial& trial) {
                        recurrences(trial, 7, 40, by_delta_rule);
                        recurrences(trial, 128, 32, by_delta_rule);
                        recurrences(trial, 150, 3, by_delta_rule);
                      }});
    if (by_delta_rule) checks.back().at_start_up = std::true_type();
  }
  using enum KvType;
  const AttentionShape shapes[] = {{kF16, 128},
                                   {kF16, 64, 2, 3},
                                   {kF32, 22, 2, 2},
                                   {kQ8_0, 72, 1, 4},
                                   {kQ8_0, 64, 2, 1, 45},
                                   {kF16, 8, 1, 50},
                                   {kF16, 512, 1, 2},
                                   {kQ8_0, 512},
                                   {kF32, 576},
                                   {kF32, 1, 1, 1, 200},
                                   {kF16, 20, 2, 2, 0, 4},
                                   {kF32, 16, 1, 2, 0, 3},
                                   {kQ8_0, 32, 1, 1, 0, 1, 48},
                                   {kInt8, 128, 1, 2},
                                   {kInt8, 72, 2, 3},
                                   {kInt8, 96, 2, 1, 45},
                                   {kInt8, 8, 1, 50},
                                   {kInt8, 512},
                                   {kInt8, 1, 1, 1, 200},
                                   {kInt8, 20, 2, 2, 0, 4},
                                   {kInt8, 32, 1, 1, 0, 3, 48}};
  for (const AttentionShape& shape : shapes) {
    checks.push_back(
        {fmt::format("attention, KV type {}, {} x {} heads of {}, window {}, blocks of {}",
                     static_cast<int>(shape.type), shape.kv_heads, shape.group, shape.width,
                     shape.window, shape.block_tokens),
         [=](Trial& trial) { attention(trial, shape); }});
    if (shape.block_tokens > 0 && shape.group > 1) checks.back().at_start_up = shape.type;
    if (shape.type == kQ8_0 && shape.window > 0) checks.back().at_start_up = shape.type;
  }

  constexpr KvKind kLatent = KvKind::kLatent;
  const AttentionShape variants[] = {
      {.type = kF16, .width = 24, .kv_heads = 2, .group = 3, .has_sinks = true},
      {.type = kQ8_0, .width = 32, .group = 2, .window = 45, .has_sinks = true, .score_cap = 2},
      {.type = kF32, .width = 9, .kv_heads = 2, .score_cap = 50},
      {.type = kF16, .width = 76, .group = 7, .kind = kLatent},
      {.type = kF32, .width = 13, .kv_heads = 2, .group = 2, .kind = kLatent},
      {.type = kQ8_0, .width = 576, .kind = kLatent},
      {.type = kInt8, .width = 24, .group = 5, .window = 45, .has_sinks = true, .score_cap = 2},
      {.type = kInt8, .width = 13, .kv_heads = 2, .group = 2, .kind = kLatent},
      {.type = kInt8, .width = 80, .group = 7, .kind = kLatent},
      {.type = kInt8, .width = 576, .kind = kLatent}};
  for (const AttentionShape& shape : variants) {
    checks.push_back(
        {fmt::format("{}attention, KV type {}, heads of {}, sinks {}, cap {}",
                     shape.kind == kLatent ? "latent " : "", static_cast<int>(shape.type),
                     shape.width, shape.has_sinks, shape.score_cap),
         [=](Trial& trial) { attention(trial, shape); }});
    if (shape.window > 0 || shape.width == 13) checks.back().at_start_up = shape.type;
  }
  return checks;
}

}  // namespace lockstep::conformance
