#include "cli/commands/info/image_info.h"

#include "base/error.h"
#include "formats/hub/path_names.h"
#include "models/vision/tower.h"

namespace lockstep::cli {
namespace {

constexpr ImageSize kUsualPhoto = {1280, 960};

}  // namespace

std::string ImageAbility::describe() const {
  if (!tokens) return refusal.empty() ? "no" : "no: " + refusal;
  return fmt::format("yes{}; a picture of {} by {} takes {} tokens",
                     mmproj.empty() ? "" : ", with " + printable(mmproj), kUsualPhoto.width,
                     kUsualPhoto.height, *tokens);
}

ImageAbility image_ability(const ModelPreview& preview, const Model& model,
                           const EngineOptions& options) {
  ImageAbility ability;
  ability.has_tower =
      options.mmproj || find_vision_tower(preview.checkpoint, preview.found) != VisionTower::kNone;
  if (!ability.has_tower) return ability;
  try {
    with_model_named(preview.found, [&] {
      const VisionSource source = preview.tower
                                      ? VisionSource{*preview.tower}
                                      : open_vision_source(preview.checkpoint, options.mmproj);
      ability.tower = inspect_tower(source, model, options.image_tokens);
      const auto processor = read_image_processor(source, model);
      ability.tokens = processor->lay_out(kUsualPhoto, options.image_tokens).rows();
      if (source.is_gguf()) ability.mmproj = source.checkpoint.path.filename().string();
    });
  } catch (const Error& error) {
    if (options.mmproj) throw;
    ability.refusal = error.what();
  }
  return ability;
}

}  // namespace lockstep::cli
