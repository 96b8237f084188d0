// A route's path and, after a line break, a body, through to the last token of a tiny model.
#include <cstdlib>
#include <thread>

#include "server/service.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  static Engine engine(LOCKSTEP_FIXTURES "/caller",
                       {.threads = 1, .context_tokens = 96, .cache_bytes = 1 << 20});
  static Encoder embedder(LOCKSTEP_FIXTURES "/encoders/bert.gguf", {.threads = 1});
  static Encoder ranker(LOCKSTEP_FIXTURES "/encoders/roberta-ranker.gguf", {.threads = 1});
  static server::Service general({.queue = 0,
                                  .fill_tokens = {token_at(1), token_at(2), token_at(3)},
                                  .takes_token_ids = true});
  static server::Service ranking({.queue = 0});
  [[maybe_unused]] static const bool kIsOpen =
      (general.open(&engine, &embedder), ranking.open(nullptr, &ranker), true);

  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const size_t end = std::min(input.find('\n'), size);
  const http::Request request = {.method = "POST",
                                 .path = std::string(input.substr(0, end)),
                                 .body = std::string(input.substr(end))};
  server::Service& service = request.path.ends_with("rerank") ? ranking : general;
  if (service.screen(request)) return 0;
  http::Response response = service.answer(request);
  while (response.source && !response.source->pull(response)) std::this_thread::yield();
  // No input may make the server itself fail, even in the middle of a stream.
  if (response.status >= 500) std::abort();
  for (const auto& [name, value] : response.log_fields) {
    if (name == "stream_status" && std::get<uint64_t>(value) >= 500) std::abort();
  }
  return 0;
}
