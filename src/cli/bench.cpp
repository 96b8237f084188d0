// `lockstep bench`.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/message_text.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/json_line.h"
#include "cli/terminal.h"
#include "engine/runtime.h"
#include "kernels/isa.h"

namespace lockstep::cli {
namespace {

// Random tokens, computed by the forward pass alone after a context that is computed once.
class Workload {
 public:
  Workload(Runtime& runtime, size_t depth, size_t longest, const ProgressCallback& progress)
      : runtime_(runtime),
        pools_(runtime.model().state),
        context_(pools_),
        tokens_(depth + longest) {
    Random random(0);
    for (TokenId& token : tokens_) token = token_at(random.below(runtime.model().vocabulary));
    for (size_t done = 0; done < depth; done = context_.end().index) {
      if (progress) progress({"depth", done, depth, ProgressUnit::kTokens});
      extend(context_, std::min(runtime.chunk_tokens(), depth - done));
    }
    if (progress) progress({"depth", depth, depth, ProgressUnit::kTokens});
  }

  // Tokens a second for `count` of them, with logits after each `stride`, as the median of `repeat`
  // runs after a warm-up; NaN for no tokens.
  double speed(size_t count, size_t stride, size_t repeat) {
    if (count == 0) return NAN;
    run_once(count, stride);
    std::vector<double> seconds(repeat);
    for (double& taken : seconds) taken = run_once(count, stride);
    std::sort(seconds.begin(), seconds.end());
    return static_cast<double>(count) * 2 / (seconds[repeat / 2] + seconds[(repeat - 1) / 2]);
  }

  // The most that has been in use.
  [[nodiscard]] size_t state_bytes() const {
    size_t bytes = 0;
    for (const PagePool* pool : {&pools_.pages, &pools_.window_pages, &pools_.recurrent}) {
      bytes += pool->pages_made() * pool->page_bytes();
    }
    return bytes;
  }

 private:
  double run_once(size_t count, size_t stride) {
    Sequence sequence(pools_);
    if (context_.end().index > 0) {
      sequence.share_pages(context_.pages(), context_.stored());
      sequence.restore(context_.live());
    }
    const Stopwatch stopwatch;
    for (size_t done = 0; done < count; done += stride) extend(sequence, stride);
    return stopwatch.seconds();
  }

  void extend(Sequence& sequence, size_t count) {
    while (count > 0) {
      const size_t rows = std::min(count, runtime_.chunk_tokens());
      count -= rows;
      const Span span = {
          &sequence, sequence.end(), {&tokens_[sequence.end().index], rows}, count == 0 ? 1u : 0u};
      runtime_.forward({&span, 1}, [](const LogitsRow& row) { static_cast<void>(row.checked()); });
    }
  }

  Runtime& runtime_;
  StatePools pools_;
  Sequence context_;
  std::vector<TokenId> tokens_;
};

}  // namespace

int bench(const Arguments& arguments) {
  const BenchArguments& plan = arguments.bench;
  const size_t longest = std::max(plan.prompt, plan.generate);
  if (longest == 0) {
    fail(ErrorKind::kInvalidArgument, "--prompt and --generate are both 0: nothing to measure");
  }
  Runtime runtime(open_model(arguments.model, hub_request()), arguments.engine);
  runtime.require_room(plan.depth + longest, "the benchmark needs");
  const ProgressCallback progress = progress_bar();
  runtime.load(progress);

  Workload workload(runtime, plan.depth, longest, progress);
  const double prefill = workload.speed(plan.prompt, plan.prompt, plan.repeat);
  const double decode = workload.speed(plan.generate, 1, plan.repeat);

  const size_t weight_bytes = runtime.model().weights->bytes();
  const size_t kv_bytes = workload.state_bytes();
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
  print(fmt::format("peak memory {}, for {} of weights and {} of state\n",
                    format_bytes(peak_resident_bytes()), format_bytes(weight_bytes),
                    format_bytes(kv_bytes)));
  return 0;
}

}  // namespace lockstep::cli
