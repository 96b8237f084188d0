// Auditing an encoder in this process, where its settings can be varied too.
#include <xxhash.h>

#include "audit/encoders/encoder_audit.h"
#include "backend/cpu/isa.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "lockstep/encoder.h"

namespace lockstep::audit {
namespace {

Encode encode_with(const std::shared_ptr<Encoder>& encoder, const EngineOptions& options) {
  std::string flags = fmt::format("--device {} --chunk {} --isa {}", options.device,
                                  options.chunk_tokens, name_of(options.isa.value_or(best_isa())));
  if (options.threads) flags += fmt::format(" --threads {}", *options.threads);
  return [=](std::span<const std::string> texts, Exchange& exchange) {
    exchange.target = flags;
    exchange.body = spaced_json(std::vector(texts.begin(), texts.end()));
    const Encoded encoded = encoder->info().task == EncoderTask::kEmbed
                                ? encoder->embed(texts, {.truncates = true})
                                : encoder->rerank(kAuditQuery, texts, {.truncates = true});
    Results results;
    for (size_t i = 0; i < texts.size(); ++i)
      results.emplace_back(encoded.row(i).begin(), encoded.row(i).end());
    return results;
  };
}

struct Variation {
  std::string name;
  EngineOptions options;
};

std::vector<Variation> variations_of(std::string_view condition, const EngineOptions& usual) {
  std::vector<Variation> all;
  const auto add = [&](std::string name) -> EngineOptions& {
    return all.emplace_back(Variation{std::move(name), usual}).options;
  };
  if (condition == "chunks") {
    for (const size_t tokens : {37, 4096}) add(std::to_string(tokens)).chunk_tokens = tokens;
  } else if (condition == "threads") {
    for (const size_t count : {1, 3}) add(std::to_string(count)).threads = count;
  } else if (condition == "instruction-sets") {
    for (const Isa isa : kIsas) {
      if (cpu_supports(isa) && isa != usual.isa.value_or(best_isa()))
        add(std::string(name_of(isa))).isa = isa;
    }
  } else {
    const std::string other = usual.device == "cpu" ? "cuda" : "cpu";
    add(other).device = other;
    all.back().options.gpu_bytes.reset();
  }
  return all;
}

std::string digest_of_results(const Results& results) {
  std::vector<float> values;
  for (const std::vector<float>& each : results)
    values.insert(values.end(), each.begin(), each.end());
  const XXH128_hash_t hash = XXH3_128bits(values.data(), std::span(values).size_bytes());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

Report audit_encoder(const std::string& model, std::optional<EncoderTask> task,
                     const EngineOptions& engine, const LoadOptions& load,
                     const LocalOptions& options) {
  constexpr std::string_view kSettings[] = {"chunks", "threads", "instruction-sets", "devices"};
  std::vector<std::string_view> names;
  for (const BatchCondition& condition : batch_conditions()) names.push_back(condition.name);
  names.insert(names.end(), std::begin(kSettings), std::end(kSettings));
  const Selection selection(options.only, names);
  const auto begins = [&](std::string_view name) {
    if (selection.has(name) && options.on_condition) options.on_condition(name);
    return selection.has(name);
  };

  auto encoder = std::make_shared<Encoder>(model, engine, load);
  if (task) encoder->require_task(*task);
  const TextTrial trial(encode_with(encoder, engine), 0, options.is_thorough ? 64 : 16,
                        options.is_thorough ? 400 : 150);
  Report report = {
      .title = "Audit of " + model,
      .facts = {{"fingerprint", encoder->fingerprint()},
                {"digest", digest_of_results(trial.alone())},
                {"compared",
                 fmt::format("the {} of {} texts, each with its own alone",
                             encoder->info().task == EncoderTask::kEmbed ? "vectors" : "scores",
                             trial.alone().size())}},
      .rule = "Exact: every bit equals that of the text alone. Wrong: any bit differs.",
      .is_of_encoder = true};
  for (const BatchCondition& condition : batch_conditions()) {
    if (!begins(condition.name)) continue;
    report.findings.push_back(judge_texts(condition.name, 0, [&](Finding& finding) {
      condition.run(trial, encode_with(encoder, engine), finding);
    }));
  }
  encoder.reset();

  for (const std::string_view name : kSettings) {
    if ((name == "devices" && engine.device == "cpu" && options.only.empty()) || !begins(name))
      continue;
    report.findings.push_back(judge_texts(name, 0, [&](Finding& finding) {
      std::vector<std::string> tried;
      for (const auto& [label, varied] : variations_of(name, engine)) {
        // The scalar kernels are very slow, so they get only the shortest text.
        std::vector<size_t> indices = trial.all();
        if (varied.isa == Isa::kScalar) indices.resize(1);
        const auto other = std::make_shared<Encoder>(model, varied, LoadOptions{.host = load.host});
        trial.check(encode_with(other, varied), indices, finding);
        tried.push_back(label);
      }
      finding.note = tried.empty() ? "this CPU has no other" : "with " + list_text(tried);
    }));
  }
  return report;
}

}  // namespace lockstep::audit
