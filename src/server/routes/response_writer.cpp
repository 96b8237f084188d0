#include "server/routes/response_writer.h"

#include <fmt/core.h>

#include "base/json_value.h"
#include "server/routes/block_writer.h"
#include "server/routes/openai_common.h"

namespace lockstep::server {
namespace {

struct ItemNames {
  std::string_view id_prefix;
  std::string events;  // before ".delta" and ".done"
};

// The settings that a response repeats, and their defaults.
constexpr std::pair<std::string_view, std::string_view> kEchoedSettings[] = {
    {"instructions", "null"},
    {"max_output_tokens", "null"},
    {"metadata", "{}"},
    {"parallel_tool_calls", "true"},
    {"reasoning", "null"},
    {"temperature", "null"},
    {"text", R"({"format": {"type": "text"}})"},
    {"tool_choice", R"("auto")"},
    {"top_p", "null"}};

Json content_part_of(const Part& part, const std::vector<Json>& logprobs) {
  if (part.kind == Part::Kind::kReasoning) return {{"type", "reasoning_text"}, {"text", part.text}};
  return {{"type", "output_text"},
          {"text", part.text},
          {"annotations", Json::array()},
          {"logprobs", logprobs}};
}

class ResponseWriter : public BlockWriter {
 public:
  ResponseWriter(const Call& call, OfferedTools tools)
      : engine_(call.dispatcher.engine()), tools_(std::move(tools)) {
    for (const auto& [name, fallback] : kEchoedSettings) {
      const JsonField given = call.body[name];
      echo_[name] = verbatim_json(given ? given.json() : fallback);
    }
  }

  Json finish(const Totals& totals) override {
    const std::string_view status = is_cut_short(*result_) ? "incomplete" : "completed";
    Json whole = with_receipt(response(status));
    whole["usage"] = {{"input_tokens", totals.prompt_tokens},
                      {"input_tokens_details",
                       {{"cached_tokens", totals.cached_tokens}, {"cache_write_tokens", 0}}},
                      {"output_tokens", totals.output_tokens},
                      {"output_tokens_details", {{"reasoning_tokens", totals.reasoning_tokens}}},
                      {"total_tokens", totals.prompt_tokens + totals.output_tokens}};
    whole["timings"] = totals.timings();
    send_event(fmt::format("response.{}", status), {{"response", whole}});
    return whole;
  }

  void fail(const ApiError& error) override {
    Json failed = response("failed");
    std::string_view code = error.status < 500 ? "invalid_prompt" : "server_error";
    if (error.code == kContextOverflowCode) code = kContextOverflowCode;
    failed["error"] = {{"code", code}, {"message", error.what()}};
    send_event("response.failed", {{"response", failed}});
  }

  // Codex drops a stream after five minutes with no event, and a comment does not count as one.
  void keep_alive() override {
    send_event("response.in_progress", {{"response", response("in_progress")}});
  }

  // Codex shortens its history only when a failed response says that it is too long.
  [[nodiscard]] bool streams_overflow() const override { return true; }

 private:
  void begin(size_t /*choices*/) override {
    for (const std::string_view type : {"response.created", "response.in_progress"})
      send_event(type, {{"response", response("in_progress")}});
  }

  void open_block(const Part& empty) override {
    send_event("response.output_item.added",
               {{"output_index", blocks_.size()}, {"item", item_of(empty, {})}});
    if (empty.kind == Part::Kind::kCall) return;
    send_event("response.content_part.added",
               item_event(empty, {{"part", content_part_of(empty, {})}}));
  }

  void extend_block(const Part& piece) override {
    Json event = item_event(
        piece, {{"delta", is_custom_call(piece) ? custom_tool_input(piece.text) : piece.text}});
    if (piece.kind == Part::Kind::kText) event["logprobs"] = Json::array();
    send_event(names_of(piece).events + ".delta", std::move(event));
  }

  Json close_block(const Part& whole) override {
    const std::string done = names_of(whole).events + ".done";
    std::vector<Json> content;
    if (is_custom_call(whole)) {
      send_event(done, item_event(whole, {{"input", custom_tool_input(whole.text)}}));
    } else if (whole.kind == Part::Kind::kCall) {
      Json event = item_event(whole, {{"arguments", whole.text}});
      add_tool_name(event, whole.tool);
      send_event(done, std::move(event));
    } else {
      const std::vector<Json> logprobs = final_logprobs();
      Json event = item_event(whole, {{"text", whole.text}});
      if (whole.kind == Part::Kind::kText) event["logprobs"] = logprobs;
      send_event(done, std::move(event));
      content.push_back(content_part_of(whole, logprobs));
      send_event("response.content_part.done", item_event(whole, {{"part", content[0]}}));
    }
    Json item = item_of(whole, content);
    send_event("response.output_item.done", {{"output_index", blocks_.size()}, {"item", item}});
    return item;
  }

