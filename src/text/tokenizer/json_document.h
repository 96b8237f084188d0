// Parses a tokenizer's JSON file in one pass, streaming the vocabulary and the merges into compact
// storage so that no tree of them is built.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/json_node.h"
#include "text/tokenizer/vocabulary.h"

namespace lockstep {

struct JsonDocument {
  JsonNode root;          // an object, in which model.vocab and model.merges are left empty
  Vocabulary vocabulary;  // without its index
  size_t token_count = 0;
  // The halves of all merges, end to end. They wait here since they may precede the vocabulary.
  std::string merge_halves;
  std::vector<uint32_t> merge_bounds{0};  // half i lies between the bounds i and i + 1
};

JsonDocument parse_json_document(std::string_view text);

}  // namespace lockstep
