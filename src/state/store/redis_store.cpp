#include "state/store/redis_store.h"

#include <hiredis/hiredis.h>

#include <cerrno>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/platform/system.h"
#include "base/stopwatch.h"

namespace lockstep {
namespace {

constexpr size_t kBytesInATimeout = 4 << 20;
constexpr size_t kMaxValueBytes = 512 << 20;  // Redis's own default

timeval to_timeval(std::chrono::milliseconds time) {
  return {static_cast<decltype(timeval::tv_sec)>(time.count() / 1000),
          static_cast<decltype(timeval::tv_usec)>(time.count() % 1000 * 1000)};
}

class RedisStore final : public Store {
 public:
  RedisStore(RedisAddress address, std::chrono::milliseconds timeout, std::chrono::seconds expiry)
      : address_(std::move(address)), timeout_(timeout), expiry_(std::to_string(expiry.count())) {}

  [[nodiscard]] std::string name() const override {
    return fmt::format("redis://{}:{}", address_.host, address_.port);
  }

  std::vector<bool> touch(std::span<const std::string> names) override {
    std::vector<bool> found;
    for (const std::string& each : names) send({"EXPIRE", key_of(each), expiry_});
    receive(200 * names.size(),
            [&](const redisReply& reply) { found.push_back(reply.integer == 1); });
    return found;
  }

  std::vector<std::string> read(std::span<const std::string> names,
                                std::span<const size_t> sizes) override {
    std::vector<std::string> entries;
    for (const std::string& each : names) send({"GET", key_of(each)});
    receive(std::reduce(sizes.begin(), sizes.end()), [&](const redisReply& reply) {
      const bool is_text = reply.type == REDIS_REPLY_STRING && reply.len > 0;
      entries.push_back(is_text                         ? std::string(reply.str, reply.len)
                        : reply.type == REDIS_REPLY_NIL ? ""
                                                        : "?");
    });
    return entries;
  }

  void write(const std::string& entry_name, std::string_view entry) override {
    if (entry.size() > kMaxValueBytes)
      fail(ErrorKind::kLimit, "an entry of {} bytes is too large for it", entry.size());
    send({"SET", key_of(entry_name), entry, "EX", expiry_});
    receive(entry.size());
  }

  void remove(const std::string& entry_name) override {
    send({"DEL", key_of(entry_name)});
    receive(0);
  }

 private:
  static std::string key_of(const std::string& entry_name) { return "lockstep:" + entry_name; }

  [[noreturn]] void give_up(const std::string& reason) {
    context_.reset();
    unsent_ = 0;
    fail(ErrorKind::kNetwork, "{}", reason);
  }

  void connect() {
    const timeval limit = to_timeval(timeout_);
    context_.reset(redisConnectWithTimeout(address_.host.c_str(), address_.port, limit));
    if (!context_) throw std::bad_alloc();
    if (context_->err != 0 || redisSetTimeout(context_.get(), limit) != REDIS_OK)
      give_up(context_->errstr);
    if (!address_.password.empty()) {
      address_.user.empty() ? append({"AUTH", address_.password})
                            : append({"AUTH", address_.user, address_.password});
    }
    if (!address_.database.empty()) append({"SELECT", address_.database});
    receive(0);
  }

  void append(std::initializer_list<std::string_view> words) {
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (const std::string_view word : words) {
      starts.push_back(word.data());
      sizes.push_back(word.size());
    }
    if (redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), starts.data(),
                               sizes.data()) != REDIS_OK)
      give_up(context_->errstr);
    ++unsent_;
  }

  void send(std::initializer_list<std::string_view> words) {
    // No reply is due between exchanges, so a readable socket means that the server has hung up.
    if (!context_ || (unsent_ == 0 && is_socket_readable(context_->fd))) connect();
    append(words);
  }

  // The socket's time-out limits only each single wait, so this also limits the whole exchange.
  void receive(
      size_t bytes, FunctionRef<void(const redisReply&)> take = [](const redisReply&) {}) {
    size_t count = std::exchange(unsent_, 0);
    const Stopwatch stopwatch;
    const double allowed = std::chrono::duration<double>(timeout_).count() *
                           (1 + static_cast<double>(bytes) / kBytesInATimeout);
    const auto check = [&](int status) {
      if (stopwatch.seconds() > allowed || (status != REDIS_OK && context_->err != REDIS_ERR_EOF &&
                                            (errno == EAGAIN || errno == ETIMEDOUT)))
        give_up("it did not answer in time");
      if (status != REDIS_OK) give_up(context_->errstr);
    };
    for (int is_sent = count == 0; is_sent == 0;) check(redisBufferWrite(context_.get(), &is_sent));
    while (count > 0) {
      void* next = nullptr;
      check(redisGetReplyFromReader(context_.get(), &next));
      const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(next),
                                                               freeReplyObject);
      if (!reply) {
        check(redisBufferRead(context_.get()));
        continue;
      }
      if (reply->type == REDIS_REPLY_ERROR) give_up("it says " + excerpt({reply->str, reply->len}));
      take(*reply);
      --count;
    }
  }

  RedisAddress address_;
  std::chrono::milliseconds timeout_;
  std::string expiry_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_ = {nullptr, redisFree};
  size_t unsent_ = 0;  // commands, each of which gets one reply
};

}  // namespace

std::unique_ptr<Store> make_redis_store(RedisAddress address, std::chrono::milliseconds timeout,
                                        std::chrono::seconds expiry) {
  return std::make_unique<RedisStore>(std::move(address), timeout, expiry);
}

}  // namespace lockstep
