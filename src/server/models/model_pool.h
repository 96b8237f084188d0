// Loads models when they are asked for, and unloads them when they are idle or in the way.
//
// Requests for models that are not loaded wait in one queue. If the first needs the room of a busy
// model, that model's new requests join the queue too, so that it drains and nobody starves.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "server/models/catalog.h"
#include "server/models/memory_plan.h"
#include "server/models/models.h"

namespace lockstep::server {

class ModelPool final : public Models {
 public:
  // `notice` gets a line when a model comes or goes. The pool outlives every response.
  ModelPool(CatalogOptions catalog, size_t limit_bytes, std::shared_ptr<Metrics> metrics,
            std::function<void(std::string_view)> notice);

  ServedModel* sole() override { return nullptr; }
  std::vector<OfferPointer> offers() override { return catalog_.offers(); }
  OfferPointer find(const std::string& name) override;
  size_t context_tokens(const Offer& offer) override;
  http::Response use(const OfferPointer& offer, KeepAlive keep_alive, const http::Request& request,
                     Work work) override;
  void release(const Offer& offer) override;
  std::vector<LoadedModel> loaded() override;
  ModelTotals totals() override;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    std::unique_ptr<ServedModel> model;
    size_t bytes;
    size_t leases = 0;
    bool is_draining = false;
    Clock::time_point last_used = Clock::now();
    std::chrono::milliseconds keep_alive = kKeepForever;
  };
  class Lease;

  http::Response answer_or_wait(const std::shared_ptr<Lease>& lease, const http::Request& request,
                                const Work& work);
  Slot* slot_of(const Offer& offer);
  void run(const std::stop_token& stop);
  void serve_first_in_queue(Lock& lock, const std::stop_token& stop);
  bool serve_another(Lock& lock, std::vector<OfferPointer>& tried, const std::stop_token& stop);
  MemoryPlan plan(Lock& lock, const Offer& offer) const;
  [[nodiscard]] size_t free_bytes() const;
  Slot* choose_victim(size_t needed_bytes);
  void load(Lock& lock, const OfferPointer& offer, const MemoryPlan& plan,
            const std::stop_token& stop);
  void unload(Lock& lock, Slot& slot, std::string_view reason);
  void admit_waiting();
  void fail_waiting(Lock& lock, const Offer& offer);
  void signal();

  Catalog catalog_;
  const size_t limit_bytes_;
  const std::shared_ptr<Metrics> metrics_;
  const std::function<void(std::string_view)> notice_;
  const std::shared_ptr<Host> host_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool has_changed_ = false;
  std::list<Slot> slots_;
  std::list<Lease*> queue_;
  EngineStats counts_of_unloaded_;
  std::jthread loader_;  // last, so that it stops before the rest goes
};

}  // namespace lockstep::server
