// Submits requests to the encoder while the queue has room, and writes their replies.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/json.h"
#include "lockstep/encoder.h"
#include "server/api_error.h"
#include "server/options.h"

namespace lockstep::server {

// A reply that is one long list and a few other members.
struct EncodedReply {
  std::string_view list_name;
  size_t items;
  size_t bytes;  // at most about so many, in all the items
  std::function<Json(const Encoded&, size_t index)> item;
  // If set, gives the other members, in place of those of OpenAI's API.
  std::function<Json(const Encoded&)> others = {};
  Dialect dialect = Dialect::kOpenAi;
};

// Any thread may call it.
class EncoderDispatcher {
 public:
  // `encoder` outlives it.
  EncoderDispatcher(Encoder& encoder, ServiceOptions options)
      : encoder_(encoder), options_(std::move(options)), fingerprint_(encoder.fingerprint()) {}

  [[nodiscard]] const Encoder& encoder() const { return encoder_; }
  [[nodiscard]] const ServiceOptions& options() const { return options_; }
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }

  // A response whose source is the running work. Raises 429 if the queue is full.
  http::Response start(std::vector<EncoderInput> inputs, const EncodeOptions& options,
                       EncodedReply reply, const http::Request& request);

 private:
  Encoder& encoder_;
  ServiceOptions options_;
  std::string fingerprint_;
  // The encoder's thread counts down, perhaps after the dispatcher has gone.
  std::shared_ptr<std::atomic<size_t>> requests_ = std::make_shared<std::atomic<size_t>>(0);
};

}  // namespace lockstep::server
