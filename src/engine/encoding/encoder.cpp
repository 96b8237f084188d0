#include "lockstep/encoder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "engine/encoding/encoder_loop.h"
#include "engine/encoding/framer.h"
#include "engine/loading/fingerprint.h"
#include "engine/loading/open_encoder.h"

namespace lockstep {
namespace {

Encoded wait_for_all(Encoding encoding, const EncodeOptions& options) {
  constexpr std::chrono::milliseconds kWaitInterval(50);
  while (options.on_wait && !encoding.wait_for(kWaitInterval)) options.on_wait();
  return encoding.take();
}

Encoder::InputName named_by_index(const Encoder::InputName& name, const char* noun) {
  return name ? name : [noun](size_t index) { return fmt::format("{} {}", noun, index); };
}

// A reranker whose score is read at its last token was made of a chat model.
bool asks_in_words(const EncoderRecipe& recipe, const Model& model) {
  return recipe.task == EncoderTask::kRerank && recipe.head != EncoderRecipe::Head::kPooling &&
         model.readout->poolings[0] == Pooling::kLast;
}

}  // namespace

struct Encoder::Parts {
  Parts(const EncoderFiles& files, const EngineOptions& options, const LoadOptions& load)
      : runtime(files.checkpoint, options, load.host ? load.host : Host::of_this_process(),
                &files.recipe),
        framer(files.checkpoint, files.recipe, asks_in_words(files.recipe, runtime.model())),
        info(describe_encoder(files.recipe, runtime.model())),
        score_activation(files.recipe.score_activation),
        progress(load.progress),
        fingerprint(files.checkpoint, runtime.model(), load.progress),
        loop(runtime, options.chunk_tokens) {
    if (!load.notice) return;
    runtime.report_streaming(load.notice);
    // A table is often padded, but never by this much.
    const size_t rows = runtime.model().vocabulary;
    if (const size_t tokens = framer.tokenizer().size(); tokens + rows / 10 + 256 < rows) {
      load.notice(
          fmt::format("the tokenizer has {} tokens, but the model has {}; its file may be "
                      "cut short, or another model's",
                      tokens, rows));
    }
  }

  [[nodiscard]] size_t limit_for(const EncodeOptions& options) const {
    return std::min(info.max_tokens, options.max_tokens.value_or(SIZE_MAX));
  }
  [[nodiscard]] size_t width_for(const EncodeOptions& options) const {
    const size_t width = options.dimensions.value_or(info.width);
    if (width < 1 || width > info.width) {
      fail(ErrorKind::kInvalidArgument, "dimensions should be from 1 to the model's {}, but is {}",
           info.width, width);
    }
    return width;
  }

  Runtime runtime;
  Framer framer;
  EncoderInfo info;
  Activation score_activation;
  ProgressCallback progress;
  ModelFingerprint fingerprint;
  std::mutex load_mutex;
  std::atomic<bool> is_loaded = false;
  EncoderLoop loop;  // last, so that it stops before the rest goes
};

std::vector<size_t> best_first(std::span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  return order;
}

Encoding::~Encoding() {
  if (job_) job_->is_cancelled = true;
}

bool Encoding::wait_for(std::chrono::milliseconds patience) {
  if (!job_) return true;
  std::unique_lock lock(job_->mutex);
  return job_->ended.wait_for(lock, patience, [&] { return job_->has_ended; });
}

Encoded Encoding::take() {
  if (!job_) fail(ErrorKind::kInvalidArgument, "the result has been taken already");
  const std::shared_ptr<EncoderJob> job = std::move(job_);
  std::unique_lock lock(job->mutex);
  job->ended.wait(lock, [&] { return job->has_ended; });
  if (job->failure) std::rethrow_exception(job->failure);
  return std::move(job->result);
}

Encoder::Encoder(std::string_view model, const EngineOptions& options, const LoadOptions& load)
    : parts_(std::make_unique<Parts>(
          open_encoder(model, {.progress = load.progress, .notice = load.notice}), options, load)) {
}

Encoder::Encoder(Encoder&&) noexcept = default;
Encoder& Encoder::operator=(Encoder&&) noexcept = default;
Encoder::~Encoder() = default;

void Encoder::load() {
  const std::lock_guard lock(parts_->load_mutex);
  if (parts_->is_loaded) return;
  parts_->fingerprint.before_loading();
  parts_->runtime.load(parts_->progress);
  parts_->is_loaded = true;
}

void Encoder::require_unchanged_model() const {
  if (parts_->is_loaded) parts_->runtime.require_sound();
}

void Encoder::require_task(EncoderTask task) const {
  if (task == parts_->info.task) return;
  fail(ErrorKind::kUnsupported, "the model cannot {}; {}",
       task == EncoderTask::kEmbed ? "embed texts" : "rank documents",
       what_it_does(parts_->info.task));
}

std::vector<EncoderInput> Encoder::text_inputs(std::span<const std::string> texts,
                                               const EncodeOptions& options,
                                               const InputName& name) const {
  require_task(EncoderTask::kEmbed);
  static_cast<void>(parts_->width_for(options));  // before the texts cost anything
  return parts_->framer.texts(texts, parts_->limit_for(options), options,
                              named_by_index(name, "text"));
}

std::vector<EncoderInput> Encoder::pair_inputs(std::string_view query,
                                               std::span<const std::string> documents,
                                               const EncodeOptions& options,
                                               const InputName& name) const {
  require_task(EncoderTask::kRerank);
  return parts_->framer.pairs(query, documents, parts_->limit_for(options), options,
                              named_by_index(name, "the query with document"));
}

Encoding Encoder::submit(std::vector<EncoderInput> inputs, const EncodeOptions& options,
                         std::function<void()> on_end) {
  const EncoderInfo& info = parts_->info;
  const bool is_score = info.task == EncoderTask::kRerank;
  const auto job = std::make_shared<EncoderJob>();
  Encoded& result = job->result;
  result.width = parts_->width_for(options);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::vector<TokenId>& tokens = inputs[index].tokens;
    if (tokens.empty()) fail(ErrorKind::kInvalidArgument, "input {} has no tokens", index);
    if (tokens.size() > info.max_tokens) {
      fail(ErrorKind::kLimit, "input {} has {} tokens, but the limit is {}", index, tokens.size(),
           info.max_tokens);
    }
    require_known_tokens(parts_->runtime.model(), tokens);
    result.tokens += tokens.size();
    if (inputs[index].is_truncated) result.truncated.push_back(index);
  }
  load();
  require_unchanged_model();
  result.values.resize(inputs.size() * result.width);
  job->inputs = std::move(inputs);
  job->normalises = !is_score && options.normalises.value_or(info.normalises);
  job->last_activation = is_score ? parts_->score_activation : Activation::kNone;
  job->on_end = std::move(on_end);
  parts_->loop.add(job);
  return Encoding(job);
}

Encoded Encoder::embed(std::span<const std::string> texts, const EncodeOptions& options) {
  return wait_for_all(submit(text_inputs(texts, options), options), options);
}

Encoded Encoder::rerank(std::string_view query, std::span<const std::string> documents,
                        const EncodeOptions& options) {
  return wait_for_all(submit(pair_inputs(query, documents, options), options), options);
}

const EncoderInfo& Encoder::info() const { return parts_->info; }

std::string Encoder::fingerprint() const { return parts_->fingerprint.get(); }

EngineStats Encoder::stats() const { return parts_->loop.stats(); }

const Tokenizer& Encoder::tokenizer() const { return parts_->framer.tokenizer(); }

}  // namespace lockstep
