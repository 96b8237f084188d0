#include "audit/remote/client.h"

#include <random>

#include "base/error.h"
#include "base/json_value.h"

namespace lockstep::audit {
namespace {

constexpr std::string_view route_of(bool is_chat) {
  return is_chat ? "/chat/completions" : "/completions";
}

}  // namespace

Client::Client(Address address)
    : endpoint_(std::move(address)),
      model_(endpoint_.choose_model()),
      salt_(fmt::format("audit-{:08x}", std::random_device()())) {
  probe();
}

// The text route is better, since its prompts can be extended exactly. A strict server refuses the
// fields that make a request cold.
void Client::probe() {
  std::exception_ptr refusal;
  std::optional<std::pair<bool, bool>> answered;
  for (const auto& [has_logprobs, has_extensions] :
       {std::pair(true, true), {true, false}, {false, true}, {false, false}}) {
    if (answered) break;
    for (const bool is_chat : {false, true}) {
      std::tie(is_chat_, has_extensions_) = std::pair(is_chat, has_extensions);
      try {
        Finding unused;
        const Ask first = {.prompt = "A", .max_tokens = 2, .has_logprobs = has_logprobs};
        const Answer answer = read_whole_reply(send(unused, "", first, {}));
        // The prompt "A" may gain a start token and a space; more tokens mean a chat template.
        has_template_ = answer.prompt_tokens > 3;
        fingerprint_ = answer.fingerprint;
        if (answer.has_logprobs()) return;
        if (!answered) answered = {is_chat, has_extensions};
      } catch (const Refusal&) {
        if (!refusal) refusal = std::current_exception();
      }
    }
  }
  if (!answered) std::rethrow_exception(refusal);
  std::tie(is_chat_, has_extensions_) = *answered;
  has_logprobs_ = false;
}

void Client::require_logprobs() const {
  if (has_logprobs_) return;
  fail(ErrorKind::kUnsupported,
       "{} gives no top logprobs on either completions route, so it cannot be audited; turn them "
       "on, or upgrade it",
       url());
}

std::string Client::description() const {
  return fmt::format("{}{}, model {}{}{}", url(), route_of(is_chat_), excerpt(model_),
                     fingerprint_.empty() ? "" : ", fingerprint " + excerpt(fingerprint_),
                     has_extensions_ ? "" : "; it refuses cache_salt, cache_prompt or ignore_eos");
}

// A salt keeps requests apart in Lockstep, vLLM and SGLang, and `cache_prompt` in llama.cpp.
Json Client::common_fields(Cache cache) {
  Json fields = Json::object();
  if (!model_.empty()) fields["model"] = model_;
  if (!has_extensions_) return fields;
  fields["cache_prompt"] = cache == Cache::kWarm;
  fields["cache_salt"] =
      cache == Cache::kCold ? fmt::format("{}-{}", salt_, ++cold_requests_) : salt_;
  return fields;
}

std::string Client::post(Finding& finding, std::string_view role, bool is_chat,
                         const std::string& body, const Listener& listener) {
  {
    const std::lock_guard lock(mutex_);
    finding.exchanges.push_back({std::string(role), url() + std::string(route_of(is_chat)), body});
  }
  return endpoint_.send(route_of(is_chat), body, listener);
}

std::string Client::send(Finding& finding, std::string_view role, const Ask& ask,
                         const Listener& listener) {
  Json body = common_fields(ask.cache);
  body.update({{"max_tokens", ask.max_tokens},
               {"temperature", ask.seed ? 1 : 0},
               {"presence_penalty", 0},
               {"frequency_penalty", 0}});
  if (has_extensions_) body.update({{"ignore_eos", true}, {"repetition_penalty", 1}});
  if (ask.seed) body["seed"] = *ask.seed;
  if (ask.is_echoed) body["echo"] = true;
  if (ask.is_streamed)
    body.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
  if (is_chat_) {
    if (ask.has_logprobs) body.update({{"logprobs", true}, {"top_logprobs", kTopLogprobs}});
    body["messages"][0] = {{"role", "user"}, {"content", ask.prompt}};
  } else {
    if (ask.has_logprobs) body["logprobs"] = kTopLogprobs;
    body["prompt"] = ask.prompt;
  }
  return post(finding, role, is_chat_, spaced_json(body), listener);
}

Answer Client::ask(Finding& finding, std::string_view role, const Ask& ask) {
  Answer answer = read_whole_reply(send(finding, role, ask, {}));
  if (ask.has_logprobs && !answer.text.empty() && answer.rows.empty())
    fail(ErrorKind::kUnsupported, "a reply from {} has no logprobs", url());
  return answer;
}

Answer Client::chat(Finding& finding, std::string_view role, std::string_view fields, Cache cache) {
  Json own_fields = common_fields(cache);
  own_fields.update({{"logprobs", true}, {"top_logprobs", kTopLogprobs}});
  std::string body = spaced_json(own_fields);
  body.replace(body.size() - 1, 1, ", ").append(fields.substr(1));
  return read_whole_reply(post(finding, role, true, body));
}

}  // namespace lockstep::audit
