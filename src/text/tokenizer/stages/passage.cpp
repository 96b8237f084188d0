#include "text/tokenizer/stages/passage.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/error.h"

namespace lockstep {
namespace {

auto first_ending_after(const std::vector<ByteRange>& ranges, size_t offset) {
  return std::ranges::upper_bound(ranges, offset, {}, &ByteRange::end);
}

}  // namespace

bool overlaps_literal(const MarkedText& text, ByteRange range) {
  const auto found = first_ending_after(text.literal, range.begin);
  return found != text.literal.end() && found->begin < range.end;
}

bool is_all_literal(const MarkedText& text, ByteRange range) {
  const auto found = first_ending_after(text.literal, range.begin);
  return found != text.literal.end() && found->begin <= range.begin && found->end >= range.end;
}

PassageWriter::PassageWriter(const MarkedText& source, bool is_first, size_t max_bytes)
    : source_(source), max_bytes_(max_bytes) {
  out_.is_first = is_first;
}

void PassageWriter::copy(ByteRange range) {
  if (range.begin >= range.end) return;
  const size_t start = out_.text.size();
  append(range.begin, std::string_view(source_.text).substr(range.begin, range.end - range.begin));
  for (auto literal = first_ending_after(source_.literal, range.begin);
       literal != source_.literal.end() && literal->begin < range.end; ++literal) {
    mark({start + std::max(literal->begin, range.begin) - range.begin,
          start + std::min(literal->end, range.end) - range.begin});
  }
}

void PassageWriter::replace(ByteRange range, std::string_view text) {
  if (text.empty()) return;
  const size_t start = out_.text.size();
  append(range.begin, text);
  if (overlaps_literal(source_, range)) mark({start, out_.text.size()});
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

void PassageWriter::mark(ByteRange range) {
  if (!out_.literal.empty() && out_.literal.back().end == range.begin) {
    out_.literal.back().end = range.end;
  } else {
    out_.literal.push_back(range);
  }
}

}  // namespace lockstep
