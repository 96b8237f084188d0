// The routes that an embedding model or a reranker answers. Each throws for a request that it
// cannot answer.
#pragma once

#include "base/json_field.h"
#include "server/encoder_dispatcher.h"

namespace lockstep::server {

struct EncoderCall {
  EncoderDispatcher& dispatcher;
  const http::Request& request;
  JsonField body;
};

using EncoderPost = http::Response (*)(const EncoderCall& call);

// As call_route().
http::Response call_encoder_route(EncoderPost post, EncoderDispatcher& dispatcher,
                                  const http::Request& request);

inline constexpr size_t kEncodedNumberBytes = 22;  // in a reply

// The body's prompt and its wishes about truncation.
EncodeOptions read_encode_options(const EncoderCall& call);
// The texts or token ids in the body's `input`.
std::vector<EncoderInput> embedding_inputs(const EncoderCall& call, const EncodeOptions& options);

// OpenAI's.
http::Response embeddings(const EncoderCall& call);
// Cohere's and Jina's.
http::Response rerank(const EncoderCall& call);

http::Response tokenize_for_encoder(const EncoderCall& call);

}  // namespace lockstep::server
