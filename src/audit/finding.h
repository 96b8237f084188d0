// What an audit has found, and the rule that tells rounding from a fault.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::audit {

enum class Verdict { kExact, kRounding, kWrong, kSound, kNotExercised, kFailed };
inline constexpr std::string_view kVerdictNames[] = {"exact", "rounding",      "wrong",
                                                     "sound", "not exercised", "failed"};

enum class Requirement { kExact, kRounding };
inline constexpr std::string_view kRequirementNames[] = {"exact", "rounding"};

// How one row of logits or logprobs differs from the cold run's.
struct RowGap {
  size_t position = 0;
  double difference = 0;  // the largest, over the tokens
  double kl = 0;
  bool has_same_top = true;
  bool is_identical = true;
};

// The first token that two runs chose differently. Later rows cannot be compared.
struct Mismatch {
  size_t position = 0;
  std::string expected;
  std::string found;
  std::optional<double> top_two_gap;  // in the cold run, if any logprobs show it
  bool is_explained = true;           // false if rounding cannot be the cause
  bool is_sampled = false;
};

struct Gap {
  std::vector<RowGap> rows;
  std::optional<Mismatch> mismatch;  // of several, the least like rounding

  void add(const Gap& other);
  [[nodiscard]] bool is_identical() const;
  [[nodiscard]] double largest() const;
  [[nodiscard]] double mean_kl() const;
  [[nodiscard]] size_t same_tops() const;
};

// One step of reproducing a finding.
struct Exchange {
  std::string role;    // as in "cold"
  std::string target;  // a URL, or an engine's flags
  std::string body;    // JSON
};

struct Finding {
  std::string condition;
  Verdict verdict = Verdict::kNotExercised;
  Gap gap;
  std::optional<Gap> own_control;  // for a fault that would also affect the usual control
  std::optional<size_t> reused_tokens;
  std::string note;
  std::vector<Exchange> exchanges;

  // Whether the report should show the requests that reproduce it.
  [[nodiscard]] bool is_departure() const {
    return verdict == Verdict::kRounding || verdict == Verdict::kWrong ||
           verdict == Verdict::kFailed;
  }
  [[nodiscard]] bool fails(Requirement requirement) const {
    return verdict == Verdict::kRounding ? requirement == Requirement::kExact : is_departure();
  }
};

// One measure of two servers' speed. Each difference is B's over A's, less 1.
struct SpeedRow {
  std::string measure;
  double first = 0;  // tokens a second
  double second = 0;
  double in_order = 0;  // when A ran before B
  double mirrored = 0;  // and after
  std::string verdict;
};

struct Report {
  std::string title;
  std::vector<std::pair<std::string, std::string>> facts;  // by a name of one word
  std::vector<std::pair<std::string, std::string>> setup;  // for a reader who has only the page
  std::vector<SpeedRow> speeds;
  std::vector<Finding> findings;
  std::string rule;
  std::vector<std::string> warnings;
  bool is_of_encoder = false;  // then a row is a vector or a score, and has no KL and no top token
};

// A report in which nothing was exercised meets no requirement.
bool meets(const Report& report, Requirement requirement);

// The conditions that are to run: all, if none is chosen.
// Raises kInvalidArgument for a choice that is not among `all`.
class Selection {
 public:
  Selection(std::vector<std::string> chosen, std::span<const std::string_view> all);
  [[nodiscard]] bool has(std::string_view condition) const;

 private:
  std::vector<std::string> chosen_;
};

// The most that rounding can explain.
struct Tolerance {
  double difference = 0;
  double kl = 0;
};

// A control changes only the order of the arithmetic. One beyond this is a fault itself.
inline constexpr Tolerance kControlTolerance = {2, 0.25};

// From a control, which may be empty.
Tolerance tolerance_from(const Gap& control);

// Exact, rounding or wrong; not exercised if nothing was compared, and failed if a token differs
// where there are no logprobs to judge it by.
Verdict judge(const Gap& gap, Tolerance tolerance);

std::string rule_text(Tolerance tolerance);

}  // namespace lockstep::audit
