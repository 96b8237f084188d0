#include "engine/loading/open_drafters.h"

#include "base/message_text.h"
#include "engine/loading/model_text.h"
#include "engine/loading/open_model.h"
#include "engine/loading/small_drafter.h"

namespace lockstep {
namespace {

// In the checkpoint, or in a file beside it.
std::unique_ptr<Drafter> find_own_head(const Checkpoint& checkpoint, const Model& target) {
  if (has_mtp_head(checkpoint)) return make_mtp_drafter(plan_mtp_head(checkpoint, target), target);
  const bool is_gguf = checkpoint.format == Format::kGguf;
  const std::filesystem::path path = separate_head_path(checkpoint);
  if (!is_present(path)) return nullptr;
  const Checkpoint apart = is_gguf ? open_checkpoint(path) : open_tensor_file(path);
  if (is_assistant(apart)) return make_assistant_drafter(plan_assistant(apart, target), target);
  return make_mtp_drafter(plan_mtp_head(apart, target), target);
}

// A drafter needs no tokenizer, but one that it has must agree.
std::optional<Tokenizer> tokenizer_if_any(const Checkpoint& checkpoint) {
  try {
    return load_tokenizer(checkpoint);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::unique_ptr<Drafter> open_named_drafter(const std::string& name, const Model& target,
                                            const Tokenizer* tokenizer, const HubRequest& request) {
  const std::filesystem::path path = fetch_model(name, request, ModelUse::kDrafter);
  std::optional<Checkpoint> checkpoint;
  if (path.extension() == ".safetensors") checkpoint = open_tensor_file(path);
  const auto is_only_head = [&] {
    return has_mtp_head(*checkpoint) && !has_own_blocks(*checkpoint);
  };
  if (!checkpoint || !is_only_head()) checkpoint = open_checkpoint(path);
  if (is_assistant(*checkpoint))
    return make_assistant_drafter(plan_assistant(*checkpoint, target), target);
  if (is_only_head()) return make_mtp_drafter(plan_mtp_head(*checkpoint, target), target);
  if (is_block_drafter(*checkpoint))
    return make_block_drafter(plan_block_drafter(*checkpoint, target));
  Model model = plan_model(*checkpoint, target.options, target.weights->backend());
  require_fit("vocabulary", model.vocabulary, target.vocabulary);
  if (const std::optional<Tokenizer> own = tokenizer_if_any(*checkpoint);
      own && tokenizer != nullptr)
    require_same_tokens(*own, *tokenizer);
  return make_model_drafter(std::move(model));
}

std::unique_ptr<Drafter> open_learned_drafter(const std::string& name, const Checkpoint& checkpoint,
                                              const Model& target, const Tokenizer* tokenizer,
                                              const HubRequest& request) {
  if (name == "auto") {
    try {
      return find_own_head(checkpoint, target);
    } catch (const Error& error) {
      if (request.notice) request.notice(fmt::format("the MTP head is not used: {}", error.what()));
      return nullptr;
    }
  }
  if (name != "mtp") return open_named_drafter(name, target, tokenizer, request);
  std::unique_ptr<Drafter> head = find_own_head(checkpoint, target);
  if (!head) fail(ErrorKind::kInvalidArgument, "the model has no MTP head; ngram needs none");
  return head;
}

}  // namespace

std::vector<std::unique_ptr<Drafter>> open_drafters(const EngineOptions& options,
                                                    const Checkpoint& checkpoint,
                                                    const Model& target, const Tokenizer* tokenizer,
                                                    size_t spare_bytes, const HubRequest& request) {
  const std::string& name = options.draft;
  if (options.draft_depth > kMaxDraftDepth) {
    fail(ErrorKind::kInvalidArgument, "expected a draft depth of at most {}, found {}",
         kMaxDraftDepth, *options.draft_depth);
  }
  if (name.find_first_of("/.") == name.npos && !is_present(name) && name != "auto" &&
      name != "none" && name != "ngram" && name != "mtp") {
    fail(ErrorKind::kInvalidArgument,
         "--draft: expected auto, none, ngram, mtp or a model, found {}", excerpt(name));
  }
  std::unique_ptr<Drafter> learned;
  if (name != "none" && name != "ngram") {
    learned = with_subject("--draft", [&] {
      return open_learned_drafter(name, checkpoint, target, tokenizer, request);
    });
  }
  std::vector<std::unique_ptr<Drafter>> drafters;
  if (options.draft_depth == 0) return drafters;
  // A fixed depth could not leave out a model that turns out not to pay.
  if (name == "auto" && !learned && !options.draft_depth && tokenizer != nullptr) {
    if (std::optional<SmallDrafter> found =
            find_small_drafter(checkpoint, target, *tokenizer, spare_bytes)) {
      if (request.notice) {
        request.notice(
            fmt::format("{} drafts for this model, in {} more memory; --draft ngram leaves it out",
                        printable(found->name), format_bytes(found->model.weights->bytes())));
      }
      learned = make_model_drafter(std::move(found->model));
    }
  }
  // Only a depth that adapts can choose between two.
  if (name == "ngram" || (name == "auto" && !(learned && options.draft_depth)))
    drafters.push_back(make_ngram_drafter());
  if (learned) drafters.push_back(std::move(learned));
  return drafters;
}

}  // namespace lockstep
