// Images with the prefix cache, batching, stores and sessions: equal to cold, and encoded once.
#include <future>

#include "base/file.h"
#include "base/platform/system.h"
#include "support/errors.h"
#include "support/file_changes.h"
#include "support/noise_pixels.h"
#include "support/tiny_tower.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

constexpr size_t kPictureTiles = 3;
constexpr size_t kTextBefore = 37;

Image wide_picture(uint64_t seed, bool has_other_pixel = false) {
  Pixels pixels = noise_pixels({64, 32}, seed);
  if (has_other_pixel) pixels.rgb.back() ^= 0x80;
  return Image::from_pixels(64, 32, pixels.rgb);
}

void add_text(Request& request, size_t tokens, uint64_t seed) {
  request.prompt = joined(request.prompt, random_tokens(tokens, seed));
}

void add_picture(Request& request, PromptImage image) {
  for (size_t tile = 0; tile < (image.max_tokens ? 1 : kPictureTiles); ++tile) {
    image.starts.push_back(request.prompt.size());
    request.prompt.resize(request.prompt.size() + kTinyTileRows + 1);
  }
  request.images.push_back(std::move(image));
}

Request question_about(const Image& image, uint64_t question = 1, size_t outputs = 3) {
  Request request = request_for(random_tokens(kTextBefore, 9), outputs);
  add_picture(request, {image});
  add_text(request, 20, question);
  return request;
}

class Images : public FamilyTest {
 protected:
  [[nodiscard]] Engine make_viewer(EngineOptions options = {}) const {
    options.mmproj = options.mmproj.value_or(tower);
    return make_engine(std::move(options));
  }

  Result checked(Engine& engine, const Request& request) {
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(is_same(outcome, run(cold_viewer, request)));
    return outcome.result;
  }

  const TempFolder folder;
  const std::string tower = folder.write("mmproj.gguf", tiny_tower_file(tiny.shape.width)).string();
  const std::string store = (folder.path() / "store").string();
  Engine cold_viewer = make_viewer({.threads = 1, .prefix_cache = false, .draft = "none"});
};

// A dense model, a hybrid that also looks up the placeholders' ids, and one with windows.
std::vector<TinyFamily> viewer_families() {
  std::vector<TinyFamily> families = tiny_families();
  std::erase_if(families, [](const TinyFamily& family) {
    return family.name != "Dense" && family.name != "Sparse" && family.name != "Windowed";
  });
  return families;
}

