// Several models that take turns in the memory for one.
#include "server/models/model_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <list>

#include "base/json_value.h"
#include "base/random.h"
#include "server/service.h"
#include "unit/server/loopback.h"

namespace lockstep {
namespace {

using server::Offer;

Offer offer_of(const std::string& name, const std::string& path, KvType kv = KvType::kF16) {
  const EngineOptions engine = {
      .kv = kv, .threads = 2, .context_tokens = 64, .cache_bytes = 4 << 20};
  return server::inspect_offer(
      {.name = name, .path = LOCKSTEP_FIXTURES + path, .settings = {engine}});
}

class Pool : public testing::Test {
 protected:
  explicit Pool(bool has_room_for_embedder = false) {
    const std::vector<Offer> offers = {offer_of("a", "/caller"),
                                       offer_of("b", "/caller", KvType::kQ8_0),
                                       offer_of("c", "/encoders/bert.gguf")};
    for (const Offer& offer : offers) limit_ = std::max(limit_, plan_memory(offer, SIZE_MAX).bytes);
    if (has_room_for_embedder) limit_ += plan_memory(offers[2], SIZE_MAX).bytes;
    const auto count = [this](std::string_view line) {
      if (line.find(": loaded in") != line.npos) ++loads_;
    };
    auto pool = std::make_unique<server::ModelPool>(server::CatalogOptions{offers}, limit_,
                                                    service_.metrics(), count);
    pool_ = pool.get();
    service_.open(std::move(pool));
  }

  size_t limit_ = 0;
  std::atomic<size_t> loads_ = 0;
  server::Service service_{{}};
  server::ModelPool* pool_;
};

struct Ask {
  std::string path;
  std::string body;

  // Without what differs between two replies to it, such as ids and times.
  static std::string answer_in(const HttpReply& reply) {
    if (reply.status != 200) return reply.body;
    const Json json = parse_json(reply.body);
    for (const char* key : {"choices", "embeddings", "logprobs"}) {
      if (json.contains(key)) return json[key].dump();
    }
    return reply.body;
  }
};

std::vector<Ask> mixed_asks() {
  std::vector<Ask> asks;
  for (const char* text : {"hello", "weather in Oslo"}) {
    for (const char* model : {"a", "b"}) {
      asks.push_back(
          {"/v1/completions",
           fmt::format(
               R"({{"model": "{}", "prompt": "{}", "seed": 1, "logprobs": 2, "max_tokens": 4,
                                       "response_format": {{"type": "json_object"}}, "n": 2}})",
               model, text)});
      asks.push_back(
          {"/api/generate",
           fmt::format(
               R"({{"model": "{}", "prompt": "{}", "raw": true, "stream": false, "logprobs": true,
                                       "options": {{"seed": 2, "num_predict": 4}}}})",
               model, text)});
    }
    asks.push_back({"/api/embed", fmt::format(R"({{"model": "c", "input": "{}"}})", text)});
  }
  return asks;
}

TEST_F(Pool, GivesEightClientsTheirSolitaryAnswersWithinItsLimit) {
  const LoopbackServer server(service_);
  const std::vector<Ask> asks = mixed_asks();
  std::vector<std::string> solitary;
  for (const Ask& ask : asks) {
    const HttpReply reply = LoopbackClient(server, ask.path, ask.body).reply();
    ASSERT_EQ(reply.status, 200) << reply.body;
    solitary.push_back(Ask::answer_in(reply));
  }
  ASSERT_NE(solitary[0], solitary[2]) << "the models must be told apart by their answers";

  loads_ = 0;
  std::list<std::jthread> clients;
  for (uint64_t client = 0; client < 8; ++client) {
    clients.emplace_back([&, client] {
      Random random(client);
      for (size_t turn = 0; turn < 25; ++turn) {
        const size_t index = random.bits() % asks.size();
        const LoopbackClient asker(server, asks[index].path, asks[index].body);
        if (random.bits() % 5 == 0) {
          std::this_thread::sleep_for(std::chrono::microseconds(random.bits() % 3000));
          continue;
        }
        EXPECT_EQ(Ask::answer_in(asker.reply()), solitary[index]);
        size_t held = 0;
        for (const server::LoadedModel& model : pool_->loaded()) held += model.bytes;
        EXPECT_LE(held, limit_);
        EXPECT_EQ(LoopbackClient(server, "/metrics").reply().status, 200);
      }
    });
  }
  clients.clear();
  EXPECT_GT(loads_, 3);
  EXPECT_LT(loads_, 120) << "the requests that wait for one model share its load";
}

