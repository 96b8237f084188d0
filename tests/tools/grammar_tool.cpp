// Runs grammars for the Python tests: one JSON request a line, one JSON reply a line.
//
// A request has "schema", a string of JSON. The reply has "error" and "kind", or answers these:
//   "texts": [...]                gives "accepted", for each whether it is a whole answer
//   "walks": N, "seed": S         gives "walks", texts made of randomly chosen allowed tokens
//   "vocabulary": [hex, ...]      replaces the tokens, for this request and later ones
//   "timed": [token, ...]         gives "mask_seconds", the CPU time of the masks before them
#include <nlohmann/json.hpp>

#include <bit>
#include <ctime>
#include <iostream>

#include "base/error.h"
#include "base/random.h"
#include "text/grammar/matcher.h"
#include "text/grammar/reply_grammar.h"

namespace lockstep {
namespace {

constexpr size_t kMaxWalkTokens = 3000;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::vector<std::string> single_bytes() {
  std::vector<std::string> tokens(256);
  for (size_t byte = 0; byte < tokens.size(); ++byte) tokens[byte] = {static_cast<char>(byte)};
  return tokens;
}

std::string from_hexadecimal(const std::string& digits) {
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += 2)
    bytes += static_cast<char>(std::stoi(digits.substr(i, 2), nullptr, 16));
  return bytes;
}

// Null if it does not end in time. Raises if it comes to a dead end.
Json walk(GrammarMatcher matcher, const TokenIndex& tokens, Random& random) {
  std::string text;
  for (size_t step = 0; step < kMaxWalkTokens; ++step) {
    if (matcher.is_complete() && (!matcher.can_continue() || random.below(6) == 0)) return text;
    const std::span<const uint64_t> mask = matcher.allowed();
    std::vector<size_t> allowed;
    for (size_t word = 0; word < mask.size(); ++word) {
      for (uint64_t bits = mask[word]; bits != 0; bits &= bits - 1)
        allowed.push_back(word * 64 + std::countr_zero(bits));
    }
    LOCKSTEP_CHECK(!allowed.empty());
    std::string_view bytes = tokens.bytes(token_at(allowed[random.below(allowed.size())]));
    // Without a taste for endings, strings would be long and nesting would only grow.
    const std::string_view ending = std::string_view("\"]},@").substr(random.below(5), 1);
    if (random.below(2) == 0 && matcher.accept(ending)) {
      bytes = ending;
    } else {
      LOCKSTEP_CHECK(matcher.accept(bytes));
    }
    text += bytes;
  }
  return nullptr;
}

Json answer(const Json& request, TokenIndex& tokens) {
  Json reply = Json::object();
  if (request.contains("vocabulary")) {
    std::vector<std::string> vocabulary;
    for (const Json& token : request["vocabulary"]) vocabulary.push_back(from_hexadecimal(token));
    const double start = cpu_seconds();
    tokens = TokenIndex(vocabulary);
    reply["index_seconds"] = cpu_seconds() - start;
  }
  const double before = cpu_seconds();
  const auto grammar = reply_grammar({}, {.schema_json = request["schema"]});
  reply["compile_seconds"] = cpu_seconds() - before;

  for (const Json& text : request.value("texts", Json::array())) {
    GrammarMatcher matcher(grammar, tokens);
    reply["accepted"].push_back(matcher.accept(text.get<std::string>()) && matcher.is_complete());
  }
  Random random(request.value("seed", 0));
  for (int i = 0; i < request.value("walks", 0); ++i)
    reply["walks"].push_back(walk({grammar, tokens}, tokens, random));
  if (request.contains("timed")) {
    const std::vector<size_t> timed = request["timed"];
    const double start = cpu_seconds();
    GrammarMatcher matcher(grammar, tokens);
    for (const size_t token : timed) {
      LOCKSTEP_CHECK((matcher.allowed()[token / 64] >> (token % 64) & 1) != 0);
      LOCKSTEP_CHECK(matcher.accept(tokens.bytes(token_at(token))));
    }
    reply["mask_seconds"] = cpu_seconds() - start;
  }
  return reply;
}

}  // namespace
}  // namespace lockstep

int main() {
  using lockstep::Json;
  std::ios::sync_with_stdio(false);
  lockstep::TokenIndex tokens(lockstep::single_bytes());
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = lockstep::answer(lockstep::parse_json(line), tokens);
    } catch (const lockstep::Error& error) {
      reply = {{"error", error.what()}, {"kind", static_cast<int>(error.kind())}};
    }
    std::cout << reply.dump() << '\n' << std::flush;  // raises for a walk that is not UTF-8
  }
}
