#include "text/tokenizer/stages/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "base/cancellation.h"
#include "base/error.h"
#include "text/tokenizer/tokenizer_limits.h"
#include "text/tokenizer/unicode.h"

namespace lockstep {
namespace {

using Code = utf8proc_int32_t;

constexpr size_t kLongestDecomposition = 18;  // of U+FDFA

struct Unit {
  Code code;
  int combining_class;  // 0 for a starter
  ByteRange source;
};

std::optional<Code> compose(Code first, Code second) {
  // utf8proc 2.8 takes this vowel for an empty final consonant, and drops it after a syllable.
  constexpr Code kHangulVowelOYae = 0x11A7;
  if (second < 0x300 || second == kHangulVowelOYae) return std::nullopt;
  std::array<Code, 2> pair = {first, second};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), 2, options) != 1) return std::nullopt;
  return pair[0];
}

// Takes decomposed characters, and holds one starter and the marks after it at a time.
class Composer {
 public:
  Composer(bool composed, PassageWriter& out) : composed_(composed), out_(out) {}

  void add(const Unit& unit) {
    if (unit.combining_class == 0) {
      settle();
      if (units_.size() == 1 && join_starter(unit)) return;
      write();
    }
    units_.push_back(unit);
  }

  void flush() {
    settle();
    write();
  }

 private:
  bool join_starter(const Unit& unit) {
    Unit& starter = units_.front();
    if (!composed_ || starter.combining_class != 0) return false;
    const std::optional<Code> joined = compose(starter.code, unit.code);
    if (!joined) return false;
    starter.code = *joined;
    starter.source.end = std::max(starter.source.end, unit.source.end);
    return true;
  }

  // Orders the marks, and joins to the starter each one that no mark of its class blocks.
  void settle() {
    if (units_.size() < 2) return;
    std::ranges::stable_sort(units_, {}, &Unit::combining_class);
    size_t kept = 1;
    for (size_t i = 1; i < units_.size(); ++i) {
      const bool is_blocked = units_[kept - 1].combining_class == units_[i].combining_class;
      if (is_blocked || !join_starter(units_[i])) units_[kept++] = units_[i];
    }
    units_.resize(kept);
  }

  void write() {
    for (const Unit& unit : units_) out_.replace(unit.source, to_utf8(unit.code));
    units_.clear();
  }

  bool composed_;
  PassageWriter& out_;
  std::vector<Unit> units_;
};

// The end of the ASCII at `offset`, less a last character that what follows might join.
size_t skip_ascii(std::string_view text, size_t offset) {
  size_t end = offset;
  while (end < text.size() && (text[end] & 0x80) == 0) ++end;
  return end > offset && end < text.size() ? end - 1 : end;
}

// The end of the starters at `offset` that decomposing leaves alone.
size_t skip_undecomposable(std::string_view text, size_t offset, utf8proc_option_t options) {
  while (offset < text.size()) {
    const CodePoint next = character_at(text, offset);
    if (const auto code = static_cast<Code>(next.value); code >= 0x80) {
      Code decomposed = 0;
      if (utf8proc_decompose_char(code, &decomposed, 1, options, nullptr) != 1 ||
          decomposed != code || utf8proc_get_property(code)->combining_class != 0) {
        break;
      }
    }
    poll_cancellation(offset, next.bytes);
    offset += next.bytes;
  }
  return offset;
}

constexpr size_t kMaxGrowth = 16;  // NFKD makes UTF-8 up to 11 times longer

void rewrite(NormalForm form, std::string_view text, PassageWriter& out) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE |
                                                      (form.compatibility ? UTF8PROC_COMPAT : 0));
  Composer composer(form.composed, out);
  for (size_t offset = 0; offset < text.size();) {
    const size_t end =
        form.composed ? skip_ascii(text, offset) : skip_undecomposable(text, offset, options);
    if (end > offset) {
      composer.flush();
      out.copy({offset, end});
      offset = end;
      continue;
    }
    const CodePoint next = decode_at(text, offset);
    std::array<Code, kLongestDecomposition> codes{};
    const auto count = static_cast<size_t>(utf8proc_decompose_char(
        static_cast<Code>(next.value), codes.data(), codes.size(), options, nullptr));
    LOCKSTEP_CHECK(count <= codes.size());
    for (size_t i = 0; i < count; ++i) {
      composer.add({codes[i],
                    utf8proc_get_property(codes[i])->combining_class,
                    {offset, offset + next.bytes}});
    }
    offset += next.bytes;
  }
  composer.flush();
}

