#include "server/routes/openai_common.h"

#include <fmt/format.h>

#include "base/json_value.h"

namespace lockstep::server {
namespace {

// The members of one entry, without its braces.
std::string logprob_members(const Engine& engine, TokenId token, float logprob) {
  const std::string text = engine.token_bytes(token);
  const std::span bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  return fmt::format(R"("id": {}, "token": {}, "logprob": {}, "bytes": [{}])", index_of(token),
                     json_string(text), spaced_json(logprob), fmt::join(bytes, ", "));
}

}  // namespace

// A reply may hold a million logprobs, so each entry is kept as text, which is far smaller.
std::vector<Json> logprob_entries(const Engine& engine, std::span<const TokenId> tokens,
                                  std::span<const Logprobs> logprobs, ReplyBudget& budget) {
  std::vector<Json> entries;
  for (size_t i = 0; i < logprobs.size(); ++i) {
    std::string top;
    for (const auto& [token, logprob] : logprobs[i].top)
      top.append(top.empty() ? "{" : ", {").append(logprob_members(engine, token, logprob)) += '}';
    const std::string entry =
        fmt::format(R"({{{}, "top_logprobs": [{}]}})",
                    logprob_members(engine, tokens[i], logprobs[i].chosen), top);
    budget.spend(entry.size());
    entries.push_back(verbatim_json(entry));
  }
  return entries;
}

ChunkWriter::ChunkWriter(const Call& call, Names names)
    : engine_(call.dispatcher.engine()),
      names_(names),
      sends_usage_(call.body["stream_options"]["include_usage"].flag().value_or(false)) {}

Json ChunkWriter::envelope(std::string_view object, Json choices) const {
  Json json = {{"id", fmt::format("{}-{}", names_.id_prefix, info().id)},
               {"object", object},
               {"created", info().created}};
  info().add_to(json);
  json["choices"] = std::move(choices);
  return json;
}

void ChunkWriter::send_chunk(Json choice) { send_chunk(std::move(choice), Json()); }

void ChunkWriter::send_chunk(Json choice, const Json& more) {
  if (!info().is_stream) return;
  const size_t index = choice["index"];
  Json chunk = envelope(names_.chunk, Json::array({with_receipt(std::move(choice), index)}));
  if (sends_usage_) chunk["usage"] = nullptr;
  if (more.is_object()) chunk.update(more);
  send(spaced_json(chunk));
}

Json ChunkWriter::finish(const Totals& totals) {
  Json last = info().is_stream ? envelope(names_.chunk, Json::array())
                               : envelope(names_.whole, whole_choices());
  for (size_t index = 0; Json & choice : last["choices"])
    choice = with_receipt(std::move(choice), index++);
  last["usage"] = {
      {"prompt_tokens", totals.prompt_tokens},
      {"completion_tokens", totals.output_tokens},
      {"total_tokens", totals.prompt_tokens + totals.output_tokens},
      {"prompt_tokens_details", {{"cached_tokens", totals.cached_tokens}}},
      {"completion_tokens_details",
       {{"reasoning_tokens", totals.reasoning_tokens},
        {"accepted_prediction_tokens", totals.accepted_tokens},
        {"rejected_prediction_tokens", totals.drafted_tokens - totals.accepted_tokens}}}};
  last["timings"] = totals.timings();
  if (info().is_stream && sends_usage_) send(spaced_json(last));
  send("[DONE]");
  return last;
}

void ChunkWriter::fail(const ApiError& error) {
  send(spaced_json(error.body(Dialect::kOpenAi)));
  send("[DONE]");
}

}  // namespace lockstep::server
