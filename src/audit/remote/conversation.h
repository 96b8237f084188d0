// A saved conversation, as the requests that replay it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::audit {

inline constexpr size_t kMaxTurns = 100;

struct Turn {
  std::string fields;  // of a chat request, as a JSON object
  std::string tools;   // as a JSON list; empty if there are none
  bool is_sampled = false;
};

// From a chat request or a list of messages, with a turn for each of the assistant's messages and
// one at the end; or from JSON Lines, of messages or of requests that are each one turn.
std::vector<Turn> read_conversation(std::string_view text);

}  // namespace lockstep::audit
