#include "server/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "base/random.h"
#include "server/answer_source.h"
#include "server/routes/prompt_limits.h"
#include "text/reply/reply_format.h"

namespace lockstep::server {
namespace {

uint64_t call_key_of(const Request& request) {
  uint64_t key = *request.sampling.seed;
  for (const TokenId token : request.prompt) key = random_bits(key, index_of(token));
  return key;
}

// One line of printable ASCII, short enough for a header, since a schema's names may hold anything.
std::string warning_of(const Request& request) {
  constexpr size_t kMaxBytes = 1000;
  if (!request.format) return {};
  std::string line = fmt::to_string(fmt::join(request.format->warnings, "; "));
  if (line.size() > kMaxBytes) line = line.substr(0, kMaxBytes) + "...";
  std::ranges::replace_if(
      line, [](char c) { return c < ' ' || c > '~'; }, '?');
  return line;
}

}  // namespace

Dispatcher::Dispatcher(Engine& engine, ServiceOptions options, std::string fingerprint,
                       std::shared_ptr<Metrics> metrics)
    : engine_(engine), options_(std::move(options)), fingerprint_(std::move(fingerprint)) {
  counters_->metrics = std::move(metrics);
  if (!options_.sampling.temperature)
    options_.sampling.temperature =
        engine.default_sampling().temperature.value_or(kUsualTemperature);
}

std::optional<ApiError> Dispatcher::overflow_of(const Submission& submission) const {
  const size_t context = engine_.limits().context_tokens;
  for (const Request& request : submission.prompts) {
    if (request.prompt.size() > context)
      return too_many_tokens(request.prompt.size(), context, true);
  }
  return submission.overflow;
}

void Dispatcher::check(const Submission& submission) const {
  for (const Request& request : submission.prompts) engine_.validate(request);
  const size_t sequences = submission.prompts.size() * submission.choices;
  if (const size_t room = options_.parallel + options_.queue; sequences > room) {
    throw ApiError(400, fmt::format("the request is for {} answers, but --parallel and --max-queue "
                                    "allow {} in all",
                                    sequences, room));
  }
}

// The slot is released when the last copy of the pointer is destroyed.
std::shared_ptr<Dispatcher::Counters> Dispatcher::reserve_slot() {
  ++counters_->sequences;
  return {counters_.get(), [counters = counters_](Counters*) { --counters->sequences; }};
}

http::Response Dispatcher::start(Submission submission, std::unique_ptr<AnswerWriter> writer,
                                 const http::Request& request) {
  std::random_device device;
  const uint64_t seed = submission.prompts[0].sampling.seed.value_or(device());
  const std::vector<PromptImage>& images = submission.prompts[0].images;
  ReplyInfo info = {.id = fmt::format("{:08x}{:08x}{:08x}", device(), device(), device()),
                    .created = static_cast<uint64_t>(std::time(nullptr)),
                    .model = options_.model_name,
                    .fingerprint = images.empty() ? fingerprint_ : engine_.fingerprint_with(images),
                    .seed = submission.has_negative_seed
                                ? std::to_string(static_cast<int64_t>(seed))
                                : std::to_string(seed),
                    .is_stream = submission.is_stream,
                    .max_bytes = options_.reply_bytes};
  if (const std::optional<ApiError> overflow = overflow_of(submission)) {
    if (!submission.is_stream || !writer->streams_overflow()) throw ApiError(*overflow);
    writer->start(std::move(info), 1);
    writer->fail(*overflow);
    http::Response response = stream_head(writer->dialect());
    response.body = writer->take_events();
    response.log_fields = overflow->log_fields();
    response.log_fields.emplace_back("stream_status", static_cast<uint64_t>(overflow->status));
    return response;
  }
  check(submission);
  std::vector<Request> requests;
  std::vector<uint64_t> call_keys;
  for (Request& prompt : submission.prompts) {
    info.prompt_tokens += prompt.prompt.size();
    prompt.sampling.seed = seed;
    prompt.on_update = request.wake;
    const uint64_t key = call_key_of(prompt);
    for (uint32_t choice = 0; choice < submission.choices; ++choice) {
      requests.emplace_back(prompt).sampling.choice = choice;
      call_keys.push_back(random_bits(key, choice));
    }
  }
  writer->start(std::move(info), requests.size());
  {
    const std::lock_guard lock(admission_mutex_);
    if (counters_->sequences + requests.size() > options_.parallel + options_.queue) {
      throw ApiError(429, fmt::format("the queue of {} is full; try again shortly", options_.queue),
                     "queue_full");
    }
    for (Request& each : requests) {
      each.on_end = [slot = reserve_slot()](const Result& result) {
        slot->metrics->count_sequence(result);
      };
    }
  }

  std::vector<AnswerSource::Choice> choices;
  for (Generation& generation : engine_.submit_group(std::move(requests))) {
    const size_t index = choices.size();
    choices.push_back(
        {std::move(generation), ReplyReader(submission.prompts[index / submission.choices].format),
         call_keys[index], index % submission.choices == 0, submission.prompts[0].wants_receipt});
  }
  http::Response response =
      submission.is_stream ? stream_head(writer->dialect()) : http::Response();
  std::string warning = warning_of(submission.prompts[0]);
  if (!warning.empty()) response.headers.emplace_back("Lockstep-Warning", warning);
  response.source = std::make_unique<AnswerSource>(std::move(choices), std::move(writer),
                                                   std::move(warning), request.wake);
  return response;
}

void Dispatcher::advise(Advice advice, std::string_view text) {
  constexpr size_t kMaxTextsOfAKind = 32;
  const std::lock_guard lock(advice_mutex_);
  std::set<std::string>& given = given_advice_[advice];
  if (given.size() < kMaxTextsOfAKind && given.emplace(text).second && options_.advise)
    options_.advise(text);
}

}  // namespace lockstep::server
