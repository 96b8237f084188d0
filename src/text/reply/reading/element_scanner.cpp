#include "text/reply/reading/element_scanner.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "text/reply/literals/literal_scanner.h"
#include "text/reply/reading/argument_types.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

// Values have no escapes, so a tag inside one is either the value's own text or the sign of a tag
// that the model dropped or doubled. The layout tells them apart. Where it cannot, the call is
// broken, because a wrong call does more harm than none.
class ElementScanner final : public CallScanner {
 public:
  ElementScanner(std::span<const Tool> tools, const ElementForm& form)
      : CallScanner(tools), form_(form) {}

  Step push(char c) override {
    switch (place_) {
      case Place::kBeforeName:
        if (!form_.before_name.empty()) return expect(form_.before_name, c, Place::kInName);
        return token_.empty() && is_reply_space(c) ? Step::kMore : continue_name(c);
      case Place::kInName:
        return continue_name(c);
      case Place::kAfterName:
        return expect(form_.after_name, c, Place::kBetweenArguments);
      case Place::kBetweenArguments:
        return continue_between(c);
      case Place::kInKey:
        return continue_key(c);
      case Place::kBeforeValue:
        return expect(form_.before_value, c, Place::kInValue);
      case Place::kInValue:
        break;
    }
    return is_exact() ? continue_exact_value(c) : continue_value(c);
  }

  [[nodiscard]] bool is_in_value() const override { return place_ == Place::kInValue; }

 private:
  enum class Place {
    kBeforeName,
    kInName,
    kAfterName,
    kBetweenArguments,
    kInKey,
    kBeforeValue,
    kInValue,
  };

  // A value may quote a whole call, as a file about tool calls does.
  enum class Example {
    kNone,
    kMentioned,   // the value has a call's opening tag
    kInside,      // and then an argument's, so every tag is text until that call's end
    kImpossible,  // it has a call's end with no beginning, so a call that follows is a real one
  };

  // A closing tag in `token_`, which ends the value if the call's structure goes on after it.
  struct PossibleEnd {
    size_t begin;
    size_t next;  // of what follows the tag and its white space
  };

  Step move_to(Place place) {
    place_ = place;
    token_.clear();
    return Step::kMore;
  }

  Step expect(std::string_view tag, char c, Place next) {
    if (token_.empty() && is_reply_space(c)) return Step::kMore;
    token_ += c;
    if (token_ == tag) return move_to(next);
    return tag.starts_with(token_) ? Step::kMore : Step::kBroken;
  }

  Step continue_name(char c) {
    if (is_tool_name_byte(c)) return begins_tool_name(token_ += c) ? Step::kMore : Step::kBroken;
    tool_ = find_tool(token_);
    if (tool_ == nullptr) return Step::kBroken;
    move_to(form_.after_name.empty() ? Place::kBetweenArguments : Place::kAfterName);
    return push(c);
  }

  Step continue_between(char c) {
    if (token_.empty() && is_reply_space(c)) {
      has_own_lines_ = has_own_lines_ || c == '\n';
      return Step::kMore;
    }
    token_ += c;
    if (token_ == form_.before_key) return move_to(Place::kInKey);
    if (token_ == form_.call_end) return close_call();
    return begins_structure(token_) ? Step::kMore : Step::kBroken;
  }

  Step close_call() {
    return add_call(*tool_, std::move(arguments_)) ? Step::kDone : Step::kBroken;
  }

  [[nodiscard]] bool begins_structure(std::string_view text) const {
    return form_.before_key.starts_with(text) || form_.call_end.starts_with(text);
  }

