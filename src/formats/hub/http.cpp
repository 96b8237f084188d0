#include "formats/hub/http.h"

#include <curl/curl.h>

#include <charconv>
#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"

namespace lockstep::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 10;
constexpr size_t kMaxIgnoredBytes = 65536;
constexpr long kBufferBytes = 1 << 19;

std::string header_value(CURL* handle, const char* name) {
  curl_header* header = nullptr;
  const bool found = curl_easy_header(handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
  return found ? header->value : "";
}

// The hub sends RateLimit with every answer, so it matters only in one that says "too many".
std::chrono::seconds wait_asked_for(CURL* handle) {
  const auto wait = rate_limit_wait(header_value(handle, "RateLimit"));
  if (wait && status_of(handle) == 429) return *wait;
  curl_off_t retry_after = 0;
  curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
  return std::chrono::seconds(retry_after);
}

// The 100 of "bytes 100-199/200".
size_t range_start(std::string_view range) {
  constexpr std::string_view kUnit = "bytes ";
  size_t start = 0;
  if (!range.starts_with(kUnit) ||
      std::from_chars(range.data() + kUnit.size(), range.data() + range.size(), start).ec !=
          std::errc()) {
    fail(ErrorKind::kNetwork, "expected a range of bytes from the hub, found {}", excerpt(range));
  }
  return start;
}

// What libcurl's callbacks share during one request. No exception may pass through libcurl.
struct Transfer {
  CURL* handle;
  const BodySink& sink;
  std::chrono::seconds stall_timeout;
  Clock::time_point last_activity = Clock::now();
  std::optional<size_t> offset;
  size_t ignored_bytes = 0;
  std::exception_ptr error;
};

size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  try {
    const long status = status_of(transfer.handle);
    if (status != 200 && status != 206) {
      // Reading a short body keeps the connection usable; a long one is not worth it.
      transfer.ignored_bytes += size;
      return transfer.ignored_bytes <= kMaxIgnoredBytes ? size : 0;
    }
    if (!transfer.offset) {
      transfer.offset =
          status == 200 ? 0 : range_start(header_value(transfer.handle, "Content-Range"));
    }
    transfer.sink(*transfer.offset, {data, size});
    *transfer.offset += size;
    transfer.last_activity = Clock::now();
    return size;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

int has_stalled(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const Transfer& transfer = *static_cast<Transfer*>(context);
  return Clock::now() - transfer.last_activity > transfer.stall_timeout ? 1 : 0;
}

[[noreturn]] void fail_transfer(CURLcode code, const std::string& origin, bool has_had_answer,
                                std::chrono::seconds stall_timeout) {
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    fail(ErrorKind::kNetwork,
         "cannot verify the certificate of {}: {}; behind a proxy, name its certificates in "
         "SSL_CERT_FILE or CURL_CA_BUNDLE",
         origin, curl_easy_strerror(code));
  }
  const std::string reason = code == CURLE_ABORTED_BY_CALLBACK
                                 ? fmt::format("no data for {} s", stall_timeout.count())
                                 : curl_easy_strerror(code);
  // Fail at once if the hub has never answered. If it has, the outage may pass, so retry.
  if (!has_had_answer && (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT ||
                          code == CURLE_COULDNT_RESOLVE_PROXY)) {
    fail(ErrorKind::kNetwork, "cannot reach {}: {}; check the network, the proxy and HF_ENDPOINT",
         origin, reason);
  }
  throw TransientError(fmt::format("the transfer from {} failed: {}", origin, reason));
}

std::string url_part(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return "";
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return lower_case(text);
}

}  // namespace

CurlHandle start_curl(const std::string& certificate_file) {
  CurlHandle handle(curl_easy_init(), curl_easy_cleanup);
  if (!handle) fail(ErrorKind::kSystem, "cannot start libcurl");
  curl_easy_setopt(handle.get(), CURLOPT_USERAGENT, "lockstep");
  curl_easy_setopt(handle.get(), CURLOPT_NOSIGNAL, 1L);
  // Windows would otherwise refuse a private authority that has no list of revocations.
  curl_easy_setopt(handle.get(), CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
  if (!certificate_file.empty())
    curl_easy_setopt(handle.get(), CURLOPT_CAINFO, certificate_file.c_str());
  return handle;
}

long status_of(void* handle) {
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

TransientError::TransientError(std::string_view message, std::chrono::seconds wait)
    : Error(ErrorKind::kNetwork, printable(message)), retry_after(wait) {}

HttpClient::HttpClient(NetworkSettings settings)
    : settings_(std::move(settings)),
      endpoint_origin_(origin_of(settings_.endpoint)),
      handle_(start_curl(settings_.certificate_file)) {
  if (endpoint_origin_.empty()) {
    fail(ErrorKind::kInvalidArgument, "expected an http or https address in HF_ENDPOINT, found {}",
         excerpt(settings_.endpoint));
  }
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, has_stalled);
  if (!settings_.certificate_folder.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAPATH, settings_.certificate_folder.c_str());
  }
}

