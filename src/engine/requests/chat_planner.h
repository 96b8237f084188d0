// Turns a conversation, its tools and the reply's options into a prompt and the reply's format.
#pragma once

#include <memory>
#include <vector>

#include "text/chat/template_traits.h"
#include "text/reply/reply_format.h"

namespace lockstep {

struct ChatPlan {
  MarkedText prompt;
  ReplyShape shape;
  std::vector<PromptImage> images;  // one for each marker in the prompt
};

// The chat's images have been decoded.
ChatPlan plan_chat(const ChatTemplate& chat_template, const TemplateTraits& traits, TypedChat chat,
                   const ReplyOptions& reply);

// Those of a list of tools in OpenAI's shape that the options allow.
std::vector<Tool> callable_tools(const Json& list, const ReplyOptions& reply);

std::shared_ptr<const ReplyFormat> make_format(ReplyShape shape, const ReplyOptions& reply);

}  // namespace lockstep
