// Images whose rows see each other: no chunk, cache hit or snapshot may end inside one.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/noise_pixels.h"
#include "support/tiny_tower.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

// The image lies across the end of a page.
constexpr size_t kWholeStart = 55;
constexpr size_t kWholeEnd = kWholeStart + kTinyTileRows;
constexpr size_t kWholePrompt = kWholeEnd + 20;

Request whole_image_request(size_t tokens = kWholePrompt) {
  Request request = request_for(random_tokens(tokens, 9));
  request.images.push_back({.image = Image::from_pixels(64, 32, noise_pixels({64, 32}, 1).rgb),
                            .max_tokens = kTinyTileRows,
                            .starts = {kWholeStart}});
  return request;
}

// Requests that can reuse at most `position` tokens of whole_image_request().
std::vector<Request> requests_parting_at(size_t position) {
  std::vector<Request> requests = {whole_image_request()};
  requests[0].logit_rows = kWholePrompt - position;
  if (position < kWholeStart || position >= kWholeEnd) {
    Request& other_text = requests.emplace_back(whole_image_request());
    other_text.prompt = branched(other_text.prompt, position, kWholePrompt - position);
  }
  if (position + 1 >= kWholeEnd) requests.push_back(whole_image_request(position + 1));
  return requests;
}

class WholeImages : public FamilyTest {
 protected:
  [[nodiscard]] Engine make_viewer(EngineOptions options) const {
    options.mmproj = tower;
    return make_engine(std::move(options));
  }

  // Returns how many tokens were cached.
  size_t checked(Engine& engine, const Request& request) {
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(is_same(outcome, run(cold_viewer, request)));
    const size_t cached = outcome.result.cached_tokens;
    EXPECT_TRUE(cached <= kWholeStart || cached >= kWholeEnd) << cached;
    return cached;
  }

  const TempFolder folder;
  const std::string tower = folder.write("mmproj.gguf", tiny_tower_file(tiny.shape.width)).string();
  Engine cold_viewer = make_viewer({.threads = 1, .prefix_cache = false, .draft = "none"});
};

// One has a window that is shorter than the image, and the other a longer one.
std::vector<TinyFamily> seeing_families() {
  std::vector<TinyFamily> families = tiny_families();
  std::erase_if(families,
                [](const TinyFamily& family) { return family.shape.architecture != "gemma3"; });
  return families;
}

INSTANTIATE_TEST_SUITE_P(With, WholeImages, testing::ValuesIn(seeing_families()),
                         [](const auto& test) { return test.param.name; });

TEST_P(WholeImages, ABranchAtAnyPositionAroundOneEqualsCold) {
  for (const size_t chunk : {size_t{1}, kTinyTileRows - 1, kTinyTileRows + 1}) {
    Engine engine = make_viewer({.threads = 1, .chunk_tokens = chunk});
    checked(engine, whole_image_request());
    for (size_t position = kWholeStart - 2; position <= kWholeEnd + 2; ++position) {
      SCOPED_TRACE(testing::Message() << "chunk " << chunk << ", position " << position);
      for (const Request& request : requests_parting_at(position)) {
        const size_t cached = checked(engine, request);
        EXPECT_LE(cached, position);
        EXPECT_EQ(cached >= kWholeEnd, position >= kWholeEnd);
      }
    }
    EXPECT_EQ(engine.stats().tower_passes, 1);
    EXPECT_EQ(engine.stats().leaked_pages, 0);
  }
}

TEST_P(WholeImages, SoDoesOneAfterARestart) {
  const EngineOptions options = {.threads = 1, .cache_folder = (folder.path() / "store").string()};
  std::optional<Engine> engine = make_viewer(options);
  checked(*engine, whole_image_request());
  size_t most_cached = 0;
  for (const size_t position : {kWholeStart + 1, kWholeEnd - 1, kWholeEnd, kWholePrompt - 1}) {
    SCOPED_TRACE(position);
    for (const Request& request : requests_parting_at(position)) {
      engine.reset();
      engine = make_viewer(options);
      most_cached = std::max(most_cached, checked(*engine, request));
    }
  }
  EXPECT_GE(most_cached, kWholeEnd);
}

}  // namespace
}  // namespace lockstep
