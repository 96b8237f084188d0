// Running a model from C++.
//
//   lockstep::Engine engine("HuggingFaceTB/SmolLM2-360M-Instruct");
//   const lockstep::ChatMessage question = {"user", "Why is the sky blue?"};
//   lockstep::Generation answer = engine.submit({.prompt = engine.chat_prompt({&question, 1})});
//   while (const auto update = answer.next()) std::cout << update->text;
//
// Bad input raises lockstep::Error. Every function may be called from any thread.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/chat.h"
#include "lockstep/error.h"
#include "lockstep/image.h"
#include "lockstep/options.h"
#include "lockstep/progress.h"
#include "lockstep/receipt.h"
#include "lockstep/reply.h"
#include "lockstep/sampling.h"
#include "lockstep/session.h"
#include "lockstep/types.h"

namespace lockstep {

inline constexpr size_t kMaxSaltBytes = 1024;

inline constexpr TokenId kNoLabel{-100};

struct Result;
class Tokenizer;
struct TokenLimit;
struct TypedChat;

struct Request {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  StopOptions stop;
  bool continues_prompt = false;  // the text follows the prompt's, so a leading space is kept

  // If set, gets each row of logits once and in order: those of the prompt's last `logit_rows`
  // tokens, then those of the output. It runs on the engine's thread, which waits for it, so it
  // must not wait for the engine. An exception that it throws fails this request alone.
  std::function<void(Position, std::span<const float>)> on_logits;
  size_t logit_rows = 1;

  // If set, each output token comes with its logprob, and those of so many likeliest tokens.
  std::optional<size_t> top_logprobs;
  // From chat_request() or json_format(). With one, stop strings apply only after the reasoning.
  std::shared_ptr<const ReplyFormat> format;
  std::string cache_salt;  // requests reuse each other's work only if they have the same

  // For callers that cannot wait in next(). These run on the engine's thread, even after cancel(),
  // and must neither throw nor wait. `on_update` says that next() has something. `on_end` runs
  // once, before next() can end, and its result has the counts and times but no output.
  std::function<void()> on_update;
  std::function<void(const Result&)> on_end;

  bool allows_drafts = true;  // like the drafts themselves, this changes only the speed
  // If set, sees each proposal and the position of its first token, and may change it. It is called
  // as `on_logits` is.
  std::function<void(Position, std::vector<TokenId>&)> on_draft;

  // If not empty, one for each of the `logit_rows`: the token to score by that row, which is
  // usually the next one, or kNoLabel. Scores have `top_logprobs` alternatives.
  std::vector<TokenId> labels;

  // The pictures that take the place of some of the prompt's tokens, in order. chat_request() and
  // image_request() set them.
  std::vector<PromptImage> images;

  // Tokens that much of the answer is expected to repeat. They are only a source of drafts.
  std::vector<TokenId> prediction;

  bool wants_receipt = false;  // for Generation::receipt()
};

// What has happened since the last update.
struct Update {
  std::vector<TokenId> tokens;
  std::string text;  // whole UTF-8; empty for a model without a tokenizer
  // In all, whether cached or computed. An image's tokens count up while its tower runs.
  size_t prompt_tokens_done = 0;
  std::vector<Logprobs> logprobs;  // for each token, if the request asked
  bool has_end_token = false;      // as the last of `tokens`, which adds no text
  std::vector<TokenScore> scores;  // all at once, and no later than the first token
};

struct Result {
  std::vector<TokenId> tokens;  // with the one that ended the answer
  std::string text;
  FinishReason finish_reason = FinishReason::kCancelled;
  uint64_t seed = 0;
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;    // of the prompt, which this request never computed
  size_t computed_tokens = 0;  // of the prompt and the output, and again any lost to preemption
  size_t preemptions = 0;
  double prompt_seconds = 0;  // from submission to the first token
  double output_seconds = 0;
  size_t output_tokens = 0;     // sampled, even if cancellation kept the last from `tokens`
  size_t reasoning_tokens = 0;  // the first so many of those, tags included
  std::string stop_string;      // the one that was found
  std::vector<Logprobs> logprobs;
  bool has_end_token = false;      // a grammar that is complete ends an answer without one
  size_t drafted_tokens = 0;       // that were verified
  size_t accepted_tokens = 0;      // of those; only they count in `computed_tokens`
  std::vector<TokenScore> scores;  // for each of the request's labels but kNoLabel
  size_t tower_passes = 0;         // one for each tile of an image that had to be encoded
};

class Channel;

// A request's output. The engine never waits for it to be read, and it may outlive the engine.
class Generation {
 public:
  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation&& other) noexcept;
  // Cancels the request if it is still running.
  ~Generation();