  Step continue_key(char c) {
    if (c == '\n') return Step::kBroken;
    token_ += c;
    if (c != '>') return Step::kMore;
    if (!token_.ends_with(form_.after_key)) return Step::kBroken;
    key_ = token_.substr(0, token_.size() - form_.after_key.size());
    if (has_text(key_, "<")) return Step::kBroken;
    // DeepSeek says in an attribute whether the value is a string or JSON.
    is_string_.reset();
    for (const bool is_string : {true, false}) {
      const std::string_view attribute = is_string ? R"(" string="true)" : R"(" string="false)";
      if (!key_.ends_with(attribute)) continue;
      key_.resize(key_.size() - attribute.size());
      is_string_ = is_string;
    }
    if (std::exchange(has_stray_key_, false) && !declares_argument(*tool_, key_))
      return Step::kBroken;
    open_elements_ = 0;
    tag_begin_.reset();
    example_ = Example::kNone;
    return move_to(form_.before_value.empty() ? Place::kInValue : Place::kBeforeValue);
  }

  Step continue_exact_value(char c) {
    token_ += c;
    if (!token_.ends_with(form_.value_end)) return Step::kMore;
    end_ = PossibleEnd{token_.size() - form_.value_end.size(), token_.size()};
    add_argument();
    return move_to(Place::kBetweenArguments);
  }

  Step continue_value(char c) {
    token_ += c;
    if (end_) {
      const std::string_view next = std::string_view(token_).substr(end_->next);
      if (next.size() == 1 && is_reply_space(c)) {
        ++end_->next;
        return Step::kMore;
      }
      const bool is_last = next == form_.call_end;
      const bool is_structure = is_last || next == form_.before_key;
      if (is_structure && !closes_inner_element(*end_)) {
        add_argument();
        return is_last ? close_call() : move_to(Place::kInKey);
      }
      const bool is_doubled = next == form_.value_end;
      const bool is_undecided = begins_structure(next) || form_.value_end.starts_with(next);
      if ((is_structure || is_doubled || !is_undecided) && !keep_end_as_text(is_doubled))
        return Step::kBroken;
    }
    if (c == '<') tag_begin_ = token_.size() - 1;
    if (c != '>' || !tag_begin_) return Step::kMore;
    const size_t begin = *tag_begin_;
    tag_begin_.reset();
    return read_tag(begin) ? Step::kMore : Step::kBroken;
  }

  // Whether the value may go on after the tag that runs from `begin` to the end of `token_`.
  bool read_tag(size_t begin) {
    const std::string_view tag = std::string_view(token_).substr(begin);
    if (is_in_example(tag, begin)) return true;
    if (tag == form_.value_end) {
      if (open_elements_ > 0 && !is_placed_as_end(begin)) {
        --open_elements_;
      } else {
        end_ = PossibleEnd{begin, token_.size()};
      }
      return true;
    }
    if (tag.starts_with(form_.before_key) && !keep_key_as_text(tag, begin)) return false;
    if (tag == form_.before_value) {
      const std::string_view before = text_before(begin);
      if (before.empty() || before.ends_with(form_.after_key)) return false;
    }
    if (opens(tag, form_.value_end)) ++open_elements_;
    return true;
  }

  [[nodiscard]] std::string_view text_before(size_t end) const {
    return without_trailing_space(std::string_view(token_).substr(0, end));
  }

  // For an argument's opening tag. False if it may be a real one, after a dropped closing tag.
  bool keep_key_as_text(std::string_view tag, size_t begin) {
    std::string_view key = tag.substr(form_.before_key.size());
    key = key.substr(0, key.find_first_of("\">"));
    if (key.empty()) return false;
    const bool is_declared = declares_argument(*tool_, key);
    if (has_own_lines_ && begin > 0 && token_[begin - 1] != '\n') {
      // A space or a quotation mark sets a mention apart from the text before it.
      return !is_declared || (!is_line_indent(begin) && has_text(" \"'`", {&token_[begin - 1], 1}));
    }
    has_stray_key_ = true;
    return !is_declared && declares_argument(*tool_, key_) && example_ != Example::kImpossible;
  }

  [[nodiscard]] bool is_line_indent(size_t end) const {
    const size_t last = token_.find_last_not_of(" \t", end - 1);
    return last == std::string::npos || token_[last] == '\n';
  }

  static bool opens(std::string_view tag, std::string_view closing_tag) {
    const std::string_view element = closing_tag.substr(2, closing_tag.size() - 3);
    return tag.substr(1).starts_with(element) && !is_tool_name_byte(tag[element.size() + 1]);
  }