INSTANTIATE_TEST_SUITE_P(With, Images, testing::ValuesIn(viewer_families()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Images, OnePixelOrAnotherCapLeavesNoHitPastTheImagesStart) {
  const Request first = question_about(wide_picture(1));
  const Request other_pixel = question_about(wide_picture(1, true));
  Request other_cap = first;
  other_cap.images[0].max_tokens = kTinyTileRows;
  other_cap.images[0].starts.resize(1);
  ASSERT_FALSE(is_same(run(cold_viewer, other_pixel), run(cold_viewer, first)));
  for (const bool restarts : {false, true}) {
    const EngineOptions options = {.cache_folder = store + std::to_string(restarts)};
    std::optional<Engine> engine = make_viewer(options);
    checked(*engine, first);
    for (const Request& request : {other_pixel, other_cap}) {
      if (restarts) {
        engine.reset();
        engine = make_viewer(options);
      }
      const Result result = checked(*engine, request);
      EXPECT_LE(result.cached_tokens, kTextBefore);
      EXPECT_EQ(result.tower_passes, request.images[0].starts.size());
    }
  }
}

TEST_P(Images, AnotherTowerOrSaltSharesNothing) {
  Request request = question_about(wide_picture(1));
  run(*std::make_unique<Engine>(make_viewer({.cache_folder = store})), request);
  const std::string other =
      folder.write("other.gguf", tiny_tower_file(tiny.shape.width, 2)).string();
  Engine with_other = make_viewer({.cache_folder = store, .mmproj = other});
  EXPECT_EQ(run(with_other, request).result.tower_passes, kPictureTiles);
  EXPECT_EQ(with_other.fingerprint(), cold_viewer.fingerprint());
  EXPECT_NE(with_other.fingerprint_with(request.images),
            cold_viewer.fingerprint_with(request.images));
  request.cache_salt = "another tenant";
  EXPECT_EQ(run(with_other, request).result.tower_passes, kPictureTiles);
}

TEST_P(Images, FiveTurnsAndARestartEncodeAPictureOnce) {
  std::optional<Engine> engine = make_viewer({.cache_folder = store});
  Request request = question_about(wide_picture(2));
  size_t known = 0;
  for (size_t turn = 0; turn < 5; ++turn) {
    if (turn == 3) {
      engine.reset();
      engine = make_viewer({.cache_folder = store});
    }
    const Result result = checked(*engine, request);
    EXPECT_EQ(result.tower_passes, turn == 0 ? kPictureTiles : 0) << turn;
    EXPECT_GE(result.cached_tokens, known) << turn;
    known = request.prompt.size();
    request.prompt = joined(request.prompt, result.tokens);
    add_text(request, 11, turn);
  }
  const Result other_question = checked(*engine, question_about(wide_picture(2), 2));
  EXPECT_GE(other_question.cached_tokens, request.images[0].starts.back() + kTinyTileRows);
  EXPECT_EQ(other_question.tower_passes, 0);
}

TEST_P(Images, APictureAfterOtherTextIsNotEncodedAgain) {
  Request moved = request_for(random_tokens(5, 3));
  add_picture(moved, {wide_picture(3)});
  for (const bool restarts : {false, true}) {
    Engine engine = make_viewer({.cache_folder = store});
    if (!restarts) checked(engine, question_about(wide_picture(3)));
    moved.prompt[0] = token_at(restarts ? 1 : 2);
    const Result result = checked(engine, moved);
    EXPECT_EQ(result.tower_passes + result.cached_tokens, 0);
  }
}

TEST_P(Images, BatchesChunksDraftsAndPreemptionChangeNothing) {
  std::vector<Request> requests(4);
  for (uint64_t seed = 0; seed < requests.size(); ++seed)
    requests[seed] = question_about(wide_picture(seed % 2), seed, 70);
  const std::vector<Outcome> expected = run_together(cold_viewer, requests);
  size_t preemptions = 0;
  for (const size_t chunk : {1, 15, 17}) {
    const size_t pages = layout.pages_for(requests[0].prompt.size()) + 4;
    Engine engine = make_viewer({.chunk_tokens = chunk,
                                 .cache_bytes = bytes_for(layout, 2, pages),
                                 .draft = "ngram",
                                 .draft_depth = 3});
    const std::vector<Outcome> outcomes = run_together(engine, requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(is_same(outcomes[i], expected[i])) << chunk;
      preemptions += outcomes[i].result.preemptions;
    }
    EXPECT_EQ(engine.stats().tower_passes, 2 * kPictureTiles);
    EXPECT_EQ(engine.stats().leaked_pages, 0);
  }
  EXPECT_GT(preemptions, 0);
}

TEST_P(Images, ASessionRestoresItsPicturesAndTheirState) {
  Request request = question_about(wide_picture(4));
  const std::string path = (folder.path() / "saved").string();
  Engine saver = make_viewer();
  request.prompt = joined(request.prompt, checked(saver, request).tokens);
  saver.save_session(path, {"[]", request.prompt, request.images});

  Engine engine = make_viewer();
  Session session = engine.open_session(path);
  EXPECT_EQ(session.tokens, request.prompt);
  request.images = std::move(session.images);
  ASSERT_EQ(request.images.size(), 1);
  EXPECT_EQ(request.images[0].image.hash(), wide_picture(4).hash());
  const Result result = checked(engine, request);
  EXPECT_EQ(result.cached_tokens, request.prompt.size() - 1);
  EXPECT_EQ(result.tower_passes, 0);
  EXPECT_EQ(make_engine().open_session(path).images.size(), 1);
}

class Towers : public testing::Test {
 protected:
  [[nodiscard]] Engine open() const {
    return Engine(LOCKSTEP_FIXTURES "/gguf/gemma3.gguf", {.threads = 1, .mmproj = tower});
  }

  static Request short_text() {
    return {.prompt = {token_at(1)}, .stop = {.max_tokens = 3, .ignore_end_tokens = true}};
  }
  static Request short_question() {
    Request request = short_text();
    add_picture(request, {wide_picture(5)});
    return request;
  }

  static constexpr size_t kTextWidth = 22;
  const TempFolder folder;
  const std::string tower = folder.write("mmproj.gguf", tiny_tower_file(kTextWidth)).string();
};

// A tile takes the tower more steps than the text takes the model.
TEST_F(Towers, LetOtherRequestsGoOnAndStopWhenCancelled) {
  Engine engine = open();
  std::promise<void> text_has_ended;
  std::promise<void> is_cancelled;
  Request text = short_text();
  text.on_end = [&](const Result&) {
    text_has_ended.set_value();
    is_cancelled.get_future().wait();
  };
  std::vector<Generation> generations = engine.submit_all({short_question(), text});
  text_has_ended.get_future().wait();
  generations[0].cancel();
  is_cancelled.set_value();
  EXPECT_EQ(generations[1].wait().tokens.size(), 3);
  engine.submit(short_text()).wait();
  EXPECT_EQ(engine.stats().tower_passes, 0);
}

TEST_F(Towers, AFileThatChangedBeforeTheFirstImageIsRefused) {
  if (kIsWindows) GTEST_SKIP() << "nobody can write to a model's file there";
  Engine engine = open();
  copy_over(tower);
  EXPECT_TRUE(raises(ErrorKind::kSystem, "mmproj.gguf", [&] { engine.submit(short_question()); }));
  EXPECT_EQ(engine.submit(short_text()).wait().tokens.size(), 3);
}

TEST_F(Towers, OneForAnotherWidthOrAPictureThatDoesNotFitIsRefused) {
  Request request = short_question();
  request.prompt.resize(request.prompt.size() - 2);
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "image 1", [&] { open().submit(request); }));
  folder.write("mmproj.gguf", tiny_tower_file(kTextWidth + 2));
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, "width", [&] { open().submit(short_question()); }));
}

TEST_F(Towers, AReceiptOfVersion1StillPasses) {
  Engine engine = open();
  const Receipt receipt =
      parse_receipt(read_text_file(LOCKSTEP_FIXTURES "/receipts/version-1-picture.json", 1 << 20));
  ASSERT_EQ(receipt.images.size(), 1);
  EXPECT_TRUE(engine.verify({&receipt, 1})[0].has_passed());
}

// Its state is used for as long as the numerics and state versions stay at 1.
TEST_F(Towers, ASessionFileOfVersion2OpensWhole) {
  Engine engine = open();
  Session session = engine.open_session(LOCKSTEP_FIXTURES "/sessions/version-2.session");
  Request request = short_question();
  EXPECT_EQ(session.messages_json, R"([{"role": "user", "content": "Look ✓"}])");
  EXPECT_EQ(session.tokens, request.prompt);
  ASSERT_EQ(session.images.size(), 1);
  EXPECT_EQ(session.images[0].image.hash(), request.images[0].image.hash());
  EXPECT_EQ(session.images[0].starts, request.images[0].starts);
  request.images = std::move(session.images);
  EXPECT_EQ(engine.submit(request).wait().cached_tokens, request.prompt.size() - 1);
}

}  // namespace
}  // namespace lockstep
