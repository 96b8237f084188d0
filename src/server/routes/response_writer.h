// An answer as the items and events of OpenAI's Responses API.
#pragma once

#include "server/answer_writer.h"
#include "server/routes/response_tools.h"

namespace lockstep::server {

std::unique_ptr<AnswerWriter> make_response_writer(const Call& call, OfferedTools tools);

}  // namespace lockstep::server
