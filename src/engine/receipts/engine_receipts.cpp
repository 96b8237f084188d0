// The functions of Engine that make receipts and check them.
#include <map>
#include <set>

#include "engine/engine_parts.h"
#include "engine/receipts/verdicts.h"

namespace lockstep {

EngineOptions options_for(const Receipt& receipt, EngineOptions options) {
  options.quant = receipt.settings.quant;
  options.kv = receipt.settings.kv;
  options.activations = receipt.settings.activations;
  options.context_tokens = receipt.settings.context_tokens;
  options.image_tokens = receipt.settings.image_tokens;
  return options;
}

ReceiptSettings Engine::Parts::receipt_settings(bool has_images) const {
  const Model& model = runtime.model();
  const bool context_counts =
      model.has_long_factors() || given.context_tokens > model.context_tokens;
  return {given.quant, given.kv, given.activations,
          context_counts ? given.context_tokens : std::nullopt,
          has_images ? given.image_tokens : std::nullopt};
}

Receipt Engine::blank_receipt(const Request& request) const {
  const std::set<TokenId> ends(parts_->setting.end_tokens.begin(),
                               parts_->setting.end_tokens.end());
  return {.fingerprint = fingerprint_with(request.images),
          .settings = parts_->receipt_settings(!request.images.empty()),
          .prompt = request.prompt,
          .images = request.images,
          .continues_prompt = request.continues_prompt,
          .sampling = request.sampling,
          .stop = request.stop,
          .end_tokens = {ends.begin(), ends.end()},
          .format = request.format};
}

// The jobs of one call of verify() that have the same end tokens share a setting, since a grammar's
// index of the vocabulary depends on them.
class Engine::Replays {
 public:
  explicit Replays(Engine& engine) : engine_(engine), parts_(*engine.parts_) {}

  // Nothing if the receipt is of this model.
  [[nodiscard]] std::optional<Verdict> other_model(const Receipt& receipt) const {
    using enum Verdict::Kind;
    if (!receipt.images.empty() && !engine_.reads_images())
      return {{kOtherModel, "the receipt has images, but this model reads none"}};
    const std::string own = engine_.fingerprint_with(receipt.images);
    if (receipt.settings != settings_like(receipt))
      return {{kOtherModel, "the model was loaded with other numeric settings than the receipt's"}};
    if (own == receipt.fingerprint) return std::nullopt;
    return {{kOtherModel,
             fmt::format("the receipt is of another model or file: its fingerprint is {}, and "
                         "this one's is {}",
                         printable(receipt.fingerprint), own)}};
  }

  // Raises what submit() would. The checkpoint's defaults play no part.
  std::unique_ptr<Job> job_for(const Receipt& receipt) {
    Request request = request_in(receipt);
    if (!request.sampling.seed) fail(ErrorKind::kInvalidArgument, "the receipt has no seed");
    engine_.validate(request);
    require_known_tokens(parts_.runtime.model(), receipt.tokens);
    require_known_tokens(parts_.runtime.model(), receipt.end_tokens);
    const size_t length = receipt.prompt.size() + std::max<size_t>(receipt.tokens.size(), 1) - 1;
    parts_.runtime.require_room(length, "the prompt and the answer have");
    parts_.loop.scheduler().require_capacity(length);
    JobImages images = parts_.images_of(request);
    auto job =
        std::make_unique<Job>(std::move(request), std::move(images),
                              ClaimedAnswer{receipt.tokens, setting_for(receipt.end_tokens)});
    job->channel()->expect_receipt({});
    return job;
  }

 private:
  // A larger context changes nothing but LongRoPE's factors, and those are in the fingerprint.
  [[nodiscard]] ReceiptSettings settings_like(const Receipt& receipt) const {
    ReceiptSettings own = parts_.receipt_settings(!receipt.images.empty());
    own.context_tokens = receipt.settings.context_tokens;
    return own;
  }

  std::shared_ptr<const JobSetting> setting_for(const std::vector<TokenId>& end_tokens) {
    const JobSetting& usual = parts_.setting;
    const std::set<TokenId> ends(end_tokens.begin(), end_tokens.end());
    if (ends == std::set(usual.end_tokens.begin(), usual.end_tokens.end()))
      return {std::shared_ptr<void>(), &usual};  // a pointer that owns nothing
    std::shared_ptr<JobSetting>& own = settings_[ends];
    if (own == nullptr) own = usual.with_end_tokens(end_tokens);
    return own;
  }

  Engine& engine_;
  Parts& parts_;
  std::map<std::set<TokenId>, std::shared_ptr<JobSetting>> settings_;
};

std::vector<Verdict> Engine::verify(std::span<const Receipt> receipts,
                                    const std::function<void()>& on_wait) {
  constexpr std::chrono::milliseconds kPatience(50);
  std::vector<Verdict> verdicts(receipts.size());
  std::map<size_t, Generation> running;
  std::vector<std::unique_ptr<Job>> jobs;
  Replays replays(*this);
  for (size_t i = 0; i < receipts.size(); ++i) {
    if (std::optional<Verdict> refusal = replays.other_model(receipts[i])) {
      verdicts[i] = std::move(*refusal);
      continue;
    }
    load();
    require_unchanged_model();
    try {
      running.emplace(i, Generation(jobs.emplace_back(replays.job_for(receipts[i]))->channel()));
    } catch (const Error& error) {
      verdicts[i] = {Verdict::Kind::kNotChecked, error.what()};
    }
  }
  parts_->loop.add(std::move(jobs));  // at once, so that a common prefix is computed only once

  for (auto& [i, generation] : running) {
    for (bool is_over = false; !is_over;) {
      if (on_wait) on_wait();
      try {
        if (generation.next(kPatience)) continue;
        const Result result = generation.wait();
        verdicts[i] = compare_with_replay(receipts[i], generation.receipt(), parts_->setting);
        verdicts[i].cached_tokens = result.cached_tokens;
        verdicts[i].computed_tokens = result.computed_tokens;
      } catch (const Error& error) {
        verdicts[i] = {Verdict::Kind::kNotChecked, error.what()};
      }
      is_over = true;
    }
  }
  return verdicts;
}

}  // namespace lockstep
