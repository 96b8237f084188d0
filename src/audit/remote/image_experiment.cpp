// The experiment that finds a server which serves one picture's state for another.
#include <string>
#include <string_view>

#include "audit/pictures.h"
#include "audit/remote/compare.h"
#include "audit/remote/experiments.h"
#include "base/json_value.h"

namespace lockstep::audit {
namespace {

// The picture comes first and the question is short, so that the answer depends on the picture.
Answer ask_about(Trial& trial, std::string_view role, const Image& picture, Cache cache) {
  const Json parts = Json::array(
      {{{"type", "image_url"}, {"image_url", {{"url", picture.data_url()}, {"detail", "low"}}}},
       {{"type", "text"}, {"text", "Name the colours and the shapes in this picture."}}});
  const Json fields = {{"max_tokens", trial.workload.output_tokens},
                       {"temperature", 0},
                       {"presence_penalty", 0},
                       {"frequency_penalty", 0},
                       {"messages", Json::array({{{"role", "user"}, {"content", parts}}})}};
  return trial.client.chat(trial.finding, role, spaced_json(fields), cache);
}

bool have_same_logprobs(const Answer& first, const Answer& second) {
  const Gap gap = compare_answers(first, second);
  return !gap.rows.empty() && gap.is_identical();
}

}  // namespace

// The two pictures have one size, so their prompts have the same tokens.
bool images_on_server(Trial& trial) {
  Finding& finding = trial.finding;
  const Image picture = make_picture(Motif::kRedDisc, trial.random.bits());
  const Image other = make_picture(Motif::kBlueStripes, trial.random.bits());
  Answer cold;
  try {
    cold = ask_about(trial, "cold", picture, Cache::kCold);
  } catch (const Refusal& refusal) {
    finding.note = std::string("the server takes no picture: ") + refusal.what();
    return false;
  }
  const Answer of_other = ask_about(trial, "another picture", other, Cache::kPrime);

  // A server that cannot be made to run cold has by now served the first picture for the second,
  // unless it reads no pictures at all. One of another shape tells which.
  if (have_same_logprobs(cold, of_other)) {
    const Image tall = make_picture(Motif::kBlueStripes, trial.random.bits(), 112, 448);
    if (have_same_logprobs(cold,
                           ask_about(trial, "a third, of another size", tall, Cache::kCold))) {
      finding.note = "no picture changes the logprobs, so the server ignores them or mixes all up";
      return false;
    }
    finding.verdict = Verdict::kWrong;
    finding.note = "two unlike pictures of one size got the same logprobs";
    return true;
  }

  const Answer warm = ask_about(trial, "after the other picture", picture, Cache::kWarm);
  const Answer again = ask_about(trial, "again", picture, Cache::kWarm);
  trial.compare(cold, warm);
  trial.compare(cold, again);
  if (have_same_logprobs(of_other, warm)) {
    finding.verdict = Verdict::kWrong;
    finding.note = "the picture got the logprobs of the one before it";
    return true;
  }
  return note_reuse(trial, again, "a picture after another of its size, then again");
}

}  // namespace lockstep::audit
