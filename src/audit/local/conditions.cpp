#include "audit/local/conditions.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/isa.h"
#include "base/file.h"
#include "base/message_text.h"
#include "base/thread_pool.h"
#include "engine/sampling/logprobs.h"
#include "engine/scheduling/scheduler.h"
#include "lockstep/forward.h"

namespace lockstep::audit {
namespace {

// Leaves the long prompt in the cache, as far as the first row that is compared.
void prime(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.long_run();
  subject.prepare(finding, "first",
                  greedy_request(cold.tokens().first(cold.first_position()), 1, 0));
}

bool causality(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.long_run();
  subject.start();
  Request request = greedy_request(cold.request().prompt, cold.request().logit_rows, 0);
  const size_t last = request.prompt.size() - 1;
  request.prompt[last] = token_at((index_of(request.prompt[last]) + 1) % cold.row(last).size());
  Gap changed;
  request.on_logits = [&](Position at, std::span<const float> logits) {
    cold.compare(at.index, logits, at.index == last ? changed : finding.gap);
  };
  finding.reused_tokens = subject.prepare(finding, "compared", request).cached_tokens;
  finding.note =
      fmt::format("changing token {} moved its own row by {:.3g}", last, changed.largest());
  return !changed.is_identical();
}

bool verify_block(Subject& subject, Finding& finding) {
  constexpr size_t kBlock = 8;
  const ColdRun& cold = subject.long_run();
  const size_t cached = cold.request().prompt.size();
  subject.start();
  subject.prepare(finding, "first", greedy_request(cold.tokens().first(cached), 1, 0));
  const Request block = greedy_request(cold.tokens().first(cached + kBlock), kBlock, 0);
  const Result warm = subject.check(finding, cold, block);
  subject.start();
  subject.check(finding, cold, block);
  finding.note = fmt::format("{} decoded tokens as one warm block, and in one pass", kBlock);
  return warm.cached_tokens == cached;
}

bool warm_cache(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.long_run();
  subject.start();
  prime(subject, finding);
  const Result extended = subject.check(finding);
  const Result repeated = subject.check(
      finding, cold, greedy_request(cold.request().prompt, 1, *cold.request().stop.max_tokens));
  finding.note = "a prompt extended, then repeated";
  return extended.cached_tokens > 0 && repeated.cached_tokens > 0;
}

bool snapshots_evicted(Subject& subject, Finding& finding) {
  finding.note = "this model needs no snapshots";
  if (!subject.layout().needs_snapshots()) return false;
  Engine& engine = subject.start();
  prime(subject, finding);
  const size_t snapshots = engine.stats().snapshots;
  engine.evict_snapshots();
  subject.record(finding, "evict the snapshots", "{}");
  const EngineStats after = engine.stats();
  subject.check(finding);
  finding.note = fmt::format("{} snapshots evicted, {} pages kept", snapshots, after.pages);
  return snapshots > after.snapshots;
}

bool pages_evicted(Subject& subject, Finding& finding) {
  Engine& engine = subject.start();
  prime(subject, finding);
  const size_t pages = engine.stats().pages;
  engine.evict_pages();
  subject.record(finding, "evict the pages", "{}");
  const EngineStats after = engine.stats();
  subject.check(finding);
  finding.note =
      fmt::format("{} pages evicted, {} snapshots kept", pages - after.pages, after.snapshots);
  return pages > after.pages;
}

bool batch_neighbours(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.long_run();
  Engine& engine = subject.start();
  const size_t output = 2 * *cold.request().stop.max_tokens;
  std::vector<Request> others;
  for (const size_t length : {1, 19, 45})
    others.push_back(greedy_request(subject.other_tokens(length), 1, output));
  size_t most = 0;
  Request request = cold.request();
  request.on_logits = [&](Position, std::span<const float>) {
    most = std::max(most, engine.stats().running);
  };
  subject.check(finding, cold, request, others);
  finding.note = fmt::format("up to {} requests in a step", most);
  return most > 1;
}

// The short run's tokens, with `pads` before token `at`.
struct PaddedRow {
  size_t at;
  size_t pads;
};

struct PaddedBatch {
  PaddedBatch(const ColdRun& cold, std::span<const PaddedRow> layouts) : rows(layouts.size()) {
    for (const auto [at, pads] : layouts) {
      const size_t start = ids.size();
      for (const TokenId token : cold.tokens()) ids.push_back(static_cast<int64_t>(token));
      mask.resize(ids.size(), 1);
      ids.insert(ids.begin() + start + at, pads, 0);
      mask.insert(mask.begin() + start + at, pads, 0);
    }
  }

  [[nodiscard]] Batch batch() const {
    return {.rows = rows, .input_ids = ids, .attention_mask = mask};
  }
  [[nodiscard]] std::string json() const {
    return fmt::format(R"({{"rows": {}, "input_ids": [{}], "attention_mask": [{}]}})", rows,
                       list_text(ids), list_text(mask));
  }

