#include "audit/remote/answer.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "audit/remote/json_access.h"
#include "base/error.h"
#include "base/json.h"

namespace lockstep::audit {
namespace {

constexpr size_t kMaxAlternatives = 128;
constexpr size_t kMaxMessageBytes = 300;
// Servers write minus infinity as -9999, as the lowest float, or as null.
constexpr double kImpossible = -9999;

void add_alternative(TokenRow& row, std::string token, const OrderedJson& logprob) {
  if (row.top.size() == kMaxAlternatives)
    fail(ErrorKind::kCorrupt, "a token has over {} alternatives", kMaxAlternatives);
  const double value = logprob.is_number() ? logprob.get<double>() : kImpossible;
  row.top.push_back({std::move(token), std::clamp(value, kImpossible, -kImpossible)});
}

// A list of objects, or an object from token to logprob.
TokenRow row_of(const OrderedJson& token, const OrderedJson& top) {
  TokenRow row = {text_of(token)};
  if (top.is_object()) {
    for (const auto& [name, logprob] : top.items()) add_alternative(row, name, logprob);
  } else if (top.is_array()) {
    for (const OrderedJson& entry : top)
      add_alternative(row, text_of(member(entry, "token")), member(entry, "logprob"));
  }
  std::sort(row.top.begin(), row.top.end(), [](const Alternative& a, const Alternative& b) {
    return std::tie(b.logprob, a.token) < std::tie(a.logprob, b.token);
  });
  // No vocabulary is so large that its likeliest token is below this.
  if (!row.top.empty() && (row.top[0].logprob < -100 || row.top[0].logprob > 0.01)) {
    fail(ErrorKind::kCorrupt, "the logprobs at the token {} are null or are no logprobs",
         excerpt(row.token));
  }
  return row;
}

// The chat route has `content`, and so has llama.cpp's text route. Others' has parallel lists.
void read_logprobs(const OrderedJson& logprobs, std::vector<TokenRow>& rows) {
  if (const OrderedJson& content = member(logprobs, "content"); content.is_array()) {
    for (const OrderedJson& entry : content)
      rows.push_back(row_of(member(entry, "token"), member(entry, "top_logprobs")));
  } else if (const OrderedJson& tokens = member(logprobs, "tokens"); tokens.is_array()) {
    for (size_t i = 0; i < tokens.size(); ++i)
      rows.push_back(row_of(tokens[i], item(member(logprobs, "top_logprobs"), i)));
  }
}

void read_message(const OrderedJson& message, Answer& answer) {
  answer.text += text_of(member(message, "content"));
  const std::string reasoning = text_of(member(message, "reasoning_content"));
  answer.reasoning += reasoning.empty() ? text_of(member(message, "reasoning")) : reasoning;
  const OrderedJson& calls = member(message, "tool_calls");
  if (!calls.is_array()) return;
  for (const OrderedJson& call : calls) {
    const OrderedJson& arguments = member(call, "function", "arguments");
    answer.calls.push_back({text_of(member(call, "function", "name")),
                            arguments.is_string() ? text_of(arguments) : json_text(arguments)});
  }
}

void read_counts(const OrderedJson& reply, Answer& answer) {
  const auto take = [](std::optional<size_t>& target, const OrderedJson& value) {
    if (count_of(value)) target = count_of(value);
  };
  const OrderedJson& usage = member(reply, "usage");
  const OrderedJson& timings = member(reply, "timings");
  take(answer.prompt_tokens, member(usage, "prompt_tokens"));
  take(answer.output_tokens, member(usage, "completion_tokens"));
  take(answer.cached_tokens, member(timings, "cache_n"));
  take(answer.cached_tokens, member(usage, "prompt_tokens_details", "cached_tokens"));

  const OrderedJson& details = member(usage, "completion_tokens_details");
  if (const auto drafted = count_of(member(timings, "draft_n"))) {
    answer.drafted_tokens = *drafted;
    answer.accepted_tokens = count_of(member(timings, "draft_n_accepted")).value_or(0);
  } else if (const auto accepted = count_of(member(details, "accepted_prediction_tokens"))) {
    answer.accepted_tokens = *accepted;
    answer.drafted_tokens =
        *accepted + count_of(member(details, "rejected_prediction_tokens")).value_or(0);
  }
}

OrderedJson parse_or_null(std::string_view text) {
  try {
    return parse_ordered_json(text);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

bool Answer::has_logprobs() const {
  return std::ranges::any_of(rows, [](const TokenRow& row) { return !row.top.empty(); });
}

void read_reply(std::string_view json, Answer& answer) {
  const OrderedJson reply = parse_or_null(json);
  if (!member(reply, "error").is_null())
    fail(ErrorKind::kNetwork, "the server reports an error: {}", error_message_of(json));
  if (!member(reply, "choices").is_array()) {
    fail(ErrorKind::kCorrupt, "expected a reply in OpenAI's shape, with choices, found {}",
         excerpt(json));
  }
  const OrderedJson& choice = item(member(reply, "choices"), 0);
  answer.text += text_of(member(choice, "text"));
  read_message(member(choice, "message"), answer);
  read_message(member(choice, "delta"), answer);
  read_logprobs(member(choice, "logprobs"), answer.rows);
  read_counts(reply, answer);
  if (answer.finish_reason.empty()) answer.finish_reason = text_of(member(choice, "finish_reason"));
  if (answer.fingerprint.empty()) answer.fingerprint = text_of(member(reply, "system_fingerprint"));
}

Answer read_whole_reply(std::string_view json) {
  Answer answer;
  read_reply(json, answer);
  if (member(parse_or_null(json), "choices").empty())
    fail(ErrorKind::kCorrupt, "a reply has no choice");
  return answer;
}

std::string first_model_of(std::string_view json) {
  const OrderedJson reply = parse_or_null(json);
  return text_of(member(item(member(reply, "data"), 0), "id"));
}

std::string error_message_of(std::string_view body) {
  const OrderedJson reply = parse_or_null(body);
  std::string message(body);
  for (const OrderedJson* field :
       {&member(reply, "message"), &member(reply, "error"), &member(reply, "error", "message")}) {
    if (field->is_string()) message = text_of(*field);
  }
  if (message.size() > kMaxMessageBytes) message.replace(kMaxMessageBytes, message.npos, "...");
  return printable(message);
}

}  // namespace lockstep::audit
