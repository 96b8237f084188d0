// Finds a template's traits by rendering sample conversations.
#include "text/chat/template_traits.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "base/error.h"
#include "base/json_value.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

constexpr std::string_view kSampleTool = "probe_tool";
constexpr std::string_view kSampleTools =
    R"([{"type": "function", "function": {"name": "probe_tool", "description": "Probes.", )"
    R"("parameters": {"type": "object", "properties": {"key": {"type": "string", )"
    R"("description": "A key."}}, "required": ["key"]}}}])";

// A message, and the words in it that a template must show.
struct SampleMessage {
  Message message;
  std::vector<std::string> words;
};

using Sample = std::initializer_list<SampleMessage>;

SampleMessage sample_text(const std::string& role, int number) {
  const std::string word = fmt::format("probe{}{}", role, number);
  return {{role, word}, {word}};
}

// Some templates insist on ids of nine characters.
std::string sample_id(int number) { return fmt::format("probeid0{}", number); }

std::string sample_arguments(int number) {
  return fmt::format(R"({{"key":"probevalue{}"}})", number);
}

SampleMessage sample_calls(int count, const std::string& text = "") {
  SampleMessage sample = {{"assistant", text}, {text}};
  for (int number = 1; number <= count; ++number) {
    sample.message.calls.push_back(
        {sample_id(number), std::string(kSampleTool), read_arguments(sample_arguments(number))});
    sample.words.push_back(fmt::format("probevalue{}", number));
  }
  return sample;
}

SampleMessage sample_result(int number) {
  const std::string word = fmt::format("proberesult{}", number);
  return {{.role = "tool",
           .text = word,
           .call_id = sample_id(number),
           .name = std::string(kSampleTool)},
          {word}};
}

SampleMessage with_image(SampleMessage sample) {
  sample.message.images.emplace_back();
  return sample;
}

SampleMessage not_required(SampleMessage message) {
  message.words.clear();
  return message;
}

struct SampleRenderer {
  const ChatTemplate& chat_template;
  const TemplateTraits& traits;  // as far as they are known
  bool has_tools;
  std::string variables_json = {};

  // Empty if the template refuses. Raises kLimit, since other samples would run away too.
  [[nodiscard]] std::string render(Sample sample) const {
    TypedChat chat = {
        .settings = {.variables_json = variables_json, .now = std::chrono::sys_seconds()}};
    for (const SampleMessage& item : sample) chat.messages.push_back(item.message);
    if (has_tools) chat.settings.tools_json = kSampleTools;
    TemplateTraits given = traits;
    given.shows_calls = true;
    try {
      return chat_template.render(chat, given).text;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit) throw;
      return {};
    }
  }

  [[nodiscard]] bool shows(Sample sample) const {
    const std::string prompt = render(sample);
    return std::ranges::all_of(sample, [&](const SampleMessage& message) {
      return std::ranges::all_of(message.words,
                                 [&](const std::string& word) { return has_text(prompt, word); });
    });
  }
};

// Sets `need`, which is one of the renderer's traits, if the sample is shown only with it.
void probe_need(const SampleRenderer& renderer, Sample sample, bool& need) {
  if (!renderer.render(sample).empty()) return;
  need = true;
  need = renderer.shows(sample);
}

void probe_roles(const SampleRenderer& renderer, TemplateTraits& traits) {
  const SampleMessage system = sample_text("system", 1);
  const SampleMessage user = sample_text("user", 1);
  const SampleMessage assistant = sample_text("assistant", 1);
  const SampleMessage last = sample_text("user", 2);
  // If the template refuses even this, a refusal of the other samples would mean nothing.
  if (!renderer.shows({user, assistant, last})) return;
  const SampleMessage second = sample_text("system", 2);
  traits.shows_system = renderer.shows({system, user});
  traits.shows_second_system = renderer.shows({system, second, user});
  traits.shows_late_system = renderer.shows({system, user, assistant, second, last});
  traits.shows_chat_without_user =
      !traits.shows_system || (renderer.shows({system}) && renderer.shows({system, assistant}));
  traits.shows_assistant_first = renderer.shows({assistant, user});
  traits.shows_user_after_user = renderer.shows({user, last});
  traits.shows_assistant_after_assistant =
      renderer.shows({user, assistant, sample_text("assistant", 2), last});
}

