#include "text/reply/reply_grammar.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/json_value.h"
#include "text/grammar/automata/pattern.h"
#include "text/grammar/rules/value_rules.h"
#include "text/reply/call_syntax.h"
#include "text/reply/reading/message_reader.h"

namespace lockstep {
namespace grammar {
namespace {

class ReplyRules {
 public:
  ReplyRules(const ReplyShape& shape, const ReplyOptions& options)
      : shape_(shape), options_(options) {}

  [[nodiscard]] bool is_free() const {
    if (is_required_ || !options_.schema_json.empty()) return false;
    if (options_.tool_choice == ToolChoice::kNone) return tag_.empty() && !has_messages_;
    return !has_tools_ ||
           (options_.parallel_calls && std::ranges::none_of(shape_.tools, &Tool::is_strict));
  }

  std::shared_ptr<const Grammar> build() {
    if (is_required_ && shape_.tools.empty())
      fail(ErrorKind::kInvalidArgument, "a call is required, but there is no tool to call");
    if (is_required_ && !has_tools_)
      fail(ErrorKind::kUnsupported,
           "a call is required, but the model has no known syntax for calls");

    const NodeId root = builder_.add_node();
    const NodeId after_reasoning = builder_.add_node();
    if (shape_.reasoning == ReasoningStart::kOpen) add_reasoning(root, after_reasoning);
    if (shape_.reasoning == ReasoningStart::kOptional)
      add_reasoning(builder_.text(text_.space(root), shape_.reasoning_tags.open), after_reasoning);
    if (shape_.reasoning == ReasoningStart::kNever) builder_.link(root, after_reasoning);

    if (has_messages_) {
      if (shape_.reasoning == ReasoningStart::kOptional) builder_.link(root, after_reasoning);
      add_messages(after_reasoning);
    } else if (is_required_ || !options_.schema_json.empty()) {
      if (shape_.reasoning == ReasoningStart::kOptional) builder_.link(root, after_reasoning);
      add_fixed_answer(text_.space(after_reasoning));
    } else {
      add_free_answer(root, after_reasoning);
    }

    std::shared_ptr<const Grammar> grammar = builder_.finish(root);
    for (const auto& [rule, subject] : required_rules_) {
      if (grammar->is_satisfiable(rule)) continue;
      fail(ErrorKind::kInvalidArgument, "{}: no value that can be generated satisfies it", subject);
    }
    return grammar;
  }

  void add_warnings(std::vector<std::string>& warnings) const {
    for (const auto& [subject, leniency] : leniencies_) {
      for (const std::string& warning : leniency.warnings)
        warnings.push_back(fmt::format("{}: {}", subject, warning));
    }
  }

 private:
  Leniency* leniency(std::string_view subject, bool may_relax) {
    return &(leniencies_[std::string(subject)] = {may_relax});
  }

  void add_reasoning(NodeId from, NodeId to) {
    const NodeId thought = builder_.add_node();
    text_.add_bytes(from, avoiding_bytes(shape_.reasoning_tags.close), thought);
    const NodeId closed = builder_.text(thought, shape_.reasoning_tags.close);
    builder_.link(has_messages_ ? builder_.text(closed, syntax_->after_reasoning) : closed, to);
  }

  void add_fixed_answer(NodeId from) {
    if (!is_required_) builder_.add_call(from, answer(), kReturn);
    if (has_tools_) add_groups(from);
  }

  void add_messages(NodeId from) {
    if (has_tools_ && !shape_.has_begun_answer) add_groups(from);
    if (is_required_) return;
    const NodeId body = builder_.text(from, shape_.has_begun_answer ? "" : syntax_->before_answer);
    if (!options_.schema_json.empty())
      return builder_.add_call(text_.space(body), answer(), kReturn);
    // A marker would end the message, and the next could be a call that nothing constrains.
    Automaton prose = avoiding_bytes(syntax_->opening);
    for (const std::string_view marker : syntax_->markers)
      prose = both(prose, avoiding_bytes(marker), builder_.budget());
    for (const std::string_view separator : kMessageSeparators)
      prose = both(prose, avoiding_bytes(separator), builder_.budget());
    text_.add_bytes(body, prose, kReturn);
  }

  void add_groups(NodeId from) {
    const NodeId before = builder_.add_node();
    builder_.link(from, before);
    const NodeId after = builder_.call(before, calls(syntax_->before_group));
    builder_.link(after, kReturn);
    if (options_.parallel_calls && syntax_->group_separator)
      builder_.link(builder_.text(after, *syntax_->group_separator), before);
  }

  void add_free_answer(NodeId root, NodeId after_reasoning) {
    Budget& budget = builder_.budget();
    const bool is_bare = tag_.empty();
    Automaton prose = is_bare ? not_starting_with(syntax_->opening) : avoiding_bytes(tag_);
    const bool may_lack_opening = has_tools_ && constrains_unopened_calls(*syntax_);
    if (may_lack_opening) prose = both(prose, avoiding_bytes(syntax_->before_name), budget);
    const NodeId after_prose = builder_.add_node();
    text_.add_bytes(after_reasoning, prose, after_prose);
    const bool may_reason = shape_.reasoning == ReasoningStart::kOptional;
    if (may_reason) {
      text_.add_bytes(root, both(prose, not_starting_with(shape_.reasoning_tags.open), budget),
                      after_prose);
    }
    builder_.link(after_prose, kReturn);
    if (!has_tools_) return;

    const NodeId rule = calls(syntax_->before_group);
    if (is_bare) {
      builder_.add_call(text_.space(after_reasoning), rule, kReturn);
      if (may_reason) builder_.add_call(text_.space(root), rule, kReturn);
      return;
    }
    const NodeId after_calls = options_.parallel_calls ? after_reasoning : kReturn;
    builder_.add_call(after_prose, rule, after_calls);
    if (!may_lack_opening) return;
    const NodeId unopened = calls("");
    builder_.add_call(builder_.text(after_prose, "\n"), unopened, after_calls);
    builder_.add_call(after_reasoning, unopened, after_calls);
    if (may_reason) builder_.add_call(root, unopened, after_calls);
  }

