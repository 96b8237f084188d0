// Calls of the form <tool_call>f<arg_key>k</arg_key><arg_value>v</arg_value></tool_call>, as GLM
// writes them. Before 4.7 it puts each element on a line, which matters only to the grammar.
#include "text/reply/call_syntax.h"
#include "text/reply/reading/element_scanner.h"
#include "text/reply/reading/tagged_reader.h"

namespace lockstep {
namespace {

constexpr ElementForm kGlmElements = {.before_key = "<arg_key>",
                                      .after_key = "</arg_key>",
                                      .before_value = "<arg_value>",
                                      .value_end = "</arg_value>",
                                      .call_end = "</tool_call>"};
constexpr TaggedForm kGlmForm = {.tags = {"<tool_call>", ""}, .elements = &kGlmElements};

CallSyntax make_glm_syntax(std::string_view name, bool has_lines) {
  return {
      .name = name,
      .markers = {kGlmElements.before_key, kGlmElements.after_key, kGlmElements.before_value,
                  kGlmElements.value_end, kGlmForm.tags.open, kGlmElements.call_end},
      .opening = kGlmForm.tags.open,
      .make_reader = make_tagged_reader_of<kGlmForm>,
      .before_group = kGlmForm.tags.open,
      .after_name = has_lines ? "\n" : "",
      .argument_list =
          grammar::ArgumentList{
              .name_pattern = R"(^[^<>\n]+$)",
              .before_name = kGlmElements.before_key,
              .after_name = has_lines ? "</arg_key>\n<arg_value>" : "</arg_key><arg_value>",
              .has_raw_values = true,
              .after_value = has_lines ? "</arg_value>\n" : "</arg_value>",
              .dialect = {.avoided_tag = kGlmElements.value_end}},
      .after_group = kGlmElements.call_end,
      .group_separator = has_lines ? "\n" : "",
  };
}

}  // namespace

const CallSyntax& glm_syntax() {
  static const CallSyntax syntax = make_glm_syntax("glm", false);
  return syntax;
}

const CallSyntax& glm_lines_syntax() {
  static const CallSyntax syntax = make_glm_syntax("glm_lines", true);
  return syntax;
}

}  // namespace lockstep
