// POST /api/pull and DELETE /api/delete. They change only the hub's cache.
#include "base/error.h"
#include "base/file.h"
#include "base/json_value.h"
#include "formats/hub/model_id.h"
#include "formats/hub/removal.h"
#include "server/models/downloads.h"
#include "server/models/sources.h"
#include "server/ollama/fields.h"
#include "server/ollama/routes.h"

namespace lockstep::server::ollama {
namespace {

class PullSource final : public http::Source {
 public:
  explicit PullSource(Downloads::Watcher watcher) : watcher_(std::move(watcher)) {}

  bool pull(http::Response& response) override {
    const Downloads::State state = watcher_();
    if (response.is_stream) response.body += progress_line(state);
    if (!state.has_ended) return false;
    try {
      if (state.failure) std::rethrow_exception(state.failure);
      response.body += spaced_json({{"status", "success"}}) + '\n';
    } catch (...) {
      const ApiError error = ApiError::current();
      if (response.is_stream) {
        response.body += spaced_json(error.body(Dialect::kOllama)) + '\n';
      } else {
        error.write_to(response, Dialect::kOllama);
      }
    }
    return true;
  }

  void keep_alive(http::Response& response) override { response.body += progress_line(watcher_()); }

 private:
  // Clients draw one bar for each digest.
  static std::string progress_line(const Downloads::State& state) {
    if (state.file.empty()) return spaced_json({{"status", "pulling manifest"}}) + '\n';
    return spaced_json({{"status", "pulling " + state.file},
                        {"digest", "sha256:" + sha256_of(state.file)},
                        {"total", state.total},
                        {"completed", state.done}}) +
           '\n';
  }

  Downloads::Watcher watcher_;
};

void require_permission(const ModelsCall& call) {
  if (call.downloads != nullptr) return;
  throw ApiError(403, "clients may pull and delete models only if the server has --allow-pull",
                 "pull_not_allowed");
}

// A path wins over a hub id when a model is opened, so one that exists is refused here.
std::string hub_id_in(const JsonField& body) {
  const std::string name = model_name_in(body);
  std::string id = without_ollama_affixes(name);
  if (hub::looks_like_path(id) || id.find('/') == id.npos || id.find("//") != id.npos ||
      is_present(id)) {
    throw ApiError(
        400,
        fmt::format("expected a model on the Hugging Face hub, as owner/name[:Q4_K_M], found {}",
                    excerpt(name)),
        "invalid_value", "model");
  }
  hub::parse_model_id(id);
  return id;
}

// `folder` has no links in it, but the way to `path` may.
bool is_inside(const std::filesystem::path& folder, const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path parent = std::filesystem::canonical(path.parent_path(), ignored);
  return std::ranges::mismatch(folder, parent).in1 == folder.end();
}

}  // namespace

http::Response pull(const ModelsCall& call) {
  require_permission(call);
  const JsonField body = read_settings_of_body(call.request.body);
  const bool is_stream = body["stream"].flag().value_or(true);
  http::Response response = is_stream ? stream_head(Dialect::kOllama) : http::Response();
  response.source =
      std::make_unique<PullSource>(call.downloads->start(hub_id_in(body), call.request.wake));
  return response;
}

http::Response remove(const ModelsCall& call) {
  require_permission(call);
  const JsonField body = read_settings_of_body(call.request.body);
  const std::string name = model_name_in(body);
  if (name.empty()) body["model"].reject("a model's name");
  const OfferPointer offer = call.models.find(name);
  if (offer->origin != Origin::kHub) {
    throw ApiError(
        403,
        fmt::format("only what was downloaded from the hub can be deleted, and {} was not, "
                    "or is one that the server was started with",
                    offer->name),
        "delete_not_allowed");
  }
  // A checkpoint's id stands for its whole repository, and a config file may name the same files.
  const RemovalPlan plan = plan_removal(offer->name);
  for (const OfferPointer& other : call.models.offers()) {
    const bool goes_too =
        plan.is_whole ? is_inside(plan.folder, other->path) : other->path == offer->path;
    if (goes_too && other->name != offer->name)
      throw ApiError(
          409, fmt::format("that would also delete {}, which the server offers", other->name));
  }
  carry_out_removal(plan);
  call.models.release(*offer);
  return {};
}

}  // namespace lockstep::server::ollama
