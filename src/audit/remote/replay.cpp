#include "audit/remote/replay.h"

#include <fmt/core.h>

#include "audit/remote/symptoms.h"

namespace lockstep::audit {
namespace {

struct Replayed {
  const Turn* turn;
  Answer warm;
  Answer cold;
};

// `symptom` gives nothing for a turn that cannot show it.
Finding look_for(std::string condition, const Finding& replayed, std::span<const Replayed> turns,
                 FunctionRef<std::optional<std::string>(const Turn&, const Answer&)> symptom) {
  Finding finding = {.condition = std::move(condition)};
  size_t examined = 0;
  size_t sick = 0;
  for (size_t i = 0; i < turns.size(); ++i) {
    const std::optional<std::string> warm = symptom(*turns[i].turn, turns[i].warm);
    const std::optional<std::string> cold = symptom(*turns[i].turn, turns[i].cold);
    examined += warm || cold;
    const bool is_warm_sick = warm && !warm->empty();
    const bool is_cold_sick = cold && !cold->empty();
    if (!(is_warm_sick || is_cold_sick) || sick++ > 0) continue;
    finding.note = fmt::format("turn {}, {}: {}", i + 1,
                               !is_cold_sick   ? "only when warm"
                               : !is_warm_sick ? "only when cold"
                                               : "warm and cold, so perhaps the model's own",
                               is_warm_sick ? *warm : *cold);
    finding.exchanges.assign(replayed.exchanges.begin(), replayed.exchanges.begin() + i + 1);
    finding.exchanges.push_back(replayed.exchanges[turns.size() + i]);
  }
  if (sick > 0) {
    finding.verdict = Verdict::kWrong;
    finding.note = fmt::format("in {} of {} turns; {}", sick, examined, finding.note);
  } else if (examined > 0) {
    finding.verdict = Verdict::kSound;
    finding.note = fmt::format("none in {} turns", examined);
  } else {
    finding.note = "no reply could have shown one";
  }
  return finding;
}

}  // namespace

std::vector<Finding> replay(Client& client, std::span<const Turn> turns, Tolerance tolerance) {
  std::vector<Replayed> replies;
  const Finding compared = run_trial("replay", tolerance, [&](Finding& finding) {
    for (const Turn& turn : turns) {
      const std::string role = fmt::format("turn {}, warm", replies.size() + 1);
      replies.push_back({&turn, client.chat(finding, role, turn.fields, Cache::kWarm)});
    }
    const Workload unused;
    Random random(0);
    Trial trial = {client, unused, random, finding};
    size_t hits = 0;
    for (size_t i = 0; i < replies.size(); ++i) {
      auto& [turn, warm, cold] = replies[i];
      cold = client.chat(finding, fmt::format("turn {}, cold", i + 1), turn->fields, Cache::kCold);
      trial.compare(cold, warm, turn->is_sampled);
      hits += has_reused(warm) && !has_reused(cold);
    }
    finding.note =
        fmt::format("{} of {} turns were reported warm and then cold", hits, turns.size());
    return hits > 0;
  });
  if (compared.verdict == Verdict::kFailed) return {compared};

  const auto loop = [](const Turn&, const Answer& answer) {
    return std::optional(find_loop(answer));
  };
  const auto bad_call = [](const Turn& turn, const Answer& answer) -> std::optional<std::string> {
    if (turn.tools.empty() && answer.calls.empty()) return std::nullopt;
    std::string problem = find_bad_call(answer, turn.tools.empty() ? "[]" : turn.tools);
    if (problem.empty() && answer.calls.empty()) return std::nullopt;
    return problem;
  };
  return {compared, look_for("loops", compared, replies, loop),
          look_for("invalid-calls", compared, replies, bad_call)};
}

}  // namespace lockstep::audit
