// Auditing a server's /v1/embeddings or /v1/rerank.
#include <cmath>

#include "audit/encoders/encoder_audit.h"
#include "base/error.h"
#include "base/json_field.h"
#include "base/json_value.h"

namespace lockstep::audit {
namespace {

// Eight-bit activations that are rounded by the batch move a vector by a few hundredths.
constexpr double kEncoderRounding = 0.1;

class EncoderClient {
 public:
  EncoderClient(const Address& address, EncoderTask task)
      : endpoint_(address), model_(endpoint_.choose_model()), task_(task) {}

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] std::string_view route() const {
    return task_ == EncoderTask::kEmbed ? "/embeddings" : "/rerank";
  }
  [[nodiscard]] std::string description() const {
    return fmt::format("{}{}, model {}", endpoint_.url(), route(), excerpt(model_));
  }

  Results operator()(std::span<const std::string> texts, Exchange& exchange) {
    Json body = Json::object();
    if (!model_.empty()) body["model"] = model_;
    if (task_ == EncoderTask::kRerank) body["query"] = kAuditQuery;
    body[task_ == EncoderTask::kEmbed ? "input" : "documents"] =
        std::vector(texts.begin(), texts.end());
    exchange.target = endpoint_.url() + std::string(route());
    exchange.body = spaced_json(body);
    const std::string reply = endpoint_.send(route(), exchange.body);
    return with_subject(exchange.target,
                        [&] { return read_encoder_reply(reply, task_, texts.size()); });
  }

 private:
  Endpoint endpoint_;
  std::string model_;
  EncoderTask task_;
};

}  // namespace

Results read_encoder_reply(std::string_view body, EncoderTask task, size_t count) {
  const bool embeds = task == EncoderTask::kEmbed;
  const Json reply = parse_json(body);
  const Json& list = member(reply, embeds ? "data" : "results");
  Results results(count);
  for (size_t place = 0; list.is_array() && place < list.size(); ++place) {
    const size_t index = count_if_any(member(list[place], "index")).value_or(place);
    if (index >= count || !results[index].empty())
      fail(ErrorKind::kCorrupt, "the reply has a result for text {} too many", index);
    const Json& found = member(list[place], embeds ? "embedding" : "relevance_score");
    for (const Json& value : found.is_array() ? found : Json::array({found})) {
      if (!value.is_number() || !(std::abs(value.get<double>()) <= 1e38))
        fail(ErrorKind::kCorrupt, "the result for text {} is not made of finite numbers", index);
      results[index].push_back(value.get<float>());
    }
  }
  for (size_t index = 0; index < count; ++index) {
    if (results[index].empty()) fail(ErrorKind::kCorrupt, "the reply lacks text {}", index);
  }
  return results;
}

std::optional<EncoderTask> encoder_task_of(const Address& address) {
  // llama-server answers /embeddings with a reranker too, but /rerank with nothing else.
  for (const EncoderTask task : {EncoderTask::kRerank, EncoderTask::kEmbed}) {
    try {
      const std::string text = "A";
      Exchange unused;
      EncoderClient(address, task)({&text, 1}, unused);
      return task;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

Report audit_encoder_server(const Address& first, const std::optional<Address>& second,
                            EncoderTask task, const RemoteOptions& options) {
  // These fit the 128 tokens of the models with the least room.
  constexpr size_t kTexts = 32;
  constexpr size_t kMostWords = 70;
  std::vector<std::string_view> names;
  for (const BatchCondition& condition : batch_conditions()) names.push_back(condition.name);
  const Selection selection(options.only, names);
  EncoderClient a(first, task);
  std::optional<EncoderClient> b;
  if (second) b.emplace(*second, task);
  const TextTrial trial(std::ref(a), options.seed, kTexts, kMostWords);

  Report report = {
      .title = b ? fmt::format("{} against {}", a.endpoint().url(), b->endpoint().url())
                 : "Audit of " + a.endpoint().url(),
      .rule = fmt::format("Exact: the same numbers as for the text alone{}. Rounding: the result "
                          "moves by at most {} of its length. Wrong: anything more.",
                          b ? " on A" : "", kEncoderRounding),
      .is_of_encoder = true};
  for (const BatchCondition& condition : batch_conditions()) {
    if (!selection.has(condition.name)) continue;
    if (options.on_condition) options.on_condition(condition.name);
    report.findings.push_back(judge_texts(condition.name, kEncoderRounding, [&](Finding& finding) {
      condition.run(trial, std::ref(b ? *b : a), finding);
    }));
  }
  report.facts = {{b ? "A" : "server", a.description()}};
  if (b) report.facts.emplace_back("B", b->description());
  report.facts.emplace_back("seed", std::to_string(options.seed));
  report.facts.emplace_back(
      "requests", std::to_string(a.endpoint().requests() + (b ? b->endpoint().requests() : 0)));
  return report;
}

}  // namespace lockstep::audit
