#include "server/route_table.h"

#include <vector>

#include "server/ollama/routes.h"
#include "server/paths.h"

namespace lockstep::server {
namespace {

constexpr Route kRoutes[] = {
    {.method = "GET", .path = "/", .needs_key = false},
    {.method = "GET", .path = "/page/*", .needs_key = false},
    {.method = "GET", .path = "/health", .needs_key = false},
    {"GET", "/metrics"},
    {.method = "GET", .path = "/v1/models", .models_route = list_models},
    {.method = "GET", .path = "/v1/models/*", .models_route = describe_model},
    {"POST", "/v1/chat/completions", chat_completions},
    {.method = "POST",
     .path = "/v1/completions",
     .post = completions,
     .use = PromptUse::kCompletion},
    {"POST", "/v1/responses", responses},
    {"POST", "/v1/messages", messages},
    {.method = "POST",
     .path = "/v1/messages/count_tokens",
     .post = count_message_tokens,
     .use = PromptUse::kCount},
    {.method = "POST", .path = "/v1/embeddings", .encoder_post = embeddings},
    {.method = "POST", .path = "/v1/rerank", .encoder_post = rerank},
    {.method = "POST", .path = "/v2/rerank", .encoder_post = rerank},
    // llama-server's.
    {.method = "POST",
     .path = "/tokenize",
     .post = tokenize_text,
     .encoder_post = tokenize_for_encoder,
     .use = PromptUse::kCount},
    {.method = "POST", .path = "/detokenize", .post = detokenize_ids, .use = PromptUse::kCount},
    {.method = "POST", .path = "/apply-template", .post = apply_template, .use = PromptUse::kCount},
    {"POST", "/infill", infill},
    {.method = "GET", .path = "/props", .models_route = describe_properties},
    // Ollama's.
    {.method = "GET", .path = "/api/version", .models_route = ollama::version},
    {.method = "GET", .path = "/api/tags", .models_route = ollama::tags},
    {.method = "GET", .path = "/api/ps", .models_route = ollama::running},
    {.method = "POST", .path = "/api/show", .models_route = ollama::show},
    {"POST", "/api/chat", ollama::chat},
    {"POST", "/api/generate", ollama::generate},
    {.method = "POST", .path = "/api/embed", .encoder_post = ollama::embed},
    {.method = "POST", .path = "/api/embeddings", .encoder_post = ollama::embed_one},
    {.method = "POST", .path = "/api/pull", .models_route = ollama::pull},
    {.method = "DELETE", .path = "/api/delete", .models_route = ollama::remove}};

}  // namespace

const Route* find_route(std::string_view path) {
  const std::string key = route_key(path);
  for (const Route& route : kRoutes) {
    const std::string_view known = route.path.substr(route.path.starts_with("/v1/") ? 3 : 0);
    const std::string_view stem = known.substr(0, known.size() - 1);
    if (known.ends_with('*') ? key.starts_with(stem) : key == known) return &route;
  }
  return nullptr;
}

ApiError no_route(std::string_view path) {
  std::vector<std::string_view> paths;
  for (const Route& route : kRoutes) {
    if (route.path != "/" && !route.path.ends_with('*')) paths.push_back(route.path);
  }
  return {404, explain_missing_route(path, paths), "not_found"};
}

// Only Ollama's own routes take its shape, since "/api" is also a common mistake in a base URL.
Dialect dialect_of(const http::Request& head) {
  const std::string key = route_key(head.path);
  if (key.starts_with("/api/") && find_route(head.path) != nullptr) return Dialect::kOllama;
  const bool is_anthropic =
      key.starts_with("/messages") || !head.header("anthropic-version").empty();
  return is_anthropic ? Dialect::kAnthropic : Dialect::kOpenAi;
}

}  // namespace lockstep::server
