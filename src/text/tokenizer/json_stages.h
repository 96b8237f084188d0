// Reads the stages that tokenizer.json describes by type. An unknown type is kUnsupported.
#pragma once

#include <vector>

#include "text/tokenizer/json_node.h"
#include "text/tokenizer/tokenizer_parts.h"

namespace lockstep {

// Each takes the stage's node, which may be null.
Normalizer read_normalizer(const JsonNode& node);
PreTokenizer read_pre_tokenizer(const JsonNode& node);
std::vector<DecoderStep> read_decoder(const JsonNode& node);

// Sets the prompt's prefix and suffix, given the vocabulary. False if there is no template.
bool read_post_processor(const JsonNode& node, TokenizerParts& parts);

}  // namespace lockstep
