#include "server/routes/generation_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json_value.h"
#include "engine/sampling/fields.h"

namespace lockstep::server {
namespace {

constexpr size_t kMaxBiases = 4096;
// An unset limit would take the server's or the checkpoint's default.
constexpr size_t kNoLengthLimit = INT32_MAX;
// The limit over all of a request's answers. Each takes about 100 bytes of the reply.
constexpr size_t kMaxLogprobs = 1 << 20;

struct Unsupported {
  std::string_view name;
  std::string_view harmless;  // a JSON list of the values that ask for nothing
};

constexpr Unsupported kUnsupportedFields[] = {
    // Other ways of sampling.
    {"typical_p", "[1]"},
    {"tfs_z", "[1]"},
    {"top_a", "[0]"},
    {"top_n_sigma", "[-1, 0]"},
    {"epsilon_cutoff", "[0]"},
    {"eta_cutoff", "[0]"},
    {"mirostat", "[0]"},
    {"mirostat_mode", "[0]"},
    {"dry_multiplier", "[0]"},
    {"xtc_probability", "[0]"},
    {"dynatemp_range", "[0]"},
    {"repeat_last_n", "[-1]"},
    {"no_repeat_ngram_size", "[0]"},
    {"samplers", "[]"},
    {"logits_processors", "[[]]"},
    {"use_beam_search", "[false]"},
    {"num_beams", "[1]"},
    {"length_penalty", "[1]"},
    // Other ways of ending and constraining.
    {"min_tokens", "[0]"},
    {"include_stop_str_in_output", "[false]"},
    {"skip_special_tokens", "[true]"},
    {"bad_words", "[[]]"},
    {"allowed_token_ids", "[]"},
    {"grammar", R"([""])"},
    {"json_schema", "[]"},
    {"regex", "[]"},
    {"ebnf", "[]"},
    {"guided_json", "[]"},
    {"guided_regex", "[]"},
    {"guided_choice", "[]"},
    {"guided_grammar", "[]"},
    {"structured_outputs", "[]"},
    // Other prompts, models and outputs.
    {"suffix", R"([""])"},
    {"prompt_logprobs", "[]"},
    {"prompt_embeds", "[]"},
    {"truncate_prompt_tokens", "[]"},
    {"chat_template", "[]"},
    {"documents", "[[]]"},
    {"lora", "[[]]"},
    {"audio", "[]"},
    {"modalities", R"([["text"]])"},
    {"functions", "[[]]"},
    {"function_call", R"(["none"])"},
    {"web_search_options", "[]"},
    {"mcp_servers", "[[]]"},
    {"container", "[]"},
};

void read_logit_bias(const JsonField& field, SamplingOptions& sampling) {
  for (const auto& [key, bias] : field.members()) {
    const std::optional<uint32_t> id = parse_number<uint32_t>(key);
    if (!id || *id > INT32_MAX) bias.refuse("each key should be a token id");
    sampling.logit_bias[token_at(*id)] = bias.real().value_or(0);
    if (sampling.logit_bias.size() > kMaxBiases)
      field.refuse(fmt::format("the limit is {} tokens", kMaxBiases));
  }
}

SamplingOptions read_sampling(const JsonField& body, SamplingOptions sampling) {
  for (const SamplingField& field : kSamplingFields) {
    const JsonField value =
        body[body[field.name] || field.alias.empty() ? field.name : field.alias];
    if (value && field.real) sampling.*field.real = value.real();
    if (value && field.count) sampling.*field.count = value.is_among("[-1]") ? 0 : value.whole();
  }
  if (const JsonField seed = body["seed"]) sampling.seed = seed.bits();
  read_logit_bias(body["logit_bias"], sampling);
  return sampling;
}

StopOptions read_stop(const JsonField& body, const JsonField& length, StopOptions stop) {
  if (const JsonField most = length.otherwise(body["max_tokens"]).otherwise(body["n_predict"]))
    stop.max_tokens = most.is_among("[-1]") ? kNoLengthLimit : most.whole();
  if (const JsonField ids = body["stop_token_ids"]) {
    for (const TokenId token : ids.tokens()) stop.tokens.push_back(token);
  }
  stop.ignore_end_tokens = body["ignore_eos"].flag().value_or(stop.ignore_end_tokens);
  const JsonField strings = body["stop"].otherwise(body["stop_sequences"]);
  for (const JsonField& string : strings.is_text() ? std::vector{strings} : strings.items()) {
    if (!string.text().empty()) stop.strings.push_back(string.text());
  }
  return stop;
}

void refuse_unsupported_fields(const JsonField& body) {
  for (const auto& [name, harmless] : kUnsupportedFields) {
    const JsonField field = body[name];
    if (field && !field.is_among(harmless))
      field.refuse("it would change the answer, and Lockstep does not support it; leave it out");
  }
}

// The JSON Schema that an OpenAI-style format asks for; empty for free text.
std::string schema_of_format(const JsonField& format) {
  if (!format) return {};
  const std::string type = format["type"].text();
  const JsonField schema = format["json_schema"]["schema"].otherwise(format["schema"]);
  if (type == "text") return {};
  if (type == "json_object") return schema ? schema.json() : R"({"type": "object"})";
  if (type != "json_schema") format["type"].reject("text, json_object or json_schema");
  return schema.json();
}

}  // namespace

Request read_settings(const JsonField& body, const JsonField& length,
                      const SamplingOptions& sampling, const StopOptions& stop) {
  refuse_unsupported_fields(body);
  return {.sampling = read_sampling(body, sampling),
          .stop = read_stop(body, length, stop),
          .cache_salt = body["cache_salt"].text_or("")};
}

Submission make_submission(const Call& call, std::vector<Request> prompts, const JsonField& length,
                           std::optional<size_t> usual_length) {
  const JsonField& body = call.body;
  const ServiceOptions& defaults = call.dispatcher.options();
  Request settings = read_settings(body, length, defaults.sampling, defaults.stop);
  bool has_negative_seed = body["seed"].is_negative();
  if (has_negative_seed && settings.sampling.seed == UINT64_MAX) {
    if (defaults.is_minus_one_random) {
      settings.sampling.seed.reset();
      has_negative_seed = false;
    } else {
      call.dispatcher.advise(
          Advice::kFixedSeed,
          "a client sent the seed -1, which is a fixed seed here, so its answers "
          "repeat; --seed-minus-one-random makes it a random one");
    }
  }
  Submission submission = {.prompts = std::move(prompts),
                           .choices = body["n"].whole(1, kMaxChoices).value_or(1),
                           .has_negative_seed = has_negative_seed,
                           .is_stream = body["stream"].flag().value_or(false)};
  if (const JsonField best_of = body["best_of"]; best_of.whole() > submission.choices)
    best_of.refuse("Lockstep does not rank answers; use n");
  call.dispatcher.engine().validate_settings(settings);  // before they are copied to every prompt
  std::optional<size_t>& most = settings.stop.max_tokens;
  if (!most)
    most = usual_length ? usual_length : call.dispatcher.engine().limits().default_output_tokens;
  if (const std::optional<size_t> top = submission.prompts[0].top_logprobs) {
    const size_t each_step = submission.prompts.size() * submission.choices * (*top + 1);
    size_t scores = 0;
    for (const Request& request : submission.prompts) scores += request.labels.size();
    if (scores * submission.choices * (*top + 1) > kMaxLogprobs)
      body["echo"].refuse(
          fmt::format("the limit is {} logprobs of prompts in a request", kMaxLogprobs));
    most = std::min(most.value_or(SIZE_MAX), kMaxLogprobs / each_step);
  }
  const bool wants_receipt = body["receipt"].flag().value_or(false);
  for (Request& request : submission.prompts) {
    request.sampling = settings.sampling;
    const std::vector<TokenId> own = std::exchange(request.stop, settings.stop).tokens;
    request.stop.tokens.insert(request.stop.tokens.end(), own.begin(), own.end());
    request.cache_salt = settings.cache_salt;
    request.wants_receipt = wants_receipt;
  }
  return submission;
}

Submission make_single_submission(const Call& call, Request prompt, const JsonField& length) {
  Submission submission = make_submission(call, {std::move(prompt)}, length);
  if (submission.choices > 1) call.body["n"].refuse("this route gives one answer");
  return submission;
}

JsonField without_member(const JsonField& body, const std::string& name) {
  if (!body[name]) return body;
  Json rest = body.value();
  rest.erase(name);
  return JsonField(std::move(rest));
}

void read_format(const JsonField& format, ReplyOptions& reply) {
  reply.schema_json = schema_of_format(format);
  reply.relaxes_schema = format["json_schema"]["strict"].otherwise(format["strict"]).flag() != true;
}

}  // namespace lockstep::server
