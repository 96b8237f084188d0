// Checks each request, and takes it to its route and its model.
#pragma once

#include <atomic>
#include <optional>

#include "server/http/exchange.h"
#include "server/models/downloads.h"
#include "server/models/models.h"

namespace lockstep::server {

struct Route;

class Service : public http::Handler {
 public:
  explicit Service(ServiceOptions options) : options_(std::move(options)) {}

  // The models' dispatchers count in it.
  [[nodiscard]] const std::shared_ptr<Metrics>& metrics() const { return metrics_; }

  // Until one of these has returned, every route answers 503.
  void open(std::unique_ptr<Models> models, bool allows_pulls = false);
  // One of the two may be null, and they outlive the service.
  void open(Engine* engine, Encoder* encoder);
  void open(Engine& engine) { open(&engine, nullptr); }

  std::optional<http::Response> screen(const http::Request& head) override;
  [[nodiscard]] bool is_brief(const http::Request& head) const override;
  http::Response answer(const http::Request& request) override;
  http::Response refuse(const http::Request& head, const http::Refusal& refusal) override;
  void record(const http::Request& head, int status, const http::LogFields& fields) override;

 private:
  [[nodiscard]] std::optional<http::Response> answer_at_once(const http::Request& head) const;
  [[nodiscard]] http::Response answer_own_route(const Route& route,
                                                const http::Request& head) const;
  [[nodiscard]] http::Response answer_with_model(const Route& route,
                                                 const http::Request& request) const;
  [[nodiscard]] http::Response guarded(const http::Request& request,
                                       FunctionRef<http::Response()> answer) const;
  [[nodiscard]] http::Response failure(const http::Request& head, const ApiError& error) const;
  [[nodiscard]] http::Response with_common_headers(const http::Request& head,
                                                   http::Response response) const;

  ServiceOptions options_;
  std::shared_ptr<Metrics> metrics_ = std::make_shared<Metrics>();
  std::atomic<bool> is_open_ = false;  // only then may other threads read the members below
  std::unique_ptr<Models> models_;
  std::unique_ptr<Downloads> downloads_;
};

}  // namespace lockstep::server