  size_t rows;
  std::vector<int64_t> ids;
  std::vector<int64_t> mask;
};

bool padding(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.short_run();
  const size_t tokens = cold.tokens().size();
  const size_t vocabulary = cold.row(0).size();
  const PaddedRow layouts[] = {{0, 5}, {tokens / 2, 5}, {tokens, 5}};
  const PaddedBatch padded(cold, layouts);
  const ForwardResult result = forward(subject.start(), padded.batch());
  subject.record(finding, "compared", padded.json());
  for (size_t cell = 0, real = 0; cell < padded.mask.size(); ++cell) {
    if (padded.mask[cell] == 0) continue;
    cold.compare(real++ % tokens, std::span(result.logits).subspan(cell * vocabulary, vocabulary),
                 finding.gap);
  }
  finding.reused_tokens = result.cached_tokens;
  finding.note = "pads on the left, inside and on the right";
  return std::ranges::count(result.position_ids, -1) > 0;
}

bool trimmed_loss(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.short_run();
  const size_t last = cold.tokens().size() - 1;
  const PaddedRow unpadded = {0, 0};
  const PaddedBatch row(cold, {&unpadded, 1});
  Batch batch = row.batch();
  batch.labels = row.ids;
  batch.logits_to_keep = 1;
  const ForwardResult result = forward(subject.start(), batch);
  subject.record(finding, "compared, with itself as labels and logits_to_keep 1", row.json());

  const KernelTable kernels = kernel_table(best_isa());
  const auto add = [&](size_t position, double found, double expected) {
    finding.gap.rows.push_back({position, std::abs(found - expected), 0, true, found == expected});
  };
  std::vector<float> logprobs;
  for (size_t at = 0; at < last; ++at) {
    logprobs.push_back(score_of(kernels, cold.row(at), cold.tokens()[at + 1], 0).logprob);
    add(at, result.scores.at(at + 1).value().logprob, logprobs.back());
  }
  add(last, result.loss.value(), mean_loss(logprobs));
  cold.compare(last, result.logits, finding.gap);
  finding.reused_tokens = result.cached_tokens;
  finding.note =
      fmt::format("a loss of {:.4f} over {} labels, with one row kept", *result.loss, last);
  return result.logit_columns == 1;
}

bool capacity(Subject& subject, Finding& finding) {
  const size_t usual = subject.start().limits().context_tokens;
  EngineOptions options = subject.plain_options();
  options.context_tokens =
      std::max(subject.long_run().tokens().size(), subject.least_context_tokens());
  const size_t tight = subject.start(options).limits().context_tokens;
  subject.check(finding);
  finding.note = fmt::format("room for {} tokens instead of {}", tight, usual);
  return tight != usual;
}

bool chunk_sizes(Subject& subject, Finding& finding) {
  EngineOptions options = subject.plain_options();
  std::vector<size_t> sizes = {7, 100};
  if (subject.is_thorough()) sizes = {1, 2, 7, 31, 33, 127, 129, 2048};
  std::erase(sizes, options.chunk_tokens);
  std::vector<size_t> steps;
  for (const size_t size : sizes) {
    options.chunk_tokens = size;
    const Engine& engine = subject.start(options);
    subject.check(finding);
    steps.push_back(engine.stats().steps);
  }
  finding.note = fmt::format("chunks of {} took {} steps", list_text(sizes), list_text(steps));
  return steps.front() > *subject.long_run().request().stop.max_tokens;
}

// Two prompts of whole pages just fit, so the younger must give way when both start to decode.
bool preemption(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.long_run();
  const size_t prompt = cold.request().prompt.size();
  const size_t page = subject.layout().page_tokens;
  const size_t output = *cold.request().stop.max_tokens;
  const size_t older = subject.layout().pages_for(output) * page;
  EngineOptions options = subject.plain_options();
  const SchedulerOptions planned = {.chunk_tokens = options.chunk_tokens};
  options.cache_bytes = request_state_bytes(subject.layout(), options.chunk_tokens, older) +
                        request_state_bytes(subject.layout(), options.chunk_tokens, prompt);
  subject.start(options);
  const size_t steps = prompt / std::min(planned.shared_chunk_tokens, options.chunk_tokens) + 4;
  const Result result = subject.check(finding, cold, cold.request(),
                                      {greedy_request(subject.other_tokens(older), 1, steps)});
  finding.note = fmt::format("preemptions: {}, in a cache of {}", result.preemptions,
                             format_bytes(*options.cache_bytes));
  return result.preemptions > 0;
}

// A drafter may have nothing to offer here, or be always right. So two proposals in three are
// replaced by the cold run's tokens, with a mistake at a place that moves.
bool every_drafter(Subject& subject, Finding& finding) {
  const ColdRun& cold = subject.long_run();
  std::vector<size_t> depths = {4};
  if (subject.is_thorough()) depths = {1, 4, 8};
  bool has_both = !subject.drafters().empty();
  std::vector<std::string> notes;
  for (const std::string& drafter : subject.drafters()) {
    size_t drafted = 0;
    size_t accepted = 0;
    for (const size_t depth : depths) {
      EngineOptions options = subject.plain_options();
      options.draft = drafter;
      options.draft_depth = depth;
      subject.start(options);
      Request request = cold.request();
      request.on_draft = [&, calls = size_t{0}](Position at, std::vector<TokenId>& drafts) mutable {
        if (calls++ % 3 == 1 || at.index >= cold.tokens().size()) return;
        const std::span<const TokenId> rest = cold.tokens().subspan(at.index);
        drafts.assign(rest.begin(), rest.begin() + std::min(depth, rest.size()));
        if (const size_t wrong = (calls + 1) % (depth + 1); wrong < drafts.size())
          drafts[wrong] = token_at(drafts[wrong] == token_at(0) ? 1 : 0);
      };
      const Result result = subject.check(finding, cold, request);
      drafted += result.drafted_tokens;
      accepted += result.accepted_tokens;
    }
    notes.push_back(fmt::format("{} {} of {}", drafter, accepted, drafted));
    has_both = has_both && accepted > 0 && accepted < drafted;
  }
  finding.note = notes.empty() ? "there is no drafter"
                               : "accepted, most of them scripted: " + list_text(notes);
  return has_both;
}

bool thread_counts(Subject& subject, Finding& finding) {
  EngineOptions options = subject.plain_options();
  const size_t usual = options.threads.value_or(available_cores());
  std::vector<size_t> counts = {1, 3};
  if (subject.is_thorough()) counts = {1, 2, 3, 7};
  std::erase(counts, usual);
  for (const size_t count : counts) {
    options.threads = count;
    subject.start(options);
    subject.check(finding);
  }
  finding.note = fmt::format("{} instead of {}", list_text(counts), usual);
  return true;
}

// The scalar kernels take about a second a token on a real model.
bool instruction_sets(Subject& subject, Finding& finding) {
  EngineOptions options = subject.plain_options();
  const Isa usual = options.isa.value_or(best_isa());
  std::vector<std::string> notes;
  for (const Isa isa : kIsas) {
    if (isa == usual || !cpu_supports(isa)) continue;
    options.isa = isa;
    subject.start(options);
    const ColdRun& cold = isa == Isa::kScalar ? subject.short_run() : subject.long_run();
    Request request = cold.request();
    if (isa == Isa::kScalar && !subject.is_thorough())
      request = greedy_request(cold.tokens().first(3), 3, 0);
    notes.push_back(fmt::format("{} on {} tokens", name_of(isa), request.prompt.size()));
    subject.check(finding, cold, request);
  }
  finding.note = notes.empty() ? "this CPU has no other"
                               : fmt::format("{}, against {}", list_text(notes), name_of(usual));
  return !notes.empty();
}

// The cold run was on one of the two, so this runs on the other.
bool devices(Subject& subject, Finding& finding) {
  EngineOptions options = subject.plain_options();
  const std::string usual = std::exchange(options.device, options.device == "cpu" ? "cuda" : "cpu");
  options.gpu_bytes.reset();
  subject.start(options);
  subject.check(finding);
  finding.note = fmt::format("{} against {}", options.device, usual);
  return true;
}

bool restart(Subject& subject, Finding& finding) {
  EngineOptions options = subject.plain_options();
  finding.note = "there is no prefix cache";
  if (!options.prefix_cache) return false;
  const TemporaryFolder folder("lockstep-audit-");
  options.cache_folder = folder.path().string();
  subject.start(options);
  prime(subject, finding);
  subject.stop();
  subject.record(finding, "restart", "{}");
  const Engine& engine = subject.start(options);
  const Result result = subject.check(finding);
  finding.note =
      fmt::format("{} read from a temporary folder", format_bytes(engine.stats().store_read_bytes));
  subject.stop();
  return result.cached_tokens > 0;
}

constexpr LocalCondition kLocalConditions[] = {{"causality", causality},
                                               {"verify-block", verify_block},
                                               {"warm-cache", warm_cache},
                                               {"snapshots-evicted", snapshots_evicted},
                                               {"pages-evicted", pages_evicted},
                                               {"neighbours", batch_neighbours},
                                               {"padding", padding},
                                               {"trimmed-loss", trimmed_loss},
                                               {"images", images_in_process},
                                               {"capacity", capacity},
                                               {"chunks", chunk_sizes},
                                               {"preemption", preemption},
                                               {"restart", restart},
                                               {"drafters", every_drafter},
                                               {"threads", thread_counts},
                                               {"instruction-sets", instruction_sets},
                                               {kDevicesCondition, devices}};

}  // namespace

std::span<const LocalCondition> local_conditions() { return kLocalConditions; }

}  // namespace lockstep::audit
