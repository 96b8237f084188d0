// Engines whose files someone overwrites, truncates, replaces or deletes.
#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/file_changes.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

class ChangedFile : public testing::Test {
 protected:
  // A new copy of the model, which the test may spoil.
  std::filesystem::path copy_of(const std::filesystem::path& original) {
    const std::filesystem::path path = folder_.path() / (std::to_string(++copies_) + ".gguf");
    std::filesystem::copy_file(original, path);
    return path;
  }
  std::filesystem::path copy() { return copy_of(tiny_.checkpoint.path); }

  static Engine open(const std::filesystem::path& path, EngineOptions options = {}) {
    options.threads = 2;
    options.cache_bytes = options.snapshot_bytes = kAmpleBytes;
    return Engine(path.native(), options);
  }

  static testing::AssertionResult notices(const std::function<void()>& work) {
    return raises(ErrorKind::kSystem, "was changed", work);
  }

  const TinyCheckpoint tiny_{{.architecture = "gpt2"}};  // which has a table of positions
  const Request request_ = request_for(random_tokens(70, 1), 40);
  Engine untouched_ = open(tiny_.checkpoint.path, {.prefix_cache = false});
  const Outcome expected_ = run(untouched_, request_);
  TempFolder folder_;
  size_t copies_ = 0;
};

TEST_F(ChangedFile, AModelThatFitsNeedsNoFileOnceLoaded) {
  const std::filesystem::path untied = LOCKSTEP_FIXTURES "/gguf/qwen3_moe.gguf";
  ASSERT_EQ(inspect_model(open_checkpoint(untied), {}).token_embedding.shared, nullptr);
  const Request request = request_for({token_at(1), token_at(30), token_at(59)});
  for (const std::filesystem::path& original : {untied, tiny_.checkpoint.path}) {
    Engine reference = open(original);
    const Outcome expected = run(reference, request);
    for (const FileChange& change : writes()) {
      const std::filesystem::path path = copy_of(original);
      const std::filesystem::path drafter = copy_of(original);
      Engine engine = open(path, {.draft = drafter, .draft_depth = 1});
      engine.load();
      change.apply(path);
      change.apply(drafter);
      const Outcome outcome = run(engine, request);
      EXPECT_TRUE(is_same(outcome, expected)) << change.name;
      EXPECT_GT(outcome.result.drafted_tokens, 0) << change.name;
      EXPECT_EQ(outcome.result.accepted_tokens, outcome.result.drafted_tokens) << change.name;
      EXPECT_EQ(engine.fingerprint(), reference.fingerprint()) << change.name;
    }
  }
}

TEST_F(ChangedFile, AWriteBeforeOrDuringTheLoadFailsIt) {
  for (const FileChange& change : writes()) {
    const std::filesystem::path early = copy();
    Engine unloaded = open(early);
    change.apply(early);
    EXPECT_TRUE(notices([&] { static_cast<void>(unloaded.fingerprint()); })) << change.name;
    EXPECT_TRUE(notices([&] { unloaded.load(); })) << change.name;

    const std::filesystem::path late = copy();
    bool is_applied = false;
    const auto on_progress = [&](const Progress& progress) {
      if (progress.label == "loading" && !std::exchange(is_applied, true)) change.apply(late);
    };
    Engine loading(late.native(), {.threads = 2}, {.progress = on_progress});
    for (int attempt = 0; attempt < 2; ++attempt)
      EXPECT_TRUE(notices([&] { run(loading, request_); })) << change.name;
  }
}

TEST_F(ChangedFile, WhateverStaysInTheFileIsGuarded) {
  const TinyCheckpoint with_ngrams({.architecture = "qwen4exp"});
  const size_t matrix_bytes = inspect_model(tiny_.checkpoint, {}).weights->resident_bytes();
  const std::pair<const TinyCheckpoint*, std::optional<size_t>> cases[] = {
      {&tiny_, 0}, {&tiny_, matrix_bytes}, {&with_ngrams, std::nullopt}};
  for (const auto& [tiny, weight_bytes] : cases) {
    for (const FileChange& change : writes()) {
      const std::filesystem::path path = copy_of(tiny->checkpoint.path);
      Engine engine = open(path, {.weight_bytes = weight_bytes});
      engine.load();
      engine.require_unchanged_model();
      change.apply(path);
      EXPECT_TRUE(notices([&] { engine.require_unchanged_model(); })) << change.name;
      EXPECT_TRUE(notices([&] { run(engine, request_); })) << change.name;
      EXPECT_TRUE(notices([&] { static_cast<void>(engine.fingerprint()); })) << change.name;
    }
  }
}

TEST_F(ChangedFile, ADraftersNgramTableStaysInItsFileAndIsGuarded) {
  const TinyCheckpoint with_ngrams({.architecture = "qwen4exp"});
  const std::filesystem::path drafter = copy_of(with_ngrams.checkpoint.path);
  Engine engine = open(with_ngrams.checkpoint.path, {.draft = drafter, .draft_depth = 1});
  EXPECT_GT(run(engine, request_).result.accepted_tokens, 0);
  writes()[0].apply(drafter);
  EXPECT_TRUE(notices([&] { run(engine, request_); }));
}

// Drafts are reviewed within a step, after its first check and before its forward pass.
TEST_F(ChangedFile, AWriteWithinAStepReachesNoAnswerAndNoStore) {
  for (const FileChange& change : writes()) {
    const TempFolder store;
    const std::filesystem::path path = copy();
    std::vector<float> logits;
    {
      Engine engine = open(path, {.weight_bytes = 0,
                                  .draft = tiny_.checkpoint.path,
                                  .draft_depth = 1,
                                  .cache_folder = store.path()});
      run(engine, request_for({request_.prompt.begin(), request_.prompt.begin() + 33}, 1));
      engine.flush_stores();
      Request request = request_;
      request.on_logits = [&](Position, std::span<const float> row) {
        logits.insert(logits.end(), row.begin(), row.end());
      };
      size_t rows_before = 0;
      request.on_draft = [&](Position position, std::vector<TokenId>&) {
        if (position.index < 80 || rows_before > 0) return;
        rows_before = logits.size();
        change.apply(path);
      };
      EXPECT_TRUE(notices([&] { engine.submit(request).wait(); })) << change.name;
      EXPECT_EQ(logits.size(), rows_before) << change.name;
      EXPECT_TRUE(notices(
          [&] { engine.save_session(store.path() / "session", {.tokens = request.prompt}); }));
    }
    EXPECT_TRUE(same_bits(logits, std::span(expected_.logits).first(logits.size())));

    Engine restarted = open(tiny_.checkpoint.path, {.cache_folder = store.path()});
    const Request longer = request_for(joined(request_.prompt, expected_.result.tokens));
    const Outcome outcome = run(restarted, longer);
    EXPECT_GE(outcome.result.cached_tokens, 32) << change.name;
    EXPECT_TRUE(is_same(outcome, run(untouched_, longer))) << change.name;
  }
}

TEST_F(ChangedFile, NamesAndPermissionsMayChangeAtAnyTime) {
  for (const FileChange& change : harmless_changes()) {
    for (const bool is_loaded : {false, true}) {
      const std::filesystem::path path = copy();
      Engine engine = open(path, {.weight_bytes = 0});
      if (is_loaded) engine.load();
      change.apply(path);
      EXPECT_TRUE(is_same(run(engine, request_), expected_)) << change.name;
      EXPECT_EQ(engine.fingerprint(), untouched_.fingerprint()) << change.name;
    }
  }
}

}  // namespace
}  // namespace lockstep
