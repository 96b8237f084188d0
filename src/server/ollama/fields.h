// The fields that several of Ollama's routes read or write.
#pragma once

#include <chrono>
#include <string>

#include "base/json_field.h"
#include "server/models/models.h"

namespace lockstep::server::ollama {

// Seconds, or a duration such as "5m" or "1h30m". Any that is negative means for ever.
KeepAlive read_keep_alive(const JsonField& given);

// A body in the form that the other routes read, with the request's `options`, `think` and
// `stream`. Options about hardware are among those that nothing reads.
JsonField settings_of(const JsonField& body, const SamplingOptions& defaults);

// The name in `model`, or in the older `name`.
std::string model_name_in(const JsonField& body);

std::string timestamp(std::chrono::system_clock::time_point time);
inline uint64_t nanoseconds(double seconds) { return static_cast<uint64_t>(seconds * 1e9); }

}  // namespace lockstep::server::ollama
