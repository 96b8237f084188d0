#include "cli/input/batch_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/input/schema_file.h"
#include "engine/requests/chat_planner.h"
#include "server/routes/generation_fields.h"
#include "server/routes/openai_common.h"
#include "text/reply/reply_format.h"

namespace lockstep::cli {
namespace {

// Each field's name, and a JSON list of the values that ask for nothing.
using IdleFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

std::optional<JsonField> first_in_use(const JsonField& body, IdleFields fields) {
  for (const auto& [name, idle] : fields) {
    if (body[name] && !body[name].is_among(idle)) return body[name];
  }
  return std::nullopt;
}

void refuse_in_use(const JsonField& body, IdleFields fields, std::string_view reason) {
  if (const std::optional<JsonField> field = first_in_use(body, fields)) field->refuse(reason);
}

bool is_picture_part(const JsonField& part) {
  return text_if_any(member(part.value(), "type")).find("image") != std::string::npos;
}

bool has_picture(const JsonField& message) {
  const JsonField content = message["content"];
  return content.is_list() && std::ranges::any_of(content.items(), is_picture_part);
}

// The messages as they are written, but with each list of parts joined into a string, unless it has
// a picture that the model can read.
Json with_plain_contents(const JsonField& messages, bool reads_images) {
  Json list = Json::array();
  for (const JsonField& message : messages.items()) {
    const JsonField content = message["content"];
    list.push_back(message.object().value());
    if (reads_images && has_picture(message)) continue;
    if (content.is_list()) {
      list.back()["content"] = server::text_of_content(content);
    } else if (!content.is_text() && (content || !message["tool_calls"])) {
      content.reject("a string or a list of parts");
    }
  }
  return list;
}

bool is_plain_text(const JsonField& content) {
  const auto is_text_part = [](const Json& part) {
    const std::string type = text_if_any(member(part, "type"));
    return (type == "text" || type.ends_with("_text")) && member(part, "text").is_string();
  };
  const Json& value = content.value();
  return value.is_string() || (value.is_array() && !value.empty() &&
                               std::all_of(value.begin(), value.end(), is_text_part));
}

class BatchReader {
 public:
  BatchReader(const Prompter& flags, const SamplingOptions& sampling, const StopOptions& stop)
      : flags_(flags),
        sampling_(sampling),
        stop_(stop),
        server_(flags, [this](std::string_view text) { warn(std::string(text)); }) {}

  void add(const RecordName& name, const JsonField& record) {
    BatchItem& item = batch_.items.emplace_back(BatchItem{name});
    if (const JsonField id = record["custom_id"]) item.custom_id = id.json();
    const bool is_short = record["prompt"] || record["messages"];
    if (!is_short && !record["body"].value().is_object())
      reject_record(record, "'prompt', 'messages', or the 'body' of OpenAI's batch lines");
    const JsonField body = is_short ? record : record["body"];
    refuse_in_use(body, {{"logprobs", "[false]"}, {"n", "[1]"}}, kOnlyServer);
    const JsonField length =
        is_short ? body["max_completion_tokens"]
                 : body["max_completion_tokens"].otherwise(body["max_output_tokens"]);
    Request settings = server::read_settings(body, length, sampling_, stop_);
    is_short ? read_short(record, item) : read_openai(record, item);
    item.request.sampling = std::move(settings.sampling);
    item.request.stop = std::move(settings.stop);
    item.request.cache_salt = std::move(settings.cache_salt);
    flags_.engine.validate(item.request);
    if (!item.request.format) return;
    for (const std::string& warning : item.request.format->warnings) warn(warning);
  }

  Batch take() { return std::move(batch_); }

 private:
  static constexpr std::string_view kOnlyServer = "--batch does not take it; the server does";

  void warn(const std::string& text) {
    if (warned_.insert(text).second)
      batch_.warnings.push_back(fmt::format("line {}: {}", batch_.items.back().name.number, text));
  }

  // Data sets have columns named `system` and `schema` that mean other things, such as the tables
  // of a database. So a value that cannot be used is passed over with a warning, and not refused.
  Prompter prompter_for(const JsonField& record) {
    Prompter prompter = flags_;
    prompter.is_raw = record["messages"] ? false : flags_.is_raw || record["prompt"].is_list();
    if (const JsonField system = record["system"]; system && !system.is_among(R"([""])")) {
      if (prompter.is_raw) {
        warn("'system' is ignored, since the prompt goes through no chat template");
      } else if (is_plain_text(system)) {
        prompter.system = server::text_of_content(system);
      } else {
        warn("'system' is ignored, since it is not text");
      }
    }
    if (std::optional<std::string> schema = schema_of_line(record["schema"]))
      prompter.schema = std::move(*schema);
    return prompter;
  }

  // Raises for a true schema that cannot be enforced, since its answer is promised to be valid.
  std::optional<std::string> schema_of_line(const JsonField& field) {
    if (!field) return std::nullopt;
    std::optional<std::string> schema = find_schema(field);
    if (!schema) {
      warn("'schema' is ignored, since it does not look like a JSON Schema");
    } else if (*schema != last_valid_schema_) {
      try {
        static_cast<void>(Engine::json_format(*schema));
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kInvalidArgument) throw;
        warn(
            fmt::format("'schema' is ignored, since it is no valid JSON Schema: {}", error.what()));
        return std::nullopt;
      }
      last_valid_schema_ = *schema;
    }
    return schema;
  }

