// Calls of the form <|tool_call|>[{"name": f, "arguments": {...}}], as Granite 3 writes them.
#include <string>
#include <utility>
#include <vector>

#include "text/reply/call_syntax.h"
#include "text/reply/reading/tagged_reader.h"
#include "text/reply/reading/tags.h"
#include "text/reply/syntaxes/json_list.h"

namespace lockstep {
namespace {

constexpr TaggedForm kGraniteForm = {{"<|tool_call|>", ""}, make_json_list_scanner};

// After reasoning, Granite puts its answer between <response> tags, which are not part of it.
class ResponseReader final : public AnswerReader {
 public:
  explicit ResponseReader(std::unique_ptr<AnswerReader> answer) : answer_(std::move(answer)) {}

  void push(std::string_view text, std::vector<ReplyPart>& parts) override {
    for (const char c : text) {
      held_ += c;
      if (place_ == Place::kStart && !opening_.push(c)) {
        place_ = Place::kOutside;
      } else if (place_ == Place::kStart && opening_.is_complete()) {
        held_.clear();
        place_ = Place::kInside;
      } else if (place_ == Place::kInside && closing_.push(c)) {
        held_.resize(held_.size() - closing_.held_bytes());
        place_ = Place::kOutside;
      }
    }
    if (place_ == Place::kStart) return;
    const size_t count = held_.size() - (place_ == Place::kInside ? closing_.held_bytes() : 0);
    answer_->push(std::string_view(held_).substr(0, count), parts);
    if (count > 0) held_.erase(0, count);
  }

  void finish(Ending ending, std::vector<ReplyPart>& parts) override {
    answer_->push(std::exchange(held_, {}), parts);
    answer_->finish(ending, parts);
  }

 private:
  enum class Place { kStart, kInside, kOutside };

  std::unique_ptr<AnswerReader> answer_;
  Place place_ = Place::kStart;
  ExpectedTag opening_{"<response>"};
  TagSearch closing_{"</response>"};
  std::string held_;
};

std::unique_ptr<AnswerReader> make_granite_reader(std::span<const Tool> tools, Reading reading) {
  std::unique_ptr<AnswerReader> reader = make_tagged_reader(tools, reading, kGraniteForm);
  if (reading == Reading::kTrailing) return reader;
  return std::make_unique<ResponseReader>(std::move(reader));
}

bool implies_granite(std::string_view source, std::string_view /*prompt*/) {
  return has_text(source, kGraniteForm.tags.open);
}

CallSyntax make_granite_syntax() {
  CallSyntax syntax = make_json_list_syntax<kGraniteForm>("granite", "<|tool_call|>[", "]");
  syntax.make_reader = make_granite_reader;
  syntax.is_implied = implies_granite;
  return syntax;
}

}  // namespace

const CallSyntax& granite_syntax() {
  static const CallSyntax syntax = make_granite_syntax();
  return syntax;
}

}  // namespace lockstep
