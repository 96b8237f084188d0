// A receipt is untrusted. It can set only what is read here, none of which is a path or an address.
#include <algorithm>
#include <limits>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "base/surrogates.h"
#include "engine/requests/chat_planner.h"
#include "engine/sampling/fields.h"
#include "library/flags/values.h"
#include "library/named_settings.h"
#include "library/receipt_json.h"
#include "media/decoding/data_url.h"
#include "text/grammar/limits.h"
#include "text/reply/call_syntax.h"

namespace lockstep {
namespace {

constexpr size_t kMaxReceiptValues = size_t{1} << 23;

// A member that nothing checks could claim anything under a verdict of "passed".
JsonField with_only(const JsonField& object, const std::vector<std::string_view>& keys) {
  for (const auto& [key, value] : object.object().value().items()) {
    if (std::ranges::find(keys, key) == keys.end())
      object[key].refuse("a receipt has no such member");
  }
  return object;
}

template <class Enum, class Names>
Enum choice_in(const JsonField& field, const Names& names) {
  const auto found = std::ranges::find(names, std::string_view(field.text()));
  if (found == std::end(names)) field.reject("one of " + list_text(names));
  return static_cast<Enum>(found - std::begin(names));
}

std::vector<TokenId> tokens_if_any(const JsonField& field, size_t most) {
  std::vector<TokenId> tokens = field ? field.tokens() : std::vector<TokenId>();
  if (tokens.size() > most) field.reject(fmt::format("at most {} tokens", most));
  return tokens;
}

std::string hexadecimal_in(const JsonField& field, std::string_view prefix, size_t digits) {
  const std::string& text = field.text();
  if (!text.starts_with(prefix) || text.size() != prefix.size() + digits ||
      text.find_first_not_of("0123456789abcdef", prefix.size()) != text.npos)
    field.reject(fmt::format("{}{} hexadecimal digits", prefix.empty() ? "" : "fp_ and ", digits));
  return text;
}

ReceiptSettings read_receipt_settings(const JsonField& given) {
  with_only(given, {"quant", "kv", "activations", "ctx", "image_tokens"});
  return {choice_in<Quant>(given["quant"], kQuantNames), choice_in<KvType>(given["kv"], kKvNames),
          choice_in<Activations>(given["activations"], kActivationNames),
          given["ctx"].whole(1, kMaxContextTokens),
          given["image_tokens"].whole(1, kMaxContextTokens)};
}

std::vector<PromptImage> read_receipt_images(const JsonField& list) {
  const std::vector<JsonField> entries = list.items();
  if (entries.size() > kMaxRequestImages) list.reject(fmt::format("at most {}", kMaxRequestImages));
  std::vector<PromptImage> images;
  for (const JsonField& entry : entries) {
    const std::string& url = with_only(entry, {"url", "starts", "max_tokens"})["url"].text();
    images.push_back({with_subject(entry.path(), [&] { return image_from_data_url(url); }),
                      entry["max_tokens"].whole(1, kMaxContextTokens)});
    for (const JsonField& start : entry["starts"].items())
      images.back().starts.push_back(start.whole().value_or(0));
  }
  return images;
}

SamplingOptions read_receipt_sampling(const JsonField& given) {
  std::vector<std::string_view> keys = {"seed", "choice", "logit_bias", "banned_tokens"};
  SamplingOptions sampling;
  for (const SamplingField& field : kSamplingFields) {
    keys.push_back(field.name);
    if (field.real) sampling.*field.real = given[field.name].real();
    if (field.count) sampling.*field.count = given[field.name].whole(0, INT64_MAX);
  }
  const JsonField seed = with_only(given, keys)["seed"];
  sampling.seed = seed.is_text() ? parse_number<uint64_t>(seed.text()) : seed.bits();
  if (!sampling.seed) seed.reject("a whole number of at most 64 bits, as text");
  sampling.choice = given["choice"].whole(0, UINT32_MAX).value_or(0);
  for (const JsonField& entry : given["logit_bias"].items()) {
    const std::vector<JsonField> pair = entry.items();
    if (pair.size() != 2 || !pair[0] || !pair[1]) entry.reject("a token id and its bias");
    sampling.logit_bias[token_at(pair[0].whole().value_or(0))] = pair[1].real().value_or(0);
  }
  for (const TokenId token : tokens_if_any(given["banned_tokens"], kMaxContextTokens))
    sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
  return sampling;
}

StopOptions read_receipt_stop(const JsonField& given) {
  with_only(given, {"max_tokens", "strings", "tokens", "end_tokens", "ignore_end_tokens"});
  StopOptions stop = {.max_tokens = given["max_tokens"].whole(0, INT64_MAX),
                      .ignore_end_tokens = given["ignore_end_tokens"].flag().value_or(false),
                      .tokens = tokens_if_any(given["tokens"], kMaxStopTokens)};
  for (const JsonField& string : given["strings"].items()) stop.strings.push_back(string.text());
  return stop;
}

const CallSyntax* syntax_named(const JsonField& name) {
  if (!name) return nullptr;
  const auto found = std::ranges::find(call_syntaxes(), name.text(), &CallSyntax::name);
  if (found == call_syntaxes().end()) name.refuse("this release knows no such syntax of calls");
  return *found;
}

TagPair tags_that_open_with(const JsonField& tag) {
  std::vector<TagPair> known(kReasoningTags.begin(), kReasoningTags.end());
  for (const CallSyntax* syntax : call_syntaxes()) {
    if (syntax->reasoning_tags) known.push_back(*syntax->reasoning_tags);
  }
  const auto found = std::ranges::find(known, tag.text(), &TagPair::open);
  if (found == known.end()) tag.refuse("this release knows no such tag of reasoning");
  return *found;
}

std::vector<Tool> read_receipt_tools(const JsonField& list) {
  Json tools = Json::array();
  for (const JsonField& tool : list.items()) {
    const std::string& schema =
        with_only(tool, {"name", "parameters", "strict"})["parameters"].text();
    if (schema.size() > grammar::kMaxSchemaBytes)
      tool["parameters"].reject(fmt::format("at most {} bytes", grammar::kMaxSchemaBytes));
    tools.push_back({{"name", tool["name"].text()},
                     {"parameters", with_subject(tool.path(), [&] { return parse_json(schema); })},
                     {"strict", tool["strict"].flag().value_or(false)}});
  }
  return callable_tools(tools, {});
}

std::shared_ptr<const ReplyFormat> read_receipt_grammar(const JsonField& given) {
  if (!given) return nullptr;
  with_only(given, {"reasoning", "reasoning_tag", "reasoning_tokens", "has_begun_answer", "schema",
                    "relaxes_schema", "call_syntax", "tools", "tool_choice", "parallel_calls",
                    "relaxes_tools"});
  return make_format(
      {.reasoning = choice_in<ReasoningStart>(given["reasoning"], kReasoningStartNames),
       .reasoning_tags = tags_that_open_with(given["reasoning_tag"]),
       .syntax = syntax_named(given["call_syntax"]),
       .tools = read_receipt_tools(given["tools"]),
       .has_begun_answer = given["has_begun_answer"].flag().value_or(false)},
      {.schema_json = given["schema"].text_or(""),
       .tool_choice = choice_in<ToolChoice>(given["tool_choice"], kToolChoiceNames),
       .parallel_calls = given["parallel_calls"].flag().value_or(true),
       .reasoning_tokens = given["reasoning_tokens"].whole(0, INT64_MAX),
       .relaxes_schema = given["relaxes_schema"].flag().value_or(false),
       .relaxes_tools = given["relaxes_tools"].flag().value_or(false)});
}

Receipt read_receipt_of_version_1(const JsonField& root) {
  with_only(root,
            {kReceiptVersionKey, "fingerprint", "settings", "prompt", "images", "continues_prompt",
             "sampling", "stop", "grammar", "tokens", "text", "finish_reason", "logprobs_sha256"});
  return {.fingerprint = hexadecimal_in(root["fingerprint"], "fp_", 32),
          .settings = read_receipt_settings(root["settings"]),
          .prompt = root["prompt"].tokens(),
          .images = read_receipt_images(root["images"]),
          .continues_prompt = root["continues_prompt"].flag().value_or(false),
          .sampling = read_receipt_sampling(root["sampling"]),
          .stop = read_receipt_stop(root["stop"]),
          .end_tokens = tokens_if_any(root["stop"]["end_tokens"], kMaxStopTokens),
          .format = read_receipt_grammar(root["grammar"]),
          .tokens = root["tokens"].tokens(),
          .text = root["text"].text(),
          .finish_reason = choice_in<FinishReason>(root["finish_reason"], kFinishNames),
          .logprobs_hash = hexadecimal_in(root["logprobs_sha256"], "", 64)};
}

}  // namespace

Receipt read_receipt(const JsonField& root) {
  try {
    const std::optional<size_t> version = root[kReceiptVersionKey].whole(1);
    if (!version)
      fail(ErrorKind::kCorrupt, "this is not a receipt: it has no \"{}\"", kReceiptVersionKey);
    if (*version > kReceiptVersion) {
      fail(ErrorKind::kUnsupported,
           "this is a receipt of version {}, but this Lockstep reads up to {}", *version,
           kReceiptVersion);
    }
    Receipt receipt = read_receipt_of_version_1(root);
    if (receipt.prompt.size() + receipt.tokens.size() >
        receipt.settings.context_tokens.value_or(kMaxContextTokens) + 1)
      fail(ErrorKind::kCorrupt, "its prompt and answer do not fit its own context");
    return receipt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidArgument) throw;
    fail(ErrorKind::kCorrupt, "{}", error.what());
  }
}

void check_receipt_text(std::string_view json) {
  if (json.size() > kMaxReceiptBytes)
    fail(ErrorKind::kLimit, "it has {} bytes; the limit is {}", json.size(), kMaxReceiptBytes);
  const size_t values = count_json_values(json);
  if (values > kMaxReceiptValues)
    fail(ErrorKind::kLimit, "it has {} values; the limit is {}", values, kMaxReceiptValues);
  size_t kept = values;
  try {
    kept = count_json_values(json_text(parse_json(without_lone_surrogates(std::string(json)))));
  } catch (const Error&) {
    return;
  }
  if (kept != values) fail(ErrorKind::kCorrupt, "an object in it has the same key twice");
}

Receipt parse_receipt(std::string_view json) {
  return with_subject("the receipt", [&] {
    check_receipt_text(json);
    return read_receipt(JsonField(parse_json(json)));
  });
}

}  // namespace lockstep
