#include "text/chat/chat_template.h"

#include <utility>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "base/json_value.h"
#include "text/chat/request_variables.h"
#include "text/chat/template_sources.h"
#include "text/jinja/template.h"

namespace lockstep {

using jinja::Value;

constexpr jinja::Limits kSampleLimits = {.steps = 1'000'000};

struct ChatTemplate::Compiled {
  std::optional<jinja::Template> standard;
  std::optional<jinja::Template> tool_use;
  std::map<std::string, std::string> special_tokens;
  std::string source;  // of both

  MarkedText render(jinja::Budget& budget, const Value& messages, const ChatSettings& settings,
                    const TemplateTraits& traits = {}) const;
};

std::string messages_to_json(std::span<const ChatMessage> messages) {
  Json list = Json::array();
  for (const ChatMessage& message : messages) {
    const auto checked = [&](std::string_view name, std::string_view text) {
      const size_t offset = find_invalid_utf8(text);
      if (offset == std::string_view::npos) return text;
      fail(ErrorKind::kInvalidArgument,
           "expected UTF-8 in the {} of message {}, found the byte 0x{:02X} at offset {}", name,
           list.size() + 1, static_cast<unsigned char>(text[offset]), offset);
    };
    list.push_back({{"role", checked("role", message.role)},
                    {"content", checked("content", message.content)}});
  }
  return json_text(list);
}

std::optional<ChatTemplate> ChatTemplate::from_folder(const std::filesystem::path& folder,
                                                      std::optional<std::string> override_source) {
  TemplateSources sources = read_template_sources(folder, !override_source);
  return compile(std::move(sources), std::move(override_source));
}

std::optional<ChatTemplate> ChatTemplate::from_gguf(const Metadata& metadata,
                                                    std::optional<std::string> override_source) {
  TemplateSources sources = read_template_sources(metadata, !override_source);
  return compile(std::move(sources), std::move(override_source));
}

std::optional<ChatTemplate> ChatTemplate::compile(TemplateSources sources,
                                                  std::optional<std::string> override_source) {
  if (override_source) {
    if (override_source->empty()) fail(ErrorKind::kInvalidArgument, "the chat template is empty");
    sources.standard = std::move(override_source);
  }
  const auto parse_if_any = [](std::string_view name, const std::optional<std::string>& source) {
    if (!source || source->empty()) return std::optional<jinja::Template>();
    return with_subject(name, [&] { return std::optional(jinja::Template(*source)); });
  };
  auto compiled = std::make_shared<Compiled>();
  compiled->standard = parse_if_any("chat template", sources.standard);
  compiled->tool_use = parse_if_any("chat template 'tool_use'", sources.tool_use);
  if (!compiled->standard && !compiled->tool_use) return std::nullopt;
  compiled->special_tokens = std::move(sources.special_tokens);
  compiled->source = sources.standard.value_or("") + '\n' + sources.tool_use.value_or("");
  return ChatTemplate(std::move(compiled));
}

ChatTemplate ChatTemplate::for_samples() const {
  ChatTemplate limited = *this;
  limited.is_for_samples_ = true;
  return limited;
}

std::string_view ChatTemplate::source() const { return compiled_->source; }

MarkedText ChatTemplate::render(const ChatRequest& request) const {
  jinja::Budget budget(is_for_samples_ ? kSampleLimits : jinja::Limits());
  return compiled_->render(budget, messages_value(budget, request.messages_json),
                           settings_of(request));
}

MarkedText ChatTemplate::render(TypedChat chat, const TemplateTraits& traits) const {
  jinja::Budget budget(is_for_samples_ ? kSampleLimits : jinja::Limits());
  // The typed messages are freed before rendering, since they may hold megabytes.
  const Value messages = messages_value(budget, std::exchange(chat.messages, {}), traits);
  return compiled_->render(budget, messages, chat.settings, traits);
}

MarkedText ChatTemplate::Compiled::render(jinja::Budget& budget, const Value& messages,
                                          const ChatSettings& settings,
                                          const TemplateTraits& traits) const {
  jinja::Dict variables(budget);
  for (const auto& [name, spelling] : special_tokens) {
    variables.set(Value::string(budget, name), Value::string(budget, spelling));
  }
  if (traits.needs_functions) {
    variables.set(Value::string(budget, "functions"), Value::string(budget, "[]"));
    variables.set(Value::string(budget, "datetime"), Value::string(budget, "not known"));
  }
  add_request_variables(budget, messages, settings, variables);

  const bool has_tools = !variables.find("tools")->is(jinja::Kind::kNone);
  const std::optional<jinja::Template>& chosen = has_tools && tool_use ? tool_use : standard;
  if (!chosen) {
    fail(ErrorKind::kInvalidArgument,
         "the model's only chat template is for tools; give tools, or another template");
  }
  std::optional<int64_t> now_seconds;
  if (settings.now) now_seconds = settings.now->time_since_epoch().count();
  return with_subject("chat template", [&] {
    return chosen->render(budget, variables, now_seconds, settings.watch);
  });
}

}  // namespace lockstep
