// Reads calls that stand between tags, anywhere in an answer.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "text/reply/reading/answer_reader.h"
#include "text/reply/reading/call_scanner.h"
#include "text/reply/reading/element_scanner.h"

namespace lockstep {

struct TaggedForm {
  TagPair tags;  // the closing one may be empty
  // Null for a call that is made of `elements`.
  std::unique_ptr<CallScanner> (*make_scanner)(std::span<const Tool> tools) = nullptr;
  bool is_group = false;  // what the scanner reads may be repeated between the tags
  // A call may have tags of its own, which show it for what it is even without the outer ones.
  const ElementForm* elements = nullptr;
  std::string_view inner_tag = {};  // for a call that is not made of elements
};

// `tools` and `form` must outlive the reader.
std::unique_ptr<AnswerReader> make_tagged_reader(std::span<const Tool> tools, Reading reading,
                                                 const TaggedForm& form);

template <const TaggedForm& Form>
std::unique_ptr<AnswerReader> make_tagged_reader_of(std::span<const Tool> tools, Reading reading) {
  return make_tagged_reader(tools, reading, Form);
}

}  // namespace lockstep
