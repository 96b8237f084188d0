#include "server/models/memory_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/message_text.h"
#include "engine/host/memory_needs.h"
#include "engine/loading/model_options.h"
#include "engine/loading/open_encoder.h"
#include "engine/loading/small_drafter.h"
#include "engine/loading/towers.h"

namespace lockstep::server {
namespace {

constexpr size_t kLeastStateTokens = 1024;
// For a vocabulary's tables, and the grammars' views of it.
constexpr size_t kBytesPerVocabularyToken = 256;

size_t stored_bytes(const Checkpoint& checkpoint) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) bytes += tensor.bytes.size();
  return bytes;
}

// A folder holds the tower's tensors among the model's, so those are found by subtraction.
size_t tower_bytes(const Offer& offer, const Checkpoint& checkpoint) {
  if (!offer.facts.reads_images) return 0;
  const VisionSource source = open_vision_source(checkpoint, offer.settings.engine.mmproj);
  const size_t all = stored_bytes(source.checkpoint);
  return source.is_gguf() ? all
                          : all - std::min(all, inspect_model(checkpoint, {}).weights->bytes());
}

size_t drafter_bytes(const EngineOptions& options, const Checkpoint& checkpoint,
                     const Model& model) {
  if (options.draft == "none" || options.draft == "ngram" || options.draft == "mtp") return 0;
  if (options.draft != "auto")
    return stored_bytes(open_model(options.draft, {}, ModelUse::kDrafter));
  return advise_drafter(checkpoint, model).is_downloaded ? model.weights->bytes() / 6 : 0;
}

struct EncoderNeeds {
  size_t weights = 0;
  size_t others = 0;
};

EncoderNeeds encoder_needs(const Offer& offer, const Checkpoint& checkpoint) {
  if (!offer.facts.task) return {};
  const EngineOptions& options = offer.settings.engine;
  const Model model = inspect_encoder(as_encoder(checkpoint), model_options_of(options));
  const size_t rows =
      std::max(options.chunk_tokens, options.context_tokens.value_or(offer.facts.context_tokens));
  return {std::min(model.weights->bytes(), options.weight_bytes.value_or(SIZE_MAX)),
          scratch_bytes(model, rows) + model.vocabulary * kBytesPerVocabularyToken};
}

void require_room(size_t least_bytes, size_t limit_bytes) {
  if (least_bytes <= limit_bytes) return;
  fail(ErrorKind::kLimit, "it needs {} beside its weights, but --models-ram is {}",
       format_bytes(least_bytes), format_bytes(limit_bytes));
}

size_t tokens_within(const Model& model, size_t tokens, size_t chunk_tokens, size_t state_bytes) {
  const auto fits = [&](size_t count) {
    return memory_needs(model, count, chunk_tokens).state <= state_bytes;
  };
  return longest_that_fits(tokens, fits);
}

}  // namespace

MemoryPlan plan_memory(const Offer& offer, size_t limit_bytes) {
  EngineOptions options = offer.settings.engine;
  const size_t context = options.context_tokens.value_or(offer.facts.context_tokens);
  // A model takes all of a GPU that it is not told to share, so it runs alone.
  if (!gpu_indices(options).empty() && !options.gpu_bytes) return {options, limit_bytes, context};
  const Checkpoint checkpoint = open_checkpoint(offer.path);
  const EncoderNeeds encoder = encoder_needs(offer, checkpoint);
  size_t others = encoder.weights + encoder.others;
  if (!offer.facts.generates) {
    require_room(encoder.others, limit_bytes);
    if (others > limit_bytes) options.weight_bytes = limit_bytes - encoder.others;
    return {options, std::min(others, limit_bytes), context};
  }

  const Model model = inspect_model(checkpoint, model_options_of(options));
  const size_t tokens =
      options.context_tokens.value_or(std::min(model.context_tokens, kUsualStateTokens));
  const MemoryNeeds needs = memory_needs(model, tokens, options.chunk_tokens);
  others +=
      needs.scratch + model.vocabulary * kBytesPerVocabularyToken + tower_bytes(offer, checkpoint);
  if (!gpu_indices(options).empty())
    return {options, std::min(others + needs.weights, limit_bytes), context};

  const bool takes_snapshots = options.prefix_cache && model.state.needs_snapshots();
  const size_t least_cache = options.cache_bytes.value_or(
      memory_needs(model, std::min(tokens, kLeastStateTokens), options.chunk_tokens).state);
  const size_t least =
      others + least_cache + (takes_snapshots ? options.snapshot_bytes.value_or(0) : 0);
  require_room(least, limit_bytes);
  // What is left goes to the weights, a sequence's state, snapshots and a drafter, in that order.
  size_t left = limit_bytes - least;
  const auto take = [&](size_t wanted) {
    const size_t taken = std::min(wanted, left);
    left -= taken;
    return taken;
  };
  const size_t weights = take(std::min(needs.weights, options.weight_bytes.value_or(SIZE_MAX)));
  // Each request that runs beside the first has a recurrent state of its own.
  const size_t cache = needs.state + (options.parallel - 1) * model.state.recurrent_bytes;
  if (!options.cache_bytes) options.cache_bytes = least_cache + take(cache - least_cache);
  if (takes_snapshots && !options.snapshot_bytes)
    options.snapshot_bytes =
        take(std::max(cache / 2, 2 * options.parallel * model.state.recurrent_bytes));
  const size_t drafter = drafter_bytes(options, checkpoint, model);
  const size_t drafting = drafter > 0 ? drafter + *options.cache_bytes / 4 : 0;
  const bool has_drafter = drafting <= left || options.draft != "auto";
  if (has_drafter) take(drafting);
  options.weight_bytes = weights + (has_drafter && weights == needs.weights ? drafter : 0);
  return {options, limit_bytes - left,
          tokens_within(model, context, options.chunk_tokens, *options.cache_bytes)};
}

}  // namespace lockstep::server
