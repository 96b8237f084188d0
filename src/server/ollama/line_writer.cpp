#include "server/ollama/line_writer.h"

#include <algorithm>

#include "base/json_value.h"
#include "server/ollama/fields.h"
#include "server/routes/openai_common.h"

namespace lockstep::server::ollama {
namespace {

// In JSON, a line break can only be white space between values.
std::string on_one_line(std::string json) {
  std::ranges::replace_if(
      json, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return json;
}

Json line_of(Shape shape, const std::string& model, const LinePiece& piece) {
  Json line = {{"model", model}, {"created_at", timestamp(std::chrono::system_clock::now())}};
  Json said = shape == Shape::kChat ? Json{{"role", "assistant"}, {"content", piece.text}}
                                    : Json{{"response", piece.text}};
  if (!piece.thinking.empty()) said["thinking"] = piece.thinking;
  if (!piece.calls.empty()) said["tool_calls"] = piece.calls;
  line.update(shape == Shape::kChat ? Json{{"message", said}} : said);
  line["done"] = false;
  if (!piece.logprobs.empty()) line["logprobs"] = piece.logprobs;
  return line;
}

}  // namespace

http::Response empty_reply(Shape shape, const std::string& model, std::string_view reason) {
  Json line = line_of(shape, model, {});
  line.update({{"done", true}, {"done_reason", reason}});
  return {.body = spaced_json(line)};
}

LineWriter::LineWriter(const Call& call, Shape shape, std::optional<std::vector<TokenId>> context)
    : engine_(call.dispatcher.engine()),
      shape_(shape),
      model_(call.body["model"].text_or(call.dispatcher.options().model_name)),
      age_(call.request.age),
      waited_seconds_(age_.seconds()),
      context_(std::move(context)) {}

void LineWriter::add(size_t /*choice*/, const Delta& delta) {
  LinePiece streamed;
  LinePiece& piece = info().is_stream ? streamed : whole_;
  std::ranges::move(logprob_entries(engine_, delta.tokens, delta.logprobs, budget()),
                    std::back_inserter(piece.logprobs));
  for (const Part& part : delta.parts) {
    if (part.kind != Part::Kind::kCall) {
      (part.kind == Part::Kind::kText ? piece.text : piece.thinking) += part.text;
      continue;
    }
    Json function = {{"index", calls_++},
                     {"name", part.tool},
                     {"arguments", verbatim_json(on_one_line(part.text))}};
    piece.calls.push_back({{"id", "call_" + part.call_id}, {"function", std::move(function)}});
  }
  if (info().is_stream) send_line(line_of(shape_, model_, piece));
}

void LineWriter::end_choice(size_t /*choice*/, const Result& result) {
  reason_ = is_cut_short(result) ? "length" : "stop";
  if (context_) context_->insert(context_->end(), result.tokens.begin(), result.tokens.end());
}

Json LineWriter::finish(const Totals& totals) {
  Json last = with_receipt(line_of(shape_, model_, whole_));
  last.update({{"done", true}, {"done_reason", reason_}});
  if (context_) {
    Json& ids = last["context"] = Json::array();
    for (const TokenId token : *context_) ids.push_back(index_of(token));
  }
  last.update({{"total_duration", nanoseconds(age_.seconds())},
               {"load_duration", nanoseconds(waited_seconds_)},
               {"prompt_eval_count", totals.prompt_tokens},
               {"prompt_eval_duration", nanoseconds(totals.prompt_seconds)},
               {"eval_count", totals.output_tokens},
               {"eval_duration", nanoseconds(totals.output_seconds)},
               {"system_fingerprint", info().fingerprint},
               {"seed", verbatim_json(info().seed)}});
  send_line(last);
  return last;
}

void LineWriter::fail(const ApiError& error) { send_line(error.body(Dialect::kOllama)); }

// Clients parse every line, so even this one is a piece of the answer.
void LineWriter::keep_alive() { send_line(line_of(shape_, model_, {})); }

}  // namespace lockstep::server::ollama
