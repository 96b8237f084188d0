// A part of the text being encoded, which keeps its literal ranges through every rewrite.
#pragma once

#include <string_view>
#include <utility>

#include "text/marked_text.h"

namespace lockstep {

struct Passage : MarkedText {
  bool is_first = true;  // nothing of the original text comes before it
};

// Whether one of the literal ranges shares a byte with `range`.
bool overlaps_literal(const MarkedText& text, ByteRange range);
// Whether one of them holds all of `range`.
bool is_all_literal(const MarkedText& text, ByteRange range);

// Builds a passage out of `source`, from left to right.
class PassageWriter {
 public:
  // Growing past `max_bytes` is kLimit.
  PassageWriter(const MarkedText& source, bool is_first, size_t max_bytes);

  void copy(ByteRange range);
  // Writes `text` in place of `range`; it is literal if any of `range` is.
  void replace(ByteRange range, std::string_view text);

  Passage finish() { return std::move(out_); }

 private:
  void append(size_t source_offset, std::string_view text);

  const MarkedText& source_;
  size_t max_bytes_;
  Passage out_;
};

}  // namespace lockstep
