#include "server/routes/infill.h"

#include "base/json_value.h"
#include "server/routes/generation_fields.h"

namespace lockstep::server {
namespace {

class InfillWriter : public AnswerWriter {
 public:
  void add(size_t /*choice*/, const Delta& delta) override {
    for (const Part& part : delta.parts) {
      if (!info().is_stream) content_ += part.text;
      send(spaced_json({{"index", 0}, {"content", part.text}, {"stop", false}}));
    }
  }

  void end_choice(size_t /*choice*/, const Result& result) override {
    stop_string_ = result.stop_string;
    stop_type_ = is_cut_short(result) ? "limit" : stop_string_.empty() ? "eos" : "word";
  }

  Json finish(const Totals& totals) override {
    Json timings = {{"cache_n", totals.cached_tokens}};
    const auto add_timing = [&](const std::string& name, size_t tokens, double seconds) {
      timings[name + "_n"] = tokens;
      timings[name + "_ms"] = rounded_json(1000 * seconds);
      timings[name + "_per_second"] =
          rounded_json(seconds > 0 ? static_cast<double>(tokens) / seconds : 0);
    };
    add_timing("prompt", totals.prompt_tokens - totals.cached_tokens, totals.prompt_seconds);
    add_timing("predicted", totals.output_tokens, totals.output_seconds);
    Json last = {{"index", 0},
                 {"content", content_},
                 {"stop", true},
                 {"stop_type", stop_type_},
                 {"stopping_word", stop_string_},
                 {"truncated", false},
                 {"tokens_predicted", totals.output_tokens},
                 {"tokens_evaluated", totals.prompt_tokens},
                 {"tokens_cached", totals.cached_tokens},
                 {"timings", std::move(timings)}};
    info().add_to(last);
    last = with_receipt(std::move(last));
    send(spaced_json(last));
    return last;
  }

  void fail(const ApiError& error) override { send(spaced_json(error.body(Dialect::kOpenAi))); }

 private:
  void begin(size_t /*choices*/) override {}

  std::string content_;
  std::string stop_string_;
  std::string_view stop_type_;
};

}  // namespace

Request fill_request(const Call& call, std::string_view prefix, const JsonField& suffix,
                     std::span<const OtherFile> others) {
  const FillTokens& fill = call.dispatcher.options().fill_tokens;
  if (!fill.can_fill())
    suffix.refuse(
        "the model has no tokens for completion in the middle; use one that is trained on code");
  return {.prompt = fill_prompt(call.dispatcher.engine().tokenizer(), fill, prefix,
                                suffix.text_or(""), others, call.limits.text),
          .stop = {.tokens = fill.all()},
          .continues_prompt = true};
}

http::Response infill(const Call& call) {
  const JsonField& body = call.body;
  std::vector<OtherFile> others;
  for (const JsonField& file : body["input_extra"].items())
    others.push_back({file["filename"].text_or("file"), file["text"].text()});
  const std::string prefix = body["input_prefix"].text() + body["prompt"].text_or("");
  Request request = fill_request(call, prefix, body["input_suffix"], others);
  // llama.cpp's editor plug-ins always send this list, so refusing it would shut them out.
  if (body["samplers"]) {
    call.dispatcher.advise(Advice::kSamplers,
                           "a client of /infill listed samplers; Lockstep applies its own order, "
                           "and has no sampler called infill");
  }
  const Call rest = {call.dispatcher, call.request, without_member(body, "samplers"), call.limits};
  return call.dispatcher.start(make_single_submission(rest, std::move(request), body["n_predict"]),
                               std::make_unique<InfillWriter>(), call.request);
}

}  // namespace lockstep::server
