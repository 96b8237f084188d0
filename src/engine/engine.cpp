#include "lockstep/engine.h"

#include <algorithm>
#include <random>
#include <set>

#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/message_text.h"
#include "engine/engine_parts.h"
#include "engine/loading/model_text.h"
#include "engine/loading/open_drafters.h"
#include "engine/loading/open_model.h"
#include "engine/loading/towers.h"
#include "engine/loading/turn_ends.h"

namespace lockstep {
namespace {

constexpr size_t kLeastDraftBytes = 64 << 20;

// A drafter with weights takes a quarter as much as the cache for its own.
SchedulerOptions scheduler_options(Runtime& runtime, const Speculator& speculator,
                                   const Vision* vision, const EngineOptions& options) {
  if (options.parallel < 1 || options.parallel > kMaxParallel) {
    fail(ErrorKind::kInvalidArgument, "expected 1 to {} parallel requests, found {}", kMaxParallel,
         options.parallel);
  }
  if (options.image_tokens == 0)
    fail(ErrorKind::kInvalidArgument, "--image-tokens should be above 0");
  const size_t quarter =
      runtime.plan_state(options, speculator.weight_bytes(), speculator.table_bytes()) / 4;
  const StateLayout& state = runtime.model().state;
  const bool takes_snapshots = options.prefix_cache && state.needs_snapshots();
  // Where most layers slide, most of what is reused lies in snapshots.
  const size_t snapshot_quarters = !takes_snapshots                             ? 0
                                   : state.window_page_bytes > state.page_bytes ? 2
                                                                                : 1;
  const size_t cache_bytes = quarter * (4 - snapshot_quarters);
  return {.cache_bytes = options.cache_bytes.value_or(
              speculator.weight_bytes() > 0 ? cache_bytes / 5 * 4 : cache_bytes),
          .snapshot_bytes =
              takes_snapshots ? options.snapshot_bytes.value_or(quarter * snapshot_quarters) : 0,
          .prefix_cache = options.prefix_cache,
          .parallel = options.parallel,
          .chunk_tokens = runtime.chunk_tokens(),
          .unsplittable_rows = vision != nullptr ? vision->unsplittable_rows() : 0};
}

}  // namespace

Engine::Parts::Parts(const Checkpoint& checkpoint, const EngineOptions& options,
                     const LoadOptions& load)
    : runtime(checkpoint, options, load.host ? load.host : Host::of_this_process()),
      defaults(read_generation_defaults(checkpoint, runtime.model().vocabulary)),
      chat_template([&] { return load_chat_template(checkpoint, load.chat_template); }),
      tokenizer([&] {
        Tokenizer loaded = load_tokenizer(checkpoint);
        if (const auto* found = chat_template.if_loaded(); found != nullptr && found->has_value())
          adopt_turn_ends(**found, loaded);
        return loaded;
      }),
      vision([&] {
        VisionSource source = open_vision_source(checkpoint, options.mmproj);
        if (options.mmproj || runtime.is_on_gpu())
          runtime.expect_tower(inspect_tower(source, runtime.model(), options.image_tokens));
        return std::make_unique<Vision>(std::move(source), runtime.model(), tokenizer.if_loaded(),
                                        options.image_tokens);
      }),
      progress(load.progress),
      notice(load.notice),
      given(options),
      fingerprint(checkpoint, runtime.model(), load.progress),
      speculator(open_drafters(options, checkpoint, runtime.model(), tokenizer.if_loaded(),
                               runtime.room_for_drafter(options),
                               {.progress = load.progress, .notice = load.notice}),
                 options.draft_depth),
      budgets(scheduler_options(runtime, speculator,
                                vision.if_loaded() != nullptr ? vision.get().get() : nullptr,
                                options)),
      loop(runtime, speculator, budgets) {
  if (options.mmproj) static_cast<void>(required_vision());
  if (options.image_tokens && vision.if_loaded() != nullptr) {
    if (const size_t least = required_vision().least_rows(); least > *options.image_tokens)
      tell(fmt::format("--image-tokens is {}, but this model takes at least {} for an image",
                       *options.image_tokens, least));
  }
  if (load.notice) runtime.report_streaming(load.notice);
  setting.kernels = kernel_table(runtime.isa());
  setting.tokenizer = tokenizer.if_loaded();
  setting.end_tokens = defaults.end_tokens;
  setting.vocabulary = runtime.model().vocabulary;
  setting.context_tokens = std::min(runtime.context_tokens(), loop.scheduler().capacity_tokens());
  if (setting.tokenizer == nullptr) return;
  for (const TokenId token : setting.tokenizer->end_tokens()) setting.end_tokens.push_back(token);
}

JobImages Engine::Parts::images_of(const Request& request) const {
  if (request.images.empty()) return {};
  const Vision& own = required_vision();
  const Tower& tower =
      own.load_tower([&] { return runtime.tower_backend(); },
                     [&](const Model& model) { runtime.check_kernels(model); }, progress);
  return {own.place(request.prompt, request.images), &own.processor(), &tower};
}

Engine::Engine(std::string_view model, const EngineOptions& options, const LoadOptions& load) {
  validate_stores(options);
  // A bad file is reported before a model is fetched.
  if (options.mmproj) with_subject("--mmproj", [&] { open_tower_file(*options.mmproj); });
  const HubRequest request = {
      .progress = load.progress, .notice = load.notice, .wants_tower = !options.mmproj};
  parts_ = std::make_unique<Parts>(open_model(model, request), options, load);
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

void Engine::load() {
  const std::lock_guard lock(parts_->load_mutex);
  if (parts_->is_loaded) return;
  if (parts_->given.has_stores() && parts_->loop.archive() == nullptr)
    parts_->loop.attach(std::make_unique<Archive>(parts_->given, parts_->transfer_setting()));
  Runtime& runtime = parts_->runtime;
  parts_->fingerprint.before_loading();
  runtime.load(parts_->progress);
  parts_->speculator.load(
      {.cache_bytes = std::max(parts_->budgets.cache_bytes / 4, kLeastDraftBytes),
       .prefix_cache = parts_->budgets.prefix_cache,
       .shares_drafts = parts_->given.shares_drafts,
       .progress = parts_->progress});
  if (!parts_->given.cache_bytes && !parts_->given.snapshot_bytes && !runtime.is_on_gpu())
    parts_->loop.share_budget();
  parts_->is_loaded = true;
}

// Until then, load() makes the checks, and it may be closing the files.
void Engine::require_unchanged_model() const {
  if (parts_->is_loaded) parts_->runtime.require_sound();
}

void Engine::validate(const Request& request) const {
  const size_t tokens = request.prompt.size();
  if (tokens == 0) fail(ErrorKind::kInvalidArgument, "the prompt has no tokens");
  require_known_tokens(parts_->runtime.model(), request.prompt);
  parts_->runtime.require_room(tokens, "the prompt has");
  parts_->loop.scheduler().require_capacity(tokens);
  if (request.logit_rows < 1 || request.logit_rows > tokens) {
    fail(ErrorKind::kInvalidArgument, "logit_rows should be from 1 to the prompt's {}, but is {}",
         tokens, request.logit_rows);
  }
  if (!request.labels.empty() && request.labels.size() != request.logit_rows) {
    fail(ErrorKind::kInvalidArgument, "expected a label for each of the {} logit_rows, found {}",
         request.logit_rows, request.labels.size());
  }
  for (const TokenId label : request.labels) {
    if (label != kNoLabel) require_known_tokens(parts_->runtime.model(), {&label, 1});
  }
  with_subject("the prediction",
               [&] { require_known_tokens(parts_->runtime.model(), request.prediction); });
  if (!request.images.empty()) parts_->required_vision().validate(request.prompt, request.images);
  validate_settings(request);
}

void Engine::validate_settings(const Request& request) const {
  parts_->loop.scheduler().require_capacity(1);  // a cache that holds nothing can serve no request
  lockstep::validate(request.sampling, parts_->runtime.model().vocabulary);
  const StopStrings checked(request.stop.strings);
  if (request.stop.tokens.size() > kMaxStopTokens) {
    fail(ErrorKind::kInvalidArgument, "there are {} stop tokens; the limit is {}",
         request.stop.tokens.size(), kMaxStopTokens);
  }
  with_subject("the stop tokens",
               [&] { require_known_tokens(parts_->runtime.model(), request.stop.tokens); });
  if (!request.stop.strings.empty() || request.format) static_cast<void>(parts_->tokenizer.get());
  if (request.top_logprobs > kMaxTopLogprobs) {
    fail(ErrorKind::kInvalidArgument, "expected at most {} top logprobs, found {}", kMaxTopLogprobs,
         *request.top_logprobs);
  }
  if (request.cache_salt.size() > kMaxSaltBytes) {
    fail(ErrorKind::kLimit, "the cache salt has {} bytes; the limit is {}",
         request.cache_salt.size(), kMaxSaltBytes);
  }
}

Generation Engine::submit(Request request) {
  std::vector<Request> one;
  one.push_back(std::move(request));
  return std::move(submit_all(std::move(one))[0]);
}

std::vector<Generation> Engine::submit_all(std::vector<Request> requests) {
  return enqueue(std::move(requests), false);
}

std::vector<Generation> Engine::submit_group(std::vector<Request> requests) {
  return enqueue(std::move(requests), true);
}

std::vector<Generation> Engine::enqueue(std::vector<Request> requests, bool is_group) {
  for (const Request& request : requests) validate(request);
  load();
  require_unchanged_model();
  parts_->tell_store_troubles();
  const auto group = is_group ? std::optional(GroupId{parts_->groups++}) : std::nullopt;
  std::vector<std::unique_ptr<Job>> jobs;
  std::vector<Generation> generations;
  for (Request& request : requests) {
    request.sampling = parts_->defaults.complete(std::move(request.sampling));
    if (!request.sampling.seed) request.sampling.seed = std::random_device()();
    if (!request.stop.max_tokens) request.stop.max_tokens = parts_->defaults.max_tokens;
    JobImages images = parts_->images_of(request);
    std::optional<Receipt> receipt;
    if (request.wants_receipt) receipt = blank_receipt(request);
    jobs.push_back(
        std::make_unique<Job>(std::move(request), parts_->setting, group, std::move(images)));
    if (receipt) jobs.back()->channel()->expect_receipt(std::move(*receipt));
    generations.push_back(Generation(jobs.back()->channel()));
  }
  parts_->loop.add(std::move(jobs));
  return generations;
}

std::string Engine::fingerprint() const { return parts_->fingerprint.get(); }

std::string Engine::fingerprint_with(std::span<const PromptImage> images) const {
  if (images.empty()) return fingerprint();
  const Vision& vision = parts_->required_vision();
  // It names the settings and not the pictures, so it stays the same as a conversation gains more.
  std::set<size_t> caps;
  for (const PromptImage& image : images) caps.insert(vision.cap_of(image).value_or(SIZE_MAX));
  const std::string parts =
      fmt::format("{} {} {}; {}", fingerprint(), vision.hash(parts_->progress),
                  list_text(vision.processor().layout_settings), list_text(caps));
  return "fp_" + hash_of_content({parts}, {});
}

SamplingOptions Engine::default_sampling() const { return parts_->defaults.sampling; }

std::vector<std::string> Engine::drafters() const { return parts_->speculator.names(); }

EngineLimits Engine::limits() const {
  const Model& model = parts_->runtime.model();
  return {model.vocabulary,
          model.context_tokens,
          parts_->setting.context_tokens,
          parts_->budgets.cache_bytes,
          parts_->budgets.snapshot_bytes,
          parts_->defaults.max_tokens};
}

EngineStats Engine::stats() const { return parts_->loop.stats(); }

void Engine::evict_pages() {
  parts_->loop.between_steps(
      [](Scheduler& scheduler) { scheduler.tree().evict_pages_if([](Position) { return true; }); });
}

void Engine::evict_snapshots() {
  parts_->loop.between_steps([](Scheduler& scheduler) {
    scheduler.tree().evict_snapshots_if([](Position) { return true; });
  });
}

void Engine::flush_stores() {
  load();
  if (Archive* archive = parts_->loop.archive()) archive->flush();
  parts_->tell_store_troubles();
}

}  // namespace lockstep
