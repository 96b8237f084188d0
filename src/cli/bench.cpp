// `lockstep bench`.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/json_line.h"
#include "cli/terminal.h"
#include "engine/runtime.h"
#include "kernels/isa.h"

namespace lockstep::cli {
namespace {

// Tokens a second, as the median of `repeat` runs after a warm-up; NaN for no tokens.
double measure(size_t tokens, size_t repeat, FunctionRef<void()> run_once) {
  if (tokens == 0) return NAN;
  run_once();
  std::vector<double> seconds;
  for (size_t i = 0; i < repeat; ++i) {
    const Stopwatch stopwatch;
    run_once();
    seconds.push_back(stopwatch.seconds());
  }
  std::sort(seconds.begin(), seconds.end());
  return static_cast<double>(tokens) * 2 / (seconds[repeat / 2] + seconds[(repeat - 1) / 2]);
}

}  // namespace

int bench(const Arguments& arguments) {
  const BenchArguments& plan = arguments.bench;
  const size_t longest = std::max(plan.prompt, plan.generate);
  if (longest == 0) {
    fail(ErrorKind::kInvalidArgument, "--prompt and --generate are both 0: nothing to measure");
  }
  Runtime runtime(open_model(arguments.model), arguments.engine);
  runtime.require_room(plan.depth + longest, "the benchmark needs");
  const ProgressCallback progress = progress_bar();
  runtime.load(progress);

  Random random(0);
  std::vector<TokenId> tokens(plan.depth + longest);
  for (TokenId& token : tokens) token = token_at(random.below(runtime.model().vocabulary));
  Sequence sequence(runtime.pages());
  const auto check = [](const LogitsRow& row) { static_cast<void>(row.checked()); };
  const auto report = [&](size_t done) {
    if (progress) progress({"depth", done, plan.depth, ProgressUnit::kTokens});
    return true;
  };
  runtime.extend(sequence, {tokens.data(), plan.depth}, 0, check, report);
  report(plan.depth);

  // Computes `count` tokens after the depth, with logits after each `stride` of them.
  const auto compute = [&](size_t count, size_t stride) {
    sequence.truncate(Position{plan.depth});
    for (size_t done = 0; done < count; done += stride) {
      runtime.extend(sequence, {&tokens[plan.depth + done], stride}, 1, check,
                     [](size_t) { return true; });
    }
  };
  const double prefill =
      measure(plan.prompt, plan.repeat, [&] { compute(plan.prompt, plan.prompt); });
  const double decode = measure(plan.generate, plan.repeat, [&] { compute(plan.generate, 1); });

  const size_t weight_bytes = runtime.model().weights->bytes();
  const size_t kv_bytes = runtime.pages().pages_made() * runtime.pages().page_bytes();
  if (arguments.json) {
    print(JsonLine()
              .real("prefill_tokens_per_second", prefill)
              .real("decode_tokens_per_second", decode)
              .whole("prompt", plan.prompt)
              .whole("generate", plan.generate)
              .whole("depth", plan.depth)
              .text("isa", name_of(runtime.isa()))
              .whole("threads", runtime.threads())
              .whole("weight_bytes", weight_bytes)
              .whole("kv_bytes", kv_bytes)
              .whole("peak_memory_bytes", peak_resident_bytes())
              .line());
    return 0;
  }
  print(fmt::format("{} kernels, {} threads, depth {}\n", name_of(runtime.isa()), runtime.threads(),
                    plan.depth));
  if (plan.prompt > 0)
    print(fmt::format("prefill {:>6} {:>9.1f} tokens/s\n", plan.prompt, prefill));
  if (plan.generate > 0)
    print(fmt::format("decode  {:>6} {:>9.1f} tokens/s\n", plan.generate, decode));
  print(fmt::format("peak memory {}, for {} of weights and {} of KV cache\n",
                    format_bytes(peak_resident_bytes()), format_bytes(weight_bytes),
                    format_bytes(kv_bytes)));
  return 0;
}

}  // namespace lockstep::cli
