// Entries in Redis or Valkey, which expire unless they are used.
#pragma once

#include <chrono>
#include <memory>

#include "state/store/store.h"

namespace lockstep {

struct RedisAddress {
  std::string host;
  int port = 6379;
  std::string user;
  std::string password;
  std::string database;
};

// From redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with percent escapes. Errors never quote
// the URL, which may hold a password. Raises kUnsupported in a build without Redis.
RedisAddress parse_redis_url(const std::string& url);

// It connects when it is first used, and again after any failure. An exchange may take `timeout`,
// and that again for each 4 MiB. The calling thread must have SIGPIPE blocked.
std::unique_ptr<Store> make_redis_store(RedisAddress address, std::chrono::milliseconds timeout,
                                        std::chrono::seconds expiry);

}  // namespace lockstep
