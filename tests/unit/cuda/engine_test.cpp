// Whole engines on emulated GPUs: on one, on several, split with the CPU, and sharing stored state
// with it.
#include "support/errors.h"
#include "support/noise_pixels.h"
#include "support/recorded_hashes.h"
#include "support/tiny_tower.h"
#include "unit/cuda/emulated_engine.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

using EmulatedEngine = FamilyTest;
LOCKSTEP_FOR_EVERY_FAMILY(EmulatedEngine);

TEST_P(EmulatedEngine, GivesTheRecordedHashWholeOrSplitAndSharesStateWithTheCpu) {
  const TempFolder store;
  EngineOptions options = on_gpu({.kv = GetParam().kv,
                                  .draft = "ngram",
                                  .draft_depth = 3,
                                  .cache_folder = store.path().string()});
  const std::vector<TokenId> tokens = random_tokens(kFamilyHashTokens, 1);
  Request scored = request_for(tokens, 1);
  scored.logit_rows = tokens.size();

  // The GPU's state resumes on the CPU.
  std::string notices;
  std::optional<Engine> engine = emulated_engine(tiny.checkpoint.path, options, &notices);
  EXPECT_EQ(hash_of(run(*engine, scored).logits), family_hash(GetParam().name));
  EXPECT_EQ(notices, "");
  const std::string fingerprint = engine->fingerprint();
  engine.reset();
  engine = make_engine({.cache_folder = options.cache_folder});
  EXPECT_EQ(engine->fingerprint(), fingerprint);
  const std::vector<TokenId> longer = joined(tokens, random_tokens(30, 2));
  EXPECT_GE(cached_in(*engine, request_for(longer)), tokens.size());
  const Request last = request_for(joined(longer, random_tokens(3, 3)), 8);
  Request apart = last;
  apart.cache_salt = "apart";
  const std::vector<TokenId> known = joined(last.prompt, run(*engine, apart).result.tokens);
  engine.reset();

  // And the CPU's resumes on the GPU, where two drafts of each three are right.
  options.gpu_bytes = budget_lacking(tiny.checkpoint, options, 1);
  engine = emulated_engine(tiny.checkpoint.path, options, &notices);
  EXPECT_NE(notices.find("the CPU runs"), std::string::npos);
  Request drafted = last;
  drafted.on_draft = [&](Position position, std::vector<TokenId>& drafts) {
    drafts.assign(known.begin() + static_cast<ptrdiff_t>(position.index), known.end());
    if (drafts.size() > 2) drafts[2] = token_at((index_of(drafts[2]) + 1) % kTinyVocabulary);
  };
  const Outcome outcome = run(*engine, drafted);
  EXPECT_TRUE(equals_cold(outcome, last));
  EXPECT_GE(outcome.result.cached_tokens, 96);  // the whole pages of `longer`, which the CPU wrote
  EXPECT_GT(outcome.result.accepted_tokens, 0);
  EXPECT_EQ(hash_of(run(*engine, scored).logits), family_hash(GetParam().name));
}

TEST_P(EmulatedEngine, GivesTheRecordedHashOnTwoGpus) {
  Engine engine = emulated_engine(tiny.checkpoint.path, on_gpu({.kv = GetParam().kv}, "cuda:0,1"));
  Request scored = request_for(random_tokens(kFamilyHashTokens, 1), 1);
  scored.logit_rows = kFamilyHashTokens;
  EXPECT_EQ(hash_of(run(engine, scored).logits), family_hash(GetParam().name));
}

TEST_P(EmulatedEngine, DraftsAndSharesStateWithTheCpuFromThreeGpus) {
  TinyShape shape = GetParam().shape;
  shape.layers = 6;
  const TinyCheckpoint deep(shape);
  const std::string path = deep.checkpoint.path.string();
  const TempFolder store;
  const EngineOptions stored = {.kv = GetParam().kv,
                                .draft = "ngram",
                                .draft_depth = 3,
                                .cache_folder = store.path().string()};
  Engine cold(path, {.kv = GetParam().kv, .prefix_cache = false, .draft = "none"});
  // Two drafts of each three are right. Returns how many tokens were cached.
  const auto check = [&](Engine& engine, const std::vector<TokenId>& prompt) {
    Request request = request_for(prompt, 8);
    const Outcome expected = run(cold, request);
    const std::vector<TokenId> known = joined(prompt, expected.result.tokens);
    request.on_draft = [&](Position position, std::vector<TokenId>& drafts) {
      drafts.assign(known.begin() + static_cast<ptrdiff_t>(position.index), known.end());
      if (drafts.size() > 2) drafts[2] = token_at((index_of(drafts[2]) + 1) % kTinyVocabulary);
    };
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(is_same(outcome, expected));
    EXPECT_GT(outcome.result.accepted_tokens, 0);
    return std::pair(outcome.result.cached_tokens, known);
  };

  std::optional<Engine> engine = Engine(path, stored);
  std::vector<TokenId> tokens = check(*engine, random_tokens(37, 1)).second;
  engine.reset();
  const auto host = std::make_shared<EmulatingHost>();
  engine = emulated_engine(path, on_gpu(stored, "cuda:0,1,2"), nullptr, host);
  for (const auto& device : host->devices) device->launches_made = 0;
  // The first resumes from the CPU's state, the second from the GPUs' own, and the last on the CPU.
  for (size_t turn = 0; turn < 3; ++turn) {
    if (turn == 2) {
      engine.reset();
      engine = Engine(path, stored);
    }
    const auto [cached, known] = check(*engine, joined(tokens, random_tokens(14, turn)));
    EXPECT_GE(cached, (tokens.size() - 1) / kDefaultPageTokens * kDefaultPageTokens) << turn;
    tokens = known;
  }
  for (const auto& device : host->devices) EXPECT_GT(device->launches_made, 50);
}

