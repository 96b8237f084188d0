#include "engine/loading/towers.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "base/file.h"
#include "base/message_text.h"
#include "formats/gguf_roles.h"
#include "models/vision/tower.h"

namespace lockstep {
namespace {

constexpr size_t kMaxProcessorBytes = 1 << 20;

// Later versions of `transformers` save these settings inside processor_config.json.
Metadata read_preprocessing(const std::filesystem::path& folder) {
  constexpr std::string_view kGroup = "image_processor.";
  const auto read = [](const std::filesystem::path& path) {
    const std::string text = read_text_file(path, kMaxProcessorBytes);
    return with_subject(path.string(), [&] { return parse_json_metadata(text); });
  };
  if (const auto path = folder / "processor_config.json"; is_present(path)) {
    const Metadata stored = read(path);
    const std::vector<std::string_view> names = stored.keys_starting_with(kGroup);
    Metadata settings = stored;
    for (const std::string_view name : names)
      settings.rename(std::string(name), std::string(name.substr(kGroup.size())));
    if (!names.empty()) return settings;
  }
  if (const auto path = folder / "preprocessor_config.json"; is_present(path)) return read(path);
  fail(ErrorKind::kUnsupported,
       "{} has no preprocessor_config.json, which says how to prepare images; for a model from the "
       "hub, `lockstep pull` fetches it",
       folder.string());
}

// The paths are absolute. The folder above is read only where choose_tower() may look in it.
TowerChoice towers_beside(const Checkpoint& checkpoint) {
  const std::filesystem::path model = std::filesystem::absolute(checkpoint.path).lexically_normal();
  std::vector<std::string> paths;
  const auto choose_with = [&](const std::filesystem::path& folder) {
    for (const std::string& name : names_in(folder))
      paths.push_back((folder / name).generic_string());
    return choose_tower(model.generic_string(), paths);
  };
  const std::filesystem::path folder = model.parent_path();
  TowerChoice choice = choose_with(folder);
  if (!choice.candidates.empty() || gguf_type_in(folder.filename().string()).empty()) return choice;
  return choose_with(folder.parent_path());
}

bool holds_tower(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors, [](const auto& tensor) {
    const std::string& name = tensor.first;
    return name.starts_with("v.") || name.find("visual.") != name.npos ||
           name.find("vision") != name.npos;
  });
}

std::filesystem::path tower_file_beside(const Checkpoint& checkpoint) {
  TowerChoice choice = towers_beside(checkpoint);
  if (!choice.path.empty()) return choice.path;
  if (!choice.candidates.empty()) {
    for (std::string& path : choice.candidates) path.erase(0, path.rfind('/') + 1);
    fail(ErrorKind::kUnsupported,
         "the names of the files beside {} do not say which vision tower is its own; give --mmproj "
         "one of: {}",
         checkpoint.path.filename().string(), list_text(choice.candidates));
  }
  if (holds_tower(checkpoint)) {
    fail(ErrorKind::kUnsupported,
         "the model's file has a vision tower, which Lockstep does not run from there; name an "
         "mmproj file with --mmproj");
  }
  fail(ErrorKind::kUnsupported,
       "the model reads only text, since no mmproj file is beside it; name one with --mmproj, or "
       "for a model from the hub, fetch it with `lockstep pull`");
}

}  // namespace

VisionTower find_vision_tower(const Checkpoint& checkpoint, const FoundModel& found) {
  if (holds_tower(checkpoint)) return VisionTower::kInCheckpoint;
  if (checkpoint.format != Format::kGguf) return VisionTower::kNone;
  const bool has_one = std::ranges::any_of(found.repository_files, is_tower_name) ||
                       !towers_beside(checkpoint).candidates.empty();
  return has_one ? VisionTower::kBeside : VisionTower::kNone;
}

Checkpoint open_tower_file(const std::filesystem::path& path) {
  Checkpoint tower = open_checkpoint(path);
  if (!tower.settings.has_text("general.architecture", "clip"))
    fail(ErrorKind::kUnsupported, "{} is not an mmproj file", tower.path.string());
  return tower;
}

VisionSource open_vision_source(const Checkpoint& checkpoint,
                                const std::optional<std::string>& mmproj) {
  if (mmproj) return {open_tower_file(*mmproj)};
  if (checkpoint.format == Format::kGguf) return {open_tower_file(tower_file_beside(checkpoint))};
  if (!holds_tower(checkpoint))
    fail(ErrorKind::kUnsupported, "the model has no vision tower, so it reads only text");
  if (!is_known_tower(checkpoint))
    fail(ErrorKind::kUnsupported, "the checkpoint has a vision tower, which Lockstep does not run");
  return {checkpoint, read_preprocessing(checkpoint.path)};
}

TowerNeeds inspect_tower(const VisionSource& source, const Model& text,
                         std::optional<size_t> max_tokens) {
  const size_t rows = read_image_processor(source, text)->most_tile_rows(max_tokens);
  const std::unique_ptr<Tower> tower = plan_tower(source, text, make_reference_backend());
  const Weights& weights = *tower->model.weights;
  return {.weight_bytes = weights.resident_bytes(),
          .pass_bytes = tower->most_pass_bytes(rows),
          .unsplittable_rows = text.images_see_ahead ? rows : 0,
          .widest_input = weights.widest_input(),
          .matrix_types = weights.matrix_types(),
          .kv = tower->model.options.kv};
}

}  // namespace lockstep
