// The normalisers that rewrite each character without regard to its neighbours.
#pragma once

#include <string_view>

#include "text/tokenizer/stages/passage.h"

namespace lockstep {

enum class CharacterRule {
  kLowercase,
  kDropMarks,            // of every kind, as the StripAccents step does
  kDropNonspacingMarks,  // which is how BERT strips accents
  kBertCleanup,          // drops control characters, and writes a space for any white space
  kSpaceIdeographs,      // puts a space on each side of a Chinese character
  kNmtCleanup,           // the same as BERT's, with SentencePiece's own lists
};

void rewrite(CharacterRule rule, std::string_view text, PassageWriter& out);

}  // namespace lockstep
