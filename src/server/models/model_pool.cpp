#include "server/models/model_pool.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/message_text.h"
#include "base/platform/stack.h"
#include "base/platform/system.h"
#include "engine/host/host.h"

namespace lockstep::server {
namespace {

// Models that are given the same number of threads take turns on them, and do not each get so many.
class SharingHost final : public Host {
 public:
  std::shared_ptr<ThreadPool> threads(std::optional<size_t> count) override {
    const std::lock_guard lock(pools_mutex_);
    std::shared_ptr<ThreadPool>& pool = pools_by_count_[count];
    if (pool == nullptr) pool = Host::threads(count);
    return pool;
  }

 private:
  std::mutex pools_mutex_;
  std::map<std::optional<size_t>, std::shared_ptr<ThreadPool>> pools_by_count_;
};

// Keeps a lease for as long as a response is being made.
class LeasedSource final : public http::Source {
 public:
  LeasedSource(std::shared_ptr<void> lease, std::unique_ptr<http::Source> source)
      : lease_(std::move(lease)), source_(std::move(source)) {}

  bool pull(http::Response& response) override { return source_->pull(response); }
  void keep_alive(http::Response& response) override { source_->keep_alive(response); }

 private:
  std::shared_ptr<void> lease_;  // first, so that it goes last
  std::unique_ptr<http::Source> source_;
};

std::string names_of(const std::vector<OfferPointer>& offers) {
  constexpr size_t kMostNames = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(offers.size(), kMostNames); ++i) names.push_back(offers[i]->name);
  if (offers.size() > kMostNames) names.emplace_back("and others that /v1/models lists");
  return offers.empty() ? "none; `lockstep pull` downloads one" : list_text(names);
}

[[noreturn]] void refuse_for_failed_load(const Offer& offer, const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    // Where the server keeps its files is for its log, and not for clients.
    std::string reason = error.what();
    if (const size_t at = reason.find(offer.path); at != reason.npos)
      reason.replace(at, offer.path.size(), offer.name);
    throw ApiError(error.kind() == ErrorKind::kSystem ? 503 : 500,
                   fmt::format("{} cannot be loaded: {}", offer.name, reason), "model_not_loaded");
  }
}

}  // namespace

// A request's place in the queue, and then its hold on a model. The pool's mutex guards it.
class ModelPool::Lease {
 public:
  Lease(ModelPool& pool, OfferPointer wanted, KeepAlive keep, std::function<void()> waker)
      : offer(std::move(wanted)), keep_alive(keep), wake(std::move(waker)), pool_(pool) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    const std::lock_guard lock(pool_.mutex_);
    if (slot != nullptr) {
      --slot->leases;
      slot->last_used = Clock::now();
    } else {
      pool_.queue_.remove(this);
    }
    pool_.signal();
  }

  void take(Slot& granted) {
    slot = &granted;
    ++granted.leases;
    if (keep_alive) granted.keep_alive = *keep_alive;
  }

  const OfferPointer offer;
  const KeepAlive keep_alive;
  const std::function<void()> wake;
  Slot* slot = nullptr;
  std::exception_ptr failure;

 private:
  ModelPool& pool_;
};

ModelPool::ModelPool(CatalogOptions catalog, size_t limit_bytes, std::shared_ptr<Metrics> metrics,
                     std::function<void(std::string_view)> notice)
    : catalog_(std::move(catalog)),
      limit_bytes_(limit_bytes),
      metrics_(std::move(metrics)),
      notice_(std::move(notice)),
      host_(std::make_shared<SharingHost>()),
      loader_([this](const std::stop_token& stop) { run_with_large_stack([&] { run(stop); }); }) {}

OfferPointer ModelPool::find(const std::string& name) {
  if (OfferPointer offer = name.empty() ? nullptr : catalog_.find(name)) return offer;
  const std::vector<OfferPointer> all = offers();
  if (name.empty() && all.size() == 1) return all[0];
  if (name.empty()) {
    throw ApiError(400, "expected the name of a model in `model`; this server has " + names_of(all),
                   "missing_required_parameter", "model");
  }
  // Ollama's clients look for these first words.
  throw ApiError(
      404, fmt::format("model {} not found; this server has {}", excerpt(name), names_of(all)),
      "model_not_found", "model");
}

// One that cannot be loaded at all says so when it is used.
size_t ModelPool::context_tokens(const Offer& offer) {
  try {
    return plan_memory(offer, limit_bytes_).context_tokens;
  } catch (const Error&) {
    return offer.facts.context_tokens;
  }
}

