// Calls of the form <tool_call><function=f><parameter=k>v</parameter></function></tool_call>, as
// Qwen3-Coder writes them.
#include "text/reply/call_syntax.h"
#include "text/reply/reading/element_scanner.h"
#include "text/reply/reading/tagged_reader.h"

namespace lockstep {
namespace {

constexpr TagPair kXmlTags = {"<tool_call>", "</tool_call>"};
constexpr ElementForm kXmlElements = {.before_name = "<function=",
                                      .after_name = ">",
                                      .before_key = "<parameter=",
                                      .after_key = ">",
                                      .value_end = "</parameter>",
                                      .call_end = "</function>",
                                      .pads_values = true};
constexpr TaggedForm kXmlForm = {.tags = kXmlTags, .elements = &kXmlElements};

}  // namespace

const CallSyntax& tagged_xml_syntax() {
  static const CallSyntax syntax = {
      .name = "tagged_xml",
      .markers = {kXmlTags.open, kXmlTags.close},
      .opening = kXmlTags.open,
      .make_reader = make_tagged_reader_of<kXmlForm>,
      .before_group = "<tool_call>\n",
      .before_name = kXmlElements.before_name,
      .after_name = ">\n",
      .argument_list = grammar::ArgumentList{.name_pattern = R"(^[^<>\n]+$)",
                                             .before_name = kXmlElements.before_key,
                                             .after_name = ">\n",
                                             .has_raw_values = true,
                                             .after_value = "\n</parameter>\n",
                                             .dialect = {.avoided_tag = kXmlElements.value_end}},
      .after_arguments = kXmlElements.call_end,
      .after_group = "\n</tool_call>",
      .group_separator = "\n",
  };
  return syntax;
}

}  // namespace lockstep
