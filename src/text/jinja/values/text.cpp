#include "text/jinja/values/text.h"

#include <algorithm>

namespace lockstep::jinja {

Origin Text::origin_at(size_t offset) const {
  const std::span<const ByteRange> ranges = marked_.literal_ending_after(offset);
  return !ranges.empty() && ranges.front().begin <= offset ? Origin::kLiteral : Origin::kTemplate;
}

void Text::append(const Text& source, size_t begin, size_t end) {
  const size_t start = size();
  append(source.bytes().substr(begin, end - begin));
  if (begin == end) return;
  for (const ByteRange range : source.marked_.literal_ending_after(begin)) {
    if (range.begin >= end) break;
    mark(start + std::max(range.begin, begin) - begin, start + std::min(range.end, end) - begin);
  }
}

void Text::append(std::string_view bytes, Origin origin) {
  charge_.budget().spend_copy(bytes.size());
  const size_t needed = size() + bytes.size();
  charge_.budget().check_text_size(needed);
  const size_t capacity = marked_.text.capacity();
  if (needed > capacity) {
    // A huge piece is usually followed by a few bytes, which should not cost another copy.
    const size_t grown = std::max(needed + needed / 1024, 2 * capacity);
    // A large block comes fresh from the system, and faulting it in is slower than the copy.
    constexpr size_t kLargeBytes = size_t{16} << 20;
    if (grown >= kLargeBytes) charge_.budget().spend_scan(grown);
    charge_.add(grown - capacity);
    marked_.text.reserve(grown);
  }
  marked_.text += bytes;
  if (origin == Origin::kLiteral && !bytes.empty()) mark(size() - bytes.size(), size());
}

void Text::mark(size_t begin, size_t end) {
  charge_.budget().spend(1);
  const bool joins_last = !marked_.literal.empty() && marked_.literal.back().end == begin;
  if (!joins_last) charge_.add(2 * sizeof(ByteRange));
  marked_.mark_literal({begin, end});
}

}  // namespace lockstep::jinja
