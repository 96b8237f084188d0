// One request inside the engine: from rows of logits to tokens, text and an ending. It is not
// touched by preemption, so penalties, grammar and stop strings go on as if nothing had happened.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "base/stopwatch.h"
#include "engine/drafting/drafter.h"
#include "engine/images/vision.h"
#include "engine/requests/channel.h"
#include "engine/requests/job_setting.h"
#include "engine/requests/reply_guide.h"
#include "engine/requests/scorer.h"
#include "engine/sampling/sampler.h"
#include "engine/sampling/stop_strings.h"
#include "engine/scheduling/scheduler.h"
#include "models/runner.h"

namespace lockstep {

// All are null for a request without images. The last two belong to the engine.
struct JobImages {
  std::shared_ptr<const PlacedImages> placed;
  const ImageProcessor* processor = nullptr;
  const Tower* tower = nullptr;
};

// An answer that someone says the model gave.
struct ClaimedAnswer {
  std::vector<TokenId> tokens;
  std::shared_ptr<const JobSetting> setting;
};

class Job final : public DraftClient {
 public:
  // `request` is valid, and has a seed and the checkpoint's defaults. `setting` outlives the job.
  Job(Request request, const JobSetting& setting, std::optional<GroupId> group = {},
      JobImages images = {});
  // A job that is led along a claim computes its tokens with the prompt, and samples from their
  // rows as any other does. It ends as cancelled with the first token that differs, or with the
  // last.
  Job(Request request, JobImages images, ClaimedAnswer claim);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  [[nodiscard]] const std::shared_ptr<Channel>& channel() const { return channel_; }
  [[nodiscard]] Submission submission() const;
  // Null for a request with no labels.
  Scorer* scorer() { return scorer_ ? &*scorer_ : nullptr; }
  [[nodiscard]] bool is_in_prompt() const { return !prompt_seconds_; }

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const JobImages& images() const { return images_; }
  // The prompt as the cache knows it.
  [[nodiscard]] const std::vector<TokenId>& items() const {
    return images_.placed ? images_.placed->items : request_.prompt;
  }
  void count_tower_pass() { ++tower_passes_; }
  // How many tokens may still follow the next one.
  [[nodiscard]] size_t room_for_drafts() const;
  std::optional<TokenId> guess(std::span<const float> logits, Position position) override;
  void review(Position position, std::vector<TokenId>& drafts) override;
  [[nodiscard]] std::span<const TokenId> prediction() const override { return request_.prediction; }
  std::vector<TokenId> forced_tokens(size_t most) override {
    return guide_ ? guide_->forced_tokens(most) : std::vector<TokenId>();
  }
  // Before each step: the drafts that follow its token, which stay valid during that step.
  void expect(std::span<const TokenId> drafts);
  [[nodiscard]] size_t accepted_drafts() const { return accepted_; }

  // Never throws: a failure ends the job. Rows after a rejected draft are ignored. Any thread
  // may call it, unless the request has `on_logits`.
  void take(const LogitsRow& row);
  // After each step, on the engine's thread. It also tells the owner of what take() has sent.
  void report_progress(Position end);

  // The token that take() has chosen, if any, for the next step to compute.
  std::optional<TokenId> next_token() { return std::exchange(next_token_, std::nullopt); }
  [[nodiscard]] bool is_over() const { return reason_ || failure_ || channel_->is_cancelled(); }
  void fail(std::exception_ptr failure) { failure_ = std::move(failure); }
  void close(const Usage& usage);

 private:
  std::optional<FinishReason> generate(std::span<const float> logits, Position position);
  std::string text_of(TokenId token);
  std::string text_of(std::string_view decoded);
  void send(Update update, std::optional<float> logprob = {});

  std::optional<ClaimedAnswer> claim_;  // first, since it may own the setting
  const JobSetting& setting_;
  Request request_;
  std::optional<GroupId> group_;
  JobImages images_;
  size_t prompt_tokens_;
  std::optional<Scorer> scorer_;
  Sampler sampler_;
  std::optional<ReplyGuide> guide_;
  StopStrings stops_;
  std::optional<StreamDecoder> decoder_;
  std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
  std::span<const TokenId> drafts_;
  size_t accepted_ = 0;
  std::optional<TokenId> next_token_;
  std::optional<FinishReason> reason_;
  std::exception_ptr failure_;
  size_t untold_updates_ = 0;
  size_t output_tokens_ = 0;
  size_t tower_passes_ = 0;
  Stopwatch stopwatch_;
  std::optional<double> prompt_seconds_;
};

}  // namespace lockstep
