#include <cmath>

#include "base/error.h"
#include "base/json_value.h"
#include "engine/sampling/fields.h"
#include "library/flags/values.h"
#include "library/named_settings.h"
#include "library/receipt_json.h"
#include "text/reply/call_syntax.h"
#include "text/reply/reply_format.h"

namespace lockstep {
namespace {

template <class Names, class Enum>
std::string_view name_in(const Names& names, Enum value) {
  return names[static_cast<size_t>(value)];
}

template <class T>
void add_if_set(Json& object, std::string_view key, const std::optional<T>& value) {
  if (value) object[std::string(key)] = *value;
}

// As 0.7 and not 0.699999988079071, unless a reader's double would then round to another float.
double in_few_digits(float value) {
  const double shortest = parse_json(fmt::format("{}", value)).get<double>();
  return static_cast<float>(shortest) == value ? shortest : value;
}

Json settings_json(const ReceiptSettings& settings) {
  Json json = {{"quant", name_in(kQuantNames, settings.quant)},
               {"kv", name_in(kKvNames, settings.kv)},
               {"activations", name_in(kActivationNames, settings.activations)}};
  add_if_set(json, "ctx", settings.context_tokens);
  add_if_set(json, "image_tokens", settings.image_tokens);
  return json;
}

// The seed is text, since many programs that pass JSON on would round a number above 2^53.
Json sampling_json(const SamplingOptions& sampling) {
  Json json = {{"seed", std::to_string(sampling.seed.value_or(0))}, {"choice", sampling.choice}};
  for (const SamplingField& field : kSamplingFields) {
    if (field.real && sampling.*field.real)
      json[field.name] = in_few_digits(*(sampling.*field.real));
    if (field.count) add_if_set(json, field.name, sampling.*field.count);
  }
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (std::isinf(bias)) {
      json["banned_tokens"].push_back(token);
    } else {
      json["logit_bias"].push_back(Json::array({token, in_few_digits(bias)}));
    }
  }
  return json;
}

Json stop_json(const StopOptions& stop, const std::vector<TokenId>& end_tokens) {
  Json json = Json::object();
  add_if_set(json, "max_tokens", stop.max_tokens);
  if (!stop.strings.empty()) json["strings"] = stop.strings;
  if (!stop.tokens.empty()) json["tokens"] = stop.tokens;
  json["end_tokens"] = end_tokens;
  if (stop.ignore_end_tokens) json["ignore_end_tokens"] = true;
  return json;
}

// Schemas stay text, since the order of their keys counts and their depth has a limit of its own.
Json grammar_json(const ReplyFormat& format) {
  const ReplyShape& shape = format.shape;
  const ReplyOptions& options = format.options;
  Json json = {{"reasoning", name_in(kReasoningStartNames, shape.reasoning)},
               {"reasoning_tag", shape.reasoning_tags.open}};
  add_if_set(json, "reasoning_tokens", options.reasoning_tokens);
  if (shape.has_begun_answer) json["has_begun_answer"] = true;
  if (!options.schema_json.empty()) json["schema"] = options.schema_json;
  if (options.relaxes_schema) json["relaxes_schema"] = true;
  if (shape.syntax != nullptr) json["call_syntax"] = shape.syntax->name;
  for (const Tool& tool : shape.tools) {
    json["tools"].push_back({{"name", tool.name},
                             {"parameters", json_text(*tool.parameters)},
                             {"strict", tool.is_strict}});
  }
  json["tool_choice"] = name_in(kToolChoiceNames, options.tool_choice);
  json["parallel_calls"] = options.parallel_calls;
  if (options.relaxes_tools) json["relaxes_tools"] = true;
  return json;
}

}  // namespace

Json json_of(const Receipt& receipt) {
  Json json = {{kReceiptVersionKey, kReceiptVersion},
               {"fingerprint", receipt.fingerprint},
               {"settings", settings_json(receipt.settings)},
               {"prompt", receipt.prompt}};
  for (const PromptImage& image : receipt.images) {
    Json entry = {{"url", image.image.data_url()}, {"starts", image.starts}};
    add_if_set(entry, "max_tokens", image.max_tokens);
    json["images"].push_back(std::move(entry));
  }
  if (receipt.continues_prompt) json["continues_prompt"] = true;
  json["sampling"] = sampling_json(receipt.sampling);
  json["stop"] = stop_json(receipt.stop, receipt.end_tokens);
  if (receipt.format) json["grammar"] = grammar_json(*receipt.format);
  json["tokens"] = receipt.tokens;
  json["text"] = receipt.text;
  json["finish_reason"] = name_in(kFinishNames, receipt.finish_reason);
  json["logprobs_sha256"] = receipt.logprobs_hash;
  return json;
}

std::string receipt_to_json(const Receipt& receipt) {
  std::string json = spaced_json(json_of(receipt));
  if (json.size() > kMaxReceiptBytes) {
    fail(ErrorKind::kLimit, "the receipt would have {} bytes; the limit is {}", json.size(),
         kMaxReceiptBytes);
  }
  return json;
}

Json json_of(const Verdict& verdict) {
  return {{"verdict", name_in(kVerdictNames, verdict.kind)},
          {"message", verdict.message},
          {"position", verdict.position ? Json(*verdict.position) : Json()},
          {"cached_tokens", verdict.cached_tokens},
          {"computed_tokens", verdict.computed_tokens}};
}

}  // namespace lockstep
