#include "engine/archive/archive.h"

#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"
#include "state/store/entry.h"
#include "state/store/folder_store.h"
#include "state/store/redis_store.h"

namespace lockstep {
namespace {

constexpr size_t kMaxWaitingWrites = 1024;
constexpr double kRetrySeconds = 5;         // before a store that has failed is used again
constexpr double kForgetSeconds = 60;       // after which a slow store gets another chance
constexpr double kNegligibleSeconds = 0.1;  // a fetch this short is always worthwhile
constexpr double kClosingSeconds = 60;      // after which no further write begins

std::vector<std::unique_ptr<Store>> stores_of(const EngineOptions& options) {
  std::vector<std::unique_ptr<Store>> stores;
  if (options.cache_folder) {
    stores.push_back(std::make_unique<FolderStore>(std::filesystem::absolute(*options.cache_folder),
                                                   options.cache_folder_bytes));
  }
  if (options.cache_url) {
    RedisAddress address = parse_redis_url(*options.cache_url);
    const char* password = std::getenv("LOCKSTEP_CACHE_PASSWORD");
    if (address.password.empty() && password != nullptr) address.password = password;
    stores.push_back(
        make_redis_store(std::move(address), options.cache_timeout, options.cache_expiry));
  }
  return stores;
}

// A key that outlives its request.
struct OwnedKey {
  explicit OwnedKey(CacheKey key) : salt(key.salt), tokens(key.tokens.begin(), key.tokens.end()) {
    if (key.media != nullptr) media = *key.media;
  }
  [[nodiscard]] CacheKey view() const { return {salt, tokens, media ? &*media : nullptr}; }

