// The routes that are about the models themselves.
#pragma once

#include "server/models/models.h"

namespace lockstep::server {

class Downloads;

struct ModelsCall {
  Models& models;
  const http::Request& request;
  Downloads* downloads;  // null unless clients may pull and delete
};

// None loads a model. One for GET must be quick where there is a sole model, since it then runs on
// the I/O thread.
using ModelsRoute = http::Response (*)(const ModelsCall& call);

// These two have the fields of both OpenAI's and Anthropic's API.
http::Response list_models(const ModelsCall& call);
http::Response describe_model(const ModelsCall& call);
// llama-server's /props.
http::Response describe_properties(const ModelsCall& call);

}  // namespace lockstep::server
