#include <curl/curl.h>

#include <stdexcept>

#include "base/error.h"
#include "state/store/redis_store.h"

namespace lockstep {

RedisAddress parse_redis_url(const std::string& url) {
#ifdef LOCKSTEP_WITHOUT_REDIS
  fail(ErrorKind::kUnsupported,
       "--cache-url: this build has no Redis client; --cache-dir needs none");
#endif
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (!parsed) throw std::bad_alloc();
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_URLDECODE);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return std::string(text != nullptr ? text : "");
  };
  const bool is_url =
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
  if (is_url && part(CURLUPART_SCHEME) == "rediss")
    fail(ErrorKind::kUnsupported,
         "--cache-url: TLS is not supported; use a tunnel such as stunnel");
  RedisAddress address = {.host = part(CURLUPART_HOST),
                          .user = part(CURLUPART_USER),
                          .password = part(CURLUPART_PASSWORD)};
  address.database = part(CURLUPART_PATH).erase(0, 1);
  if (!is_url || (part(CURLUPART_SCHEME) != "redis" && part(CURLUPART_SCHEME) != "valkey") ||
      address.host.empty() || !part(CURLUPART_QUERY).empty() ||
      address.database.find_first_not_of("0123456789") != std::string::npos) {
    fail(ErrorKind::kInvalidArgument,
         "--cache-url: expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
  }
  if (address.host.starts_with('[')) address.host = address.host.substr(1, address.host.size() - 2);
  if (const std::string port = part(CURLUPART_PORT); !port.empty()) address.port = std::stoi(port);
  return address;
}

#ifdef LOCKSTEP_WITHOUT_REDIS
std::unique_ptr<Store> make_redis_store(RedisAddress /*address*/,
                                        std::chrono::milliseconds /*timeout*/,
                                        std::chrono::seconds /*expiry*/) {
  throw std::logic_error("no address can have been parsed");
}
#endif

}  // namespace lockstep
