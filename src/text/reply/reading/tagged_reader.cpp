#include "text/reply/reading/tagged_reader.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/reading/broken_call_watch.h"
#include "text/reply/reading/code_watch.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

BrokenCallWatch::Tags broken_call_tags(const TaggedForm& form) {
  if (form.elements == nullptr) return {.closing = form.tags.close, .inner = {form.inner_tag, ""}};
  const ElementForm& elements = *form.elements;
  return {.closing = form.tags.close.empty() ? elements.call_end : form.tags.close,
          .inner = {elements.before_name, elements.before_key},
          .value = {elements.before_value.empty() ? elements.before_key : elements.before_value,
                    elements.value_end}};
}

class TaggedAnswerReader final : public AnswerReader {
 public:
  TaggedAnswerReader(std::span<const Tool> tools, Reading reading, const TaggedForm& form)
      : tools_(tools), reading_(reading), form_(form) {}

  void push(std::string_view text, std::vector<ReplyPart>& parts) override {
    buffer_ += text;
    scan(parts);
    release(is_in_call() ? call_begin_ : cursor_ - opening_.held_bytes(), parts);
    if (released_ - discarded_bytes_ > buffer_.size() / 2) {
      buffer_.erase(0, released_ - discarded_bytes_);
      discarded_bytes_ = released_;
    }
  }

  void finish(Ending ending, std::vector<ReplyPart>& parts) override {
    while (is_in_call()) {
      if (place_ == Place::kAfterBody && may_lack_closing(ending)) {
        accept_calls(parts);
      } else if (is_exact()) {
        break;  // all that the unfinished call holds is its own
      } else {
        abandon_calls();
        scan(parts);
      }
    }
    if (trailing_calls_.empty() || ending == Ending::kCut ||
        !without_trailing_space(between(calls_end_, cursor_)).empty()) {
      trailing_calls_.clear();
      return release(cursor_, parts);
    }
    std::ranges::move(trailing_calls_, std::back_inserter(parts));
  }

  [[nodiscard]] bool may_be_in_value() const override {
    return (place_ == Place::kInBody && (is_opened_ || scanner_->is_in_value())) ||
           broken_.has_opening_tag();
  }

 private:
  enum class Place { kInText, kInBody, kAfterBody, kAfterCall };

  // A call with an unclosed string swallows those after it, so a broken call is searched again for
  // opening tags. To keep the time linear, at most this many bytes are reread for each byte read.
  static constexpr size_t kMaxRereadings = 8;

  [[nodiscard]] size_t size() const { return discarded_bytes_ + buffer_.size(); }
  [[nodiscard]] std::string_view between(size_t begin, size_t end) const {
    return std::string_view(buffer_).substr(begin - discarded_bytes_, end - begin);
  }
  [[nodiscard]] bool is_in_call() const {
    return place_ == Place::kInBody || place_ == Place::kAfterBody;
  }

  [[nodiscard]] bool is_exact() const {
    return reading_ == Reading::kExact || reading_ == Reading::kExactOrUnopened;
  }
  [[nodiscard]] bool is_in_broken_value() const {
    return broken_.has_opening_tag() && broken_.is_in_value();
  }
  [[nodiscard]] bool may_lack_opening() const {
    if (reading_ != Reading::kRepairing && reading_ != Reading::kExactOrUnopened) return false;
    return cursor_ >= broken_end_ && !broken_.is_in_doubt();
  }
  // With neither tag, JSON or a Python list is a call only if it is the whole answer.
  [[nodiscard]] bool may_lack_closing(Ending ending) const {
    const bool has_inner_tags = form_.elements != nullptr || !form_.inner_tag.empty();
    return is_opened_ || (ending == Ending::kOwn && (has_inner_tags || call_begin_ == 0));
  }

  void scan(std::vector<ReplyPart>& parts) {
    while (cursor_ < size()) {
      const char c = buffer_[cursor_++ - discarded_bytes_];
      if (place_ == Place::kInBody) {
        continue_body(c, parts);
      } else if (place_ == Place::kAfterBody) {
        continue_closing(c, parts);
      } else if (place_ == Place::kAfterCall && is_reply_space(c)) {
        released_ = cursor_;
      } else {
        continue_text(c);
      }
    }
  }

  void continue_text(char c) {
    place_ = Place::kInText;
    const bool begins_line = is_line_blank_ && !is_reply_space(c);
    is_line_blank_ = c == '\n' || (is_line_blank_ && !begins_line);
    if (begins_line && may_lack_opening()) {
      --cursor_;
      is_quoted_ = code_.is_in_fence();
      return begin_calls(false);
    }
    watch(c);
    if (c == form_.tags.open[0]) is_quoted_ = code_.begins_span();
    if (!opening_.push(c)) return;
    if (is_in_broken_value()) {
      broken_.open();
    } else {
      begin_calls(true);
    }
    opening_ = TagSearch(form_.tags.open);
  }

