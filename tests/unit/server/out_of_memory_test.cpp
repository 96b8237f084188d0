// Fails a request's allocations in turn, on every thread of the server and of the engine. It takes
// a sample of them, unless LOCKSTEP_EVERY_ALLOCATION is set.
#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <sstream>

#include "base/json_value.h"
#include "server/log.h"
#include "server/service.h"
#include "support/tiny_model.h"
#include "unit/server/allocations.h"
#include "unit/server/loopback.h"

namespace lockstep {
namespace {

struct RequestKind {
  std::string name;
  std::string path;
  std::string fields;  // of its body, without the braces
  int status = 200;
  bool is_hybrid = false;  // a model with recurrent layers and a store, and no tokenizer
};

void PrintTo(const RequestKind& kind, std::ostream* out) { *out << kind.name; }  // NOLINT

std::vector<RequestKind> request_kinds() {
  const std::string schema =
      R"({"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}})";
  const std::string question = R"([{"role": "user", "content": "weather in Oslo"}])";
  const std::vector<RequestKind> generating = {
      {"Chat", "/v1/chat/completions",
       R"("messages": )" + question + R"(, "enable_thinking": false, "top_logprobs": 1,
          "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": )" +
           schema + "}}]"},
      {"Schema", "/v1/completions",
       R"("prompt": "a", "response_format": {"type": "json_schema", "schema": {"enum": ["b", 1]}})"},
      {"Echo", "/v1/completions",
       R"("prompt": "weather in Lima", "echo": true, "logprobs": 2, "max_completion_tokens": 2)"},
      {"Responses", "/v1/responses", R"("input": "hello", "max_output_tokens": 4)"},
      {"Messages", "/v1/messages",
       R"("messages": [{"role": "user", "content": "hello"}], "stop_sequences": ["there"])"}};
  std::vector<RequestKind> kinds = {
      {"Health", "/health", ""},
      {"Tokenize", "/tokenize", R"("content": "hello")"},
      {"Detokenize", "/detokenize", R"("tokens": [70, 71, 72])"},
      {"Refused", "/v1/chat/completions", R"("messages": [{"role": [[{"a": 1}]]}])", 400},
      {"Stored", "/v1/completions",
       R"("n": 2, "logprobs": 0, "max_completion_tokens": 3, "prompt": )" +
           json_text(random_tokens(70, 1)),
       200, true}};
  for (const RequestKind& kind : generating) {
    kinds.push_back(kind);
    kinds.push_back({kind.name + "Stream", kind.path, kind.fields + R"(, "stream": true)"});
  }
  return kinds;
}

// What a reply says, by key, whichever way a stream has been cut into events.
using Content = std::map<std::string, std::string>;

void gather(const Json& value, const std::string& key, Content& content) {
  constexpr std::string_view kKeys[] = {"content",        "text",        "delta",  "arguments",
                                        "finish_reason",  "stop_reason", "tokens", "logprob",
                                        "token_logprobs", "message",     "status"};
  if (value.is_structured()) {
    for (auto item = value.begin(); item != value.end(); ++item)
      gather(*item, value.is_object() ? item.key() : key, content);
  } else if (!value.is_null() && std::ranges::count(kKeys, key) > 0) {
    content[key] += value.is_string() ? value.get<std::string>() : json_text(value);
  }
}

Content content_of(const HttpReply& reply) {
  Content content;
  std::istringstream lines(reply.body);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("data: ")) line.erase(0, 6);
    if (line.starts_with('{')) gather(parse_json(line), "", content);
  }
  return content;
}

class OutOfMemory : public testing::TestWithParam<RequestKind> {
 protected:
  OutOfMemory() { service_.open(engine_); }

  // A new salt makes the request cold.
  HttpReply send(size_t salt) {
    const RequestKind& kind = GetParam();
    const std::string body = fmt::format(
        R"({{"max_tokens": 40, "temperature": 0, "cache_salt": "{}", {}}})", salt, kind.fields);
    return LoopbackClient(server_, kind.path, kind.fields.empty() ? "" : body).reply();
  }

