#include "engine/loading/small_drafter.h"

#include <algorithm>

#include "engine/loading/model_text.h"
#include "formats/hub/downloaded.h"
#include "models/drafters.h"

namespace lockstep {
namespace {

// A draft costs about its model's bytes. Below this ratio it rarely pays, and near the next it pays
// best.
constexpr size_t kLeastRatio = 6;
constexpr double kBestRatio = 15;
// Smaller models spend their steps on more than reading weights, and start too fast to search for.
constexpr size_t kLeastTargetBytes = size_t{512} << 20;
// A file of float32 is up to so many times larger than what is loaded from it.
constexpr size_t kMostShrinking = 4;

// About what one token reads. It uses few of the routed experts, so they are left out.
size_t step_bytes(const Model& model) { return model.weights->bytes_outside_experts(); }

bool is_chat_model(const Checkpoint& checkpoint) {
  try {
    return load_chat_template(checkpoint, std::nullopt).has_value();
  } catch (const Error&) {
    return true;
  }
}

// Eight bits make a drafter twice as fast as sixteen and lose it almost no drafts. Four lose many.
std::optional<Model> plan_if_suitable(const DownloadedModel& candidate,
                                      const Checkpoint& checkpoint, const Model& target,
                                      const Tokenizer& tokenizer) {
  try {
    const Checkpoint own = open_checkpoint(candidate.path);
    if (is_encoder(own) || is_only_drafter(own)) return std::nullopt;
    Model model = plan_model(own, {.quant = Quant::kQ8_0, .kv = target.options.kv},
                             target.weights->backend());
    if (model.vocabulary != target.vocabulary ||
        kLeastRatio * step_bytes(model) > step_bytes(target) ||
        is_chat_model(own) != is_chat_model(checkpoint))
      return std::nullopt;
    require_same_tokens(load_tokenizer(own), tokenizer);
    return model;
  } catch (const Error&) {
    return std::nullopt;  // the user has not asked for this model, so its flaws are no news
  }
}

}  // namespace

std::filesystem::path separate_head_path(const Checkpoint& checkpoint) {
  const std::filesystem::path& path = checkpoint.path;
  return checkpoint.format == Format::kGguf
             ? path.parent_path() / ("mtp-" + path.filename().string())
             : path / "mtp.safetensors";
}

// GGUF pads its list of tokens.
void require_same_tokens(const Tokenizer& own, const Tokenizer& target) {
  for (size_t index = 0; index < std::min(own.size(), target.size()); ++index) {
    const TokenId token = token_at(index);
    const std::string_view ours = own.spelling(token);
    const std::string_view theirs = target.spelling(token);
    if (ours == theirs || ours.empty() || theirs.empty()) continue;
    if (own.is_special(token) && target.is_special(token)) continue;
    if (own.bytes(token) == target.bytes(token)) continue;
    fail(ErrorKind::kInvalidArgument, "the drafter's token {} is {}, but the model's is {}", index,
         excerpt(ours), excerpt(theirs));
  }
}

std::optional<SmallDrafter> find_small_drafter(const Checkpoint& checkpoint, const Model& target,
                                               const Tokenizer& tokenizer, size_t spare_bytes) {
  if (step_bytes(target) < kLeastTargetBytes || is_encoder(checkpoint)) return std::nullopt;
  const auto distance = [&](const Model& model) {
    const double ratio = kBestRatio * static_cast<double>(step_bytes(model)) /
                         static_cast<double>(step_bytes(target));
    return std::max(ratio, 1 / ratio);
  };
  std::optional<SmallDrafter> best;
  for (const DownloadedModel& candidate : downloaded_models()) {
    if (kLeastRatio * candidate.bytes > kMostShrinking * step_bytes(target)) continue;
    std::optional<Model> model = plan_if_suitable(candidate, checkpoint, target, tokenizer);
    if (!model || model->weights->bytes() > spare_bytes) continue;
    if (!best || distance(*model) < distance(best->model))
      best = {candidate.name, std::move(*model)};
  }
  return best;
}

std::string DrafterAdvice::text() const {
  if (is_downloaded) return fmt::format("{}, which is downloaded, will draft for it", name);
  return fmt::format("`lockstep pull {}` would give it a drafter, for the same answers sooner",
                     name);
}

DrafterAdvice advise_drafter(const Checkpoint& checkpoint, const Model& target) {
  if (has_mtp_head(checkpoint) || is_present(separate_head_path(checkpoint)) ||
      is_encoder(checkpoint))
    return {};
  try {
    if (const auto found =
            find_small_drafter(checkpoint, target, load_tokenizer(checkpoint), SIZE_MAX))
      return {found->name, true};
  } catch (const Error&) {
    return {};
  }
  const std::optional<PublishedDrafter> published = published_drafter_for(target);
  if (!published || kLeastRatio * published->bytes > step_bytes(target) ||
      !is_chat_model(checkpoint))
    return {};
  // If it is here and was not chosen, its tokens are not this model's.
  const std::vector<DownloadedModel> downloaded = downloaded_models();
  if (std::ranges::count(downloaded, published->name, &DownloadedModel::name) > 0) return {};
  return {std::string(published->name)};
}

}  // namespace lockstep
