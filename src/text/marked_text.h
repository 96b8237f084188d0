// Text that remembers which of its bytes came from a message, and not from the chat template.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

// A special token whose spelling overlaps a literal range is tokenised as plain text.
struct MarkedText {
  std::string text;
  std::vector<ByteRange> literal;  // ascending, disjoint and not empty

  [[nodiscard]] std::span<const ByteRange> literal_ending_after(size_t offset) const {
    return {std::ranges::upper_bound(literal, offset, {}, &ByteRange::end), literal.end()};
  }

  // `range` comes after all the others, and joins the last if they touch.
  void mark_literal(ByteRange range) {
    if (literal.empty() || literal.back().end < range.begin) literal.push_back(range);
    literal.back().end = range.end;
  }

  void append_literal(std::string_view more) {
    if (!more.empty()) mark_literal({text.size(), text.size() + more.size()});
    text += more;
  }
};

}  // namespace lockstep
