// Reading an OpenAI-compatible server's replies, in the shapes that the common servers use.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::audit {

struct Alternative {
  std::string token;
  double logprob = 0;

  bool operator==(const Alternative&) const = default;
};

struct TokenRow {
  std::string token;
  // The likeliest first. Empty where a server gives none, as llama.cpp does for an accepted draft.
  std::vector<Alternative> top;
};

struct ToolCall {
  std::string name;
  std::string arguments;

  bool operator==(const ToolCall&) const = default;
};

struct Answer {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::vector<TokenRow> rows;
  std::string finish_reason;
  std::string fingerprint;
  std::optional<size_t> prompt_tokens;
  std::optional<size_t> output_tokens;
  std::optional<size_t> cached_tokens;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;

  [[nodiscard]] bool has_logprobs() const;
};

// Adds a whole reply, or one event of a stream, of either completions route. Raises kCorrupt if it
// is neither, and kNetwork if it reports an error.
void read_reply(std::string_view json, Answer& answer);
Answer read_whole_reply(std::string_view json);

// The first model in a reply of `/models`, or nothing.
std::string first_model_of(std::string_view json);

// What a failed request's body says, short and printable.
std::string error_message_of(std::string_view body);

}  // namespace lockstep::audit