http::Response ModelPool::use(const OfferPointer& offer, KeepAlive keep_alive,
                              const http::Request& request, Work work) {
  const auto lease = std::make_shared<Lease>(*this, offer, keep_alive, request.wake);
  {
    const std::lock_guard lock(mutex_);
    if (Slot* slot = slot_of(*offer); slot != nullptr && !slot->is_draining) {
      lease->take(*slot);
    } else {
      const auto is_for_it = [&](const Lease* other) {
        return is_same_model(*other->offer, *offer);
      };
      const size_t room = offer->settings.engine.parallel + offer->settings.service.queue;
      if (std::cmp_greater_equal(std::ranges::count_if(queue_, is_for_it), room)) {
        throw ApiError(
            429,
            fmt::format("{} requests are waiting for this model to load; try again shortly", room),
            "queue_full");
      }
      queue_.push_back(lease.get());
      signal();
    }
  }
  return answer_or_wait(lease, request, work);
}

http::Response ModelPool::answer_or_wait(const std::shared_ptr<Lease>& lease,
                                         const http::Request& request, const Work& work) {
  Lock lock(mutex_);
  const Slot* slot = lease->slot;
  const std::exception_ptr failure = lease->failure;
  lock.unlock();
  if (failure) refuse_for_failed_load(*lease->offer, failure);
  if (slot == nullptr) {
    return {.later = [this, lease, work](const http::Request& same) {
      return answer_or_wait(lease, same, work);
    }};
  }
  http::Response response = work(*slot->model, request);
  if (response.source)
    response.source = std::make_unique<LeasedSource>(lease, std::move(response.source));
  return response;
}

void ModelPool::release(const Offer& offer) {
  const std::lock_guard lock(mutex_);
  if (Slot* slot = slot_of(offer)) slot->keep_alive = {};
  signal();
}

// One whose time is up has left, as far as clients can tell.
std::vector<LoadedModel> ModelPool::loaded() {
  const std::lock_guard lock(mutex_);
  std::vector<LoadedModel> models;
  for (const Slot& slot : slots_) {
    const auto idle = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - slot.last_used);
    if (slot.leases == 0 && idle >= slot.keep_alive) continue;
    models.push_back({slot.model->offer(), slot.bytes, slot.model->context_tokens(),
                      slot.model->fingerprint(),
                      slot.leases > 0 ? slot.keep_alive : slot.keep_alive - idle});
  }
  return models;
}

ModelTotals ModelPool::totals() {
  const std::lock_guard lock(mutex_);
  ModelTotals totals = {counts_of_unloaded_};
  totals.stats.waiting = queue_.size();
  for (const Slot& slot : slots_) {
    add_stats(totals.stats, slot.model->stats());
    totals.limits.cache_bytes += slot.model->limits().cache_bytes;
    totals.limits.snapshot_bytes += slot.model->limits().snapshot_bytes;
  }
  return totals;
}

ModelPool::Slot* ModelPool::slot_of(const Offer& offer) {
  for (Slot& slot : slots_) {
    if (is_same_model(*slot.model->offer(), offer)) return &slot;
  }
  return nullptr;
}

void ModelPool::signal() {
  has_changed_ = true;
  changed_.notify_one();
}

// The loader's thread. Only it adds and removes slots.
void ModelPool::run(const std::stop_token& stop) {
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    has_changed_ = false;
    const auto expiry = [](const Slot& slot) {
      return (slot.leases > 0 ? Clock::now() + kKeepForever : slot.last_used + slot.keep_alive);
    };
    const auto next = std::ranges::min_element(slots_, {}, expiry);
    if (next != slots_.end() && expiry(*next) <= Clock::now()) {
      unload(lock, *next, "it was idle");
    } else if (!queue_.empty()) {
      serve_first_in_queue(lock, stop);
    } else {
      const auto until = next != slots_.end() ? expiry(*next) : Clock::now() + kKeepForever;
      changed_.wait_until(lock, stop, until, [&] { return has_changed_; });
    }
  }
}

// Returns once its model has loaded or failed, or nobody waits for that any more.
void ModelPool::serve_first_in_queue(Lock& lock, const std::stop_token& stop) {
  const OfferPointer offer = queue_.front()->offer;
  const auto is_for_it = [&](const Lease* lease) { return is_same_model(*lease->offer, *offer); };
  std::vector<OfferPointer> tried;
  try {
    tried.push_back(offer);
    const MemoryPlan own = plan(lock, *offer);
    while (!stop.stop_requested() && std::ranges::any_of(queue_, is_for_it)) {
      has_changed_ = false;
      Slot* victim = choose_victim(own.bytes);
      if (victim == nullptr) {
        load(lock, offer, own, stop);
        break;
      }
      if (victim->leases == 0) {
        unload(lock, *victim, "its memory is needed");
      } else if (!serve_another(lock, tried, stop)) {
        changed_.wait(lock, stop, [&] { return has_changed_; });
      }
    }
  } catch (...) {
    fail_waiting(lock, *offer);
  }
  for (Slot& slot : slots_) slot.is_draining = false;
  admit_waiting();
}

