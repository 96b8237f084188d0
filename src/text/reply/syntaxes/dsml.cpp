// Calls of the form <invoke name="f"><parameter name="k" string="true">v</parameter></invoke>, with
// ｜DSML｜ before each element's name. DeepSeek V3.2 and V4 differ in the element around a group.
#include "text/reply/call_syntax.h"
#include "text/reply/reading/element_scanner.h"
#include "text/reply/reading/tagged_reader.h"

namespace lockstep {
namespace {

constexpr ElementForm kDsmlElements = {.before_name = R"(<｜DSML｜invoke name=")",
                                       .after_name = R"(">)",
                                       .before_key = R"(<｜DSML｜parameter name=")",
                                       .after_key = R"(">)",
                                       .value_end = "</｜DSML｜parameter>",
                                       .call_end = "</｜DSML｜invoke>"};
constexpr TaggedForm kDsmlV3Form = {
    .tags = {"<｜DSML｜function_calls>", "</｜DSML｜function_calls>"},
    .is_group = true,
    .elements = &kDsmlElements};
constexpr TaggedForm kDsmlV4Form = {.tags = {"<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"},
                                    .is_group = true,
                                    .elements = &kDsmlElements};

template <const TaggedForm& Form>
CallSyntax make_dsml_syntax(std::string_view name, std::string_view before_group) {
  return {
      .name = name,
      .markers = {"｜DSML｜"},
      .opening = Form.tags.open,
      .make_reader = make_tagged_reader_of<Form>,
      .before_group = before_group,
      .before_name = kDsmlElements.before_name,
      .after_name = "\">\n",
      .argument_list = grammar::ArgumentList{.name_pattern = R"(^[^<>"\n]+$)",
                                             .before_name = kDsmlElements.before_key,
                                             .after_name = R"(" string=")",
                                             .has_raw_values = true,
                                             .before_string = R"(true">)",
                                             .before_other = R"(false">)",
                                             .after_value = "</｜DSML｜parameter>\n",
                                             .dialect = {.avoided_tag = kDsmlElements.value_end}},
      .after_arguments = "</｜DSML｜invoke>\n",
      .after_group = Form.tags.close,
      .call_separators = {""},
  };
}

}  // namespace

const CallSyntax& dsml_v3_syntax() {
  static const CallSyntax syntax =
      make_dsml_syntax<kDsmlV3Form>("dsml_v3", "<｜DSML｜function_calls>\n");
  return syntax;
}

const CallSyntax& dsml_v4_syntax() {
  static const CallSyntax syntax =
      make_dsml_syntax<kDsmlV4Form>("dsml_v4", "<｜DSML｜tool_calls>\n");
  return syntax;
}

}  // namespace lockstep