void probe_efforts(SampleRenderer renderer, TemplateTraits& traits) {
  for (size_t i = 0; i < kEffortNames.size(); ++i) {
    renderer.variables_json = fmt::format(R"({{"enable_thinking": {}, "reasoning_effort": "{}"}})",
                                          i > 0, kEffortNames[i]);
    traits.refuses_effort[i] = renderer.render({sample_text("user", 1)}).empty();
  }
}

// For a template that shows calls.
void probe_surroundings_of_calls(const SampleRenderer& renderer, TemplateTraits& traits) {
  const SampleMessage system = sample_text("system", 1);
  const SampleMessage user = sample_text("user", 1);
  const SampleMessage call = sample_calls(1);
  const SampleMessage result = sample_result(1);
  traits.shows_parallel_calls = renderer.shows({user, sample_calls(2), result, sample_result(2)});

  SampleMessage with_text = sample_calls(1, "probetext");
  const std::string prompt = renderer.render({user, with_text, result});
  traits.shows_text_beside_calls = renderer.shows({user, with_text, result}) &&
                                   prompt.find("probetext") < prompt.find(result.words[0]);
  with_text.message.reasoning = "probereasoning";
  traits.shows_reasoning_and_text_beside_calls =
      prompt.empty() || !renderer.render({user, with_text, result}).empty();
  if (!renderer.shows({user, call, result})) return;

  traits.shows_text_before_calls = renderer.shows(
      {user, sample_text("assistant", 1), call, result, sample_text("assistant", 2)});
  traits.shows_system_before_result = renderer.shows({system, user, call, result});
  SampleMessage long_call = call;
  SampleMessage long_result = result;
  long_call.message.calls[0].id = long_result.message.call_id = "call_probe_id_0001";
  traits.needs_short_ids = !renderer.shows({user, long_call, long_result});
}

void probe_calls(const SampleRenderer& renderer, TemplateTraits& traits) {
  const SampleMessage user = sample_text("user", 1);
  const SampleMessage result = sample_result(1);
  const auto shows_call = [&](bool as_text) {
    traits.takes_arguments_as_text = as_text;
    return renderer.shows({user, sample_calls(1), not_required(result)}) ||
           renderer.shows({user, sample_calls(1)});
  };
  traits.shows_calls = shows_call(false) || shows_call(true);
  if (!traits.shows_calls) traits.takes_arguments_as_text = false;
  const SampleMessage call = not_required(sample_calls(1));
  traits.shows_results = renderer.shows({user, call, result});
  traits.shows_user_after_result = renderer.shows({user, call, result, sample_text("user", 2)});
  SampleMessage nameless = result;
  nameless.message.name.clear();
  traits.shows_result_without_call = renderer.shows({user, nameless});
  if (traits.shows_calls) probe_surroundings_of_calls(renderer, traits);
}

// The syntax in which the template's own rendering of a call reads back. Among variants that are
// read alike, it is the one whose grammar begins a call as the template does.
const CallSyntax* rendered_syntax(const SampleRenderer& renderer, std::string_view prompt) {
  const std::string text =
      renderer.render({sample_text("user", 1), sample_calls(1), sample_result(1)});
  const std::string_view answer(std::ranges::mismatch(text, prompt).in1, text.end());
  const Tool tool = {std::string(kSampleTool), std::make_shared<const Json>(true)};
  const ReplyPart call = {ReplyPart::Kind::kCall, sample_arguments(1), tool.name};
  const CallSyntax* first = nullptr;
  for (const CallSyntax* syntax : call_syntaxes()) {
    std::vector<ReplyPart> parts;
    syntax->make_reader({&tool, 1}, Reading::kExact)
        ->push(syntax->may_follow_text ? std::string_view(text) : answer, parts);
    if (std::ranges::find(parts, call) == parts.end()) continue;
    const std::string beginning =
        fmt::format("{}{}{}{}", syntax->before_name, tool.name, syntax->after_name,
                    syntax->argument_list ? syntax->argument_list->before_name : "");
    if (has_text(text, beginning)) return syntax;
    if (first == nullptr) first = syntax;
  }
  return first;
}

