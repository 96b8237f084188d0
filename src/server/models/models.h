// What the routes see of a server's models, whether it has one that stays or many that take turns.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "server/models/served_model.h"

namespace lockstep::server {

// How long a model stays loaded after a request. Nothing for the server's own setting.
using KeepAlive = std::optional<std::chrono::milliseconds>;
inline constexpr std::chrono::milliseconds kKeepForever = std::chrono::hours(24 * 365 * 100);

struct LoadedModel {
  OfferPointer offer;
  size_t bytes;  // that are set aside for it
  size_t context_tokens;
  std::string fingerprint;
  std::chrono::milliseconds time_left;  // if no other request comes
};

struct ModelTotals {
  EngineStats stats;
  EngineLimits limits;
};

// Any thread may call it.
class Models {
 public:
  using Work = std::function<http::Response(ServedModel&, const http::Request&)>;

  virtual ~Models() = default;

  // The model of a server that has only one, which answers to any name. Otherwise null.
  virtual ServedModel* sole() = 0;
  // These two may read folders, unless there is a sole model.
  virtual std::vector<OfferPointer> offers() = 0;
  // Raises 404 for a name that is not offered, and 400 for none if there is a choice.
  virtual OfferPointer find(const std::string& name) = 0;

  // The most in one request, as it is or would be once the model has loaded.
  virtual size_t context_tokens(const Offer& offer) = 0;

  // Gives the response that `work` makes, now or once the model has loaded. The model stays until
  // that response has ended.
  virtual http::Response use(const OfferPointer& offer, KeepAlive keep_alive,
                             const http::Request& request, Work work) = 0;
  // The model leaves as soon as no request is using it.
  virtual void release(const Offer& offer) = 0;

  virtual std::vector<LoadedModel> loaded() = 0;
  virtual ModelTotals totals() = 0;
};

class SoleModel final : public Models {
 public:
  explicit SoleModel(std::unique_ptr<ServedModel> model) : model_(std::move(model)) {}

  ServedModel* sole() override { return model_.get(); }
  std::vector<OfferPointer> offers() override { return {model_->offer()}; }
  OfferPointer find(const std::string& /*name*/) override { return model_->offer(); }
  size_t context_tokens(const Offer& /*offer*/) override { return model_->context_tokens(); }
  http::Response use(const OfferPointer& /*offer*/, KeepAlive /*keep_alive*/,
                     const http::Request& request, Work work) override {
    return work(*model_, request);
  }
  void release(const Offer& /*offer*/) override {}
  std::vector<LoadedModel> loaded() override {
    return {{model_->offer(), model_->offer()->facts.file_bytes + model_->stats().page_bytes,
             model_->context_tokens(), model_->fingerprint(), kKeepForever}};
  }
  ModelTotals totals() override { return {model_->stats(), model_->limits()}; }

 private:
  std::unique_ptr<ServedModel> model_;
};

}  // namespace lockstep::server
