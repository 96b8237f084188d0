// Reads a call of the form {"name": f, "arguments": {...}}, and lists of them.
#include <array>
#include <optional>

#include "text/reply/literals/literal_scanner.h"
#include "text/reply/reading/call_scanner.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

class JsonCallScanner final : public CallScanner {
 public:
  JsonCallScanner(std::span<const Tool> tools, bool may_have_id)
      : CallScanner(tools), may_have_id_(may_have_id) {}

  Step push(char c) override {
    if (place_ == Place::kInKey || place_ == Place::kInValue) return continue_literal(c);
    if (is_reply_space(c)) return Step::kMore;
    if (place_ == Place::kAfterValue && c == '}') return close();
    if (c != (place_ == Place::kStart ? '{' : place_ == Place::kAfterKey ? ':' : ',')) {
      return Step::kBroken;
    }
    place_ = place_ == Place::kAfterKey ? Place::kInValue : Place::kInKey;
    return Step::kMore;
  }

 private:
  enum class Place { kStart, kInKey, kAfterKey, kInValue, kAfterValue };

  // Any other key breaks the call, since its value would be lost. Llama 3 sometimes writes "type":
  // "function".
  static constexpr std::array<std::string_view, 4> kKeys = {"name", "arguments", "parameters",
                                                            "type"};

  Step continue_literal(char c) {
    const LiteralScanner::Step step = literal_.push(c);
    if (step == LiteralScanner::Step::kMore) return is_possible() ? Step::kMore : Step::kBroken;
    if (step == LiteralScanner::Step::kBroken) return Step::kBroken;
    const bool is_key = place_ == Place::kInKey;
    if (!(is_key ? accept_key(literal_.take()) : accept_value(literal_.take()))) {
      return Step::kBroken;
    }
    place_ = is_key ? Place::kAfterKey : Place::kAfterValue;
    return step == LiteralScanner::Step::kDone ? Step::kMore : push(c);
  }

  [[nodiscard]] bool is_possible() const {
    const auto may_become = [&](std::string_view text) { return literal_.may_become(text); };
    if (place_ == Place::kInKey)
      return std::ranges::any_of(kKeys, may_become) || (may_have_id_ && may_become("id"));
    if (key_ == "name") return std::ranges::any_of(tools(), may_become, &Tool::name);
    return key_ != "type" || may_become("function");
  }

  bool accept_key(Literal key) {
    key_ = std::move(key.text);
    if (key_ == "name") return tool_ == nullptr;
    if (key_ == "id") return may_have_id_;
    return key_ == "type" || ((key_ == "arguments" || key_ == "parameters") && !arguments_);
  }

  bool accept_value(Literal value) {
    if (key_ == "type") return value.text == "function";
    if (key_ == "id") return value.items.empty();
    if (key_ == "name") {
      tool_ = find_tool(value.text);
      return tool_ != nullptr;
    }
    if (value.type == Literal::Type::kString && !value.text.empty()) {
      arguments_ = read_literal(value.text, Dialect::kLooseJson);
    } else if (value.type == Literal::Type::kString || value.type == Literal::Type::kNull) {
      arguments_ = Literal::object();
    } else {
      arguments_ = std::move(value);
    }
    return arguments_ && arguments_->type == Literal::Type::kObject;
  }

  Step close() {
    if (tool_ == nullptr) return Step::kBroken;
    Literal arguments = std::move(arguments_).value_or(Literal::object());
    return add_call(*tool_, std::move(arguments)) ? Step::kDone : Step::kBroken;
  }

  bool may_have_id_;
  Place place_ = Place::kStart;
  LiteralScanner literal_{Dialect::kLooseJson};
  std::string key_;
  const Tool* tool_ = nullptr;
  std::optional<Literal> arguments_;
};

class JsonListScanner final : public CallScanner {
 public:
  using CallScanner::CallScanner;

  Step push(char c) override {
    if (call_) return continue_call(*call_, c);
    if (is_reply_space(c)) return Step::kMore;
    if (is_list_ && c == ']') return Step::kDone;
    if (is_list_ && c != ',') return Step::kBroken;
    is_list_ = is_list_ || c == '[';
    JsonCallScanner& call = call_.emplace(tools(), true);
    return is_list_ ? Step::kMore : continue_call(call, c);
  }

 private:
  Step continue_call(JsonCallScanner& call, char c) {
    const Step step = call.push(c);
    if (step != Step::kDone) return step;
    take_calls_of(call);
    call_.reset();
    return is_list_ ? Step::kMore : Step::kDone;
  }

  bool is_list_ = false;
  std::optional<JsonCallScanner> call_;
};

}  // namespace

std::unique_ptr<CallScanner> make_json_call_scanner(std::span<const Tool> tools) {
  return std::make_unique<JsonCallScanner>(tools, false);
}

std::unique_ptr<CallScanner> make_json_list_scanner(std::span<const Tool> tools) {
  return std::make_unique<JsonListScanner>(tools);
}

}  // namespace lockstep