// Holds a model as a running request does, until it is destroyed.
class Holder {
 public:
  Holder(server::ModelPool& pool, const std::string& name) {
    response_ =
        pool.use(pool.find(name), {}, request_, [](server::ServedModel&, const http::Request&) {
          return http::Response{.source = std::make_unique<Endless>()};
        });
  }

  bool has_model() {
    if (response_.later) response_ = std::exchange(response_.later, nullptr)(request_);
    return response_.source != nullptr;
  }
  void wait() {
    while (!has_model()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  struct Endless : http::Source {
    bool pull(http::Response& /*response*/) override { return false; }
    void keep_alive(http::Response& /*response*/) override {}
  };

  http::Request request_;
  http::Response response_;
};

TEST_F(Pool, DrainsABusyModelForAWaitingOneAndNeverUnloadsItUnderARequest) {
  std::list<Holder> running;
  running.emplace_back(*pool_, "a").wait();
  std::optional<Holder> waiting(std::in_place, *pool_, "b");
  std::optional<Holder> late;
  while (late.emplace(*pool_, "a").has_model()) std::this_thread::yield();
  EXPECT_FALSE(waiting->has_model());
  EXPECT_EQ(pool_->loaded().at(0).offer->name, "a");

  running.clear();
  waiting->wait();
  EXPECT_FALSE(late->has_model());
  waiting.reset();
  late->wait();
  EXPECT_EQ(loads_, 3);
}

TEST_F(Pool, StopsDrainingWhenTheWaitingClientLeaves) {
  Holder running(*pool_, "a");
  running.wait();
  std::optional<Holder> waiting(std::in_place, *pool_, "b");
  std::optional<Holder> late;
  while (late.emplace(*pool_, "a").has_model()) std::this_thread::yield();
  waiting.reset();
  late->wait();
  EXPECT_EQ(loads_, 1);
}

TEST_F(Pool, RefusesMoreWaitingRequestsThanTheModelCouldQueue) {
  Holder running(*pool_, "a");
  running.wait();
  std::list<Holder> waiting;
  while (waiting.size() < EngineOptions().parallel + server::ServiceOptions().queue)
    waiting.emplace_back(*pool_, "b");
  EXPECT_THROW(waiting.emplace_back(*pool_, "b"), server::ApiError);
}

TEST_F(Pool, ForgetsABriefRequestWhoseClientLeavesWhileItWaits) {
  const LoopbackServer server(service_);
  Holder running(*pool_, "a");
  running.wait();
  const auto wait_for_queue = [&](size_t length) {
    while (pool_->totals().stats.waiting != length) std::this_thread::yield();
  };
  {
    const LoopbackClient client(server, "/tokenize", R"({"model": "b", "content": "a"})");
    wait_for_queue(1);
  }
  wait_for_queue(0);
  EXPECT_EQ(loads_, 1);
}

struct RoomierPool : Pool {
  RoomierPool() : Pool(true) {}
};

TEST_F(RoomierPool, LoadsASmallModelWhileALargeOneWaitsForRoom) {
  Holder running(*pool_, "a");
  running.wait();
  Holder waiting(*pool_, "b");
  Holder(*pool_, "c").wait();
  EXPECT_FALSE(waiting.has_model());
}

}  // namespace
}  // namespace lockstep
