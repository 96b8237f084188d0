// Turns a chat request into the variables that transformers gives to a template.
#pragma once

#include "text/chat/chat_template.h"
#include "text/jinja/value.h"

namespace lockstep {

// Sets `messages`, `tools`, `documents`, `add_generation_prompt` and the request's own variables.
void add_request_variables(jinja::Budget& budget, const ChatRequest& request,
                           jinja::Dict& variables);

}  // namespace lockstep
