#include "engine/loading/open_model.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "engine/loading/model_text.h"
#include "engine/loading/open_encoder.h"
#include "formats/hub/path_names.h"
#include "models/drafters.h"
#include "models/model.h"
#include "models/vision/tower.h"
#include "text/tokenizer/loading/gguf_families.h"

namespace lockstep {
namespace {

// This spares a request for each shard's header where config.json settles the matter.
void check_config(const PendingModel& pending) {
  if (pending.is_gguf) return;
  const Checkpoint checkpoint = open_checkpoint(pending.path, CheckpointParts::kSettings);
  if (!is_assistant(checkpoint)) require_supported_architecture(checkpoint);
  int4_scheme_of(checkpoint);
}

// No checksum covers a range, and not every server gives one. So a failure to read the headers
// proves nothing about the model, and the download goes ahead.
std::optional<Checkpoint> headers_if_readable(const PendingModel& pending,
                                              const HubRequest& request) {
  try {
    return pending.read_headers();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUnsupported) throw;
    // Damage is reported anyway when the whole file is opened.
    if (error.kind() != ErrorKind::kCorrupt && request.notice)
      request.notice(fmt::format("the model is not checked before its download: {}", error.what()));
    return std::nullopt;
  }
}

void check_before_download(const PendingModel& pending, const HubRequest& request, ModelUse use) {
  check_config(pending);
  const std::optional<Checkpoint> checkpoint = headers_if_readable(pending, request);
  if (!checkpoint) return;
  // Such a drafter can be planned only beside its target.
  if ((use == ModelUse::kDrafter || use == ModelUse::kAny) && is_only_drafter(*checkpoint)) return;
  require_whole_model(*checkpoint);
  const bool may_encode = use == ModelUse::kServed || use == ModelUse::kAny;
  if (use == ModelUse::kEncoder ||
      (may_encode && is_encoder(*checkpoint) && !can_generate(*checkpoint))) {
    inspect_encoder(as_encoder(*checkpoint), {});
  } else {
    inspect_model(*checkpoint, {});
  }
  if (use != ModelUse::kDrafter) check_tokenizer(*checkpoint, pending);
}

std::optional<Checkpoint> tower_headers(const PendingTower& tower) {
  try {
    return tower.read_headers();
  } catch (const Error&) {
    return std::nullopt;  // as for a model, this proves nothing
  }
}

bool is_worth_fetching(const std::optional<Checkpoint>& tower) {
  return !tower || is_known_tower(*tower);
}

void tell_flaws(const Checkpoint& checkpoint, const HubRequest& request) {
  if (!request.notice) return;
  for (const std::string& warning : checkpoint.warnings) request.notice(warning);
  if (const auto warning = gguf_family_warning(checkpoint.settings)) request.notice(*warning);
}

}  // namespace

std::filesystem::path fetch_model(std::string_view model, HubRequest request, ModelUse use) {
  request.before_weights = [&](const PendingModel& pending) {
    with_model_named(pending, [&] { check_before_download(pending, request, use); });
    return true;
  };
  request.wants_tower &= use != ModelUse::kEncoder && use != ModelUse::kDrafter;
  request.before_tower = [&](const PendingTower& tower) {
    if (is_worth_fetching(tower_headers(tower))) return true;
    if (request.notice) {
      request.notice(fmt::format("{} is left out, since Lockstep does not run that kind of tower",
                                 printable(tower.name)));
    }
    return false;
  };
  return resolve_model(model, request).path;
}

Checkpoint open_model(std::string_view model, const HubRequest& request, ModelUse use) {
  Checkpoint checkpoint =
      request.files == HubFiles::kAll
          ? open_checkpoint(fetch_model(model, request, use))
          : open_checkpoint(resolve_model(model, request).path, CheckpointParts::kSettings);
  tell_flaws(checkpoint, request);
  return checkpoint;
}

ModelPreview preview_model(std::string_view model, HubRequest request) {
  ModelPreview preview;
  request.before_weights = [&](const PendingModel& pending) {
    with_model_named(pending, [&] {
      check_config(pending);
      preview.checkpoint = pending.read_headers();
    });
    preview.download = pending.download;
    if (pending.tower) {
      preview.tower = tower_headers(*pending.tower);
      if (is_worth_fetching(preview.tower)) preview.download->bytes += pending.tower->bytes;
    }
    return false;
  };
  request.before_tower = [](const PendingTower&) { return false; };
  preview.found = resolve_model(model, request);
  if (!preview.download) preview.checkpoint = open_checkpoint(preview.found.path);
  tell_flaws(preview.checkpoint, request);
  return preview;
}

void check_tokenizer(const Checkpoint& checkpoint, const FoundModel& found) {
  if (checkpoint.format == Format::kGguf) {
    if (checkpoint.settings.contains("tokenizer.ggml.tokens")) load_tokenizer(checkpoint);
    return;
  }
  if (is_present(checkpoint.path / "tokenizer.json") || is_present(checkpoint.path / "vocab.txt")) {
    load_tokenizer(checkpoint);
    return;
  }
  for (const char* other : {"tokenizer.model", "tekken.json", "tiktoken.model", "vocab.json"}) {
    if (std::ranges::count(found.repository_files, other) == 0) continue;
    fail(ErrorKind::kUnsupported,
         "{} has its tokenizer only as {}; look for a copy of the model that has tokenizer.json",
         found.name, other);
  }
}

bool can_generate(const Checkpoint& checkpoint) {
  try {
    inspect_model(checkpoint, {});
    return true;
  } catch (const Error&) {
    return false;
  }
}

Abilities abilities_of(const Checkpoint& checkpoint) {
  const bool encodes = is_encoder(checkpoint);
  return {!encodes || can_generate(checkpoint), encodes};
}

Checkpoint open_before_engine(std::string_view model, const EngineOptions& options,
                              LoadOptions& load) {
  std::set<std::string, std::less<>> told;
  const auto remember = [&](std::string_view text) {
    told.emplace(text);
    load.notice(text);
  };
  const HubRequest request = {
      .progress = load.progress, .notice = remember, .wants_tower = !options.mmproj};
  Checkpoint checkpoint = open_model(model, request, ModelUse::kServed);
  load.notice = [told, tell = load.notice](std::string_view text) {
    if (!told.contains(text)) tell(text);
  };
  return checkpoint;
}

void require_whole_model(const Checkpoint& checkpoint) {
  const std::string path = checkpoint.path.string();
  if (is_only_drafter(checkpoint))
    fail(ErrorKind::kUnsupported, "{} is a drafter, not a model; give it to --draft", path);
  for (const char* type : {"imatrix", "mmproj", "adapter"}) {
    if (checkpoint.settings.has_text("general.type", type))
      fail(ErrorKind::kUnsupported, "{} is an {} file, not a model", path, type);
  }
}

}  // namespace lockstep
