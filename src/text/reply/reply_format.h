// All that the engine and a ReplyReader need to know about one request's reply.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/reply.h"
#include "text/reply/reply_shape.h"

namespace lockstep {

class Grammar;

struct ReplyFormat {
  ReplyShape shape;
  std::shared_ptr<const Grammar> grammar;  // of the whole reply; null if it is free
  ReplyOptions options;                    // that it was made from
  std::vector<std::string> warnings;       // one for each keyword of a schema that is not enforced
};

}  // namespace lockstep
