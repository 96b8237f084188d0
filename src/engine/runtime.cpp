#include "engine/runtime.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/isa.h"
#include "kernels/self_check.h"

namespace lockstep {
namespace {

size_t checked_tokens(std::string_view what, size_t tokens, size_t limit) {
  if (tokens < 1 || tokens > limit) {
    fail(ErrorKind::kInvalidArgument, "the {} should be from 1 to {} tokens, but is {}", what,
         limit, tokens);
  }
  return tokens;
}

}  // namespace

Runtime::Runtime(const Checkpoint& checkpoint, const EngineOptions& options)
    : isa_(options.isa.value_or(best_isa())),
      kernels_(kernel_table(isa_)),
      pool_(options.threads ? *options.threads : available_cores()),
      model_(plan_model(checkpoint, {options.quant, options.kv})),
      context_tokens_(checked_tokens(
          "context", options.context_tokens.value_or(model_.context_tokens), kMaxContextTokens)),
      chunk_tokens_(std::min(checked_tokens("chunk", options.chunk_tokens, kMaxChunkTokens),
                             context_tokens_)) {
  if (model_.position_embedding && context_tokens_ > model_.context_tokens) {
    fail(ErrorKind::kInvalidArgument, "--ctx is {}, but the model has learned only {} positions",
         context_tokens_, model_.context_tokens);
  }
  if (isa_ != Isa::kScalar) self_check(kernels_);
}

void Runtime::load(const ProgressCallback& progress) {
  model_.weights->load(pool_, progress);
  runner_.emplace(model_, kernels_, pool_, chunk_tokens_);
}

void Runtime::require_room(size_t tokens, std::string_view what) const {
  if (tokens <= context_tokens_) return;
  fail(ErrorKind::kLimit, "{} {} tokens, but the context holds {}; shorten it{}", what, tokens,
       context_tokens_, tokens <= model_.context_tokens ? " or raise --ctx" : "");
}

}  // namespace lockstep
