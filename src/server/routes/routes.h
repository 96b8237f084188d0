// The routes that take a JSON body. Each throws for a request that it cannot answer.
#pragma once

#include "base/json_field.h"
#include "server/dispatcher.h"
#include "server/routes/prompt_limits.h"

namespace lockstep::server {

struct Call {
  Dispatcher& dispatcher;
  const http::Request& request;
  JsonField body;
  PromptLimits limits = {};
};

using Post = http::Response (*)(const Call& call);

// Reads the request's body within the limits for `use`, and gives it to `post`. Raises Cancelled
// soon after the request is abandoned.
http::Response call_route(Post post, PromptUse use, Dispatcher& dispatcher,
                          const http::Request& request);

// OpenAI's.
http::Response chat_completions(const Call& call);
http::Response completions(const Call& call);
http::Response responses(const Call& call);
// That route's reply to a prompt that was too long to read to its end.
http::Response fail_response(const Call& call, const ApiError& overflow);

// Anthropic's.
http::Response messages(const Call& call);
http::Response count_message_tokens(const Call& call);

// llama-server's.
http::Response infill(const Call& call);
http::Response apply_template(const Call& call);
http::Response tokenize_text(const Call& call);
http::Response detokenize_ids(const Call& call);

}  // namespace lockstep::server
