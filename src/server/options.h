// The server's settings, from the command line.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/sampling.h"
#include "text/tokenizer/fill_tokens.h"

namespace lockstep::server {

class Log;

inline constexpr size_t kMaxChoices = 128;  // for one prompt
inline constexpr size_t kMaxQueue = 65536;

struct ServiceOptions {
  std::string model_name;
  std::optional<std::string> api_key;
  std::vector<std::string> allowed_origins;  // as in "https://example.com", or "*"
  bool is_loopback = true;                   // whether only this machine can connect

  size_t parallel = 8;  // the engine's
  size_t queue = 256;   // sequences that may wait beyond those
  size_t reply_bytes = 128 << 20;

  // The defaults for requests that leave these out. Stop strings and tokens add to a request's.
  SamplingOptions sampling;
  StopOptions stop;
  std::string system;              // for a conversation that does not begin with a system message
  std::string template_variables;  // a JSON object, or empty
  std::optional<std::chrono::sys_seconds> date;
  bool is_minus_one_random = false;  // as a request's seed
  bool needs_every_image = false;    // so a bad one is refused wherever it is, and never left out
  // Whether the model is known to be meant for a chat template, even if it has none that runs here.
  bool needs_template = false;
  FillTokens fill_tokens;

  // For embeddings and reranking.
  bool truncates = false;  // unless a request says otherwise
  bool takes_token_ids = false;

  // If set, gets a line for each request; for polls and the page's files only if `is_verbose`.
  Log* log = nullptr;
  bool is_verbose = false;
  // If set, gets advice about what clients send, without any of their text.
  std::function<void(std::string_view)> advise;
};

}  // namespace lockstep::server