  std::string salt;
  std::vector<TokenId> tokens;
  std::optional<PromptMedia> media;
};

}  // namespace

void validate_stores(const EngineOptions& options) {
  if (options.cache_folder == "") fail(ErrorKind::kInvalidArgument, "--cache-dir is empty");
  if (options.cache_timeout.count() <= 0 || options.cache_expiry.count() <= 0)
    fail(ErrorKind::kInvalidArgument, "--cache-timeout and --cache-expiry should be above 0");
  if (options.has_stores() && !options.prefix_cache) {
    fail(ErrorKind::kInvalidArgument,
         "--cache-dir and --cache-url need the prefix cache; leave out --no-prefix-cache");
  }
  if (options.cache_url) parse_redis_url(*options.cache_url);
}

Archive::Archive(const EngineOptions& options, TransferSetting setting)
    : setting_(std::move(setting)) {
  for (std::vector<Connection>* connections : {&readers_, &writers_}) {
    for (std::unique_ptr<Store>& store : stores_of(options))
      connections->push_back({std::move(store)});
  }
}

Archive::~Archive() { closed_at_ = age_.seconds(); }

void Archive::fetch(RequestId id, CacheKey key, Position cached, Position limit,
                    std::function<bool()> is_wanted, std::function<void()> on_end) {
  auto task = [=, this, owned = OwnedKey(key), is_wanted = std::move(is_wanted),
               on_end = std::move(on_end)] {
    Position reached = cached;
    for (Connection& connection : readers_) {
      if (closed_at_ > 0 || !is_wanted() || reached + kLeastAwaitedTokens > limit) break;
      if (!beats_computing(connection, 0, limit.index - reached.index)) continue;
      attempt(connection, "read from",
              [&] { reached = fetch_from(connection, owned.view(), reached, limit, is_wanted); });
    }
    on_end();
  };
  reading_.add(static_cast<uint64_t>(id), std::move(task));
}

Position Archive::fetch_from(Connection& connection, CacheKey key, Position cached, Position limit,
                             const std::function<bool()>& is_wanted) {
  if (connection.since_timed.seconds() > kForgetSeconds) connection.seconds_per_byte = 0;
  double quickest = std::numeric_limits<double>::infinity();
  const auto on_query = [&](double seconds) {
    connection.query_seconds = quickest = std::min(quickest, seconds);
    if (connection.seconds_per_byte == 0) connection.since_timed = {};
  };
  const auto on_read = [&](size_t bytes, double seconds) {
    // A small, quick read measures only the latency, and not the bandwidth.
    if (bytes == 0 || (bytes < (1 << 20) && seconds < 0.5)) return;
    connection.seconds_per_byte =
        std::max(0.0, seconds - connection.query_seconds) / static_cast<double>(bytes);
    connection.since_timed = {};
  };
  const auto is_worthwhile = [&](size_t bytes, size_t tokens) {
    return closed_at_ == 0 && is_wanted() && beats_computing(connection, bytes, tokens);
  };
  const size_t bad_before = setting_.counts.bad_entries;
  cached = fetch_state(setting_, *connection.store, key, cached, limit,
                       {is_worthwhile, on_read, on_query});
  if (setting_.counts.bad_entries > bad_before) {
    warn_once("damage", fmt::format("damaged state in {} was dropped, and is computed again",
                                    connection.store->name()));
  }
  return cached;
}

void Archive::keep(RequestId id, CacheKey key) {
  write_later(static_cast<uint64_t>(id), [this, owned = OwnedKey(key)](Store& store) {
    keep_state(setting_, store, owned.view());
  });
}

// A queue runs a task again if memory runs out, but the rows may be given only once.
void Archive::fetch_rows(const Digest& key, size_t floats, std::function<void(TowerRows)> on_rows,
                         std::function<void()> on_end) {
  auto task = [=, this, name = name_of_rows(setting_.model_tag, key), on_rows = std::move(on_rows),
               on_end = std::move(on_end), is_given = std::make_shared<bool>()] {
    TowerRows rows;
    for (Connection& connection : readers_) {
      if (closed_at_ > 0 || rows) break;
      attempt(connection, "read from", [&] { rows = read_rows(*connection.store, name, floats); });
    }
    if (!std::exchange(*is_given, true)) on_rows(std::move(rows));
    on_end();
  };
  reading_.add(last_rows_task_--, std::move(task));
}

TowerRows Archive::read_rows(Store& store, const std::string& name, size_t floats) {
  if (!store.touch({&name, 1})[0]) return nullptr;
  const size_t bytes = kChecksumBytes + floats * sizeof(float);
  const std::string entry = std::move(store.read({&name, 1}, {&bytes, 1})[0]);
  setting_.counts.read_bytes += entry.size();
  if (entry.size() != bytes || !has_valid_checksum(name, entry)) {
    setting_.counts.bad_entries += !entry.empty();  // the tower's new rows will replace it
    return nullptr;
  }
  const auto rows = std::make_shared<std::vector<float>>(floats);
  std::memcpy(rows->data(), &entry[kChecksumBytes], floats * sizeof(float));
  return rows;
}

void Archive::keep_rows(const Digest& key, TowerRows rows) {
  write_later(last_rows_task_--, [this, key, rows = std::move(rows)](Store& store) {
    const std::string name = name_of_rows(setting_.model_tag, key);
    std::string entry(kChecksumBytes, '\0');
    entry.append(reinterpret_cast<const char*>(rows->data()), rows->size() * sizeof(float));
    if (entry.size() > store.room_bytes()) return;
    fill_checksum(name, entry);
    store.write(name, entry);
    setting_.counts.written_bytes += entry.size();
  });
}

void Archive::write_later(uint64_t id, std::function<void(Store&)> write) {
  auto task = [this, write = std::move(write)] {
    if (closed_at_ > 0 && age_.seconds() > closed_at_ + kClosingSeconds) return;
    for (Connection& connection : writers_)
      attempt(connection, "write to", [&] { write(*connection.store); });
  };
  if (writing_.add(id, std::move(task), kMaxWaitingWrites)) return;
  ++setting_.counts.failures;
  warn_once("backlog",
            fmt::format("{} requests' state is waiting to be written, so others' is not stored",
                        kMaxWaitingWrites));
}

// Short steps are ignored, because they cost more for each token than a long prompt would.
void Archive::time_prompt(size_t tokens, double seconds) {
  if (tokens < 32) return;
  const double latest = seconds / static_cast<double>(tokens);
  const double known = seconds_per_token_;
  seconds_per_token_ = known == 0 ? latest : 0.75 * known + 0.25 * latest;
}

bool Archive::beats_computing(const Connection& connection, size_t bytes, size_t tokens) {
  if (seconds_per_token_ == 0 || connection.since_timed.seconds() > kForgetSeconds) return true;
  // Zero bytes stands for the look-up before any read, which takes two queries.
  const double seconds = bytes == 0 ? 2 * connection.query_seconds
                                    : connection.seconds_per_byte * static_cast<double>(bytes);
  const bool beats =
      seconds < seconds_per_token_ * static_cast<double>(tokens) + kNegligibleSeconds;
  setting_.counts.declined += !beats;
  return beats;
}

void Archive::attempt(Connection& connection, std::string_view action, FunctionRef<void()> work) {
  if (connection.since_failure && connection.since_failure->seconds() < kRetrySeconds) return;
  connection.since_failure.reset();
  try {
    work();
  } catch (const std::exception& error) {
    ++setting_.counts.failures;
    connection.since_failure.emplace();
    const std::string problem =
        fmt::format("cannot {} the cache at {}", action, connection.store->name());
    warn_once(problem, fmt::format("{}, which costs only time: {}", problem, error.what()));
  }
}

void Archive::warn_once(std::string problem, std::string text) {
  const std::lock_guard lock(mutex_);
  if (warned_.insert(std::move(problem)).second) notices_.push_back(std::move(text));
}

std::vector<std::string> Archive::take_notices() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notices_, {});
}

}  // namespace lockstep
