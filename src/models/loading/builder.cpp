#include "models/loading/builder.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/message_text.h"
#include "formats/fp8_tensor.h"
#include "models/drafters.h"
#include "numerics/weight_rows.h"

namespace lockstep {
namespace {

// For a matrix that neither --quant nor --activations bf16 rounds.
constexpr std::optional<Quant> kAsStored;

// Quantising never makes a tensor larger than it is stored. FP8 is the exception: Q8_0 is a little
// larger, but takes int8 activations.
WeightType loaded_type(const StoredTensor& tensor, const RowOrder& order, Quant quant) {
  const WeightType stored = row_type(tensor, order);
  if (quant == Quant::kNone || (tensor.packed && !order.takes_columns)) return stored;
  const WeightType wanted = quant == Quant::kQ8_0 ? WeightType::kQ8_0 : WeightType::kQ4_0;
  return tensor.fp8 || stored_bytes(wanted, 256) < stored_bytes(stored, 256) ? wanted : stored;
}

// Compares a piece at a time, so that neither tensor becomes resident.
bool same_contents(const StoredTensor& a, const StoredTensor& b) {
  constexpr size_t kPieceBytes = 4 << 20;
  bool same = a.type == b.type && a.shape == b.shape && !a.fp8;
  for (size_t at = 0; same && at < a.bytes.size(); at += kPieceBytes) {
    same = a.bytes.substr(at, kPieceBytes) == b.bytes.substr(at, kPieceBytes);
    a.file->release(a.bytes);
    b.file->release(b.bytes);
  }
  return same;
}

std::vector<size_t> without_ones(std::vector<size_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Name block_name(std::string_view safetensors_list, size_t index) {
  return {fmt::format("{}.{}.", safetensors_list, index), fmt::format("blk.{}.", index)};
}

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const ModelOptions& options,
                           std::shared_ptr<Backend> backend, const EncoderRecipe* recipe)
    : ModelBuilder(checkpoint, Settings(checkpoint), options, std::move(backend), recipe,
                   recipe == nullptr) {}

ModelBuilder ModelBuilder::for_tower(const Checkpoint& checkpoint, Settings settings,
                                     const Model& text, std::shared_ptr<Backend> backend) {
  ModelOptions options = text.options;
  // A tower keeps no keys, so only the type that makes attention faster is worth rounding them to.
  if (options.kv != KvType::kInt8) options.kv = KvType::kF32;
  return {checkpoint, std::move(settings), options, std::move(backend), nullptr, false};
}

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, Settings settings,
                           const ModelOptions& options, std::shared_ptr<Backend> backend,
                           const EncoderRecipe* recipe, bool keeps_state)
    : checkpoint_(checkpoint),
      recipe_(recipe),
      keeps_state_(keeps_state),
      settings_(std::move(settings)) {
  LOCKSTEP_CHECK(options.page_tokens > 0 && options.page_tokens % kTileKeys == 0);
  model_.architecture = settings_.architecture();
  model_.options = options;
  model_.state.page_tokens = options.page_tokens;
  model_.weights = std::make_unique<Weights>(checkpoint, std::move(backend));
  if (recipe != nullptr) model_.readout = {recipe->poolings, recipe->pools_prompt};
}

std::string ModelBuilder::full_name(const Name& name, std::string_view suffix) const {
  return fmt::format("{}{}{}", prefix_, name.in(checkpoint_.format), suffix);
}

bool ModelBuilder::has_tensor(const Name& name) const {
  return checkpoint_.tensors.contains(full_name(name, ""));
}

void ModelBuilder::choose_prefix(std::initializer_list<std::string> prefixes,
                                 const std::string& tensor) {
  for (const std::string& prefix : prefixes) {
    set_prefix(prefix);
    if (has_tensor({tensor, ""})) return;
  }
  set_prefix(*prefixes.begin());
}

bool ModelBuilder::has_shape(const Name& name, const std::vector<size_t>& shape) const {
  const auto found = checkpoint_.tensors.find(full_name(name, ""));
  return found != checkpoint_.tensors.end() && found->second.shape == shape;
}

const StoredTensor& ModelBuilder::take(const std::string& name, const std::vector<size_t>& shape,
                                       Packed packed) {
  const auto found = checkpoint_.tensors.find(name);
  if (found == checkpoint_.tensors.end()) {
    fail(ErrorKind::kCorrupt, "the settings call for tensor '{}', which is missing", name);
  }
  const StoredTensor& stored = found->second;
  if (!stored.type) {
    std::vector<std::string_view> names;
    for (const WeightTypeInfo& info : kWeightTypes) {
      const bool is_gguf_type = is_in_gguf(info);
      if (settings_.is_gguf() ? is_gguf_type : info.block_values == 1) names.push_back(info.name);
    }
    if (!settings_.is_gguf()) names.emplace_back("and F8_E4M3 with a quantization_config");
    fail(ErrorKind::kUnsupported, "tensor '{}' has type {}; Lockstep supports {}", name,
         excerpt(stored.type_name), list_text(names));
  }
  if (stored.packed && packed == Packed::kRefused) {
    fail(ErrorKind::kUnsupported, "tensor '{}' is packed, which only a linear layer may be", name);
  }
  if (without_ones(stored.shape) != without_ones(shape) ||
      (info_of(*stored.type).block_values > 1 &&
       (stored.shape.empty() || stored.shape.back() != shape.back()))) {
    fail(ErrorKind::kCorrupt, "by the settings, tensor '{}' should have shape [{}], but has [{}]",
         name, list_text(shape), list_text(stored.shape));
  }
  used_.insert(name);
  return stored;
}

Linear& ModelBuilder::add_matrix(const StoredTensor& stored, const MatrixShape& shape,
                                 std::optional<Quant> quant, std::vector<float> bias) {
  const Activations activations = model_.options.activations;
  Matrix matrix = {loaded_type(stored, shape.order, quant.value_or(Quant::kNone)), shape.outputs,
                   shape.inputs};
  matrix.takes_int8 = is_quantised(matrix.type) && activations != Activations::kF32;
  matrix.takes_bfloat =
      quant && activations == Activations::kBF16 && info_of(matrix.type).block_values == 1;
  if (matrix.takes_bfloat) matrix.type = WeightType::kBF16;
  Linear& linear = model_.weights->add_matrix(stored, shape.order, matrix, std::move(bias));
  if (settings_.is_gguf()) scales_.add(stored, shape.order, linear);
  return linear;
}

void ModelBuilder::add_embedding_and_head(const Name& embedding,
                                          std::initializer_list<std::string> prefixes,
                                          bool tied_by_default) {
  const Name table_name = embedding + Name{".weight", ".weight"};
  choose_prefix(prefixes, table_name.safetensors);
  // GGUF need not state the vocabulary's size.
  const size_t rows = std::clamp<size_t>(rows_of(table_name), 1, kMaxVocabulary);
  model_.vocabulary = settings_.size({"vocab_size", "vocab_size"}, kMaxVocabulary, rows);

  const std::vector<size_t> shape = {model_.vocabulary, model_.width};
  const StoredTensor& table = take(full_name(table_name, ""), shape);
  std::string head_name = settings_.is_gguf() ? "output.weight" : "lm_head.weight";
  if (checkpoint_.tensors.contains("language_model." + head_name))
    head_name.insert(0, "language_model.");
  // A model with a tower may say so at the top of config.json, or in its text_config.
  const std::optional<bool> tied_at_top =
      settings_.is_gguf() ? true : checkpoint_.settings.flag("tie_word_embeddings");
  const bool may_tie =
      tied_at_top.value_or(false) ||
      settings_.flag({"tie_word_embeddings", ""}).value_or(tied_at_top.value_or(tied_by_default));
  const bool has_own = !may_tie || checkpoint_.tensors.contains(head_name);
  if (recipe_ != nullptr) {
    model_.token_embedding = model_.weights->add_table(table);
    ignored_.insert(head_name);
    if (recipe_->head == EncoderRecipe::Head::kAnswer)
      add_answer_rows(has_own ? take(head_name, shape, Packed::kAccepted) : table);
    return model_.weights->assign_to_block(std::nullopt);
  }
  const StoredTensor& head = has_own ? take(head_name, shape, Packed::kAccepted) : table;

  // Four bits cost the most accuracy here, so the head keeps eight.
  const Quant quant = model_.options.quant == Quant::kNone ? Quant::kNone : Quant::kQ8_0;
  model_.head = &add_matrix(head, {model_.vocabulary, model_.width}, quant);
  // Without values to compare, believe config.json. A GGUF file rarely stores a tied head.
  const bool is_tied =
      !has_own ||
      (may_tie && (checkpoint_.has_values ? same_contents(table, head)
                                          : !settings_.is_gguf() && table.type == head.type));
  if (is_tied) {
    model_.token_embedding = {.shared = &model_.head->matrix};
  } else if (table.fp8) {  // as a table, it could not leave its file
    const Linear& own = add_matrix(table, {model_.vocabulary, model_.width}, kAsStored);
    model_.token_embedding = {.shared = &own.matrix};
  } else {
    model_.token_embedding = model_.weights->add_table(table);
  }
  model_.weights->assign_to_block(std::nullopt);
}

void ModelBuilder::add_answer_rows(const StoredTensor& head) {
  const std::vector<uint32_t>& tokens = recipe_->answer_tokens;
  LOCKSTEP_CHECK(!tokens.empty());
  if (std::ranges::max(tokens) >= model_.vocabulary) {
    fail(ErrorKind::kCorrupt, "the answer's token {} is beyond the vocabulary of {}",
         std::ranges::max(tokens), model_.vocabulary);
  }
  model_.readout->poolings = {Pooling::kLast};
  model_.readout->is_difference = tokens.size() == 2;
  model_.readout->steps = {
      {&add_matrix(head, {tokens.size(), model_.width, {.listed = tokens}}, kAsStored)}};
}

void ModelBuilder::borrow_embedding_and_head(const Model& target, std::string prefix) {
  set_prefix(std::move(prefix));
  const auto table = checkpoint_.tensors.find("token_embd.weight");
  const bool has_rows = table != checkpoint_.tensors.end() && !table->second.shape.empty();
  model_.vocabulary = settings_.size({"vocab_size", "vocab_size"}, kMaxVocabulary,
                                     has_rows ? table->second.shape[0] : target.vocabulary);
  require_fit("width", model_.width, target.width);
  require_fit("vocabulary", model_.vocabulary, target.vocabulary);
  model_.token_embedding = target.token_embedding;
  model_.head = target.head;
}

const Linear* ModelBuilder::linear(const Name& name, const MatrixShape& shape, Bias bias) {
  const size_t rows = std::max(shape.outputs, shape.stored_outputs);
  const std::string full = full_name(name, ".weight");
  // Packing gives a matrix one orientation, whichever it had.
  const auto found = checkpoint_.tensors.find(full);
  const bool is_packed = found != checkpoint_.tensors.end() && found->second.packed;
  const StoredTensor& stored =
      take(full,
           shape.order.transposed && !is_packed ? std::vector{shape.inputs, rows}
                                                : std::vector{rows, shape.inputs},
           Packed::kAccepted);
  return &add_matrix(stored, shape, model_.options.quant, read_bias(name, shape, bias));
}

const Linear* ModelBuilder::exact_linear(const Name& name, const MatrixShape& shape, Bias bias) {
  return &add_matrix(
      take(full_name(name, ".weight"), {shape.outputs, shape.inputs}, Packed::kAccepted), shape,
      kAsStored, read_bias(name, shape, bias));
}

const Linear* ModelBuilder::flat_linear(const Name& name, const std::vector<size_t>& extents,
                                        Bias bias) {
  const std::string full = full_name(name, ".weight");
  StoredTensor stored = take(full, extents);
  if (info_of(*stored.type).block_values > 1)
    fail(ErrorKind::kUnsupported, "tensor '{}' is quantised, which a convolution may not be", full);
  const MatrixShape shape = {extents[0], element_count(full, extents) / extents[0]};
  stored.shape = {shape.outputs, shape.inputs};
  return &add_matrix(stored, shape, kAsStored, read_bias(name, shape, bias));
}

const Linear* ModelBuilder::stacked_linear(const Name& name, size_t index, size_t count,
                                           MatrixShape shape, std::span<const float> biases) {
  const size_t rows = std::max(shape.outputs, shape.stored_outputs);
  std::vector<float> bias(biases.empty() ? 0 : shape.outputs);
  for (size_t i = 0; i < bias.size(); ++i)
    bias[i] = biases[index * rows + shape.order.stored_row(i)];
  const bool transposed = shape.order.transposed;
  StoredTensor stored = take(full_name(name, ""), {count, transposed ? shape.inputs : rows,
                                                   transposed ? rows : shape.inputs});
  if (transposed) {
    const size_t bytes = stored.bytes.size() / count;
    stored.bytes = stored.bytes.substr(index * bytes, bytes);
  } else {
    shape.order.first += index * rows;
  }
  return &add_matrix(stored, shape, model_.options.quant, std::move(bias));
}

const Linear* ModelBuilder::transposed_linear(const Name& name, MatrixShape shape) {
  shape.order.takes_columns = true;
  return &add_matrix(
      take(full_name(name, ".weight"), {shape.stored_outputs, shape.outputs}, Packed::kAccepted),
      shape, model_.options.quant);
}

std::vector<int64_t> ModelBuilder::integers(const Name& name, size_t count) {
  const std::string full = full_name(name, "");
  const auto found = checkpoint_.tensors.find(full);
  std::vector<int64_t> values(count, 1);
  if (found == checkpoint_.tensors.end() || found->second.type_name != "I64" ||
      found->second.bytes.size() != count * sizeof(int64_t)) {
    fail(ErrorKind::kCorrupt, "the settings call for tensor '{}', with {} values of I64", full,
         count);
  }
  if (checkpoint_.has_values)
    std::memcpy(values.data(), found->second.bytes.data(), found->second.bytes.size());
  used_.insert(full);
  return values;
}

size_t ModelBuilder::rows_of(const Name& name) const {
  const auto found = checkpoint_.tensors.find(full_name(name, ""));
  return found == checkpoint_.tensors.end() || found->second.shape.empty() ? 0
                                                                           : found->second.shape[0];
}

std::vector<float> ModelBuilder::read_bias(const Name& name, const MatrixShape& shape, Bias bias) {
  const Name full = name + Name{".bias", ".bias"};
  if (bias == Bias::kNone || (bias == Bias::kIfPresent && !has_tensor(full))) return {};
  const std::vector<float> stored = read(full, {std::max(shape.outputs, shape.stored_outputs)});
  std::vector<float> values(shape.outputs);
  for (size_t i = 0; i < values.size(); ++i) values[i] = stored[shape.order.stored_row(i)];
  return values;
}

const float* ModelBuilder::bias(const Name& name, const MatrixShape& shape, Bias bias) {
  const std::vector<float> values = read_bias(name, shape, bias);
  return values.empty() ? nullptr : keep(values);
}

Bias ModelBuilder::bias_if(const std::string& flag, bool by_default) const {
  if (settings_.is_gguf()) return Bias::kIfPresent;
  return settings_.flag({flag, ""}).value_or(by_default) ? Bias::kRequired : Bias::kNone;
}

std::vector<float> ModelBuilder::read(const Name& name, const std::vector<size_t>& shape) {
  const StoredTensor& stored = take(full_name(name, ""), shape);
  std::vector<float> values(element_count("", stored.shape), 1);
  // Ones stand in for absent values, since they pass as a scale, a divisor or a size.
  if (!checkpoint_.has_values) return values;
  if (stored.fp8) {
    decode_fp8_tensor(stored, values);
  } else {
    decode_row(*stored.type, reinterpret_cast<const std::byte*>(stored.bytes.data()), values);
  }
  stored.file->release(stored.bytes);
  return values;
}

Norm ModelBuilder::norm(const Name& name, Norm::Kind kind, size_t width, double epsilon) {
  return {kind, static_cast<float>(epsilon), vector(name + Name{".weight", ".weight"}, width),
          kind == Norm::Kind::kLayer ? vector(name + Name{".bias", ".bias"}, width) : nullptr};
}

Norm ModelBuilder::constant_norm(size_t width, double epsilon, double gain) {
  const std::vector<float> weights(width, static_cast<float>(gain));
  return {Norm::Kind::kRms, static_cast<float>(epsilon),
          model_.weights->add_constant<float>(weights)};
}

Table ModelBuilder::table(const Name& name, const std::vector<size_t>& shape, TableKind kind) {
  return model_.weights->add_table(take(full_name(name, ""), shape), kind);
}

size_t ModelBuilder::head_width_for(size_t heads) const {
  const size_t width = model_.width;
  if (width % heads != 0)
    fail(ErrorKind::kCorrupt, "{} heads do not divide the model's width of {}", heads, width);
  return width / heads;
}

KvPlacement ModelBuilder::place_kv(size_t kv_heads, size_t head_width, size_t window, KvKind kind) {
  if (head_width > kMaxHeadWidth) {
    fail(ErrorKind::kLimit, "attention heads are {} wide; the limit is {}", head_width,
         kMaxHeadWidth);
  }
  StateLayout& state = model_.state;
  if (!keeps_state_) {
    const KvPlacement shared = {{model_.options.kv, head_width, kind}, kv_heads, state.page_tokens};
    state.page_bytes = std::max(state.page_bytes, shared.bytes());
    return shared;
  }
  LOCKSTEP_CHECK(window == 0 || state.window_tokens == 0 || window == state.window_tokens);
  state.window_tokens = std::max(state.window_tokens, window);
  size_t& bytes = window > 0 ? state.window_page_bytes : state.page_bytes;
  const KvPlacement placement{
      {model_.options.kv, head_width, kind}, kv_heads, state.page_tokens, bytes, window > 0};
  bytes += placement.bytes();
  placement.list_slots(window > 0 ? state.window_slots : state.page_slots);
  return placement;
}

IndexPlacement ModelBuilder::place_index(size_t width, size_t block_tokens) {
  StateLayout& state = model_.state;
  const IndexPlacement placement = {width, block_tokens, state.page_tokens, state.page_bytes,
                                    model_.options.kv != KvType::kF32};
  state.page_bytes += placement.bytes();
  placement.list_slots(state.page_slots);
  return placement;
}

size_t ModelBuilder::place_recurrent(size_t floats) {
  constexpr size_t kMaxBytes = size_t{1} << 30;
  size_t& bytes = model_.state.recurrent_bytes;
  const size_t offset = bytes / sizeof(float);
  bytes += round_up(floats * sizeof(float), 64);
  if (bytes > kMaxBytes) {
    fail(ErrorKind::kLimit, "one sequence's recurrent state is beyond the limit of {} bytes",
         kMaxBytes);
  }
  return offset;
}

RotaryColumns ModelBuilder::add_rotary(Rotary rotary) {
  for (const float frequency : rotary.frequencies) {
    if (frequency >= 0 && frequency <= 16) continue;
    fail(ErrorKind::kCorrupt, "the rotary settings give a frequency of {}, not from 0 to 16",
         frequency);
  }
  const RotaryColumns columns = {model_.rotary_width(), 2 * rotary.frequencies.size()};
  rotary.in_backend = model_.weights->add_constant<float>(rotary.frequencies);
  model_.rotaries.push_back(std::move(rotary));
  return columns;
}

void ModelBuilder::end_block() {
  model_.weights->assign_to_block(model_.block_ends.size());
  model_.block_ends.push_back(model_.layers.size());
  model_.block_state_ends.push_back(model_.state.end());
}

void ModelBuilder::ignore(std::string_view part) {
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    if (name.find(part) != std::string::npos) ignored_.insert(name);
  }
}

Model ModelBuilder::finish() {
  scales_.apply(checkpoint_.tensors, used_);
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    if (used_.contains(name) || ignored_.contains(name) || tensor.is_optional) continue;
    fail(ErrorKind::kCorrupt, "tensor {} has no place in a {} model with these settings",
         excerpt(name), model_.architecture);
  }
  LOCKSTEP_CHECK(model_.block_ends.size() == model_.blocks);
  // A model without full attention still has pages, so that the memory of the prefix tree's nodes
  // counts against the cache's budget. Its blocks share them evenly, as they do other state.
  constexpr size_t kEmptyPageBytes = 512;
  if (model_.state.page_bytes == 0) {
    model_.state.page_bytes = kEmptyPageBytes;
    for (size_t block = 0; block < model_.blocks; ++block)
      model_.block_state_ends[block].page = kEmptyPageBytes * (block + 1) / model_.blocks;
  }
  return std::move(model_);
}

}  // namespace lockstep
