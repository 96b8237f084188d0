// `lockstep bench`.
#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/message_text.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/profile_report.h"
#include "cli/terminal.h"
#include "engine/runtime.h"
#include "kernels/isa.h"

namespace lockstep::cli {
namespace {

// `sequences` at once each get `tokens`, with logits after each `stride`.
struct Exercise {
  size_t tokens;
  size_t stride;
  size_t sequences;
};

// Random tokens, computed by the forward pass alone after a context that is computed once.
class Workload {
 public:
  Workload(Runtime& runtime, size_t depth, size_t longest, const ProgressCallback& progress)
      : runtime_(runtime), pools_(runtime.model().state), tokens_(depth + longest) {
    Random random(0);
    for (TokenId& token : tokens_) token = token_at(random.below(runtime.model().vocabulary));
    const Sequence& context = context_.emplace_back(pools_);
    for (size_t done = 0; done < depth; done = context.end().index) {
      if (progress) progress({"depth", done, depth, ProgressUnit::kTokens});
      extend(context_, std::min(runtime.chunk_tokens(), depth - done));
    }
    if (progress) progress({"depth", depth, depth, ProgressUnit::kTokens});
  }

  // The median of `repeat` runs after a warm-up.
  Measurement measure(const Exercise& exercise, size_t repeat, bool with_profile) {
    if (exercise.tokens == 0) return {};
    const size_t brief = std::min(exercise.tokens, std::max<size_t>(runtime_.chunk_tokens(), 64));
    run_once({brief, std::min(exercise.stride, brief), exercise.sequences}, false);
    std::vector<Measurement> runs(repeat);
    for (Measurement& run : runs) run = run_once(exercise, with_profile);
    std::sort(runs.begin(), runs.end(),
              [](const Measurement& a, const Measurement& b) { return a.seconds < b.seconds; });
    return runs[repeat / 2];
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
  Measurement run_once(const Exercise& exercise, bool with_profile) {
    const Sequence& context = context_.front();
    std::deque<Sequence> sequences;
    for (size_t i = 0; i < exercise.sequences; ++i) {
      Sequence& sequence = sequences.emplace_back(pools_);
      if (context.end().index == 0) continue;
      sequence.share_pages(context.pages(), context.stored());
      sequence.restore(context.live());
    }
    Measurement result = {.tokens = exercise.tokens * exercise.sequences};
    runtime_.record_in(with_profile ? &result.profile : nullptr);
    const Stopwatch stopwatch;
    for (size_t done = 0; done < exercise.tokens; done += exercise.stride) {
      extend(sequences, exercise.stride);
    }
    result.seconds = stopwatch.seconds();
    runtime_.record_in(nullptr);
    return result;
  }

  void extend(std::deque<Sequence>& sequences, size_t count) {
    while (count > 0) {
      const size_t rows = std::min(count, runtime_.chunk_tokens());
      count -= rows;
      std::vector<Span> step;
      step.reserve(sequences.size());
      for (Sequence& sequence : sequences) {
        step.push_back({&sequence,
                        sequence.end(),
                        {&tokens_[sequence.end().index], rows},
                        count == 0 ? 1u : 0u});
      }
      runtime_.forward(step, [](const LogitsRow& row) { static_cast<void>(row.checked()); });
    }
  }

  Runtime& runtime_;
  StatePools pools_;
  std::deque<Sequence> context_;  // just one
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
  if (plan.sequences > runtime.chunk_tokens()) {
    fail(ErrorKind::kInvalidArgument,
         "--sequences is {}, but a step holds {} tokens; raise --chunk", plan.sequences,
         runtime.chunk_tokens());
  }
  runtime.report_streaming([](std::string_view text) { notice(text); });
  const ProgressCallback progress = progress_bar();
  runtime.load(progress);

  Workload workload(runtime, plan.depth, longest, progress);
  const Measurement prefill =
      workload.measure({plan.prompt, plan.prompt, 1}, plan.repeat, plan.profile);
  const Measurement decode =
      workload.measure({plan.generate, 1, plan.sequences}, plan.repeat, plan.profile);

  const size_t weight_bytes = runtime.model().weights->bytes();
  const size_t kv_bytes = workload.state_bytes();
  const size_t peak_bytes = peak_resident_bytes();
  const Work ceilings = plan.profile ? runtime.measure_ceilings() : Work();
  if (arguments.json) {
    JsonObject json;
    json.real("prefill_tokens_per_second", prefill.speed())
        .real("decode_tokens_per_second", decode.speed())
        .whole("prompt", plan.prompt)
        .whole("generate", plan.generate)
        .whole("depth", plan.depth)
        .whole("sequences", plan.sequences)
        .text("isa", name_of(runtime.isa()))
        .whole("threads", runtime.threads())
        .whole("weight_bytes", weight_bytes)
        .whole("kv_bytes", kv_bytes)
        .whole("peak_memory_bytes", peak_bytes);
    if (plan.profile) json.object("profile", profile_json(ceilings, prefill, decode));
    print(json.line());
    return 0;
  }
  print(fmt::format("{} kernels, {} threads, depth {}\n", name_of(runtime.isa()), runtime.threads(),
                    plan.depth));
  if (plan.prompt > 0)
    print(fmt::format("prefill {:>6} {:>9.1f} tokens/s\n", plan.prompt, prefill.speed()));
  if (plan.generate > 0) {
    print(
        fmt::format("decode  {:>6} {:>9.1f} tokens/s{}\n", plan.generate, decode.speed(),
                    plan.sequences > 1 ? fmt::format(", over {} sequences", plan.sequences) : ""));
  }
  print(fmt::format("peak memory {}, for {} of weights and {} of state\n", format_bytes(peak_bytes),
                    format_bytes(weight_bytes), format_bytes(kv_bytes)));
  if (plan.profile) print(profile_text(ceilings, prefill, decode));
  return 0;
}

}  // namespace lockstep::cli
