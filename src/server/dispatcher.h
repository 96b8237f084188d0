// Submits requests to the engine while the queue has room, and keeps the metrics.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "engine/images/picture_cache.h"
#include "server/answer_writer.h"
#include "server/metrics.h"
#include "server/options.h"

namespace lockstep::server {

// What a client has asked for, in a form that is common to all the APIs.
struct Submission {
  std::vector<Request> prompts;  // all with the same settings
  size_t choices = 1;            // for each prompt
  bool has_negative_seed = false;
  bool is_stream = false;
  std::optional<ApiError> overflow = {};  // of a prompt that was too long to finish reading
};

// Both APIs sample at this unless they are told otherwise.
inline constexpr float kUsualTemperature = 1;

enum class Advice { kFixedSeed, kProviderTool, kProviderItem, kPrediction, kSamplers };

// Any thread may call it.
class Dispatcher {
 public:
  // `engine` outlives it. Only replies use `fingerprint`, which can take long to compute.
  Dispatcher(Engine& engine, ServiceOptions options, std::string fingerprint,
             std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>());

  [[nodiscard]] const Engine& engine() const { return engine_; }
  [[nodiscard]] const ServiceOptions& options() const { return options_; }
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] PictureCache& pictures() { return pictures_; }

  // A response whose source is the running request. Raises 400 if it could never run, and 429 if
  // the queue is full.
  http::Response start(Submission submission, std::unique_ptr<AnswerWriter> writer,
                       const http::Request& request);

  // Logs each `text` once. Clients can vary the texts, so there is a limit for each kind.
  void advise(Advice advice, std::string_view text);

 private:
  // The engine's thread writes here, perhaps after the dispatcher has gone.
  struct Counters {
    std::shared_ptr<Metrics> metrics;
    std::atomic<size_t> sequences = 0;
  };

  [[nodiscard]] std::optional<ApiError> overflow_of(const Submission& submission) const;
  void check(const Submission& submission) const;
  std::shared_ptr<Counters> reserve_slot();

  Engine& engine_;
  ServiceOptions options_;
  std::string fingerprint_;
  std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  PictureCache pictures_;
  std::mutex admission_mutex_;
  std::mutex advice_mutex_;
  std::map<Advice, std::set<std::string>> given_advice_;
};

}  // namespace lockstep::server
