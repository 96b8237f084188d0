// One way in which models write tool calls. Each syntax is one object in one file of syntaxes/.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/rules/argument_rules.h"
#include "text/marked_text.h"
#include "text/reply/literals/literal.h"
#include "text/reply/reading/answer_reader.h"

namespace lockstep {

// A call that the model made earlier in a conversation.
struct ToolCall {
  std::string id;
  std::string name;
  Literal arguments;  // always an object
};

struct CallSyntax {
  std::string_view name;
  // Special tokens that are part of the syntax, and so must not be dropped from a reply's text. A
  // tokenizer that lacks the first has other uses for the rest, if it has them.
  std::vector<std::string_view> markers;
  std::string_view opening;  // the text that shows that calls have begun
  bool may_follow_text = true;
  std::optional<TagPair> reasoning_tags;  // if they are not among kReasoningTags

  // The reader gets all of a reply that is not between reasoning tags, and may give parts of any
  // kind.
  MakeReader make_reader;

  // For a reply that is a series of messages: what begins the one after the reasoning, and the
  // header of the answer. Both are empty for other replies.
  std::string_view after_reasoning;
  std::string_view before_answer;

  // The grammar of forced and strict calls, which come in groups. A call is `before_name`, the
  // tool's name, `after_name`, the arguments and `after_arguments`.
  std::string_view before_group;
  std::string_view before_name;
  std::string_view before_second_name;  // unless it is empty, it and the name follow the name
  std::string_view after_name;
  std::optional<grammar::ArgumentList> argument_list;  // nothing for a JSON object
  std::string_view after_arguments;
  std::string_view after_group;
  uint32_t json_levels = 0;                         // that a call opens around its arguments
  std::vector<std::string> call_separators;         // none if a group has only one call
  std::optional<std::string_view> group_separator;  // nothing if a forced answer has only one group

  // A template that renders calls is detected by reading its rendering back. These two are for a
  // template that does not, and may be null. The first says whether its source, or its prompt with
  // tools, asks for this syntax. The second does the work of write_calls(), which otherwise puts
  // the grammar's pieces around arguments in JSON.
  bool (*is_implied)(std::string_view source, std::string_view prompt);
  void (*write)(std::string_view role, std::span<const ToolCall> calls, MarkedText& content);
};

// All syntaxes, in the order in which a template is tested for them.
std::span<const CallSyntax* const> call_syntaxes();
// The syntax that a model is asked to use if its template has none that is known.
const CallSyntax& built_in_syntax();

// Whether the grammar also covers a call that lacks its opening tag. It can where a tag of the
// call's own shows that one has begun.
bool constrains_unopened_calls(const CallSyntax& syntax);

bool can_write_calls(const CallSyntax& syntax);
// Adds calls to the content of a message, and marks all that came from the request as literal.
void write_calls(const CallSyntax& syntax, std::string_view role, std::span<const ToolCall> calls,
                 MarkedText& content);

}  // namespace lockstep