  bool is_in_example(std::string_view tag, size_t begin) {
    const bool opens_call = opens(tag, form_.call_end);
    if (example_ == Example::kInside) {
      if (opens_call) ++open_examples_;
      if (tag == form_.call_end && --open_examples_ == 0) example_ = Example::kNone;
    } else if (tag == form_.call_end) {
      example_ = example_ == Example::kMentioned ? Example::kNone : Example::kImpossible;
    } else if (opens_call && example_ != Example::kImpossible) {
      const bool follows_end = text_before(begin).ends_with(form_.value_end);
      example_ = follows_end ? Example::kImpossible : Example::kMentioned;
      mention_end_ = token_.size();
    } else if (example_ == Example::kMentioned && tag.starts_with(form_.before_key) &&
               follows_mention(begin)) {
      example_ = Example::kInside;
      open_examples_ = 1;
    }
    return example_ == Example::kInside;
  }

  // In an example, unlike in prose about tags, at most the tool's name precedes the first argument.
  [[nodiscard]] bool follows_mention(size_t begin) const {
    size_t end = text_before(begin).size();
    while (form_.before_name.empty() && end > mention_end_ && is_tool_name_byte(token_[end - 1]))
      --end;
    return text_before(end).size() == mention_end_;
  }

  // An element that is open in the value is followed by an indented one, not by the call's own.
  [[nodiscard]] bool closes_inner_element(PossibleEnd end) const {
    return open_elements_ > 0 && has_own_lines_ && token_[end.next - 1] != '\n';
  }

  // A value that begins on a new line also ends on one.
  [[nodiscard]] bool is_placed_as_end(size_t begin) const {
    return !form_.pads_values || token_[0] != '\n' || token_[begin - 1] == '\n';
  }

  // For a closing tag that no structure follows. False if it looks like a real end nonetheless.
  bool keep_end_as_text(bool is_doubled) {
    const size_t begin = end_.value_or(PossibleEnd()).begin;
    end_.reset();
    if (open_elements_ > 0) {
      --open_elements_;
      return true;
    }
    // Where values have an opening tag, a lost key is found when the next such tag comes.
    if (!form_.before_value.empty()) return !is_doubled;
    const bool ends_line = token_[begin + form_.value_end.size()] == '\n';
    return !is_placed_as_end(begin) || (has_own_lines_ && !ends_line && !is_doubled);
  }

  void add_argument() {
    std::string_view text = std::string_view(token_).substr(0, end_.value_or(PossibleEnd()).begin);
    end_.reset();
    if (form_.pads_values && text.starts_with('\n')) text.remove_prefix(1);
    if (form_.pads_values && text.ends_with('\n')) text.remove_suffix(1);
    std::optional<Literal> value;
    if (is_string_) {
      value = *is_string_ ? Literal::string(std::string(text)) : read_literal(text, Dialect::kJson);
    }
    if (!value) value = argument_from_text(*tool_, key_, std::string(text));
    arguments_.add(key_, std::move(*value));
  }

  const ElementForm& form_;
  Place place_ = Place::kBeforeName;
  std::string token_;
  const Tool* tool_ = nullptr;
  Literal arguments_ = Literal::object();
  bool has_own_lines_ = false;  // each argument begins a line

  std::string key_;
  std::optional<bool> is_string_;
  std::optional<size_t> tag_begin_;  // the value's latest '<', until a '>' follows it
  std::optional<PossibleEnd> end_;
  Example example_ = Example::kNone;
  size_t mention_end_ = 0;      // of the value's latest tag that opens a call
  size_t open_examples_ = 0;    // since an example may quote another
  bool has_stray_key_ = false;  // in the value, so an undeclared argument after it may be text too
  size_t open_elements_ = 0;    // in the value, that a tag like its own end would close
};

}  // namespace

std::unique_ptr<CallScanner> make_element_scanner(std::span<const Tool> tools,
                                                  const ElementForm& form) {
  return std::make_unique<ElementScanner>(tools, form);
}

}  // namespace lockstep
