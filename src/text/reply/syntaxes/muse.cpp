// Replies that are messages for "self", "user" or a tool, with calls of the form
// <atem:invoke name="f"><atem:parameter name="k">v</atem:parameter></atem:invoke>, as Muse's are.
#include "text/reply/call_syntax.h"
#include "text/reply/reading/element_scanner.h"
#include "text/reply/reading/message_reader.h"
#include "text/reply/reading/tagged_reader.h"

namespace lockstep {
namespace {

constexpr ElementForm kMuseElements = {.before_name = R"(<atem:invoke name=")",
                                       .after_name = R"(">)",
                                       .before_key = R"(<atem:parameter name=")",
                                       .after_key = R"(">)",
                                       .value_end = "</atem:parameter>",
                                       .call_end = "</atem:invoke>"};
constexpr TaggedForm kMuseForm = {.tags = {"<atem:function_calls>", "</atem:function_calls>"},
                                  .is_group = true,
                                  .elements = &kMuseElements};

std::unique_ptr<AnswerReader> make_muse_reader(std::span<const Tool> tools, Reading reading) {
  return make_message_reader(tools, reading, make_tagged_reader_of<kMuseForm>);
}

}  // namespace

const CallSyntax& muse_syntax() {
  static const CallSyntax syntax = {
      .name = "muse",
      .markers = {"<|message|>", "<|start|>", "<|eom|>", "<|eot|>"},
      .opening = kMuseForm.tags.open,
      .may_follow_text = false,
      .reasoning_tags = TagPair{"to=self<|message|>", "<|eom|>"},
      .make_reader = make_muse_reader,
      .after_reasoning = "<|start|>assistant",
      .before_answer = " to=user<|message|>",
      .before_name = " to=",
      .before_second_name = "<|message|><atem:function_calls>\n<atem:invoke name=\"",
      .after_name = "\">\n",
      .argument_list = grammar::ArgumentList{.name_pattern = R"(^[^<>"\n]+$)",
                                             .before_name = kMuseElements.before_key,
                                             .after_name = R"(">)",
                                             .has_raw_values = true,
                                             .after_value = "</atem:parameter>\n",
                                             .dialect = {.avoided_tag = kMuseElements.value_end}},
      .after_arguments = "</atem:invoke>\n",
      .after_group = kMuseForm.tags.close,
      .group_separator = "<|eom|><|start|>assistant",
  };
  return syntax;
}

}  // namespace lockstep
