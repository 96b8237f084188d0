#include "text/tokenizer/stages/passage.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/error.h"

namespace lockstep {

bool overlaps_literal(const MarkedText& text, ByteRange range) {
  const std::span<const ByteRange> later = text.literal_ending_after(range.begin);
  return !later.empty() && later[0].begin < range.end;
}

bool is_all_literal(const MarkedText& text, ByteRange range) {
  const std::span<const ByteRange> later = text.literal_ending_after(range.begin);
  return !later.empty() && later[0].begin <= range.begin && later[0].end >= range.end;
}

PassageWriter::PassageWriter(const MarkedText& source, bool is_first, size_t max_bytes)
    : source_(source), max_bytes_(max_bytes) {
  out_.is_first = is_first;
}

void PassageWriter::copy(ByteRange range) {
  if (range.begin >= range.end) return;
  const size_t start = out_.text.size();
  append(range.begin, std::string_view(source_.text).substr(range.begin, range.end - range.begin));
  for (const ByteRange literal : source_.literal_ending_after(range.begin)) {
    if (literal.begin >= range.end) break;
    out_.mark_literal({start + std::max(literal.begin, range.begin) - range.begin,
                       start + std::min(literal.end, range.end) - range.begin});
  }
}

void PassageWriter::replace(ByteRange range, std::string_view text) {
  if (text.empty()) return;
  const size_t start = out_.text.size();
  append(range.begin, text);
  if (overlaps_literal(source_, range)) out_.mark_literal({start, out_.text.size()});
}

void PassageWriter::append(size_t source_offset, std::string_view text) {
  if (out_.text.size() + text.size() > max_bytes_) {
    fail(ErrorKind::kLimit, "the tokenizer's normaliser grows the text past the limit of {} bytes",
         max_bytes_);
  }
  poll_cancellation(out_.text.size(), text.size());
  if (out_.text.empty() && source_offset > 0) out_.is_first = false;
  out_.text += text;
}

}  // namespace lockstep
