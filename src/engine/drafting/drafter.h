// Guessing the tokens that come next. A guess is kept only if it equals the target's own sample, so
// a drafter may be as inexact as it likes.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/progress.h"
#include "models/drafters.h"
#include "state/prompt_media.h"
#include "state/sequence.h"

namespace lockstep {

// What drafters may ask of a request.
class DraftClient {
 public:
  virtual ~DraftClient() = default;

  // What it would sample from a drafter's logits, with the same noise; nothing if all are banned.
  virtual std::optional<TokenId> guess(std::span<const float> logits, Position position) = 0;
  // Sees each proposal, and may change it.
  virtual void review(Position /*position*/, std::vector<TokenId>& /*drafts*/) {}
  [[nodiscard]] virtual std::span<const TokenId> prediction() const { return {}; }
  // At most `most` tokens that spell text which its grammar leaves no choice about.
  virtual std::vector<TokenId> forced_tokens(size_t /*most*/) { return {}; }
};

// Drafts of one grade are about equally likely to be right, once those before them are. The first
// grades count a copy's matching tokens, or a draft's depth. Then come two for forced tokens, and
// those for how confident a model was.
inline constexpr size_t kGrades = 12;
inline constexpr size_t kForcedGrade = kGrades;
inline constexpr size_t kLastForcedGrade = kGrades + 1;
inline constexpr size_t kFirstConfidenceGrade = kGrades + 2;
inline constexpr size_t kConfidenceGrades = 10;
inline constexpr size_t kAllGrades = kFirstConfidenceGrade + kConfidenceGrades;

struct Proposal {
  std::vector<TokenId> tokens;
  size_t first_grade = 0;      // each later token's is one higher, up to the last that counts
  std::vector<size_t> grades;  // for the first tokens, where more is known of them

  [[nodiscard]] size_t counted_grade(size_t index) const {
    return std::min(first_grade + index, kGrades - 1);
  }
  [[nodiscard]] size_t grade(size_t index) const {
    return index < grades.size() ? grades[index] : counted_grade(index);
  }
};

// A drafter's state for one request. `tokens` are always its prompt and its output so far.
class DraftSession {
 public:
  virtual ~DraftSession() = default;

  // After each step: the target's hidden states for the rows from `start` that it has kept.
  virtual void observe(std::span<const TokenId> /*tokens*/, Position /*start*/,
                       std::span<const float> /*features*/) {}
  // Before each prepare(): the target's state, which stays as it is until the proposal is made.
  virtual void follow(Sequence& /*target*/) {}
  // Computes at most a chunk of the tokens that it has not seen, and says if it can now propose.
  virtual bool prepare(std::span<const TokenId> /*tokens*/) { return true; }
  // Leaves what it has computed for later requests.
  virtual void finish(std::span<const TokenId> /*tokens*/) {}

  // The request's, for the drafter's spans, if some of its tokens are an image's items.
  const PromptMedia* media = nullptr;
};

// Asks for at most `depth` tokens to follow `tokens`, of which the target has computed all but the
// last.
struct DraftOrder {
  DraftSession* session;
  DraftClient* client;
  std::span<const TokenId> tokens;
  size_t depth;
  // If set, a model grades each draft by its confidence, and stops once this says so.
  std::function<bool(const Proposal&)> wants_more;
  Proposal proposal;

  // Adds the token that the client guesses from `logits`. Returns whether to go on.
  bool extend(std::span<const float> logits);
};

struct DraftSetting {
  size_t cache_bytes;  // for all of a drafter's state
  bool prefix_cache;
  bool shares_drafts;
  ProgressCallback progress;
};

struct DrafterTraits {
  std::string name;
  size_t max_depth = kMaxDraftDepth;
  std::vector<size_t> taps;      // the target's blocks whose outputs it reads
  bool taps_logit_rows = false;  // whether it needs those only of the rows that want logits
  size_t weight_bytes = 0;       // in the back end
  size_t table_bytes = 0;        // in the host's memory
  // What each further token adds to the time for a proposal of one, until that has been measured.
  // Nothing for a drafter that takes no time worth counting.
  std::optional<double> marginal_cost;
};

class Drafter {
 public:
  virtual ~Drafter() = default;

  [[nodiscard]] virtual DrafterTraits traits() const = 0;
  // How often a draft is right, until that has been measured. It is not asked about confidence.
  [[nodiscard]] virtual double expected_acceptance(size_t /*grade*/) const { return 0.7; }

  // Must be called once, after the target has been loaded.
  virtual void load(const DraftSetting& /*setting*/) {}
  // The drafter outlives its sessions.
  virtual std::unique_ptr<DraftSession> begin(std::string salt, size_t prompt_tokens) = 0;
  // Fills in the proposals of one step's orders, whose sessions are its own and are prepared.
  virtual void propose(std::span<DraftOrder> orders) = 0;
};

std::unique_ptr<Drafter> make_ngram_drafter();
std::unique_ptr<Drafter> make_model_drafter(Model model);
std::unique_ptr<Drafter> make_mtp_drafter(Model head, const Model& target);
std::unique_ptr<Drafter> make_block_drafter(BlockModel model);
std::unique_ptr<Drafter> make_assistant_drafter(AssistantModel model, const Model& target);

}  // namespace lockstep
