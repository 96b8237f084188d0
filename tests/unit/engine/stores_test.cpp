// The threads that fetch and write state, beside requests that come, go and evict each other.
#include <gtest/gtest.h>

#include <filesystem>
#include <thread>

#include "base/atomic_file.h"
#include "base/random.h"
#include "lockstep/engine.h"
#include "state/store/entry.h"
#include "state/store/folder_store.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

class Stores : public testing::TestWithParam<const char*> {
 protected:
  Engine open(const EngineOptions& options) const {
    return Engine(std::string(LOCKSTEP_FIXTURES "/gguf/") + GetParam() + ".gguf", options);
  }

  // One of three stories, cut somewhere.
  static Request request_for(uint64_t seed) {
    Random story(seed % 3);
    Request request = {.sampling = {.temperature = 1, .seed = seed},
                       .stop = {.max_tokens = 4, .ignore_end_tokens = true},
                       .top_logprobs = 0};
    request.prompt.resize(40 + random_bits(seed, 0) % 60);
    for (TokenId& token : request.prompt) token = token_at(story.below(60));
    return request;
  }

  static std::vector<float> logprobs_in(const Result& result) {
    std::vector<float> values;
    values.reserve(result.logprobs.size());
    for (const Logprobs& each : result.logprobs) values.push_back(each.chosen);
    return values;
  }

  TempFolder temporary_;
  std::string folder_ = temporary_.path().string();
};

TEST_P(Stores, TwoEnginesShareAFolderUnderEvictionAndCancellation) {
  constexpr uint64_t kRequests = 8;
  Engine cold = open({.threads = 1, .prefix_cache = false});
  std::vector<std::vector<float>> expected;
  expected.reserve(kRequests);
  for (uint64_t seed = 0; seed < kRequests; ++seed)
    expected.push_back(logprobs_in(cold.submit(request_for(seed)).wait()));

  const auto traffic = [&] {
    Engine engine = open({.threads = 1, .parallel = 3, .cache_folder = folder_});
    for (int round = 0; round < 2; ++round) {
      std::vector<Generation> generations;
      for (uint64_t seed = 0; seed < kRequests; ++seed) {
        generations.push_back(engine.submit(request_for(seed)));
        engine.submit(request_for(seed + kRequests)).cancel();
        if (seed == 3) engine.evict_snapshots();
      }
      for (uint64_t seed = 0; seed < kRequests; ++seed)
        EXPECT_EQ(logprobs_in(generations[seed].wait()), expected[seed]) << seed;
      engine.flush_stores();
      engine.evict_snapshots();
      engine.evict_pages();
    }
    const EngineStats stats = engine.stats();
    EXPECT_GT(stats.restored_tokens, 0);
    EXPECT_EQ(stats.leaked_pages + stats.bad_entries + stats.store_failures, 0);
    const Generation abandoned = engine.submit(request_for(0));
  };
  std::thread other(traffic);
  traffic();
  other.join();
}

INSTANTIATE_TEST_SUITE_P(, Stores, testing::Values("llama", "gemma3", "qwen4_exp"));

TEST(FolderStores, ShrinkingRemovesAKilledWriteAndSparesOneInProgress) {
  const TempFolder folder;
  const std::string tag = model_tag_of("llama", "fp_" + std::string(32, 'a'));
  const std::string name = tag + "/" + std::string(64, 'b') + ".page";
  std::filesystem::create_directory(folder.path() / tag);
  AtomicFile in_progress(folder.path() / name);
  in_progress.write("entry");
  const auto killed = folder.write(name + ".0123abcd.part", "lost");
  std::filesystem::last_write_time(
      killed, std::filesystem::last_write_time(killed) - std::chrono::hours(2));

  FolderStore store(folder.path(), 1000);
  EXPECT_EQ(store.shrink_to(1000), 5);
  EXPECT_FALSE(is_present(killed));
  EXPECT_EQ(store.shrink_to(0), 5);
  EXPECT_NO_THROW(in_progress.commit());
}

}  // namespace
}  // namespace lockstep
