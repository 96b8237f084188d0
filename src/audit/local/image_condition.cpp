// The condition that pictures' state is reused, and never for another picture.
#include <utility>

#include "audit/local/conditions.h"
#include "audit/pictures.h"
#include "base/error.h"

namespace lockstep::audit {
namespace {

// The cap keeps a real tower to a few seconds.
Request question_about(const Engine& engine, const Image& image, bool is_thorough) {
  constexpr size_t kRows = 4;
  constexpr size_t kOutputTokens = 8;
  const size_t cap = is_thorough ? 512 : 96;
  Request placed = engine.image_request(
      "Look at this picture. " + engine.image_marker() +
          " Its shapes and its colours are plain to see, and anyone who has looked at it for a "
          "moment would say that it shows",
      {{image, cap}});
  Request request = greedy_request(placed.prompt, kRows, kOutputTokens);
  request.images = std::move(placed.images);
  engine.validate(request);
  return request;
}

}  // namespace

bool images_in_process(Subject& subject, Finding& finding) {
  const Image picture = make_picture(Motif::kRedDisc, 0);
  const Engine& usual = subject.start();
  Request question;
  try {
    question = question_about(usual, picture, subject.is_thorough());
  } catch (const Error& error) {
    finding.note = error.what();
    return false;
  }
  // Its tokens are the same, so only the picture can tell the two requests apart.
  Request other = question;
  other.images[0].image = with_one_pixel_changed(picture);
  other.stop.max_tokens = 0;

  EngineOptions options = subject.plain_options();
  options.prefix_cache = false;
  const ColdRun cold(subject.start(options), question);

  subject.start();
  Gap moved;
  Request watched = other;
  watched.on_logits = [&](Position at, std::span<const float> logits) {
    cold.compare(at.index, logits, moved);
  };
  subject.prepare(finding, "another picture", std::move(watched));
  const Result first = subject.check(finding, cold, question);
  const Result again = subject.check(finding, cold, question);

  options = subject.plain_options();
  options.chunk_tokens = 7;
  subject.start(options);
  subject.check(finding, cold, question, {other});
  finding.note = fmt::format(
      "after and beside a picture with one other pixel, which moved the rows by {:.3g}; tower "
      "passes: {}, then {}",
      moved.largest(), first.tower_passes, again.tower_passes);
  return !moved.is_identical() && again.cached_tokens > question.images[0].starts[0];
}

}  // namespace lockstep::audit
