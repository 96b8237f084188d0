#include "server/service.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/json_value.h"
#include "formats/encoder_recipe.h"
#include "server/access.h"
#include "server/log.h"
#include "server/ollama/fields.h"
#include "server/ollama/routes.h"
#include "server/page.h"
#include "server/paths.h"
#include "server/route_table.h"

namespace lockstep::server {
namespace {

http::Response page_file(std::string_view path) {
  constexpr std::pair<std::string_view, std::string_view> kTypes[] = {{".html", "text/html"},
                                                                      {".css", "text/css"},
                                                                      {".js", "text/javascript"},
                                                                      {".svg", "image/svg+xml"}};
  const std::string key = route_key(path);
  const std::string name = key == "/" ? "index.html" : key.substr(key.find('/', 1) + 1);
  for (const PageFile& file : page_files()) {
    for (const auto& [ending, type] : kTypes) {
      if (file.name != name || !name.ends_with(ending)) continue;
      return {.content_type = fmt::format("{}; charset=utf-8", type),
              .body = std::string(file.bytes),
              .headers = {{"Content-Security-Policy",
                           "default-src 'none'; script-src 'self'; style-src 'self'; img-src "
                           "'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
                           "frame-ancestors 'none'"},
                          {"Cache-Control", "no-cache"}}};
    }
  }
  throw no_route(path);
}

http::Response loading(const Route& route, Dialect dialect) {
  http::Response response;
  ApiError(503, "the model is loading; try again shortly", "loading").write_to(response, dialect);
  if (route.path == "/health") response.body = spaced_json({{"status", "loading"}});
  return response;
}

// These are so frequent that their lines would flood the log.
bool is_polled(std::string_view route) {
  return route == "/health" || route == "/metrics" || route == "/page/*" || route == "/api/ps";
}

// A method is any word that a client chooses.
std::string loggable_method(const std::string& method) {
  constexpr std::string_view kKnown[] = {"GET", "HEAD",  "POST",  "OPTIONS",
                                         "PUT", "PATCH", "DELETE"};
  return std::ranges::count(kKnown, method) > 0 ? method : "other";
}

void require_ability(const Route& route, bool generates, std::optional<EncoderTask> task) {
  if ((route.post != nullptr && generates) || (route.encoder_post != nullptr && task)) return;
  throw ApiError(400,
                 fmt::format("the model cannot answer {}; {}", route.path,
                             generates ? "it generates text, through /v1/chat/completions"
                                       : what_it_does(*task)),
                 "unsupported_model");
}

void require_ability(const Route& route, ServedModel& model) {
  const EncoderDispatcher* encoding = model.encoder_dispatcher();
  require_ability(
      route, model.dispatcher() != nullptr,
      encoding != nullptr ? std::optional(encoding->encoder().info().task) : std::nullopt);
}

http::Response call_model(const Route& route, ServedModel& model, const http::Request& request) {
  require_ability(route, model);
  return route.post != nullptr && model.dispatcher() != nullptr
             ? call_route(route.post, route.use, *model.dispatcher(), request)
             : call_encoder_route(route.encoder_post, *model.encoder_dispatcher(), request);
}

}  // namespace

void Service::open(std::unique_ptr<Models> models, bool allows_pulls) {
  models_ = std::move(models);
  if (allows_pulls) downloads_ = std::make_unique<Downloads>();
  is_open_ = true;
}

void Service::open(Engine* engine, Encoder* encoder) {
  open(std::make_unique<SoleModel>(
      std::make_unique<ServedModel>(engine, encoder, options_, metrics_)));
}

std::optional<http::Response> Service::screen(const http::Request& head) {
  try {
    std::optional<http::Response> response = answer_at_once(head);
    if (response) return with_common_headers(head, std::move(*response));
    return std::nullopt;
  } catch (...) {
    return failure(head, ApiError::current());
  }
}

bool Service::is_brief(const http::Request& head) const {
  const Route& route = *find_route(head.path);
  return route.use == PromptUse::kCount || route.method == "GET";
}

std::optional<http::Response> Service::answer_at_once(const http::Request& head) const {
  require_allowed_origin(options_, head);
  if (head.method == "OPTIONS") return http::Response{.status = 204};  // preflights carry no key
  const Route* route = find_route(head.path);
  if (route == nullptr || route->needs_key) require_key(options_, head);
  if (route == nullptr) throw no_route(head.path);

  const bool is_get = route->method == "GET";
  if (head.method != route->method && !(is_get && head.method == "HEAD")) {
    http::Response response = {
        .headers = {{"Allow", is_get ? "GET, HEAD" : std::string(route->method)}}};
    ApiError(405, fmt::format("{} takes {}", route->path, route->method))
        .write_to(response, dialect_of(head));
    return response;
  }
  if (const std::string_view coding = head.header("content-encoding");
      !coding.empty() && coding != "identity") {
    throw ApiError(415, fmt::format("expected an uncompressed body, found {}", excerpt(coding)));
  }
  if (!is_open_) return loading(*route, dialect_of(head));
  ServedModel* sole = models_->sole();
  if (route->models_route != nullptr) {
    if (sole == nullptr || !is_get) return std::nullopt;
    return route->models_route({*models_, head, nullptr});
  }
  if (is_get) return answer_own_route(*route, head);
  if (sole != nullptr) require_ability(*route, *sole);
  return std::nullopt;
}

http::Response Service::answer_own_route(const Route& route, const http::Request& head) const {
  if (route.path == "/health") {
    if (const ServedModel* sole = models_->sole()) sole->require_unchanged();
    return {.body = spaced_json({{"status", "ok"}})};
  }
  if (route.path != "/metrics") return page_file(head.path);
  return {
      .content_type = "text/plain; version=0.0.4; charset=utf-8",
      .body = metrics_->text([&] { return models_->totals().stats; }, models_->totals().limits)};
}

http::Response Service::answer(const http::Request& request) {
  return guarded(request, [&] {
    const Route* route = find_route(request.path);
    LOCKSTEP_CHECK(route != nullptr);
    if (route->models_route != nullptr)
      return route->models_route({*models_, request, downloads_.get()});
    ServedModel* sole = models_->sole();
    return sole != nullptr ? call_model(*route, *sole, request)
                           : answer_with_model(*route, request);
  });
}

// The limits on a body depend on its model, so at first only its small members are read.
http::Response Service::answer_with_model(const Route& route, const http::Request& request) const {
  const CancellationScope cancellation(request.abandoned);
  const JsonField settings = read_settings_of_body(request.body);
  const OfferPointer offer = models_->find(settings["model"].text_or(""));
  if (auto reply = ollama::unload(route.post, {*models_, request, nullptr}, *offer))
    return std::move(*reply);
  require_ability(route, offer->facts.generates, offer->facts.task);
  const bool is_ollamas = dialect_of(request) == Dialect::kOllama;
  return models_->use(offer,
                      is_ollamas ? ollama::read_keep_alive(settings["keep_alive"]) : std::nullopt,
                      request, [&route](ServedModel& model, const http::Request& same) {
                        return call_model(route, model, same);
                      });
}

http::Response Service::guarded(const http::Request& request,
                                FunctionRef<http::Response()> answer) const {
  try {
    http::Response response = answer();
    if (response.later) {
      return {.later = [this, later = std::move(response.later)](const http::Request& same) {
        return guarded(same, [&] { return later(same); });
      }};
    }
    ReplyBudget(options_.reply_bytes).require_room_for(response.body.size());
    return with_common_headers(request, std::move(response));
  } catch (...) {
    return failure(request, ApiError::current());
  }
}

http::Response Service::refuse(const http::Request& head, const http::Refusal& refusal) {
  ApiError error(refusal.status, refusal.message);
  error.reason = refusal.reason;
  return failure(head, error);
}

// The log has the route and never the path, which is the client's text.
void Service::record(const http::Request& head, int status, const http::LogFields& fields) {
  const Route* route = find_route(head.path);
  const std::string_view name = route != nullptr ? route->path : "other";
  if (is_open_) metrics_->count_request(name, status);
  const bool is_routine = is_polled(name) && (status == 200 || status == 503);
  if (options_.log == nullptr || (is_routine && !options_.is_verbose)) return;
  http::LogFields line = {{"id", head.id},
                          {"method", loggable_method(head.method)},
                          {"route", std::string(name)},
                          {"status", static_cast<uint64_t>(status)},
                          {"ms", static_cast<uint64_t>(head.age.seconds() * 1000)}};
  line.insert(line.end(), fields.begin(), fields.end());
  options_.log->request(std::move(line));
}

http::Response Service::failure(const http::Request& head, const ApiError& error) const {
  http::Response response;
  error.write_to(response, dialect_of(head));
  return with_common_headers(head, std::move(response));
}

http::Response Service::with_common_headers(const http::Request& head,
                                            http::Response response) const {
  for (auto& header : cors_headers(options_, head)) response.headers.push_back(std::move(header));
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  return response;
}

}  // namespace lockstep::server