Response HttpClient::get(std::string url, const ByteRange& range, const BodySink& sink) {
  CURL* handle = handle_.get();
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    const std::string origin = origin_of(url);
    if (origin.empty() || (endpoint_origin_.starts_with("https:") && origin.starts_with("http:"))) {
      fail(ErrorKind::kNetwork, "the hub points to {}, which is not a secure web address",
           excerpt(url.substr(0, url.find('?'))));
    }
    perform(url, origin, range, sink);

    const char* target = nullptr;
    curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &target);
    if (target != nullptr) {
      url = target;
      continue;
    }
    return {.status = status_of(handle),
            .is_from_endpoint = origin == endpoint_origin_,
            .error_code = header_value(handle, "X-Error-Code"),
            .error_message = header_value(handle, "X-Error-Message"),
            .next_page = next_link(header_value(handle, "Link")),
            .retry_after = wait_asked_for(handle)};
  }
  fail(ErrorKind::kNetwork, "the hub redirects more than {} times; check the proxy and HF_ENDPOINT",
       kMaxRedirects);
}

void HttpClient::perform(const std::string& url, const std::string& origin, const ByteRange& range,
                         const BodySink& sink) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  if (origin == endpoint_origin_ && !settings_.token.empty()) {
    headers.reset(curl_slist_append(nullptr, ("Authorization: Bearer " + settings_.token).c_str()));
    if (!headers) throw std::bad_alloc();
  }
  const std::string bytes =
      fmt::format("{}-{}", range.first, range.end ? std::to_string(*range.end - 1) : "");
  CURL* handle = handle_.get();
  Transfer transfer{handle, sink, settings_.stall_timeout};
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_RANGE, bytes != "0-" ? bytes.c_str() : nullptr);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(handle);
  // Closing a connection can call back too, after `transfer` is gone.
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 1L);

  if (transfer.error) std::rethrow_exception(transfer.error);
  has_had_answer_ = has_had_answer_ || status_of(handle) != 0;
  if (code != CURLE_OK && transfer.ignored_bytes <= kMaxIgnoredBytes) {
    fail_transfer(code, origin, has_had_answer_, settings_.stall_timeout);
  }
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (!parsed) throw std::bad_alloc();
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const std::string scheme = url_part(parsed.get(), CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  return fmt::format("{}://{}:{}", scheme, url_part(parsed.get(), CURLUPART_HOST),
                     url_part(parsed.get(), CURLUPART_PORT));
}

std::string next_link(std::string_view header) {
  for (size_t open = header.find('<'); open != header.npos;) {
    const size_t close = header.find('>', open);
    if (close == header.npos) break;
    const size_t next_open = header.find('<', close);
    const std::string_view parameters = header.substr(close, next_open - close);
    if (parameters.find("rel=\"next\"") != header.npos ||
        parameters.find("rel=next") != header.npos) {
      return std::string(header.substr(open + 1, close - open - 1));
    }
    open = next_open;
  }
  return "";
}

std::optional<std::chrono::seconds> rate_limit_wait(std::string_view header) {
  constexpr std::string_view kSpent = ";r=0;t=";
  std::string text(header);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t'; });
  const size_t start = text.find(kSpent);
  if (start == text.npos) return std::nullopt;
  const std::string_view rest = std::string_view(text).substr(start + kSpent.size());
  const auto seconds = parse_number<uint32_t>(rest.substr(0, rest.find_first_of(";,")));
  if (!seconds) return std::nullopt;
  // The server rounds down.
  return std::chrono::seconds(int64_t{*seconds} + 1);
}

}  // namespace lockstep::hub
