// Ollama's API. Each route throws for a request that it cannot answer.
#pragma once

#include "server/routes/encoding.h"
#include "server/routes/model_routes.h"
#include "server/routes/routes.h"

namespace lockstep::server::ollama {

http::Response version(const ModelsCall& call);
http::Response tags(const ModelsCall& call);
http::Response running(const ModelsCall& call);
http::Response show(const ModelsCall& call);

http::Response chat(const Call& call);
http::Response generate(const Call& call);
// The reply to one of those two with no prompt and a `keep_alive` of 0; nothing for any other
// request. It is answered without loading the model.
std::optional<http::Response> unload(Post post, const ModelsCall& call, const Offer& offer);

http::Response embed(const EncoderCall& call);
// The older route, for one text.
http::Response embed_one(const EncoderCall& call);

http::Response pull(const ModelsCall& call);
http::Response remove(const ModelsCall& call);

}  // namespace lockstep::server::ollama
