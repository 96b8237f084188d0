// All that the engine and a ReplyReader need to know about one request's reply.
#pragma once

#include <memory>
#include <optional>

#include "lockstep/reply.h"
#include "text/reply/reply_shape.h"

namespace lockstep {

class Grammar;

struct ReplyFormat {
  ReplyShape shape;
  std::shared_ptr<const Grammar> grammar;  // of the whole reply; null if it is free
  std::optional<size_t> reasoning_tokens;
};

}  // namespace lockstep
