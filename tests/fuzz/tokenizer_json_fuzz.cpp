// Any tokenizer.json, with a tokenizer_config.json after a zero byte, works or raises an Error.
// An input that starts with a bracket is read as vocab.txt instead.

#include <cstdint>
#include <string_view>

#include "lockstep/error.h"
#include "support/tokenizer_texts.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view json = input.substr(0, input.find('\0'));
  const std::string_view config = json.size() < size ? input.substr(json.size() + 1) : "";
  try {
    const Tokenizer tokenizer = json.starts_with('[') ? tokenizer_from_word_list(json, config)
                                                      : tokenizer_from_json(json, config);
    const MarkedText text{" <s>ab  Aab's 12 e\u0301é😀\n<s> <b> ", {{20, 30}}};
    std::vector<TokenId> tokens = tokenizer.add_special_tokens(tokenizer.encode(text));
    for (size_t index = 0; index < 24; ++index) tokens.push_back(token_at(index));
    (void)tokenizer.decode(tokens, false);
    (void)tokenizer.frame(tokenizer.frame(tokens).tokens, tokenizer.encode_start(text, 5));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