  Engine make_engine() {
    EngineOptions options = {.threads = 1, .context_tokens = 128, .cache_bytes = 1 << 20};
    if (!GetParam().is_hybrid) return Engine(LOCKSTEP_FIXTURES "/caller", options);
    options.snapshot_bytes = 1 << 18;
    options.cache_folder = store_.path().string();
    options.cache_folder_bytes = 1 << 20;
    return Engine(hybrid_.checkpoint.path.string(), options);
  }

  TinyCheckpoint hybrid_{{.architecture = "qwen35"}};
  TempFolder store_;
  server::Log log_{server::LogFormat::kJson, [](std::string_view) { return true; }};
  Engine engine_ = make_engine();
  server::Service service_{{.parallel = 2, .queue = 2, .log = &log_}};
  LoopbackServer server_{service_};
};

TEST_P(OutOfMemory, FailsOnlyThatRequest) {
  constexpr size_t kSamples = LOCKSTEP_ALLOCATION_SAMPLES;
  size_t salt = 0;
  const HttpReply first = send(salt++);
  ASSERT_EQ(first.status, GetParam().status) << first.body;
  const Content expected = content_of(first);
  ASSERT_FALSE(expected.empty());
  size_t total = 0;
  {
    const FailingAllocations none(SIZE_MAX, Shortage::kOnce);
    send(salt++);
    engine_.flush_stores();
    total = FailingAllocations::count();
  }
  const size_t stride = std::getenv("LOCKSTEP_EVERY_ALLOCATION") ? 1 : total / kSamples + 1;

  std::map<std::string, size_t> outcomes;
  for (const Shortage shortage : {Shortage::kOnce, Shortage::kFromThenOn}) {
    for (size_t number = stride / 2; number < total; number += stride, ++salt) {
      SCOPED_TRACE(fmt::format("allocation {} of {}, {}", number, total,
                               shortage == Shortage::kOnce ? "once" : "from then on"));
      HttpReply reply;
      {
        const FailingAllocations failing(number, shortage);
        reply = send(salt);
        if (shortage == Shortage::kOnce) engine_.flush_stores();
      }
      if (!reply.is_whole) {
        ++outcomes["closed"];
      } else if (reply.status == 503) {
        ++outcomes["503"];
      } else if (content_of(reply)["message"] == "the server is out of memory") {
        ++outcomes["event"];
      } else {
        ++outcomes["answered"];
        ASSERT_EQ(reply.status, first.status) << reply.body;
        ASSERT_EQ(content_of(reply), expected);
      }
      const HttpReply next = send(salt);
      ASSERT_TRUE(next.is_whole);
      ASSERT_EQ(next.status, first.status) << next.body;
      ASSERT_EQ(content_of(next), expected);
    }
  }
  EXPECT_GT(outcomes["503"] + outcomes["event"], 0);
  EXPECT_EQ(engine_.stats().leaked_pages, 0);
  for (const auto& [outcome, count] : outcomes) RecordProperty(outcome, std::to_string(count));
}

INSTANTIATE_TEST_SUITE_P(Requests, OutOfMemory, testing::ValuesIn(request_kinds()),
                         testing::PrintToStringParamName());

// A request that was lost would hang the test. With a store, each arrival searches the cache.
TEST(OutOfMemoryAtIntake, EveryRequestThatArrivedTogetherEnds) {
  constexpr size_t kAllocations = 40;  // more than the intake of three requests makes
  const TinyCheckpoint tiny({.architecture = "gpt2"});
  const TempFolder store;
  Engine engine(tiny.checkpoint.path.string(),
                {.threads = 1, .cache_bytes = 1 << 20, .cache_folder = store.path().string()});
  const Request request = {.prompt = random_tokens(40, 1), .stop = {.max_tokens = 1}};
  size_t failures = 0;
  for (size_t number = 0; number < kAllocations; ++number) {
    engine.submit(request).wait();
    engine.flush_stores();
    const FailingAllocations failing(number, Shortage::kOnce);
    for (Generation& generation : engine.submit_all({request, request, request})) {
      try {
        EXPECT_EQ(generation.wait().tokens.size(), 1);
      } catch (const std::bad_alloc&) {
        ++failures;
      }
    }
  }
  EXPECT_GT(failures, 0);
}

}  // namespace
}  // namespace lockstep
