// Calls of the form <invoke name="f"><parameter name="k">v</parameter></invoke>, in a group between
// <minimax:tool_call> tags, as MiniMax M2 writes them.
#include "text/reply/call_syntax.h"
#include "text/reply/reading/element_scanner.h"
#include "text/reply/reading/tagged_reader.h"

namespace lockstep {
namespace {

constexpr ElementForm kMinimaxElements = {.before_name = R"(<invoke name=")",
                                          .after_name = R"(">)",
                                          .before_key = R"(<parameter name=")",
                                          .after_key = R"(">)",
                                          .value_end = "</parameter>",
                                          .call_end = "</invoke>"};
constexpr TaggedForm kMinimaxForm = {.tags = {"<minimax:tool_call>", "</minimax:tool_call>"},
                                     .is_group = true,
                                     .elements = &kMinimaxElements};

}  // namespace

const CallSyntax& minimax_syntax() {
  static const CallSyntax syntax = {
      .name = "minimax",
      .markers = {kMinimaxForm.tags.open, kMinimaxForm.tags.close},
      .opening = kMinimaxForm.tags.open,
      .make_reader = make_tagged_reader_of<kMinimaxForm>,
      .before_group = "<minimax:tool_call>\n",
      .before_name = kMinimaxElements.before_name,
      .after_name = "\">\n",
      .argument_list =
          grammar::ArgumentList{.name_pattern = R"(^[^<>"\n]+$)",
                                .before_name = kMinimaxElements.before_key,
                                .after_name = R"(">)",
                                .has_raw_values = true,
                                .after_value = "</parameter>\n",
                                .dialect = {.avoided_tag = kMinimaxElements.value_end}},
      .after_arguments = "</invoke>\n",
      .after_group = kMinimaxForm.tags.close,
      .call_separators = {""},
  };
  return syntax;
}

}  // namespace lockstep