  // The texts that do not start with `prefix`, even after white space.
  Automaton not_starting_with(std::string_view prefix) {
    std::string pattern = R"(^(?![\t-\r ]*)";
    for (const char c : prefix) pattern += fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
    return compile_pattern(pattern + ")", builder_.budget());
  }

  NodeId answer() {
    constexpr std::string_view kSubject = "the answer's schema";
    Dialect dialect;
    if (has_tools_) dialect.avoided_tag = has_messages_ ? syntax_->opening : tag_;
    if (has_messages_) dialect.separators = kMessageSeparators;
    const NodeId rule = with_subject(kSubject, [&] {
      return value_rule(text_, parse_schema(), dialect,
                        leniency(kSubject, options_.relaxes_schema));
    });
    required_rules_.emplace_back(rule, kSubject);
    return rule;
  }

  [[nodiscard]] Json parse_schema() const {
    if (options_.schema_json.size() > kMaxSchemaBytes) {
      fail(ErrorKind::kLimit, "it has {} bytes; the limit is {}", options_.schema_json.size(),
           kMaxSchemaBytes);
    }
    try {
      return parse_json(options_.schema_json);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCorrupt) throw;
      fail(ErrorKind::kInvalidArgument, "{}", error.what());
    }
  }

  // One group of calls, with its markers.
  NodeId calls(std::string_view before_group) {
    if (!any_call_) {
      any_call_ = builder_.add_node();
      for (const Tool& tool : shape_.tools) builder_.add_call(*any_call_, call(tool), kReturn);
    }
    const NodeId any_call = *any_call_;
    const NodeId rule = builder_.add_node();
    const NodeId before = builder_.add_node();
    builder_.link(builder_.text(rule, before_group), before);
    const NodeId after = builder_.call(before, any_call);
    if (options_.parallel_calls && !syntax_->call_separators.empty())
      builder_.add_call(after, builder_.choice(syntax_->call_separators), before);
    builder_.link(builder_.text(after, syntax_->after_group), kReturn);
    return rule;
  }

  NodeId call(const Tool& tool) {
    const std::string subject = fmt::format("the schema of the tool {}", excerpt(tool.name));
    const NodeId arguments = with_subject(subject, [&] {
      return is_required_ || tool.is_strict
                 ? argument_rule(text_, *tool.parameters, syntax_->argument_list,
                                 leniency(subject, options_.relaxes_tools && !tool.is_strict))
                 : any_arguments();
    });
    const NodeId rule = builder_.add_node({.levels = syntax_->json_levels});
    const std::string_view between = syntax_->before_second_name;
    const NodeId named =
        builder_.text(rule, fmt::format("{}{}{}{}{}", syntax_->before_name, tool.name, between,
                                        between.empty() ? "" : tool.name, syntax_->after_name));
    builder_.link(builder_.text(builder_.call(named, arguments), syntax_->after_arguments),
                  kReturn);
    required_rules_.emplace_back(rule, subject);
    return rule;
  }

  NodeId any_arguments() {
    if (!any_arguments_) {
      any_arguments_ = argument_rule(text_, parse_json(R"({"additionalProperties": true})"),
                                     syntax_->argument_list);
    }
    return *any_arguments_;
  }

  const ReplyShape& shape_;
  const ReplyOptions& options_;
  const CallSyntax* syntax_ = shape_.syntax;
  // It begins a call wherever it stands, and is empty if the syntax has none.
  std::string_view tag_ = syntax_ && syntax_->may_follow_text ? syntax_->opening : "";
  // The answer and each call are messages, with headers.
  bool has_messages_ = syntax_ && !syntax_->before_answer.empty();
  bool has_tools_ = syntax_ && !shape_.tools.empty() && options_.tool_choice != ToolChoice::kNone;
  bool is_required_ = options_.tool_choice == ToolChoice::kRequired;
  GrammarBuilder builder_;
  TextRules text_{builder_};
  std::optional<NodeId> any_call_;
  std::optional<NodeId> any_arguments_;
  std::vector<std::pair<NodeId, std::string>> required_rules_;  // each must be satisfiable
  std::map<std::string, Leniency> leniencies_;                  // by subject
};

}  // namespace
}  // namespace grammar

std::shared_ptr<const Grammar> reply_grammar(const ReplyShape& shape, const ReplyOptions& options,
                                             std::vector<std::string>* warnings) {
  grammar::ReplyRules rules(shape, options);
  std::shared_ptr<const Grammar> grammar = rules.is_free() ? nullptr : rules.build();
  if (warnings != nullptr) rules.add_warnings(*warnings);
  return grammar;
}

}  // namespace lockstep
