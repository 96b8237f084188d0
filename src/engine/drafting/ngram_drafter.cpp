// Drafts that cost nothing. It finds the text's ending in another text, and copies what followed it
// there: in the request itself, in its prediction or in an earlier answer. It also drafts what the
// request's grammar forces.
#include <algorithm>

#include "engine/drafting/drafter.h"
#include "engine/drafting/earlier_answers.h"

namespace lockstep {
namespace {

constexpr size_t kLongestMatch = 32;
constexpr size_t kTrustedMatch = 3;

// Where copying would go on, and how many tokens before that place match. A `next` of 0 is none.
struct Match {
  size_t next = 0;
  size_t length = 0;
};

// Follows a request through one text that it may be copying.
class Copier {
 public:
  // The longest match wins. A tie goes to the first match after the place that was last copied,
  // because a model that rewrites a text moves through it in order.
  Match find(std::span<const TokenId> text, std::span<const TokenId> tokens) {
    const size_t count = tokens.size();
    Match best;
    const auto search = [&](size_t first, size_t end) {
      for (size_t next = first; next < end && best.length < kLongestMatch; ++next) {
        if (text[next - 1] != tokens.back()) continue;
        const size_t most = std::min({next, count, kLongestMatch});
        size_t length = 1;
        while (length < most && text[next - 1 - length] == tokens[count - 1 - length]) ++length;
        if (length > best.length) best = {next, length};
      }
    };
    search(source_, text.size());
    search(1, std::min(source_, text.size()));
    if (best.length >= kTrustedMatch) {
      source_ = best.next;
      copied_at_ = count;
    }
    // A new token in the middle of a copy most often stands for one of the source's.
    if (best.length == 0 && count <= copied_at_ + kLongestMatch / 2 && copied_at_ > 0)
      best.next = source_ + count - copied_at_;
    return best.next < text.size() ? best : Match();
  }

 private:
  size_t source_ = 1;
  size_t copied_at_ = 0;  // the request's length when `source_` was chosen
};

class NgramSession final : public DraftSession {
 public:
  // `answers` is null if the request neither reads nor leaves any.
  NgramSession(EarlierAnswers* answers, std::string salt, size_t prompt_tokens)
      : answers_(answers), salt_(std::move(salt)), prompt_tokens_(prompt_tokens) {}

  Proposal propose(std::span<const TokenId> tokens, size_t depth, DraftClient& client) {
    std::span<const TokenId> text = tokens;
    Match best = own_.find(tokens, tokens);
    const auto consider = [&](std::span<const TokenId> other, Match match) {
      if (match.next == 0 || match.length < best.length) return;
      text = other;
      best = match;
    };
    if (const Match match = follow_earlier_answer(tokens); match.length > best.length)
      consider(*earlier_text_, match);
    if (predicted_text_.empty() && !client.prediction().empty()) {
      // After the prompt's end, a prediction matches from the answer's first token on.
      const std::span<const TokenId> end =
          prompt_end(tokens).first(std::min(prompt_tokens_, kLongestMatch));
      predicted_text_.assign(end.begin(), end.end());
      predicted_text_.insert(predicted_text_.end(), client.prediction().begin(),
                             client.prediction().end());
    }
    consider(predicted_text_, predicted_.find(predicted_text_, tokens));

    Proposal proposal = {.first_grade = std::max<size_t>(best.length, 1) - 1};
    // The request's own text may go round, since its drafts become part of it.
    const size_t left = text.size() - best.next;
    const size_t count = best.next == 0                 ? 0
                         : text.data() == tokens.data() ? depth
                                                        : std::min(depth, left);
    for (size_t i = 0; i < count; ++i) proposal.tokens.push_back(text[best.next + i % left]);
    return with_forced_tokens(std::move(proposal), client.forced_tokens(depth));
  }

  void finish(std::span<const TokenId> tokens) override {
    if (answers_ != nullptr && tokens.size() > prompt_tokens_ + 1)
      answers_->remember(salt_, prompt_end(tokens));
  }

 private:
  // The answer so far, after as much of the prompt as a match can use.
  [[nodiscard]] std::span<const TokenId> prompt_end(std::span<const TokenId> tokens) const {
    return tokens.subspan(prompt_tokens_ - std::min(prompt_tokens_, kLongestMatch));
  }

  Match follow_earlier_answer(std::span<const TokenId> tokens) {
    if (answers_ == nullptr) return {};
    Match best = earlier_text_ ? earlier_.find(*earlier_text_, tokens) : Match();
    const EarlierAnswers::Text other = answers_->find(salt_, tokens);
    if (other == nullptr || other == earlier_text_) return best;
    Copier copier;
    const Match match = copier.find(*other, tokens);
    if (match.length <= best.length) return best;
    earlier_text_ = other;
    earlier_ = copier;
    return match;
  }

  // The last forced token is less sure, since the model may join it with what follows. So a copy
  // that agrees up to that token is kept, as it may know how.
  static Proposal with_forced_tokens(Proposal copy, std::vector<TokenId> forced) {
    if (forced.empty()) return copy;
    const size_t sure = forced.size() - 1;
    const bool agrees = copy.tokens.size() > sure && copy.first_grade + 1 >= kTrustedMatch &&
                        std::equal(forced.begin(), forced.end() - 1, copy.tokens.begin());
    copy.grades.assign(sure, kForcedGrade);
    if (agrees) return copy;
    copy.grades.push_back(kLastForcedGrade);
    copy.tokens = std::move(forced);
    return copy;
  }

  EarlierAnswers* answers_;
  std::string salt_;
  size_t prompt_tokens_;
  Copier own_;
  std::vector<TokenId> predicted_text_;
  Copier predicted_;
  EarlierAnswers::Text earlier_text_;
  Copier earlier_;
};

class NgramDrafter final : public Drafter {
 public:
  [[nodiscard]] DrafterTraits traits() const override { return {.name = "ngram"}; }

  // A copy's grade is one less than the length of the match that leads to it.
  [[nodiscard]] double expected_acceptance(size_t grade) const override {
    if (grade >= kGrades) return grade == kForcedGrade ? 0.9 : 0.5;
    return 1 - 2.5 / (static_cast<double>(grade) + 3);
  }

  void load(const DraftSetting& setting) override {
    remembers_ = setting.prefix_cache;
    remembers_unsalted_ = setting.shares_drafts;
  }

  std::unique_ptr<DraftSession> begin(std::string salt, size_t prompt_tokens) override {
    const bool shares = remembers_ && (remembers_unsalted_ || !salt.empty());
    return std::make_unique<NgramSession>(shares ? &answers_ : nullptr, std::move(salt),
                                          prompt_tokens);
  }

  void propose(std::span<DraftOrder> orders) override {
    for (DraftOrder& order : orders) {
      order.proposal = static_cast<NgramSession*>(order.session)
                           ->propose(order.tokens, order.depth, *order.client);
    }
  }

 private:
  EarlierAnswers answers_;
  bool remembers_ = false;
  bool remembers_unsalted_ = false;
};

}  // namespace

std::unique_ptr<Drafter> make_ngram_drafter() { return std::make_unique<NgramDrafter>(); }

}  // namespace lockstep
