// The chat on a terminal, and its commands.
#pragma once

#include "cli/commands/run/conversation.h"

namespace lockstep::cli {

// Returns when the user leaves. `images` go with the first message.
void hold_chat(Conversation& conversation, std::vector<Image> images);

}  // namespace lockstep::cli