TEST(EmulatedEngineWithImages, RunsTheTowerOnTheGpuIfThereIsRoom) {
  const TinyCheckpoint tiny;
  const TempFolder folder;
  const std::string path = tiny.checkpoint.path.string();
  const EngineOptions viewing = {
      .draft = "none",
      .mmproj = folder.write("mmproj.gguf", tiny_tower_file(tiny.shape.width)).string()};
  Request request = request_for(random_tokens(kTinyTileRows + 9, 1));
  request.images = {{.image = Image::from_pixels(32, 32, noise_pixels({32, 32}).rgb),
                     .max_tokens = kTinyTileRows,
                     .starts = {4}}};
  Engine cold(path, viewing);
  const Outcome expected = run(cold, request);

  const auto launches_with = [&](std::optional<size_t> gpu_bytes, std::string_view notice) {
    EngineOptions options = on_gpu(viewing);
    options.gpu_bytes = gpu_bytes;
    const auto host = std::make_shared<EmulatingHost>();
    std::string notices;
    Engine engine = emulated_engine(path, options, &notices, host);
    engine.load();
    host->devices[0]->launches_made = 0;
    EXPECT_TRUE(is_same(run(engine, request), expected));
    EXPECT_EQ(notices, notice);
    return host->devices[0]->launches_made;
  };
  EXPECT_GT(launches_with({}, ""),
            10 + launches_with(budget_lacking(tiny.checkpoint, on_gpu({}), 0),
                               "the model does not fit the GPU, so the CPU runs the vision tower; "
                               "a lower --ctx or --image-tokens may make room for it"));
}

TEST(EmulatedEngineOfTwo, SaysThatItIsUnsoundOnceAGpuHasFailed) {
  const TinyCheckpoint tiny;
  const auto host = std::make_shared<EmulatingHost>();
  Engine engine = emulated_engine(tiny.checkpoint.path, on_gpu({}, "cuda:0,1"), nullptr, host);
  const Request request = request_for(random_tokens(5, 1));
  run(engine, request);
  EXPECT_NO_THROW(engine.require_unchanged_model());
  host->devices[1]->kernels = {};
  EXPECT_TRUE(raises(ErrorKind::kSystem, "failed", [&] { run(engine, request); }));
  EXPECT_TRUE(raises(ErrorKind::kSystem, "failed", [&] { engine.require_unchanged_model(); }));
}

TEST(EmulatedEngineOfFixtures, RunsExpertsAndAnMtpHeadWhereverTheMatricesAre) {
  const std::filesystem::path fixtures = LOCKSTEP_FIXTURES;
  const std::tuple<const char*, EngineOptions, size_t> cases[] = {
      {"gguf/nemotron_h-latent.gguf", on_gpu({}), 0},
      {"gguf/qwen3_moe.gguf", on_gpu({.weight_bytes = 20000}), SIZE_MAX},
      {"gguf/gemma4-experts.gguf", on_gpu({}), 1},
      {"gguf/gemma4.gguf",
       on_gpu({.draft = LOCKSTEP_FIXTURES "/gguf/gemma4.assistant.gguf", .draft_depth = 3}), 0},
      {"gguf/deepseek_v3.gguf", on_gpu({}), 30000},
      {"drafting/whole.gguf", on_gpu({.draft = "mtp", .draft_depth = 3}), 0}};
  std::vector<TokenId> prompt = random_tokens(20, 2);
  for (TokenId& token : prompt) token = token_at(index_of(token) % 30);
  Request request = request_for(prompt, 6);
  request.stop.ignore_end_tokens = true;
  for (auto [name, options, missing_bytes] : cases) {
    if (missing_bytes > 0)
      options.gpu_bytes = budget_lacking(open_checkpoint(fixtures / name), options, missing_bytes);
    Engine cold((fixtures / name).string(), {.draft = "none"});
    Engine engine = emulated_engine(fixtures / name, options);
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(is_same(outcome, run(cold, request))) << name;
    EXPECT_TRUE(!options.draft_depth || outcome.result.drafted_tokens > 0) << name;
  }
}

}  // namespace
}  // namespace lockstep
