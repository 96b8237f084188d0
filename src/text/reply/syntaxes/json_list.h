// What the syntaxes share whose calls are a list after a tag: [{"name": f, "arguments": {...}}].
#pragma once

#include "text/reply/call_syntax.h"
#include "text/reply/reading/tagged_reader.h"

namespace lockstep {

// `before_group` and `after_group` are the form's tags with the list's brackets.
template <const TaggedForm& Form>
CallSyntax make_json_list_syntax(std::string_view name, std::string_view before_group,
                                 std::string_view after_group) {
  CallSyntax syntax = {
      .name = name,
      .markers = {Form.tags.open},
      .opening = Form.tags.open,
      .make_reader = make_tagged_reader_of<Form>,
      .before_group = before_group,
      .before_name = R"({"name": ")",
      .after_name = R"(", "arguments": )",
      .after_arguments = "}",
      .after_group = after_group,
      .json_levels = 2,
      .call_separators = {",", ", "},
  };
  if (!Form.tags.close.empty()) syntax.markers.push_back(Form.tags.close);
  return syntax;
}

}  // namespace lockstep