  void send_event(std::string_view type, Json fields) {
    fields["type"] = type;
    fields["sequence_number"] = events_sent_++;
    send(type, fields);
  }

  [[nodiscard]] Json response(std::string_view status) const {
    Json json = echo_;
    json.update({{"tools", tools_.list},
                 {"store", false},
                 {"id", "resp_" + info().id},
                 {"object", "response"},
                 {"created_at", info().created},
                 {"status", status},
                 {"incomplete_details", nullptr}});
    if (status == "incomplete") json["incomplete_details"]["reason"] = "max_output_tokens";
    if (status != "failed") json["error"] = nullptr;
    info().add_to(json);
    json["output"] = blocks_;
    return json;
  }

  [[nodiscard]] bool is_custom_call(const Part& part) const {
    const auto found = tools_.by_name.find(part.tool);
    return part.kind == Part::Kind::kCall && found != tools_.by_name.end() &&
           found->second.is_custom;
  }

  [[nodiscard]] ItemNames names_of(const Part& part) const {
    if (is_custom_call(part)) return {"ctc", "response.custom_tool_call_input"};
    if (part.kind == Part::Kind::kReasoning) return {"rs", "response.reasoning_text"};
    if (part.kind == Part::Kind::kText) return {"msg", "response.output_text"};
    return {"fc", "response.function_call_arguments"};
  }

  [[nodiscard]] std::string item_id(const Part& part) const {
    return fmt::format("{}_{}_{}", names_of(part).id_prefix, info().id, blocks_.size());
  }

  // An item has no text until it is done.
  [[nodiscard]] Json item_of(const Part& part, const std::vector<Json>& content) const {
    Json item = {{"id", item_id(part)}};
    item["status"] = part.text.empty()                   ? "in_progress"
                     : result_ && is_cut_short(*result_) ? "incomplete"
                                                         : "completed";
    if (part.kind == Part::Kind::kReasoning) {
      item.update({{"type", "reasoning"}, {"summary", Json::array()}, {"content", content}});
    } else if (part.kind == Part::Kind::kText) {
      item.update({{"type", "message"}, {"role", "assistant"}, {"content", content}});
    } else if (is_custom_call(part)) {
      item.update({{"type", "custom_tool_call"}, {"call_id", "call_" + part.call_id}});
      add_tool_name(item, part.tool);
      item["input"] = custom_tool_input(part.text);
    } else {
      item.update({{"type", "function_call"}, {"call_id", "call_" + part.call_id}});
      add_tool_name(item, part.tool);
      item["arguments"] = part.text;
    }
    return item;
  }

  void add_tool_name(Json& json, const std::string& tool) const {
    const auto found = tools_.by_name.find(tool);
    const std::string name_space = found != tools_.by_name.end() ? found->second.name_space : "";
    if (!name_space.empty()) json["namespace"] = name_space;
    json["name"] = tool.substr(name_space.empty() ? 0 : name_space.size() + 1);
  }

  // An event about the open item, which says where the item is and then has `fields`.
  [[nodiscard]] Json item_event(const Part& part, const Json& fields) const {
    Json event = {{"item_id", item_id(part)}, {"output_index", blocks_.size()}};
    if (part.kind != Part::Kind::kCall) event["content_index"] = 0;
    event.update(fields);
    return event;
  }

  // Tokens need not end where items do, so only text that ends the answer has logprobs: those of
  // every token after the reasoning.
  std::vector<Json> final_logprobs() {
    if (!result_ || result_->logprobs.empty()) return {};
    const size_t end = result_->tokens.size() - result_->has_end_token;
    const size_t first = std::min(end, result_->reasoning_tokens);
    return logprob_entries(engine_, std::span(result_->tokens).subspan(first),
                           std::span(result_->logprobs).subspan(first, end - first), budget());
  }

  const Engine& engine_;
  OfferedTools tools_;
  Json echo_;  // the request's settings
  size_t events_sent_ = 0;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_response_writer(const Call& call, OfferedTools tools) {
  return std::make_unique<ResponseWriter>(call, std::move(tools));
}

}  // namespace lockstep::server
