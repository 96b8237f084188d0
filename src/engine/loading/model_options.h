// The part of an engine's options that decides how its model is planned.
#pragma once

#include "lockstep/options.h"
#include "models/model.h"

namespace lockstep {

inline ModelOptions model_options_of(const EngineOptions& options) {
  return {.quant = options.quant,
          .kv = options.kv,
          .activations = options.activations,
          .context_tokens = options.context_tokens};
}

}  // namespace lockstep
