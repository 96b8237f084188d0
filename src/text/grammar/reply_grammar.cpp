#include "text/grammar/reply_grammar.h"
