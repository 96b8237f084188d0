#include "server/routes/response_writer.h"

#include <fmt/core.h>

#include "base/json_value.h"
#include "server/routes/openai_common.h"

namespace lockstep::server {
namespace {

struct ItemNames {
  std::string_view id_prefix;
  std::string_view events;  // before ".delta" and ".done"
};

ItemNames names_of(Part::Kind kind, bool is_custom_call) {
  if (is_custom_call) return {"ctc", "response.custom_tool_call_input"};
  if (kind == Part::Kind::kReasoning) return {"rs", "response.reasoning_text"};
  if (kind == Part::Kind::kText) return {"msg", "response.output_text"};
  return {"fc", "response.function_call_arguments"};
}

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

}  // namespace

ResponseWriter::ResponseWriter(const Call& call, OfferedTools tools)
    : engine_(call.dispatcher.engine()), tools_(std::move(tools)) {
  for (const auto& [name, fallback] : kEchoedSettings) {
    const JsonField given = call.body[name];
    echo_.emplace_back(name, given ? given.json() : std::string(fallback));
  }
}

void ResponseWriter::send_event(std::string_view type, Json fields) {
  fields["type"] = type;
  fields["sequence_number"] = events_sent_++;
  send(type, fields);
}

Json ResponseWriter::response(std::string_view status) const {
  Json json;
  for (const auto& [name, value] : echo_) json[name] = verbatim_json(value);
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

void ResponseWriter::begin(size_t /*choices*/) {
  for (const std::string_view type : {"response.created", "response.in_progress"})
    send_event(type, {{"response", response("in_progress")}});
}

// Codex drops a stream after five minutes with no event, and a comment does not count as one.
void ResponseWriter::keep_alive() {
  send_event("response.in_progress", {{"response", response("in_progress")}});
}

bool ResponseWriter::is_custom_call(const Part& part) const {
  const auto found = tools_.by_name.find(part.tool);
  return part.kind == Part::Kind::kCall && found != tools_.by_name.end() && found->second.is_custom;
}

std::string ResponseWriter::item_id(const Part& part) const {
  return fmt::format("{}_{}_{}", names_of(part.kind, is_custom_call(part)).id_prefix, info().id,
                     blocks_.size());
}

std::string ResponseWriter::event_type(const Part& part, std::string_view ending) const {
  return fmt::format("{}.{}", names_of(part.kind, is_custom_call(part)).events, ending);
}

// An item has no text until it is done.
Json ResponseWriter::item_of(const Part& part, const std::vector<Json>& content) const {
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

void ResponseWriter::add_tool_name(Json& json, const std::string& tool) const {
  const auto found = tools_.by_name.find(tool);
  const std::string name_space = found != tools_.by_name.end() ? found->second.name_space : "";
  if (!name_space.empty()) json["namespace"] = name_space;
  json["name"] = tool.substr(name_space.empty() ? 0 : name_space.size() + 1);
}

// An event about the open item, which says where the item is and then has `fields`.
Json ResponseWriter::item_event(const Part& part, const Json& fields) const {
  Json event = {{"item_id", item_id(part)}, {"output_index", blocks_.size()}};
  if (part.kind != Part::Kind::kCall) event["content_index"] = 0;
  event.update(fields);
  return event;
}

// Tokens need not end where items do, so only text that ends the answer has logprobs: those of
// every token after the reasoning.
std::vector<Json> ResponseWriter::final_logprobs() {
  if (!result_ || result_->logprobs.empty()) return {};
  const size_t end = result_->tokens.size() - result_->has_end_token;
  const size_t first = std::min(end, result_->reasoning_tokens);
  return logprob_entries(engine_, std::span(result_->tokens).subspan(first),
                         std::span(result_->logprobs).subspan(first, end - first), budget());
}

void ResponseWriter::open_block(const Part& empty) {
  send_event("response.output_item.added",
             {{"output_index", blocks_.size()}, {"item", item_of(empty, {})}});
  if (empty.kind == Part::Kind::kCall) return;
  send_event("response.content_part.added",
             item_event(empty, {{"part", content_part_of(empty, {})}}));
}

void ResponseWriter::extend_block(const Part& piece) {
  Json event = item_event(
      piece, {{"delta", is_custom_call(piece) ? custom_tool_input(piece.text) : piece.text}});
  if (piece.kind == Part::Kind::kText) event["logprobs"] = Json::array();
  send_event(event_type(piece, "delta"), std::move(event));
}

Json ResponseWriter::close_block(const Part& whole) {
  const std::string done = event_type(whole, "done");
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

Json ResponseWriter::finish(const Totals& totals) {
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

void ResponseWriter::fail(const ApiError& error) {
  Json failed = response("failed");
  std::string_view code = error.status < 500 ? "invalid_prompt" : "server_error";
  if (error.code == kContextOverflowCode) code = kContextOverflowCode;
  failed["error"] = {{"code", code}, {"message", error.what()}};
  send_event("response.failed", {{"response", failed}});
}

}  // namespace lockstep::server
