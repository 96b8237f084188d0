#include "audit/remote/endpoint.h"

#include <curl/curl.h>

#include <memory>

#include "audit/remote/answer.h"
#include "base/error.h"
#include "base/platform/certificates.h"
#include "formats/hub/http.h"

namespace lockstep::audit {
namespace {

// A shorter key could occur in any reply by chance, so it is not hidden.
constexpr size_t kLeastSecretBytes = 8;

// Hides the key, since a server may quote it in an error that ends up in the report.
std::string without_key(std::string text, const std::string& key) {
  std::string escaped;
  for (const char c : key) (escaped += c == '/' || c == '"' || c == '\\' ? "\\" : "") += c;
  for (const std::string& form : {key, escaped}) {
    for (size_t at = 0; !form.empty() && (at = text.find(form, at)) != text.npos; at += 3)
      text.replace(at, form.size(), "***");
  }
  return text;
}

// No exception may pass through libcurl.
struct Download {
  CURL* handle;
  const Listener& listener;
  std::string secret;
  std::string body;
  bool has_hung_up = false;
  std::exception_ptr error;
};

size_t take_data(char* data, size_t /*one*/, size_t size, void* context) {
  Download& download = *static_cast<Download*>(context);
  try {
    if (download.body.size() + size > kMaxReplyBytes)
      fail(ErrorKind::kLimit, "a reply is longer than the limit of {} bytes", kMaxReplyBytes);
    download.body.append(data, size);
    if (hub::status_of(download.handle) == 200 && download.listener.on_data)
      download.has_hung_up = !download.listener.on_data(without_key({data, size}, download.secret));
    return download.has_hung_up ? 0 : size;
  } catch (...) {
    download.error = std::current_exception();
    return 0;
  }
}

std::string base_of(std::string url) {
  if (url.find_first_of("@?#") != url.npos) {
    fail(ErrorKind::kInvalidArgument,
         "a server's URL may have no user, query or fragment; give a key with --api-key");
  }
  if (hub::origin_of(url).empty()) {
    fail(ErrorKind::kInvalidArgument, "expected a URL such as http://localhost:8080, found {}",
         excerpt(url));
  }
  for (const std::string_view ending :
       {"/", "/chat/completions", "/completions", "/embeddings", "/rerank"}) {
    if (url.ends_with(ending)) url.resize(url.size() - ending.size());
  }
  return url.find('/', url.find("//") + 2) == url.npos ? url + "/v1" : url;
}

}  // namespace

Endpoint::Endpoint(Address address) : address_(std::move(address)) {
  address_.url = base_of(address_.url);
  if (printable(address_.api_key) != address_.api_key)
    fail(ErrorKind::kInvalidArgument, "the API key has a control character");
}

std::string Endpoint::choose_model() {
  try {
    return address_.model.empty() ? first_model_of(send("/models", "")) : address_.model;
  } catch (const Refusal&) {
    return {};
  }
}

std::string Endpoint::send(std::string_view route, const std::string& body,
                           const Listener& listener) {
  if (requests_++ >= kMaxRequests)
    fail(ErrorKind::kLimit, "the limit of {} requests has been reached", kMaxRequests);
  const hub::CurlHandle owner = hub::start_curl(system_certificate_file());
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  if (!headers) fail(ErrorKind::kSystem, "cannot start libcurl");
  curl_slist_append(headers.get(), "Expect:");
  if (!address_.api_key.empty())
    curl_slist_append(headers.get(), ("Authorization: Bearer " + address_.api_key).c_str());

  CURL* handle = owner.get();
  const std::string url = address_.url + std::string(route);
  const std::chrono::milliseconds timeout = listener.patience.value_or(address_.timeout);
  Download download{handle, listener,
                    address_.api_key.size() < kLeastSecretBytes ? "" : address_.api_key};
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROXY, "");
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, std::max<long>(1, timeout.count()));
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_data);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &download);
  if (!body.empty()) curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.c_str());
  const CURLcode code = curl_easy_perform(handle);
  const long status = hub::status_of(handle);

  if (download.error) std::rethrow_exception(download.error);
  const bool is_late = code == CURLE_OPERATION_TIMEDOUT;
  if (download.has_hung_up || (is_late && listener.patience)) return std::move(download.body);
  if (is_late) {
    fail(ErrorKind::kNetwork, "{} gave no whole reply in {} s; raise --timeout", url,
         std::chrono::duration<double>(timeout).count());
  }
  if (code != CURLE_OK) {
    fail(ErrorKind::kNetwork, "{} {}: {}", status == 0 ? "cannot reach" : "lost", url,
         curl_easy_strerror(code));
  }
  if (status != 200) reject(url, status, std::move(download.body));
  return without_key(std::move(download.body), download.secret);
}

void Endpoint::reject(const std::string& url, long status, std::string body) const {
  if (status == 401 || status == 403) {
    fail(ErrorKind::kAccessDenied, "{} {} (HTTP {})", url,
         address_.api_key.empty() ? "wants an API key" : "refused the API key", status);
  }
  if (status / 100 == 3) {
    fail(ErrorKind::kNetwork, "{} redirects (HTTP {}), which is not followed; give the final URL",
         url, status);
  }
  const std::string message =
      fmt::format("{} answered HTTP {}: {}", url, status,
                  error_message_of(without_key(std::move(body), address_.api_key)));
  const bool is_busy = status == 429 || (status >= 502 && status <= 504);
  if (is_busy) throw Error(ErrorKind::kNetwork, message);
  throw Refusal(ErrorKind::kNetwork, message);
}

}  // namespace lockstep::audit