// While a busy model drains, one that fits beside it need not wait. Each gets one such chance, so
// they cannot keep the first in the queue waiting for ever. Returns false if all have had theirs.
bool ModelPool::serve_another(Lock& lock, std::vector<OfferPointer>& tried,
                              const std::stop_token& stop) {
  const auto next = std::ranges::find_if(queue_, [&](const Lease* lease) {
    const auto is_it = [&](const OfferPointer& offer) {
      return is_same_model(*offer, *lease->offer);
    };
    return slot_of(*lease->offer) == nullptr && std::ranges::none_of(tried, is_it);
  });
  if (next == queue_.end()) return false;
  const OfferPointer offer = tried.emplace_back((*next)->offer);
  try {
    if (const MemoryPlan own = plan(lock, *offer); own.bytes <= free_bytes())
      load(lock, offer, own, stop);
  } catch (...) {
    fail_waiting(lock, *offer);
  }
  admit_waiting();
  return true;
}

MemoryPlan ModelPool::plan(Lock& lock, const Offer& offer) const {
  lock.unlock();
  MemoryPlan own = plan_memory(offer, limit_bytes_);
  lock.lock();
  return own;
}

size_t ModelPool::free_bytes() const {
  size_t bytes = limit_bytes_;
  for (const Slot& slot : slots_) bytes -= slot.bytes;
  return bytes;
}

// Idle models go before busy ones, and the least recently used first. Null if there is room. A busy
// one stays the choice while it drains, unless another falls idle.
ModelPool::Slot* ModelPool::choose_victim(size_t needed_bytes) {
  if (needed_bytes <= free_bytes()) return nullptr;
  Slot& victim = *std::ranges::min_element(slots_, {}, [](const Slot& slot) {
    return std::tuple(slot.leases > 0, !slot.is_draining, slot.last_used);
  });
  victim.is_draining = true;
  return &victim;
}

void ModelPool::load(Lock& lock, const OfferPointer& offer, const MemoryPlan& plan,
                     const std::stop_token& stop) {
  lock.unlock();
  const Stopwatch stopwatch;
  const auto tell = [notice = notice_, name = printable(offer->name)](std::string_view text) {
    notice(fmt::format("{}: {}", name, text));
  };
  const auto end_if_stopped = [stop](const Progress& /*progress*/) {
    if (stop.stop_requested()) throw Cancelled();
  };
  std::list<Slot> added;
  try {
    const LoadOptions options = {.progress = end_if_stopped, .notice = tell, .host = host_};
    added.push_back(
        {std::make_unique<ServedModel>(offer, plan.engine, options, metrics_), plan.bytes});
  } catch (const Error& error) {
    tell(fmt::format("cannot be loaded: {}", error.what()));
    throw;
  }
  tell(fmt::format("loaded in {:.1f} s, with up to {} for a context of {} tokens",
                   stopwatch.seconds(), format_bytes(plan.bytes),
                   added.front().model->context_tokens()));
  lock.lock();
  for (Slot& slot : slots_) {
    if (slot.model->offer()->name == offer->name) slot.keep_alive = {};  // its files were replaced
  }
  added.front().keep_alive = offer->settings.idle_time.value_or(kKeepForever);
  slots_.splice(slots_.end(), added);
}

// Ending an engine waits for its step and its stores, so that happens outside the lock.
void ModelPool::unload(Lock& lock, Slot& slot, std::string_view reason) {
  const OfferPointer offer = slot.model->offer();
  add_counters(counts_of_unloaded_, slot.model->stats());
  std::unique_ptr<ServedModel> model = std::move(slot.model);
  slots_.remove_if([&](const Slot& each) { return &each == &slot; });
  lock.unlock();
  model.reset();
  return_free_pages();
  try {
    notice_(fmt::format("{}: unloaded, since {}", printable(offer->name), reason));
  } catch (const std::bad_alloc&) {
    // Only the line is lost.
  }
  lock.lock();
}

// For a handler of the exception, which may have left the lock open.
void ModelPool::fail_waiting(Lock& lock, const Offer& offer) {
  if (!lock.owns_lock()) lock.lock();
  queue_.remove_if([&](Lease* lease) {
    if (!is_same_model(*lease->offer, offer)) return false;
    lease->failure = std::current_exception();
    if (lease->wake) lease->wake();
    return true;
  });
}

void ModelPool::admit_waiting() {
  queue_.remove_if([&](Lease* lease) {
    Slot* slot = slot_of(*lease->offer);
    if (slot == nullptr || slot->is_draining) return false;
    lease->take(*slot);
    if (lease->wake) lease->wake();
    return true;
  });
}

}  // namespace lockstep::server
