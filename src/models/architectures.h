// The architectures, each defined in the file of its name and listed in registry.cpp.
#pragma once

#include "models/builder.h"

namespace lockstep {

void build_gpt2(ModelBuilder& builder);
void build_llama(ModelBuilder& builder);
void build_mistral(ModelBuilder& builder);
void build_qwen2(ModelBuilder& builder);
void build_qwen3(ModelBuilder& builder);

}  // namespace lockstep