// For a template that does not render calls.
const CallSyntax* implied_syntax(std::string_view source, std::string_view prompt) {
  for (const CallSyntax* syntax : call_syntaxes()) {
    if (syntax->is_implied != nullptr && syntax->is_implied(source, prompt)) return syntax;
  }
  return nullptr;
}

// Adds what only samples can show to the traits that the source shows.
TemplateTraits probe_samples(const ChatTemplate& chat_template, TemplateTraits traits) {
  const std::string_view source = chat_template.source();
  const SampleRenderer plain = {chat_template, traits, false};
  const SampleRenderer with_tools = {chat_template, traits, true};
  const SampleMessage user = sample_text("user", 1);
  probe_need(with_tools, {user}, traits.needs_functions);
  probe_need(with_tools, {user, sample_text("assistant", 1), sample_text("user", 2)},
             traits.needs_reasoning);
  if (!plain.shows({user}) && !with_tools.shows({user})) {
    traits.needs_parts = true;
    traits.needs_parts = plain.shows({user});
  }
  traits.needs_tools = !plain.shows({user}) && with_tools.shows({user});
  probe_roles(traits.needs_tools ? with_tools : plain, traits);
  if (traits.reads_reasoning_effort) probe_efforts(traits.needs_tools ? with_tools : plain, traits);

  const std::string prompt = with_tools.render({user});
  traits.shows_tools = has_text(prompt, kSampleTool);
  traits.shows_tools_without_user =
      !traits.shows_tools || has_text(with_tools.render({sample_text("system", 1)}), kSampleTool);
  const SampleRenderer& renderer = prompt.empty() ? plain : with_tools;
  probe_calls(renderer, traits);
  traits.syntax =
      traits.shows_calls ? rendered_syntax(renderer, prompt) : implied_syntax(source, prompt);
  // Where the template lists no tools, the model must be shown an example of a call.
  if (traits.syntax != nullptr && !traits.shows_tools && !can_write_calls(*traits.syntax))
    traits.syntax = nullptr;
  if (traits.syntax != nullptr && traits.syntax->reasoning_tags)
    traits.reasoning_tags = traits.syntax->reasoning_tags;
  return traits;
}

}  // namespace

TemplateTraits probe_template(const ChatTemplate& chat_template) {
  TemplateTraits traits;
  const std::string_view source = chat_template.source();
  for (const TagPair& tags : kReasoningTags) {
    if (has_text(source, tags.open) || has_text(source, tags.close)) {
      traits.reasoning_tags = tags;
      break;
    }
  }
  traits.reads_reasoning_effort = has_text(source, "reasoning_effort");

  try {
    return probe_samples(chat_template.for_samples(), traits);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimit) throw;
    return traits;
  }
}

void probe_images(const ChatTemplate& chat_template, std::string_view marker,
                  TemplateTraits& traits) {
  const ChatTemplate limited = chat_template.for_samples();
  const SampleRenderer renderer = {limited, traits, traits.needs_tools};
  const auto shows_image = [&](Sample sample) {
    const std::string prompt = renderer.render(sample);
    return renderer.shows(sample) && has_text(prompt, marker) &&
           prompt.find(marker) == prompt.rfind(marker);
  };
  const SampleMessage user = sample_text("user", 1);
  traits.takes_image_parts = traits.takes_image_parts_in_results = true;
  traits.takes_image_parts_in_results =
      shows_image({user, not_required(sample_calls(1)), with_image(sample_result(1))});
  traits.takes_image_parts = shows_image({with_image(user)});
  traits.image_text = marker;
}

std::string describe_calls(const TemplateTraits& traits) {
  if (traits.syntax != nullptr) return fmt::format("{}, the template's own", traits.syntax->name);
  return fmt::format("{}, as the template {}", built_in_syntax().name,
                     traits.shows_tools ? "has a syntax that is not known" : "has no tools");
}

ReasoningStart reasoning_start(const TemplateTraits& traits, std::string_view prompt) {
  if (!traits.reasoning_tags) return ReasoningStart::kNever;
  prompt = without_trailing_space(prompt);
  if (prompt.ends_with(traits.reasoning_tags->open)) return ReasoningStart::kOpen;
  if (prompt.ends_with(traits.reasoning_tags->close)) return ReasoningStart::kNever;
  return ReasoningStart::kOptional;
}

}  // namespace lockstep
