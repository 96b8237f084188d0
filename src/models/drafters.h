// Models that only draft for a target. They read its hidden states, and borrow its embedding and
// perhaps its head, so it must outlive them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "models/model.h"

namespace lockstep {

inline void require_fit(std::string_view what, size_t of_drafter, size_t of_target) {
  if (of_drafter == of_target) return;
  fail(ErrorKind::kInvalidArgument, "the drafter's {} is {}, but the model's is {}", what,
       of_drafter, of_target);
}

// By its tensors' names. A checkpoint may have both a head and the blocks of a whole model.
bool has_mtp_head(const Checkpoint& checkpoint);
bool has_own_blocks(const Checkpoint& checkpoint);
bool is_block_drafter(const Checkpoint& checkpoint);
// By its architecture's name.
bool is_assistant(const Checkpoint& checkpoint);
// Whether it is any kind of drafter that cannot run without a target.
bool is_only_drafter(const Checkpoint& checkpoint);

// The smallest chat model that its family has published with the target's vocabulary.
struct PublishedDrafter {
  std::string_view name;
  size_t bytes;  // at Q8_0
};
std::optional<PublishedDrafter> published_drafter_for(const Model& target);

// Each row takes a token, and as its features the target's final hidden state before that token.
Model plan_mtp_head(const Checkpoint& checkpoint, const Model& target);

// DFlash2 scores a row's likeliest tokens again, by the token chosen for the row before.
struct CandidateSelector {
  const Linear* projection;
  Table predecessors;
  Table successors;
  size_t candidates;
};

struct BlockModel : Model {
  std::vector<size_t> taps;  // the target's blocks whose outputs are its features
  size_t block_tokens;
  TokenId mask;
  std::optional<CandidateSelector> selector;
};

BlockModel plan_block_drafter(const Checkpoint& checkpoint, const Model& target);

// The vocabulary in clusters of equal size. Only the tokens of the likeliest clusters are scored.
struct TokenClusters {
  size_t count;
  size_t used;
  std::vector<size_t> tokens;  // cluster after cluster
};

// Gemma 4's assistant attends to its target's keys and values. A row takes a token, and as its
// features the target's final hidden state before that token.
struct AssistantModel : Model {
  const Linear* to_features;  // from its own final hidden state, for the next draft
  // If set, the head scores the clusters, and the token embedding has the rows that score tokens.
  std::optional<TokenClusters> clusters;
};

AssistantModel plan_assistant(const Checkpoint& checkpoint, const Model& target);

}  // namespace lockstep
