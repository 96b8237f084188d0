// POST /v1/completions.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/utf8.h"
#include "server/api/generation_fields.h"
#include "server/api/openai_common.h"

namespace lockstep::server {
namespace {

constexpr size_t kDefaultCompletionTokens = 16;  // as OpenAI has it

size_t count_characters(std::string_view bytes) {
  return std::count_if(bytes.begin(), bytes.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

// Tokens are keys here, so parts of characters must stay distinct, and so must textless tokens.
std::string token_name(const Engine& engine, TokenId token) {
  std::string bytes = engine.token_bytes(token);
  if (bytes.empty()) return fmt::format("token_id:{}", index_of(token));
  if (is_utf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

struct LogprobColumns {
  JsonList tokens, ids, logprobs, top, offsets;

  [[nodiscard]] std::string json() const {
    return JsonObject()
        .list("tokens", tokens)
        .list("token_ids", ids)
        .list("token_logprobs", logprobs)
        .list("top_logprobs", top)
        .list("text_offset", offsets)
        .json();
  }
};

class CompletionWriter : public ChunkWriter {
 public:
  // `offsets` are where each choice's text starts, in characters after the start of its prompt.
  CompletionWriter(const Call& call, bool has_logprobs, std::vector<size_t> offsets)
      : ChunkWriter(call, {"cmpl", "text_completion", "text_completion"}),
        has_logprobs_(has_logprobs),
        offsets_(std::move(offsets)) {}

  void add(size_t index, const Delta& delta) override {
    Choice news;
    for (const Part& part : delta.parts) news.text += part.text;
    choices_[index].text += news.text;
    for (size_t i = 0; i < delta.logprobs.size(); ++i) {
      const TokenId token = delta.tokens[i];
      const JsonObject top = top_of(token, delta.logprobs[i]);
      for (LogprobColumns* columns : {&news.columns, &choices_[index].columns}) {
        columns->tokens.raw(json_string(token_name(engine_, token)));
        columns->ids.raw(std::to_string(index_of(token)));
        columns->logprobs.raw(json_number(delta.logprobs[i].chosen));
        columns->top.add(top);
        columns->offsets.raw(std::to_string(offsets_[index]));
      }
      offsets_[index] += count_characters(engine_.token_bytes(token));
    }
    send_chunk(json_of(index, news));
  }

  void end_choice(size_t index, const Result& result) override {
    choices_[index].reason = is_cut_short(result) ? "length" : "stop";
    send_chunk(json_of(index, {.reason = choices_[index].reason}));
  }

 private:
  struct Choice {
    std::string text;
    LogprobColumns columns;
    std::optional<std::string_view> reason;
  };

  void begin(size_t choices) override { choices_.resize(choices); }

  // The chosen token is always among them.
  [[nodiscard]] JsonObject top_of(TokenId chosen, const Logprobs& logprobs) const {
    JsonObject top;
    std::set<std::string> names;
    const auto add_one = [&](TokenId token, float logprob) {
      const auto [name, is_new] = names.insert(token_name(engine_, token));
      if (is_new) top.raw(*name, json_number(logprob));
    };
    for (const auto& [token, logprob] : logprobs.top) add_one(token, logprob);
    add_one(chosen, logprobs.chosen);
    return top;
  }

  [[nodiscard]] JsonObject json_of(size_t index, const Choice& choice) const {
    return JsonObject()
        .whole("index", index)
        .text("text", choice.text)
        .raw("logprobs", has_logprobs_ ? choice.columns.json() : "null")
        .text_or_null("finish_reason", choice.reason);
  }

  [[nodiscard]] JsonList whole_choices() const override {
    JsonList list;
    for (size_t index = 0; index < choices_.size(); ++index)
      list.add(json_of(index, choices_[index]));
    return list;
  }

  bool has_logprobs_;
  std::vector<size_t> offsets_;
  std::vector<Choice> choices_;
};

std::vector<Field> each_prompt(const Field& prompt, size_t most) {
  if (prompt.is_text() || prompt.is_number_list()) return {prompt};
  std::vector<Field> prompts = prompt.is_list() ? prompt.items() : std::vector<Field>();
  if (prompts.empty()) prompt.reject("a string, token ids, or a list of either");
  if (prompts.size() > most)
    prompt.reject(fmt::format("at most {} prompts, by --parallel and --max-queue", most));
  return prompts;
}

}  // namespace

http::Response completions(const Call& call) {
  const Field& body = call.body;
  const Engine& engine = call.dispatcher.engine();
  const ServiceOptions& options = call.dispatcher.options();
  Request model = {.continues_prompt = true,
                   .top_logprobs = body["logprobs"].whole(0, kMaxTopLogprobs)};
  if (const std::string schema = schema_of_format(body["response_format"]); !schema.empty())
    model.format = Engine::json_format(schema);
  const bool adds_special = body["add_special_tokens"].flag().value_or(true);

  std::vector<Request> requests;
  std::vector<size_t> lengths;
  for (const Field& prompt : each_prompt(body["prompt"], options.parallel + options.queue)) {
    std::vector<TokenId>& tokens = requests.emplace_back(model).prompt;
    if (prompt.is_text()) {
      tokens = adds_special ? engine.text_prompt(prompt.text()) : engine.tokenize(prompt.text());
    } else {
      tokens = prompt.tokens();
    }
    size_t& length = lengths.emplace_back(prompt.is_text() ? count_characters(prompt.text()) : 0);
    if (prompt.is_text() || !model.top_logprobs) continue;
    for (const TokenId token : tokens) length += count_characters(engine.token_bytes(token));
  }

  Order order = make_order(call, std::move(requests), body["max_completion_tokens"],
                           kDefaultCompletionTokens);
  std::vector<size_t> offsets;
  for (const size_t length : lengths) offsets.insert(offsets.end(), order.choices, length);
  return call.dispatcher.start(
      std::move(order),
      std::make_unique<CompletionWriter>(call, model.top_logprobs.has_value(), std::move(offsets)),
      call.request);
}

}  // namespace lockstep::server