  // Waits for news. Nothing once the request has ended and all of it has been read; an empty
  // update if `patience` runs out first. Raises what the request failed with.
  std::optional<Update> next(std::optional<std::chrono::milliseconds> patience = std::nullopt);
  // Waits for the end. The result has all the output, read or not. Raises as next() does.
  Result wait();
  // Waits for the end, and gives the record of the answer. The request must have wanted one.
  Receipt receipt();
  // Once this returns, no output is added and `on_logits` is neither running nor called again. The
  // request leaves the engine after the current step, and what it computed stays in the cache.
  void cancel();

 private:
  friend class Engine;
  explicit Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  std::shared_ptr<Channel> channel_;
};

class Host;

struct LoadOptions {
  std::optional<std::string> chat_template;  // Jinja source, instead of the model's
  ProgressCallback progress;                 // of downloading and loading
  std::function<void(std::string_view)> notice;
  // Owns the threads and the ledger of memory. By default, all of a process's engines share one.
  std::shared_ptr<Host> host;
};

struct EngineLimits {
  size_t vocabulary = 0;
  size_t trained_tokens = 0;  // the model's own context
  size_t context_tokens = 0;  // the most in one request, by the options and by the cache's size
  size_t cache_bytes = 0;
  size_t snapshot_bytes = 0;
  std::optional<size_t> default_output_tokens;  // the checkpoint's
};

// As of the last step.
struct EngineStats {
  size_t running = 0;
  size_t waiting = 0;
  size_t pages = 0;       // cached, or held by running requests
  size_t page_bytes = 0;  // of all those
  size_t snapshots = 0;
  size_t snapshot_bytes = 0;
  size_t steps = 0;
  size_t computed_tokens = 0;
  size_t leaked_pages = 0;  // of any kind, outside the cache when the engine last fell idle

  // Of stores and session files, and up to date.
  size_t restored_tokens = 0;
  size_t store_read_bytes = 0;
  size_t store_written_bytes = 0;
  size_t bad_entries = 0;       // that were damaged, and dropped
  size_t store_failures = 0;    // reads and writes that were given up
  size_t declined_fetches = 0;  // since computing was faster

  size_t tower_passes = 0;  // as of the last step
};

