// Reads what lies between a call's tags, a byte at a time.
#pragma once

#include <algorithm>
#include <iterator>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/reply.h"
#include "text/reply/reading/argument_types.h"

namespace lockstep {

class CallScanner {
 public:
  enum class Step { kMore, kDone, kBroken };

  explicit CallScanner(std::span<const Tool> tools) : tools_(tools) {}
  virtual ~CallScanner() = default;

  // Call this only until it returns something other than kMore. An unknown tool gives kBroken.
  virtual Step push(char c) = 0;
  // Says that the text has no slips to look for.
  void read_exactly() { is_exact_ = true; }
  // Only scanners of bare values need to say.
  [[nodiscard]] virtual bool is_in_value() const { return false; }
  // After kDone there is at least one call.
  void move_calls_to(std::vector<ReplyPart>& parts) {
    std::ranges::move(calls_, std::back_inserter(parts));
  }

 protected:
  [[nodiscard]] bool is_exact() const { return is_exact_; }
  [[nodiscard]] std::span<const Tool> tools() const { return tools_; }

  [[nodiscard]] const Tool* find_tool(std::string_view name) const {
    const auto found = std::ranges::find(tools_, name, &Tool::name);
    return found == tools_.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool begins_tool_name(std::string_view text) const {
    return std::ranges::any_of(tools_,
                               [&](const Tool& tool) { return tool.name.starts_with(text); });
  }

  // Gives the arguments the types that the tool asks for. False if a key is repeated, since a
  // client would silently lose one of its values.
  [[nodiscard]] bool add_call(const Tool& tool, Literal arguments) {
    convert_arguments(tool, arguments);
    if (repeats_a_key(arguments)) return false;
    calls_.push_back({ReplyPart::Kind::kCall, to_json_text(arguments), tool.name});
    return true;
  }

  void take_calls_of(CallScanner& other) { other.move_calls_to(calls_); }

 private:
  std::span<const Tool> tools_;
  std::vector<ReplyPart> calls_;
  bool is_exact_ = false;
};

// Reads {"name": f, "arguments": {...}}, which several syntaxes use. `tools` must outlive it.
std::unique_ptr<CallScanner> make_json_call_scanner(std::span<const Tool> tools);
// Reads a JSON list of such calls, or one alone. Each may have an "id", which is not kept.
std::unique_ptr<CallScanner> make_json_list_scanner(std::span<const Tool> tools);

}  // namespace lockstep
