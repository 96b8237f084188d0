// POST /v1/completions.
#include <fmt/core.h>

#include <array>
#include <unordered_map>
#include <unordered_set>

#include "base/encoding/utf8.h"
#include "base/json_value.h"
#include "engine/requests/chat_planner.h"
#include "server/routes/generation_fields.h"
#include "server/routes/infill.h"
#include "server/routes/openai_common.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep::server {
namespace {

constexpr size_t kDefaultCompletionTokens = 16;  // as OpenAI has it

// Token names are object keys here, so tokens that are part of a character, or that have no text,
// need distinct names.
std::string token_name(const Engine& engine, TokenId token) {
  std::string bytes = engine.token_bytes(token);
  if (bytes.empty()) return fmt::format("token_id:{}", index_of(token));
  if (is_utf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

std::string text_of(const Engine& engine, std::span<const TokenId> tokens) {
  std::string text;
  for (const TokenId token : tokens) text += engine.token_bytes(token);
  return text;
}

// A reply may hold a million logprobs, so each column is kept as text, which is far smaller.
class LogprobColumns {
 public:
  static constexpr std::array<std::string_view, 5> kNames = {
      "tokens", "token_ids", "token_logprobs", "top_logprobs", "text_offset"};
  using Row = std::array<std::string, kNames.size()>;

  void add(const Row& row) {
    for (size_t i = 0; i < row.size(); ++i)
      columns_[i].append(columns_[i].empty() ? "" : ", ").append(row[i]);
  }

  [[nodiscard]] Json json() const {
    Json::object_t json;
    json.reserve(kNames.size());
    for (size_t i = 0; i < kNames.size(); ++i)
      json.emplace(std::string(kNames[i]), verbatim_json("[" + columns_[i] + "]"));
    return json;
  }

 private:
  Row columns_;
};

struct Prompt {
  std::string text;  // empty if neither an echo nor an offset needs it
  std::vector<TokenId> tokens;
  size_t added_tokens = 0;  // at its start, which are not in the text
};

class CompletionWriter : public ChunkWriter {
 public:
  CompletionWriter(const Call& call, bool has_logprobs, bool echoes, std::vector<Prompt> prompts)
      : ChunkWriter(call, {"cmpl", "text_completion", "text_completion"}),
        has_logprobs_(has_logprobs),
        echoes_(echoes),
        prompts_(std::move(prompts)) {}

  void add(size_t index, const Delta& delta) override {
    Choice update = echo_of(index, delta.scores);
    for (const Part& part : delta.parts) update.text += part.text;
    for (size_t i = 0; i < delta.logprobs.size(); ++i)
      add_token(index, update, delta.tokens[i], &delta.logprobs[i]);
    send_update(index, update);
  }

  // Clients that score with `echo` always drop the last token, so include it even if it is an end
  // token.
  void end_choice(size_t index, const Result& result) override {
    Choice update = echo_of(index, {});
    if (echoes_ && has_logprobs_ && result.has_end_token)
      add_token(index, update, result.tokens.back(), &result.logprobs.back());
    update.reason = choices_[index].reason = is_cut_short(result) ? "length" : "stop";
    send_update(index, update);
  }

 private:
  struct Choice {
    std::string text;
    LogprobColumns columns;
    std::optional<std::string_view> reason;
    bool has_begun = false;
    size_t echoed_tokens = 0;
    size_t offset = 0;  // of its next token, in characters from its prompt's start
  };

  void begin(size_t choices) override {
    choices_.resize(choices);
    if (!echoes_) return;
    for (const Prompt& prompt : prompts_)
      budget().spend(json_string(prompt.text).size() * (choices / prompts_.size()));
  }

  [[nodiscard]] const Prompt& prompt_of(size_t index) const {
    return prompts_[index / (choices_.size() / prompts_.size())];
  }

  // A choice's first update has the echoed text. The scores may take several updates.
  Choice echo_of(size_t index, std::span<const TokenScore> scores) {
    const Prompt& prompt = prompt_of(index);
    Choice update;
    if (!std::exchange(choices_[index].has_begun, true)) {
      if (echoes_) update.text = prompt.text;
      choices_[index].offset = count_code_points(prompt.text);
      if (echoes_ && has_logprobs_) echo_token(index, update, nullptr);
    }
    for (const TokenScore& score : scores) {
      const Logprobs logprobs = {score.logprob, score.top};
      echo_token(index, update, &logprobs);
    }
    return update;
  }

  void echo_token(size_t index, Choice& update, const Logprobs* logprobs) {
    const Prompt& prompt = prompt_of(index);
    Choice& choice = choices_[index];
    if (choice.echoed_tokens <= prompt.added_tokens) choice.offset = 0;
    add_token(index, update, prompt.tokens[choice.echoed_tokens++], logprobs);
    if (choice.echoed_tokens == prompt.tokens.size())
      choice.offset = count_code_points(prompt.text);
  }

  void add_token(size_t index, Choice& update, TokenId token, const Logprobs* logprobs) {
    Choice& choice = choices_[index];
    const LogprobColumns::Row row = {quoted_name(token), std::to_string(index_of(token)),
                                     logprobs != nullptr ? spaced_json(logprobs->chosen) : "null",
                                     logprobs != nullptr ? top_of(token, *logprobs) : "null",
                                     std::to_string(choice.offset)};
    for (const std::string& cell : row) budget().spend(cell.size());
    (info().is_stream ? update : choice).columns.add(row);
    choice.offset += count_code_points(engine_.token_bytes(token));
  }

  void send_update(size_t index, const Choice& update) {
    if (info().is_stream) return send_chunk(json_of(index, update));
    choices_[index].text += update.text;
  }

  const std::string& quoted_name(TokenId token) {
    std::string& name = quoted_names_[token];
    if (name.empty()) name = json_string(token_name(engine_, token));
    return name;
  }

  // The chosen token is always among them. Of tokens that have one name, only the first is given.
  std::string top_of(TokenId chosen, const Logprobs& logprobs) {
    std::string members;
    std::unordered_set<std::string_view> names;
    const auto add_member = [&](TokenId token, float logprob) {
      const std::string& name = quoted_name(token);
      if (!names.insert(name).second) return;
      members.append(members.empty() ? "" : ", ").append(name).append(": ") += spaced_json(logprob);
    };
    for (const auto& [token, logprob] : logprobs.top) add_member(token, logprob);
    add_member(chosen, logprobs.chosen);
    return "{" + members + "}";
  }

  [[nodiscard]] Json json_of(size_t index, const Choice& choice) const {
    return {{"index", index},
            {"text", choice.text},
            {"logprobs", has_logprobs_ ? choice.columns.json() : Json()},
            {"finish_reason", choice.reason ? Json(*choice.reason) : Json()}};
  }

  [[nodiscard]] Json whole_choices() const override {
    Json list = Json::array();
    for (const Choice& choice : choices_) list.push_back(json_of(list.size(), choice));
    return list;
  }

  bool has_logprobs_;
  bool echoes_;
  std::vector<Prompt> prompts_;
  std::vector<Choice> choices_;
  std::unordered_map<TokenId, std::string> quoted_names_;
};

std::vector<JsonField> each_prompt(const JsonField& prompt, size_t most) {
  if (prompt.is_text() || prompt.is_number_list()) return {prompt};
  std::vector<JsonField> prompts = prompt.is_list() ? prompt.items() : std::vector<JsonField>();
  if (prompts.empty()) prompt.reject("a string, token ids, or a list of either");
  if (prompts.size() > most)
    prompt.reject(fmt::format("at most {} prompts, by --parallel and --max-queue", most));
  return prompts;
}

}  // namespace

http::Response completions(const Call& call) {
  const JsonField& body = call.body;
  const Engine& engine = call.dispatcher.engine();
  const ServiceOptions& options = call.dispatcher.options();
  Request model = {.continues_prompt = true,
                   .top_logprobs = body["logprobs"].whole(0, kMaxTopLogprobs)};
  ReplyOptions reply;
  read_format(body["response_format"], reply);
  if (!reply.schema_json.empty()) model.format = make_format({}, reply);
  const bool adds_special = body["add_special_tokens"].flag().value_or(true);
  const bool echoes = body["echo"].flag().value_or(false);
  const JsonField suffix = body["suffix"];
  const bool fills = !suffix.text_or("").empty();
  if (fills && echoes) suffix.refuse("it cannot be combined with echo");

  const TokenLimit limit = call.limits.text;
  std::vector<Request> requests;
  std::vector<Prompt> prompts;
  for (const JsonField& field : each_prompt(body["prompt"], options.parallel + options.queue)) {
    Request& request = requests.emplace_back(model);
    Prompt& prompt = prompts.emplace_back();
    if (fills) {
      Request middle = fill_request(call, field.text(), suffix);
      request.prompt = std::move(middle.prompt);
      request.stop = std::move(middle.stop);
      prompt.text = field.text();
    } else if (field.is_text()) {
      const Tokenizer& tokenizer = engine.tokenizer();
      request.prompt = adds_special ? tokenizer.encode_prompt(field.text(), limit)
                                    : tokenizer.encode(field.text(), limit);
      if (request.prompt.size() > limit.tokens)
        throw too_many_tokens(request.prompt.size(), limit.tokens, true);
      prompt.text = field.text();
      if (echoes) prompt.added_tokens = request.prompt.size() - engine.tokenize(prompt.text).size();
    } else {
      request.prompt = field.tokens();
      if (echoes || model.top_logprobs) prompt.text = text_of(engine, request.prompt);
    }
    if (!echoes || !model.top_logprobs || request.prompt.empty()) continue;
    prompt.tokens = request.prompt;
    request.labels.assign(request.prompt.begin() + 1, request.prompt.end());
    request.labels.push_back(kNoLabel);
    request.logit_rows = request.labels.size();
  }

  const Call rest = {call.dispatcher, call.request, without_member(body, "suffix"), call.limits};
  Submission submission = make_submission(rest, std::move(requests), body["max_completion_tokens"],
                                          kDefaultCompletionTokens);
  return call.dispatcher.start(
      std::move(submission),
      std::make_unique<CompletionWriter>(call, model.top_logprobs.has_value(), echoes,
                                         std::move(prompts)),
      call.request);
}

}  // namespace lockstep::server