void rewrite(const CharacterMap& map, std::string_view text, PassageWriter& out) {
  map.rewrite(text, out);
}

void rewrite(Normalizer::Strip strip, std::string_view text, PassageWriter& out) {
  out.copy({strip.left ? skip_spaces(text, 0) : 0,
            strip.right ? skip_spaces_back(text, text.size()) : text.size()});
}

void rewrite(const Normalizer::Replace& replace, std::string_view text, PassageWriter& out) {
  size_t done = 0;
  replace.pattern.for_each_match(text, [&](ByteRange match) {
    out.copy({done, match.begin});
    out.replace(match, replace.replacement);
    done = match.end;
  });
  out.copy({done, text.size()});
}

void rewrite(const Normalizer::Prepend& prepend, std::string_view text, PassageWriter& out) {
  if (text.empty()) return;
  out.replace({0, 0}, prepend.prefix);
  out.copy({0, text.size()});
}

}  // namespace

void Normalizer::add_bert_steps(const BertOptions& options) {
  if (options.cleans) steps.emplace_back(CharacterRule::kBertCleanup);
  if (options.strips_accents.value_or(options.lowercases)) {
    steps.emplace_back(NormalForm{.composed = false, .compatibility = false});
    steps.emplace_back(CharacterRule::kDropNonspacingMarks);
  }
  if (options.lowercases) steps.emplace_back(CharacterRule::kLowercase);
  // BERT does this second. No other step makes or drops an ideograph, so it may wait until they
  // have read the shorter text.
  if (options.spaces_ideographs) steps.emplace_back(CharacterRule::kSpaceIdeographs);
}

size_t Normalizer::find_cut(std::string_view text, size_t offset) const {
  // Character rules and normal forms keep spaces and ideographs, and join nothing to them. A
  // character map can be asked only about the text that it reads, so it must come first.
  const CharacterMap* map = steps.empty() ? nullptr : std::get_if<CharacterMap>(&steps.front());
  bool spaces_ideographs = false;
  for (size_t i = map != nullptr ? 1 : 0; i < steps.size(); ++i) {
    const auto* rule = std::get_if<CharacterRule>(&steps[i]);
    if (rule == nullptr && !std::holds_alternative<NormalForm>(steps[i])) return text.size();
    if (rule != nullptr && *rule == CharacterRule::kSpaceIdeographs) spaces_ideographs = true;
  }
  for (offset = skip_code_points(text, offset, 0); offset < text.size();) {
    const auto [code, bytes] = character_at(text, offset);
    if (code == ' ' && (map == nullptr || map->keeps_space_apart(text, offset))) return offset;
    if (spaces_ideographs && map == nullptr && code >= 0x4E00 && code <= 0x9FFF) return offset;
    poll_cancellation(offset, bytes);
    offset += bytes;
  }
  return text.size();
}

Passage Normalizer::apply(Passage passage) const {
  const size_t max_bytes = std::min(kMaxGrowth * (passage.text.size() + 4), 3 * kMaxTextBytes + 64);
  for (const Step& step : steps) {
    PassageWriter out(passage, passage.is_first, max_bytes);
    std::visit([&](const auto& kind) { rewrite(kind, passage.text, out); }, step);
    const bool was_first = passage.is_first;
    passage = out.finish();
    // `tokenizers` loses track of what a character map removes from the start of a text.
    if (std::holds_alternative<CharacterMap>(step)) passage.is_first = was_first;
  }
  return passage;
}

}  // namespace lockstep
