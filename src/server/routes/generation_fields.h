// The fields that every generating route reads alike: sampling, stopping, the salt and the stream.
#pragma once

#include "server/routes/routes.h"

namespace lockstep::server {

// Reads the body's sampling, stopping and salt, with the given defaults. The prompt is empty.
Request read_settings(const JsonField& body, const JsonField& length,
                      const SamplingOptions& sampling, const StopOptions& stop);

// Gives each of `prompts` the settings in the body, and the server's where it has none. `length` is
// the API's own field for the most tokens. A prompt keeps any stop tokens that it has. Refuses
// fields that other servers act on and this one does not.
Submission make_submission(const Call& call, std::vector<Request> prompts, const JsonField& length,
                           std::optional<size_t> usual_length = std::nullopt);
// The same, for an API whose reply cannot hold several choices.
Submission make_single_submission(const Call& call, Request prompt, const JsonField& length);

// For a route that deals with a field which the others refuse.
JsonField without_member(const JsonField& body, const std::string& name);

// Sets the answer's schema, and relaxes it unless the format is `strict`.
void read_format(const JsonField& format, ReplyOptions& reply);

}  // namespace lockstep::server