  // Checks the messages, and returns the system message that must be put before them, if any.
  std::optional<std::string> system_before(const JsonField& messages, const Prompter& prompter) {
    if (messages.items().empty()) messages.reject("a list of at least one message");
    require_readable_messages(messages, prompter.engine);
    if (flags_.system) messages.refuse("--system is for prompts; put it among the messages");
    const JsonField first = messages.items()[0];
    if (!first["role"].is_among(R"(["system", "developer"])")) return prompter.system_in_force();
    if (prompter.system && server::text_of_content(first["content"]) != *prompter.system)
      warn("'system' is ignored, since the messages begin with another");
    return std::nullopt;
  }

  void read_short(const JsonField& record, BatchItem& item) {
    const JsonField prompt = record["prompt"];
    const JsonField messages = record["messages"];
    if (prompt && messages) prompt.refuse("a line has either a prompt or messages");
    if (prompt && !prompt.is_text() && !prompt.is_list())
      prompt.reject("a string or a list of token ids, or else messages");
    const Prompter prompter = prompter_for(record);
    if (prompter.is_raw) return read_raw(record, prompter, item);

    const std::optional<std::string> system =
        messages ? system_before(messages, prompter) : prompter.system_in_force();
    if (first_in_use(
            record,
            {{"tools", "[[]]"}, {"response_format", "[]"}, {"chat_template_kwargs", "[{}]"}})) {
      Json body = record.value();
      if (prompt) body["messages"] = Json::array({{{"role", "user"}, {"content", prompt.text()}}});
      const server::Call call = server_.call(JsonField(std::move(body)));
      return take_conversation(server::read_chat(call), system, prompter.schema, item);
    }
    for (const std::string_view name : {"reasoning_effort", "enable_thinking"}) {
      if (record[name]) warn(fmt::format("'{}' is ignored; put the line under 'body'", name));
    }
    if (prompt) {
      std::vector<Turn> turns = prompter.opening();
      turns.push_back({"user", prompt.text()});
      item.request = prompter.for_turns(turns);
      return;
    }
    const bool reads_images = prompter.engine.reads_images();
    Json list = with_plain_contents(messages, reads_images);
    if (system) list.insert(list.begin(), Json{{"role", "system"}, {"content", *system}});
    item.request = prompter.for_messages(
        json_text(list), reads_images && std::ranges::any_of(messages.items(), has_picture));
  }

  static void read_raw(const JsonField& body, const Prompter& prompter, BatchItem& item) {
    refuse_in_use(body, {{"tools", "[[]]"}, {"chat_template_kwargs", "[{}]"}},
                  "it needs a chat template, and this prompt goes through none");
    ReplyOptions reply;
    server::read_format(body["response_format"], reply);
    const JsonField prompt = body["prompt"];
    item.request = prompter.for_tokens(prompt.is_text() ? prompter.engine.text_prompt(prompt.text())
                                                        : prompt.tokens());
    if (!reply.schema_json.empty()) item.request.format = make_format({}, reply);
  }

  void read_openai(const JsonField& record, BatchItem& item) {
    const JsonField body = record["body"];
    refuse_in_use(body,
                  {{"echo", "[false]"},
                   {"top_logprobs", "[0]"},
                   {"best_of", "[1]"},
                   {"add_special_tokens", "[true]"}},
                  kOnlyServer);
    const std::string url = record["url"].text_or(body["messages"] ? "/chat/completions"
                                                  : body["input"]  ? "/responses"
                                                                   : "/completions");
    const server::Call call = server_.call(body);
    if (url.ends_with("/chat/completions")) {
      const Prompter prompter = prompter_for(body);
      const std::optional<std::string> system = system_before(body["messages"], prompter);
      take_conversation(server::read_chat(call), system, prompter.schema, item);
    } else if (url.ends_with("/responses")) {
      if (flags_.system) body["input"].refuse("--system is for prompts; use 'instructions'");
      server::Conversation conversation = server::read_response(call);
      const std::vector<Message>& messages = conversation.messages();
      const bool has_system =
          !messages.empty() && (messages[0].role == "system" || messages[0].role == "developer");
      take_conversation(std::move(conversation), has_system ? std::nullopt : flags_.model_system,
                        flags_.schema, item);
    } else if (url.ends_with("/completions")) {
      read_raw(body, flags_, item);
    } else {
      record["url"].reject("/v1/chat/completions, /v1/completions or /v1/responses");
    }
  }

  static void take_conversation(server::Conversation conversation,
                                const std::optional<std::string>& system, const std::string& schema,
                                BatchItem& item) {
    std::vector<Message>& messages = conversation.messages();
    if (system) messages.insert(messages.begin(), {"system", *system});
    if (ReplyOptions& reply = conversation.reply; reply.schema_json.empty()) {
      reply.schema_json = schema;
      reply.relaxes_schema = false;  // --schema promises a valid answer
    }
    item.request = conversation.take_request();
    item.reports_parts = true;
  }

  const Prompter& flags_;
  const SamplingOptions& sampling_;
  const StopOptions& stop_;
  LocalServer server_;
  Batch batch_;
  std::set<std::string> warned_;
  std::string last_valid_schema_;
};

}  // namespace

Batch read_batch(const TextFile& file, const Prompter& prompter, const SamplingOptions& sampling,
                 const StopOptions& stop) {
  BatchReader reader(prompter, sampling, stop);
  for_each_record(file, "prompt", [&](const RecordName& name, const JsonField& record) {
    without_statuses([&] { reader.add(name, record); });
  });
  return reader.take();
}

}  // namespace lockstep::cli
