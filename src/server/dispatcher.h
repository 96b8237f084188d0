// Lets requests into the engine, as far as the queue has room, and accounts for them.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "server/answer_writer.h"
#include "server/metrics.h"
#include "server/options.h"

namespace lockstep::server {

// What a client has asked for, in no API's terms.
struct Order {
  std::vector<Request> prompts;  // all with the same settings
  size_t choices = 1;            // for each
  bool has_negative_seed = false;
  bool is_stream = false;
};

// Any thread may call it.
class Dispatcher {
 public:
  // `engine` outlives it.
  Dispatcher(Engine& engine, ServiceOptions options);

  [[nodiscard]] const Engine& engine() const { return engine_; }
  [[nodiscard]] const ServiceOptions& options() const { return options_; }
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] Metrics& metrics() const { return ledger_->metrics; }

  // A response whose source is the running request. Raises 400 if it could never run, and 429 if
  // the queue is full.
  http::Response start(Order order, std::unique_ptr<AnswerWriter> writer,
                       const http::Request& request);

  void log_answer(const Totals& totals) const;
  // Unless it is the client's own fault.
  void log_failure(const ApiError& error) const;

 private:
  // The engine's thread writes here, perhaps after the dispatcher has gone.
  struct Ledger {
    Metrics metrics;
    std::atomic<size_t> sequences = 0;
  };

  void check(const Order& order) const;
  std::shared_ptr<Ledger> take_place();

  Engine& engine_;
  ServiceOptions options_;
  std::string fingerprint_;
  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::mutex admission_mutex_;
};

}  // namespace lockstep::server
