// Each experiment's first request has a prompt that is new, so it is cold on any server.
#include "audit/remote/experiments.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "audit/remote/compare.h"
#include "base/ascii.h"
#include "base/stopwatch.h"

namespace lockstep::audit {
namespace {

constexpr size_t kControlPrompts = 3;
constexpr size_t kMostRefeeds = 4;
constexpr const char* kNeedsTextRoute = "it needs text completions, with logprobs and no template";

// Whether `before` + `token` is sure to tokenize with `token` last, given that it has one more
// token than `before`. Inside a word, two other tokens could spell the same text.
bool keeps_its_boundary(std::string_view before, std::string_view token) {
  const auto is_plain = [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); };
  if (token.empty() || !std::ranges::all_of(token, is_plain)) return false;
  return token.size() == 1 || !is_ascii_letter(before.back()) || !is_ascii_letter(token[0]);
}

// Sends the prompt again with one more of the output's tokens each time.
void refeed(Trial& trial, const std::string& prompt, const Answer& output) {
  std::string text = prompt;
  for (size_t count = 1; count < output.rows.size() && count <= kMostRefeeds; ++count) {
    const std::string& token = output.rows[count - 1].token;
    if (!output.prompt_tokens || !keeps_its_boundary(text, token)) return;
    text += token;
    if (!output.text.starts_with(std::string_view(text).substr(prompt.size()))) return;
    const Answer again = trial.feed("as a prompt", text, Cache::kCold);
    const size_t position = *output.prompt_tokens + count;
    if (again.prompt_tokens != position || again.rows.empty()) return;
    compare_rows(output.rows[count], again.rows[0], position, trial.finding.gap);
  }
}

// Returns whether the server scores a prompt.
bool echo(Trial& trial, const std::string& prompt, const Answer& output) {
  Answer scored;
  try {
    scored = trial.client.ask(trial.finding, "echoed",
                              {.prompt = prompt + output.text, .is_echoed = true});
  } catch (const Refusal&) {
    trial.finding.exchanges.pop_back();
    return false;
  }
  if (!output.prompt_tokens || scored.prompt_tokens <= output.prompt_tokens) return false;
  // Counted from the end, since some servers leave out a start token.
  const size_t added = *scored.prompt_tokens - *output.prompt_tokens;
  if (added + 1 >= scored.rows.size()) return false;
  const std::span<const TokenRow> rows = std::span(scored.rows).last(added + 1);
  if (!prompt.ends_with(rows.data()[-1].token)) return false;
  for (size_t i = 0; i < std::min(added, output.rows.size()); ++i) {
    compare_rows(output.rows[i], rows[i], *output.prompt_tokens + i, trial.finding.gap);
    if (rows[i].token != output.rows[i].token) break;
  }
  return true;
}

bool repeats(Trial& trial) {
  const std::string prompt = trial.story() + trial.ending();
  const Answer cold = trial.ask("cold", prompt);
  const Answer again = trial.ask("again", prompt);
  trial.compare(cold, again);
  trial.finding.note = has_reused(again) ? "the server used its cache, though asked not to"
                                         : "the same request twice";
  return true;
}

bool warm_against_cold(Trial& trial) {
  const std::string story = trial.story();
  const std::string prompt = story + trial.ending();
  const Answer cold = trial.ask("cold", prompt);
  trial.feed("its start", story, Cache::kPrime);
  const Answer extended = trial.ask("warm", prompt, Cache::kWarm);
  const Answer repeated = trial.ask("warm again", prompt, Cache::kWarm);
  trial.compare(cold, extended);
  trial.compare(cold, repeated);
  return note_reuse(trial, has_reused(extended) ? extended : repeated,
                    has_reused(extended) ? "a prompt extended, then repeated"
                                         : "only the repeated prompt hit the cache");
}

bool next_turn(Trial& trial) {
  const std::string first = trial.story() + trial.ending();
  const std::string prompt =
      first + trial.ask("first turn", first, Cache::kPrime).text + trial.ending();
  const Answer warm = trial.ask("warm", prompt, Cache::kWarm);
  const Answer cold = trial.ask("cold", prompt);
  trial.compare(cold, warm);
  trial.finding.note = "the server cannot be made to run cold";
  return !has_reused(cold) && note_reuse(trial, warm, "a prompt, its output and more");
}

// Some servers save state at a fork only once they have seen one.
bool branches(Trial& trial) {
  const std::string story = trial.story();
  const std::string prompt = story + " Then" + trial.ending();
  const Answer cold = trial.ask("cold", prompt);
  trial.ask("one branch", story + " Later" + trial.ending(), Cache::kPrime);
  trial.ask("another", story + " Meanwhile" + trial.ending(), Cache::kWarm);
  const Answer warm = trial.ask("warm", prompt, Cache::kWarm);
  trial.compare(cold, warm);
  return note_reuse(trial, warm, "the third ending of one prompt");
}

bool eviction(Trial& trial) {
  const std::string story = trial.story();
  const std::string prompt = story + trial.ending();
  const Answer cold = trial.ask("cold", prompt);
  trial.feed("its start", story, Cache::kPrime);
  const Answer before = trial.feed("before pressure", story + " Later", Cache::kWarm);
  const size_t others = trial.workload.pressure_prompts;
  for (size_t i = 0; i < others; ++i) trial.feed("pressure", trial.story(), Cache::kWarm);
  const Answer evicted = trial.ask("after pressure", prompt, Cache::kWarm);
  const Answer refilled = trial.ask("again", prompt, Cache::kWarm);
  trial.compare(cold, evicted);
  trial.compare(cold, refilled);
  const size_t kept = evicted.cached_tokens.value_or(0);
  const size_t stored = before.cached_tokens.value_or(0);
  const bool has_lost = kept < stored - stored / 4;
  const std::string outcome =
      has_lost
          ? fmt::format("{} of {} tokens outlasted {} other prompts", kept, stored, others)
          : fmt::format("{} other prompts evicted little or nothing; raise --pressure", others);
  return note_reuse(trial, before, outcome) && has_lost;
}

bool neighbours(Trial& trial) {
  const size_t words = trial.workload.words;
  const std::string prompt = fresh_story(trial.random, words / 2) + trial.ending();
  const Answer cold = trial.ask("alone", prompt);
  const std::string prompts[] = {trial.story(), prompt, fresh_story(trial.random, 1), prompt,
                                 fresh_story(trial.random, words / 4)};
  std::vector<std::future<Answer>> answers;
  for (const std::string& each : prompts) {
    answers.push_back(std::async(std::launch::async, [&] { return trial.ask("at once", each); }));
  }
  for (size_t i = 0; i < answers.size(); ++i) {
    const Answer answer = answers[i].get();
    if (prompts[i] == prompt) trial.compare(cold, answer);
  }
  trial.finding.note = "5 requests at once; whether they shared a batch cannot be seen";
  return true;
}

bool cancellation(Trial& trial) {
  const std::string start = trial.story() + std::string(kOpenEnding);
  const std::string prompt = start + trial.ending();
  const Stopwatch stopwatch;
  const Answer cold = trial.ask("cold", prompt);
  const auto soon = std::chrono::milliseconds(static_cast<int64_t>(stopwatch.seconds() * 250));

  Ask cut = {start, 4 * trial.workload.output_tokens, Cache::kPrime};
  cut.is_streamed = true;
  const auto awaits_event = [](std::string_view data) { return data.find("data:") == data.npos; };
  size_t cancelled = 0;
  const auto hang_up = [&](const std::string& role, const Listener& listener) {
    const std::string received = trial.client.send(trial.finding, role, cut, listener);
    cancelled += received.find("[DONE]") == received.npos && !received.starts_with('{');
  };
  hang_up(fmt::format("closed after {} ms", soon.count()), {.patience = soon});
  cut.cache = Cache::kWarm;
  hang_up("closed after the first event", {.on_data = awaits_event});
  trial.compare(cold, trial.ask("afterwards", prompt, Cache::kWarm));
  trial.finding.note = fmt::format("{} of 2 streams were closed before their end", cancelled);
  return cancelled > 0;
}

bool seeds(Trial& trial) {
  const std::string prompt = fresh_story(trial.random, 1) + trial.ending();
  const auto seed = static_cast<uint32_t>(1 + trial.random.below(1'000'000));
  const auto sample = [&](std::string_view role, uint32_t with) {
    return trial.client.ask(trial.finding, role,
                            {prompt, trial.workload.output_tokens, Cache::kCold, with});
  };
  const Answer first = sample("seeded", seed);
  const bool has_varied = sample("another seed", seed + 1).text != first.text;
  trial.compare(first, sample("the first seed", seed), true);
  trial.finding.note = has_varied ? "one seed twice at temperature 1, with another between"
                                  : "another seed gave the same text too";
  return has_varied;
}

// State left by an earlier request shows most on a short prompt, and after a request that is unlike
// prose, such as one word repeated. The control is the same prompt after the same request.
bool leakage(Trial& trial) {
  const std::string prompt = fmt::format("{} and the", trial.random.below(10'000));
  const auto after = [&](const std::string& earlier) {
    trial.ask("unrelated", earlier);
    return trial.ask("after it", prompt);
  };
  const std::string story = trial.story();
  const Answer first = after(story);
  trial.finding.own_control = compare_answers(first, after(story));
  trial.finding.gap = *trial.finding.own_control;
  for (const char* word : {"77", " zoo"}) {
    std::string chant;
    for (size_t i = 0; i < trial.workload.words / 2; ++i) chant += word;
    trial.compare(first, after(chant));
  }
  trial.finding.note =
      fmt::format("a short prompt after unrelated ones; its own control moved {:.3g}",
                  trial.finding.own_control->largest());
  return true;
}

// Compares the logprobs of generated tokens with those that the same tokens get as a prompt. The
// prompt is long, so that masks, windows and key selections take effect.
bool prompt_against_output(Trial& trial) {
  trial.finding.note = kNeedsTextRoute;
  if (!trial.client.takes_raw_text()) return false;
  const std::string prompt = trial.story() + std::string(kOpenEnding);
  const Answer output = trial.ask("generated", prompt);
  const bool has_echo = echo(trial, prompt, output);
  refeed(trial, prompt, output);
  const bool has_rows = !trial.finding.gap.rows.empty();
  trial.finding.note = !has_rows  ? "the output would be tokenised differently as a prompt"
                       : has_echo ? "by echo, and as the ends of longer prompts"
                                  : "as the ends of longer prompts; echo was not to be had";
  return has_rows;
}

constexpr Experiment kExperiments[] = {{"repeat", repeats},
                                       {"warm", warm_against_cold},
                                       {"next-turn", next_turn},
                                       {"branch", branches},
                                       {"eviction", eviction},
                                       {"neighbours", neighbours},
                                       {"cancellation", cancellation},
                                       {"prompt-logprobs", prompt_against_output},
                                       {"seeds", seeds},
                                       {"leakage", leakage},
                                       {"images", images_on_server}};

}  // namespace

Finding run_control(std::string_view name, Client& client, Random& random) {
  const Workload workload = {.words = 1, .output_tokens = kMostRefeeds + 1};
  return run_trial(name, kControlTolerance, [&](Finding& finding) {
    Trial trial = {client, workload, random, finding};
    for (size_t i = 0; i < kControlPrompts && client.takes_raw_text(); ++i) {
      const std::string prompt = trial.story() + std::string(kOpenEnding);
      refeed(trial, prompt, trial.ask("generated", prompt));
    }
    finding.note = !finding.gap.rows.empty()
                       ? "the noise floor: short prompts, decoded and prefilled"
                   : !client.takes_raw_text() ? fmt::format("no noise floor: {}", kNeedsTextRoute)
                                              : "no noise floor: no output could be sent back";
    return !finding.gap.rows.empty();
  });
}

std::span<const Experiment> experiments() { return kExperiments; }

}  // namespace lockstep::audit
