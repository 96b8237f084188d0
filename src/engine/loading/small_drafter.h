// Finding a smaller model that can draft for another, for `--draft auto`.
#pragma once

#include <optional>
#include <string>

#include "models/model.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep {

struct SmallDrafter {
  std::string name;
  Model model;  // planned on the target's back end
};

// Where a model's MTP head or assistant lies, if it has one in a file of its own.
std::filesystem::path separate_head_path(const Checkpoint& checkpoint);

// Raises kInvalidArgument if a drafter's tokenizer gives an id another meaning.
void require_same_tokens(const Tokenizer& own, const Tokenizer& target);

// The most suitable of the models that have been downloaded, if any has the target's tokens, is
// small enough beside it to pay, and takes at most `spare_bytes`. Reads no weight.
std::optional<SmallDrafter> find_small_drafter(const Checkpoint& checkpoint, const Model& target,
                                               const Tokenizer& tokenizer, size_t spare_bytes);

// What `info` and `pull` tell the user: which model drafts for this one, or which to download.
struct DrafterAdvice {
  std::string name;  // empty if there is nothing to say
  bool is_downloaded = false;

  [[nodiscard]] std::string text() const;
};
DrafterAdvice advise_drafter(const Checkpoint& checkpoint, const Model& target);

}  // namespace lockstep