  void watch(char c) {
    code_.push(c);
    if (!is_exact()) broken_.push(c);
  }

  void begin_calls(bool is_opened) {
    is_opened_ = is_opened;
    call_begin_ = cursor_ - opening_.held_bytes();
    body_begin_ = cursor_;
    calls_.clear();
    begin_body();
  }

  void begin_body() {
    scanner_ = form_.elements != nullptr ? make_element_scanner(tools_, *form_.elements)
                                         : form_.make_scanner(tools_);
    if (is_exact()) scanner_->read_exactly();
    place_ = Place::kInBody;
  }

  void continue_body(char c, std::vector<ReplyPart>& parts) {
    const CallScanner::Step step = scanner_->push(c);
    if (step == CallScanner::Step::kBroken) abandon_calls();
    if (step != CallScanner::Step::kDone) return;
    scanner_->move_calls_to(calls_);
    if (is_opened_ && form_.tags.close.empty()) return accept_calls(parts);
    body_end_ = cursor_;
    closing_ = ExpectedTag(form_.tags.close);
    place_ = Place::kAfterBody;
  }

  void continue_closing(char c, std::vector<ReplyPart>& parts) {
    if (closing_.push(c)) {
      if (closing_.has_begun() && closing_.is_complete()) accept_calls(parts);
    } else if (form_.is_group) {
      cursor_ = body_end_;
      begin_body();
    } else {
      abandon_calls();
    }
  }

  void accept_calls(std::vector<ReplyPart>& parts) {
    place_ = Place::kInText;
    is_line_blank_ = !is_quoted_ || is_exact();
    opening_ = TagSearch(form_.tags.open);
    if (is_quoted_) return;
    release(call_begin_, parts);
    calls_end_ = cursor_;
    // If these calls are part of a broken one's value, the rest of that one will follow them.
    const bool may_be_value = !is_exact() && (broken_.is_in_doubt() || body_begin_ < broken_end_);
    const bool is_trailing =
        reading_ == Reading::kTrailing || may_be_value || !trailing_calls_.empty();
    std::ranges::move(calls_, std::back_inserter(is_trailing ? trailing_calls_ : parts));
    if (is_trailing) return;
    released_ = cursor_;
    place_ = Place::kAfterCall;
  }

  void abandon_calls() {
    broken_end_ = std::max(broken_end_, cursor_);
    size_t again_bytes = cursor_ - body_begin_;
    // Calls without an opening tag never overlap, so only the others count towards the limit.
    if (is_opened_) {
      if (reread_bytes_ + again_bytes > kMaxRereadings * cursor_)
        again_bytes = std::min(again_bytes, form_.tags.open.size());
      reread_bytes_ += again_bytes;
    }
    if (is_opened_ || has_text(between(body_begin_, cursor_), form_.tags.open)) broken_.open();
    cursor_ -= again_bytes;
    for (const char c : between(body_begin_, cursor_)) watch(c);
    place_ = Place::kInText;
  }

  // All that comes before `end` is known to be text, unless it is calls that may yet be the last.
  void release(size_t end, std::vector<ReplyPart>& parts) {
    if (!trailing_calls_.empty() && end <= calls_end_) return;
    trailing_calls_.clear();
    add_piece(ReplyPart::Kind::kText, between(released_, end), parts);
    released_ = end;
  }

  std::span<const Tool> tools_;
  Reading reading_;
  const TaggedForm& form_;

  Place place_ = Place::kInText;
  TagSearch opening_{form_.tags.open};
  ExpectedTag closing_{form_.tags.close};
  std::unique_ptr<CallScanner> scanner_;
  bool is_opened_ = false;
  std::vector<ReplyPart> calls_;           // since the opening tag
  std::vector<ReplyPart> trailing_calls_;  // which only white space has followed so far

  bool is_line_blank_ = true;
  CodeWatch code_;
  BrokenCallWatch broken_{broken_call_tags(form_)};
  bool is_quoted_ = false;  // as code, so the calls are only being shown

  std::string buffer_;  // the answer, less its first `discarded_bytes_`
  // Offsets in the answer.
  size_t discarded_bytes_ = 0;
  size_t released_ = 0;
  size_t call_begin_ = 0;  // with the white space before the tag
  size_t body_begin_ = 0;
  size_t body_end_ = 0;
  size_t cursor_ = 0;
  size_t calls_end_ = 0;   // of the latest that were accepted
  size_t broken_end_ = 0;  // of the latest broken call, whose lines may be those of a value

  size_t reread_bytes_ = 0;
};

}  // namespace

std::unique_ptr<AnswerReader> make_tagged_reader(std::span<const Tool> tools, Reading reading,
                                                 const TaggedForm& form) {
  if (tools.empty()) return make_text_reader();
  return std::make_unique<TaggedAnswerReader>(tools, reading, form);
}

}  // namespace lockstep
