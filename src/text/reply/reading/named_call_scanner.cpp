#include "text/reply/reading/named_call_scanner.h"

#include <string>
#include <string_view>

#include "text/reply/literals/literal_scanner.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

class NamedCallScanner final : public CallScanner {
 public:
  NamedCallScanner(std::span<const Tool> tools, const NamedCallForm& form)
      : CallScanner(tools),
        form_(form),
        place_(form.before_name.empty() ? Place::kInName : Place::kBeforeName) {}

  Step push(char c) override {
    if (place_ == Place::kInArguments) return continue_arguments(c);
    if (place_ == Place::kInName) return continue_name(c);
    if (is_reply_space(c)) return Step::kMore;
    if (place_ == Place::kInId && token_.empty() && is_tool_name_byte(c)) return Step::kMore;
    token_ += c;
    switch (place_) {
      case Place::kBeforeName:
        return expect(form_.before_name, Place::kInName);
      case Place::kAfterName:
        if (form_.before_id.starts_with(token_)) return expect(form_.before_id, Place::kInId);
        return expect(form_.after_name, Place::kInArguments);
      case Place::kInId:
        return expect(form_.after_name, Place::kInArguments);
      case Place::kBeforeEnd:
        if (token_ == form_.after_arguments) return Step::kDone;
        return form_.after_arguments.starts_with(token_) ? Step::kMore : Step::kBroken;
      default:
        return Step::kBroken;
    }
  }

 private:
  enum class Place { kBeforeName, kInName, kAfterName, kInId, kInArguments, kBeforeEnd };

  Step move_to(Place place) {
    place_ = place;
    token_.clear();
    return Step::kMore;
  }

  Step expect(std::string_view marker, Place next) {
    if (token_ == marker) return move_to(next);
    return marker.starts_with(token_) ? Step::kMore : Step::kBroken;
  }

  Step continue_name(char c) {
    if (token_.empty() && is_reply_space(c)) return Step::kMore;
    if (is_tool_name_byte(c)) return begins_tool_name(token_ += c) ? Step::kMore : Step::kBroken;
    tool_ = find_tool(token_);
    if (tool_ == nullptr) return Step::kBroken;
    move_to(form_.after_name.empty() ? Place::kInArguments : Place::kAfterName);
    return push(c);
  }

  Step continue_arguments(char c) {
    const LiteralScanner::Step step = literal_.push(c);
    if (step == LiteralScanner::Step::kMore) return Step::kMore;
    if (step != LiteralScanner::Step::kDone) return Step::kBroken;
    Literal arguments = literal_.take();
    if (arguments.type != Literal::Type::kObject) return Step::kBroken;
    if (!add_call(*tool_, std::move(arguments))) return Step::kBroken;
    return form_.after_arguments.empty() ? Step::kDone : move_to(Place::kBeforeEnd);
  }

  const NamedCallForm& form_;
  Place place_;
  std::string token_;
  const Tool* tool_ = nullptr;
  LiteralScanner literal_{form_.dialect};
};

}  // namespace

std::unique_ptr<CallScanner> make_named_call_scanner(std::span<const Tool> tools,
                                                     const NamedCallForm& form) {
  return std::make_unique<NamedCallScanner>(tools, form);
}

}  // namespace lockstep
