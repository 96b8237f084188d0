// A loaded model, with what answers its requests.
#pragma once

#include <optional>

#include "server/dispatcher.h"
#include "server/encoder_dispatcher.h"
#include "server/models/offer.h"

namespace lockstep::server {

// Some encoders, such as Qwen3-Reranker, can generate too. They are served both ways, and the
// engine then reads its weights only when a request needs it.
class ServedModel {
 public:
  // Loads it with `options`, in place of the offer's own. `load.notice` must be set.
  ServedModel(OfferPointer offer, const EngineOptions& options, LoadOptions load,
              const std::shared_ptr<Metrics>& metrics);
  // Serves what its caller has loaded and keeps alive. One of the two may be null.
  ServedModel(Engine* engine, Encoder* encoder, const ServiceOptions& options,
              const std::shared_ptr<Metrics>& metrics);

  [[nodiscard]] const OfferPointer& offer() const { return offer_; }
  // Each is null if the model cannot do that.
  [[nodiscard]] Dispatcher* dispatcher() { return dispatcher_ ? &*dispatcher_ : nullptr; }
  [[nodiscard]] EncoderDispatcher* encoder_dispatcher() {
    return encoder_dispatcher_ ? &*encoder_dispatcher_ : nullptr;
  }

  [[nodiscard]] size_t context_tokens() const;
  [[nodiscard]] const std::string& fingerprint() const;
  // Empty if it has no chat template that can be used.
  [[nodiscard]] const std::string& template_source() const { return template_source_; }
  [[nodiscard]] EngineStats stats() const;
  [[nodiscard]] EngineLimits limits() const;
  void require_unchanged() const;

 private:
  OfferPointer offer_;
  std::string template_source_;
  std::optional<Engine> engine_;
  std::optional<Encoder> encoder_;
  std::optional<Dispatcher> dispatcher_;
  std::optional<EncoderDispatcher> encoder_dispatcher_;
};

}  // namespace lockstep::server