class Engine {
 public:
  // `model` is a GGUF file, a checkpoint's folder or a hub id. This downloads and checks it.
  explicit Engine(std::string_view model, const EngineOptions& options = {},
                  const LoadOptions& load = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  // Cancels every request, and finishes writing to the stores.
  ~Engine();

  // Reads the weights now. Otherwise the first submit() does.
  void load();
  // A model that fits in memory needs its files only until it is loaded. Any other fails every
  // request with kSystem once one of them has been written to. This raises the same error, and
  // also once a GPU has failed.
  void require_unchanged_model() const;

  // Raises what submit() would, as for a prompt that can never fit.
  void validate(const Request& request) const;
  // The part of validate() that does not depend on the prompt, which may be empty.
  void validate_settings(const Request& request) const;
  // Queues a request. Its output is the same in every bit whatever else the engine is doing or has
  // done. Under a full cache it waits or is preempted, and does not fail.
  Generation submit(Request request);
  // Queues all or none, at once, so that a prefix that they share is computed only once.
  std::vector<Generation> submit_all(std::vector<Request> requests);
  // The same for one client's choices or prompts, which take their turns as a single request: they
  // fill an idle engine, and give way to others' requests.
  std::vector<Generation> submit_group(std::vector<Request> requests);

  // Checks each receipt in one pass over its prompt and answer, and computes the prefixes that they
  // share only once. The engine needs their settings; see options_for(). `on_wait` is called every
  // 50 ms or so, and may throw to give up.
  std::vector<Verdict> verify(std::span<const Receipt> receipts,
                              const std::function<void()>& on_wait = {});

  // A prompt from raw text: special tokens' spellings are recognised, and a start token is added if
  // the model expects one and the text does not begin with it.
  [[nodiscard]] std::vector<TokenId> text_prompt(std::string_view text) const;
  // The same with pictures. The text has image_marker() where each one goes, as it would for a
  // processor of `transformers`.
  [[nodiscard]] Request image_request(std::string_view text, std::vector<PromptImage> images) const;
  // Such as "<image>". Raises kUnsupported, with the reason, if the model cannot read images.
  [[nodiscard]] std::string image_marker() const;
  // Whether the model has a vision tower that Lockstep runs.
  [[nodiscard]] bool reads_images() const;
  // A prompt from the chat template. A special token's spelling in a message stays text.
  [[nodiscard]] std::vector<TokenId> chat_prompt(const ChatRequest& chat) const;
  [[nodiscard]] std::vector<TokenId> chat_prompt(std::span<const ChatMessage> messages) const;
  [[nodiscard]] bool has_chat_template() const;
  // The prompt and format for a conversation in OpenAI's shape, which is first fitted to what the
  // template can show. Raises kUnsupported for a schema that cannot be honoured.
  [[nodiscard]] Request chat_request(const ChatRequest& chat, const ReplyOptions& reply = {}) const;
  // The same for Lockstep's own server, which has already read the messages.
  [[nodiscard]] Request typed_chat_request(TypedChat&& chat, const ReplyOptions& reply,
                                           const TokenLimit& limit) const;
  // Also for that server, which encodes raw prompts within a limit.
  [[nodiscard]] const Tokenizer& tokenizer() const;
  // A format for a raw prompt, which holds the output to a JSON Schema.
  [[nodiscard]] static std::shared_ptr<const ReplyFormat> json_format(std::string_view schema_json);

  // Special tokens are recognised and spelt out, and none is added.
  [[nodiscard]] std::vector<TokenId> tokenize(std::string_view text) const;
  [[nodiscard]] std::string detokenize(std::span<const TokenId> tokens) const;
  // What one token adds to a text, which may be part of a character. Empty without a tokenizer.
  [[nodiscard]] std::string token_bytes(TokenId token) const;

  // A hash of the model's content, the numeric settings and the numerics version. Engines that
  // share it give the same logits. The first call may read all the weights.
  [[nodiscard]] std::string fingerprint() const;
  // That of a reply to these images, which also covers the tower, its preprocessing and their caps.
  [[nodiscard]] std::string fingerprint_with(std::span<const PromptImage> images) const;
  // What the checkpoint gives a request that leaves them unset.
  [[nodiscard]] SamplingOptions default_sampling() const;
  // Those in use, as in {"ngram", "mtp"}. The others are "model", "dflash" and "dflash2".
  [[nodiscard]] std::vector<std::string> drafters() const;
  // Whether the chat template itself acts on the variable `reasoning_effort`.
  [[nodiscard]] bool reads_reasoning_effort() const;
  // Whether the chat template mentions today's date, which ChatRequest::now can pin.
  [[nodiscard]] bool may_read_date() const;
  // Whether special tokens divide a reply into channels, as in gpt-oss. Its text then makes sense
  // only with the format from chat_request(), through a ReplyReader.
  [[nodiscard]] bool replies_in_channels() const;
  // The syntax in which the model calls tools, in words. Empty without a usable chat template.
  [[nodiscard]] std::string call_syntax() const;

  [[nodiscard]] EngineLimits limits() const;
  [[nodiscard]] EngineStats stats() const;
  // Each empties that part of the prefix cache, after the current step. No result changes.
  void evict_pages();
  void evict_snapshots();
  // Waits until the stores have been given what the requests that have ended computed.
  void flush_stores();

  // Writes a conversation with its state, which is first computed if the cache lacks it. The file
  // is replaced whole or not at all. Raises kCorrupt, and leaves it, if it is not a whole session.
  void save_session(const std::string& path, const Session& session,
                    const std::string& cache_salt = {});
  // Reads a conversation, and puts its state in the prefix cache. State that is damaged, or of
  // another fingerprint, version or salt, gives a notice and is computed by the next request.
  Session open_session(const std::string& path, const std::string& cache_salt = {});

 private:
  std::vector<Generation> enqueue(std::vector<Request> requests, bool is_group);
  // With everything but the answer.
  [[nodiscard]] Receipt blank_receipt(const Request& request) const;

  class Replays;
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep
