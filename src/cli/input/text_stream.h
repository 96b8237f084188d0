// Reads texts one at a time, from plain lines or from JSON Lines, so that a file of any size takes
// constant memory.
#pragma once

#include <istream>
#include <string>

#include "cli/input/records.h"

namespace lockstep::cli {

struct TextRecord {
  RecordName name;
  std::string text;
};

enum class TextForm { kGuess, kLines, kJson };
inline constexpr std::string_view kTextFormNames[] = {"auto", "lines", "jsonl"};

struct TextCounts {
  size_t texts = 0;
  size_t inner_blank_lines = 0;  // those between plain texts, which shift the later texts' rows
  size_t lines_like_json = 0;    // in input that was guessed to be plain text
};

// A JSON record is an object with a "text", or a string. One JSON array of them is read whole.
// Blank lines are passed over. Raises if there is no text, and names the line of any fault.
TextCounts for_each_text(std::istream& input, const std::string& name, TextForm form,
                         FunctionRef<void(TextRecord&&)> take);
// The same for a path, where "-" stands for standard input.
TextCounts for_each_text(const std::string& path, TextForm form,
                         FunctionRef<void(TextRecord&&)> take);

}  // namespace lockstep::cli
