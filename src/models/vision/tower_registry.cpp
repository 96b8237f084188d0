// From a checkpoint's settings to its tower and its image processor.
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/message_text.h"
#include "models/vision/families.h"

namespace lockstep {
namespace {

struct TowerFamily {
  std::string_view model_type;  // either is empty where that format has no such name
  std::string_view projector_type;
  std::unique_ptr<ImageProcessor> (*read_processor)(const VisionSource&, const Model& text);
  std::unique_ptr<Tower> (*build)(ModelBuilder&, const VisionSource&, const Model& text);
};

constexpr TowerFamily kTowerFamilies[] = {
    {"gemma3", "gemma3", read_gemma3_processor, build_gemma3_tower},
    {"gemma4", "gemma4v", read_gemma4_processor, build_gemma4_tower},
    {"gemma4_unified", "gemma4uv", read_gemma4_processor, build_gemma4_unified_tower},
    {"idefics3", "idefics3", read_idefics3_processor, build_idefics3_tower},
    {"qwen3_5", "", read_qwen_processor, build_qwen_tower},
    {"qwen3_5_moe", "", read_qwen_processor, build_qwen_tower},
    {"qwen3_vl", "qwen3vl_merger", read_qwen_processor, build_qwen_tower},
    {"qwen3_vl_moe", "", read_qwen_processor, build_qwen_tower},
    {"qwen4", "", read_qwen_processor, build_qwen_tower},
    {"qwen4_exp", "", read_qwen_processor, build_qwen_tower},
    {"qwen4_moe", "", read_qwen_processor, build_qwen_tower},
    {"smolvlm", "", read_idefics3_processor, build_idefics3_tower},
};

std::string_view name_in_format(const TowerFamily& family, Format format) {
  return format == Format::kGguf ? family.projector_type : family.model_type;
}

// An mmproj file that also has an audio tower gives each tower's type apart.
std::string_view tower_type_of(const Checkpoint& checkpoint) {
  const Metadata& settings = checkpoint.settings;
  if (checkpoint.format != Format::kGguf) return settings.text("model_type").value_or("");
  return settings.text("clip.vision.projector_type")
      .value_or(settings.text("clip.projector_type").value_or(""));
}

const TowerFamily* find_family(const Checkpoint& checkpoint) {
  const std::string_view type = tower_type_of(checkpoint);
  for (const TowerFamily& family : kTowerFamilies) {
    if (!type.empty() && name_in_format(family, checkpoint.format) == type) return &family;
  }
  return nullptr;
}

const TowerFamily& required_family(const Checkpoint& checkpoint) {
  if (const TowerFamily* family = find_family(checkpoint)) return *family;
  std::vector<std::string_view> names;
  for (const TowerFamily& family : kTowerFamilies)
    names.push_back(name_in_format(family, checkpoint.format));
  std::erase(names, "");
  fail(ErrorKind::kUnsupported, "the vision tower is of the type {}; Lockstep runs {}",
       excerpt(tower_type_of(checkpoint)), list_text(names));
}

}  // namespace

bool is_known_tower(const Checkpoint& checkpoint) { return find_family(checkpoint) != nullptr; }

std::unique_ptr<ImageProcessor> read_image_processor(const VisionSource& source,
                                                     const Model& text) {
  const StandardFloatMode float_mode;
  return with_subject(source.checkpoint.path.string(), [&] {
    const TowerFamily& family = required_family(source.checkpoint);
    const auto width = source.checkpoint.settings.integer("clip.vision.projection_dim");
    if (width && std::cmp_not_equal(*width, text.width)) {
      fail(ErrorKind::kUnsupported,
           "the tower is for a model of width {}, but this one's is {}; use the mmproj file that "
           "was published with the model",
           *width, text.width);
    }
    return family.read_processor(source, text);
  });
}

// A folder's other tensors belong to the text model, so they are not left over. Nor are those of an
// mmproj file's audio tower.
std::unique_ptr<Tower> plan_tower(const VisionSource& source, const Model& text,
                                  std::shared_ptr<Backend> backend) {
  const StandardFloatMode float_mode;
  return with_subject(source.checkpoint.path.string(), [&] {
    ModelBuilder builder =
        ModelBuilder::for_tower(source.checkpoint, tower_settings(source), text, backend);
    std::unique_ptr<Tower> tower = required_family(source.checkpoint).build(builder, source, text);
    for (const auto& [name, tensor] : source.checkpoint.tensors) {
      const bool is_of_tower =
          source.is_gguf() ? !name.starts_with("a.") && !name.starts_with("mm.a.")
                           : name.find("vision") != name.npos || name.find("visual") != name.npos;
      if (!is_of_tower) builder.ignore_tensor(name);
    }
    tower->model = builder.finish();
    return tower;
  });
}

}  // namespace lockstep
