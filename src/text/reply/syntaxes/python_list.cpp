// Calls of the form <|tool_call_start|>[f(k=v), g()]<|tool_call_end|>, as LFM2 writes them.
#include <fmt/format.h>

#include "text/reply/call_syntax.h"
#include "text/reply/literals/literal_scanner.h"
#include "text/reply/reading/tagged_reader.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

constexpr TagPair kPythonTags = {"<|tool_call_start|>", "<|tool_call_end|>"};

class PythonCallScanner final : public CallScanner {
 public:
  using CallScanner::CallScanner;

  Step push(char c) override {
    if (place_ == Place::kInValue) return continue_value(c);
    if (is_reply_space(c)) {
      has_word_ended_ = !word_.empty();
      return Step::kMore;
    }
    switch (place_) {
      case Place::kStart:
        return c == '[' ? move_to(Place::kInName) : Step::kBroken;
      case Place::kInName:
        return continue_name(c);
      case Place::kInKey:
        return continue_key(c);
      case Place::kAfterValue:
        return c == ')' ? close_call() : c == ',' ? move_to(Place::kInKey) : Step::kBroken;
      default:
        return c == ']' ? Step::kDone : c == ',' ? move_to(Place::kInName) : Step::kBroken;
    }
  }

 private:
  enum class Place { kStart, kInName, kInKey, kInValue, kAfterValue, kAfterCall };

  Step move_to(Place place) {
    place_ = place;
    word_.clear();
    has_word_ended_ = false;
    return Step::kMore;
  }

  Step continue_name(char c) {
    if (c == ']' && word_.empty() && tool_ != nullptr) return Step::kDone;
    if (c != '(') {
      return !has_word_ended_ && begins_tool_name(word_ += c) ? Step::kMore : Step::kBroken;
    }
    tool_ = find_tool(word_);
    return tool_ != nullptr ? move_to(Place::kInKey) : Step::kBroken;
  }

  Step continue_key(char c) {
    constexpr std::string_view kPunctuation = "=,()[]{}<>'\"";
    if (c == ')' && word_.empty()) return close_call();
    if (c == '=' && !word_.empty()) {
      key_ = word_;
      return move_to(Place::kInValue);
    }
    if (has_word_ended_ || kPunctuation.find(c) != std::string_view::npos) return Step::kBroken;
    word_ += c;
    return Step::kMore;
  }

  Step continue_value(char c) {
    const LiteralScanner::Step step = literal_.push(c);
    if (step == LiteralScanner::Step::kMore) return Step::kMore;
    if (step == LiteralScanner::Step::kBroken) return Step::kBroken;
    arguments_.add(key_, literal_.take());
    move_to(Place::kAfterValue);
    return step == LiteralScanner::Step::kDone ? Step::kMore : push(c);
  }

  Step close_call() {
    if (!add_call(*tool_, std::exchange(arguments_, Literal::object()))) return Step::kBroken;
    return move_to(Place::kAfterCall);
  }

  Place place_ = Place::kStart;
  std::string word_;  // a tool's name or a key
  bool has_word_ended_ = false;
  std::string key_;
  LiteralScanner literal_{Dialect::kPython};
  const Tool* tool_ = nullptr;
  Literal arguments_ = Literal::object();
};

std::unique_ptr<CallScanner> make_python_scanner(std::span<const Tool> tools) {
  return std::make_unique<PythonCallScanner>(tools);
}

constexpr TaggedForm kPythonForm = {kPythonTags, make_python_scanner};

bool implies_python_list(std::string_view source, std::string_view prompt) {
  // Models that are given this heading write Python lists, though nothing in the prompt says so.
  return has_text(prompt, "List of tools: ") || has_text(source, kPythonTags.open);
}

// The tags become real special tokens, so they are written only in the assistant's messages.
void write_python_list(std::string_view role, std::span<const ToolCall> calls,
                       MarkedText& content) {
  if (role != "assistant") return;
  std::string list = "[";
  for (const ToolCall& call : calls) {
    list.append(&call == calls.data() ? "" : ", ").append(call.name).append("(");
    for (const Literal& argument : call.arguments.items) {
      list += fmt::format("{}{}={}", &argument == call.arguments.items.data() ? "" : ", ",
                          argument.key, to_python_text(argument));
    }
    list += ')';
  }
  content.text += kPythonTags.open;
  content.append_literal(list + ']');
  content.text += kPythonTags.close;
}

}  // namespace

const CallSyntax& python_list_syntax() {
  static const CallSyntax syntax = {
      .name = "python_list",
      .markers = {kPythonTags.open, kPythonTags.close},
      .opening = kPythonTags.open,
      .make_reader = make_tagged_reader_of<kPythonForm>,
      .before_group = "<|tool_call_start|>[",
      .after_name = "(",
      .argument_list = grammar::ArgumentList{.name_pattern = R"(^[^\s=,()\[\]{}<>'"]+$)",
                                             .after_name = "=",
                                             .separators = {",", ", "},
                                             .dialect = {.has_python_words = true}},
      .after_arguments = ")",
      .after_group = "]<|tool_call_end|>",
      .call_separators = {",", ", "},
      .is_implied = implies_python_list,
      .write = write_python_list,
  };
  return syntax;
}

}  // namespace lockstep
