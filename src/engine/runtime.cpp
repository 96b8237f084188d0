#include "engine/runtime.h"

#include <algorithm>
#include <bit>

#include "backend/conformance/suite.h"
#include "backend/cpu/ceilings.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/self_check.h"
#include "backend/split_backend.h"
#include "base/error.h"
#include "base/message_text.h"
#include "engine/host/gpu_plan.h"
#include "engine/loading/model_options.h"

namespace lockstep {
namespace {

// What state and scratch memory are given beside the weights, however little is free.
constexpr size_t kLeastSpareBytes = 320 << 20;

size_t checked_tokens(std::string_view what, size_t tokens, size_t limit) {
  if (tokens < 1 || tokens > limit) {
    fail(ErrorKind::kInvalidArgument, "the {} should be from 1 to {} tokens, but is {}", what,
         limit, tokens);
  }
  return tokens;
}

// Where the weights do not fit, the other half is for state, and for the system to cache the rest.
size_t default_panel_bytes(size_t needed, size_t available) {
  return needed + std::min(kLeastSpareBytes, needed) <= available ? needed : available / 2;
}

// Embeddings are as fast from their file, so they may take only half of what the panels leave.
size_t default_table_bytes(size_t panel_bytes, size_t available) {
  return (available - std::min(available, panel_bytes + std::min(kLeastSpareBytes, panel_bytes))) /
         2;
}

}  // namespace

Runtime::Runtime(const Checkpoint& checkpoint, const EngineOptions& options,
                 std::shared_ptr<Host> host, const EncoderRecipe* recipe)
    : host_(std::move(host)),
      account_(host_->ledger()),
      isa_(options.isa.value_or(best_isa())),
      pool_(host_->threads(options.threads)),
      gpu_(gpu_index(options) ? host_->open_gpu(*gpu_index(options)) : nullptr),
      model_(recipe != nullptr
                 ? plan_encoder(checkpoint, *recipe, model_options_of(options), make_backend())
                 : plan_model(checkpoint, model_options_of(options), make_backend())),
      context_tokens_(checked_tokens(
          "context", options.context_tokens.value_or(model_.context_tokens), kMaxContextTokens)),
      chunk_tokens_(std::min(checked_tokens("chunk", options.chunk_tokens, kMaxChunkTokens),
                             context_tokens_)) {
  if (model_.position_embedding && context_tokens_ > model_.context_tokens) {
    fail(ErrorKind::kInvalidArgument, "--ctx is {}, but the model has learned only {} positions",
         context_tokens_, model_.context_tokens);
  }
  check_kernels(model_);
  if (gpu_) {
    conformance::require_conformance(*make_backend(), gpu_->properties().name,
                                     model_.weights->matrix_types(), model_.options.kv);
  }
  place_weights(options, 0);
}

void Runtime::check_kernels(const Model& model) const {
  if (isa_ != Isa::kScalar)
    self_check(kernel_table(isa_), model.weights->matrix_types(), model.options.activations);
}

void Runtime::place_weights(const EngineOptions& options, size_t drafter_bytes) {
  Weights& weights = *model_.weights;
  const auto room_for = [&](size_t needed) {
    return options.weight_bytes.value_or(default_panel_bytes(needed, account_.available_bytes()));
  };
  if (gpu_) {
    gpu_state_bytes_ =
        place_on_gpu(model_, options, gpu_budget_bytes(options, gpu_->properties()), drafter_bytes)
            .state_bytes;
    weights.limit_offloaded(room_for(weights.offloaded_bytes()));
  } else {
    weights.limit_panels(room_for(weights.resident_bytes()));
  }
  const size_t panels = gpu_ ? weights.offloaded_bytes() : weights.resident_bytes();
  weights.limit_tables(weights.streamed_bytes() > 0 ? 0
                       : options.weight_bytes
                           ? *options.weight_bytes - panels
                           : default_table_bytes(panels, account_.available_bytes()));
  if (!options.weight_bytes) overflow_bytes_ = weights.streamed_bytes();
}

std::shared_ptr<Backend> Runtime::make_backend() const {
  const std::shared_ptr<Backend> cpu = host_->make_backend(isa_, pool_);
  return gpu_ ? make_split_backend(make_cuda_backend(gpu_, pool_), cpu) : cpu;
}

size_t Runtime::plan_state(const EngineOptions& options, size_t drafter_bytes,
                           size_t drafter_table_bytes) {
  const Weights& weights = *model_.weights;
  if (!gpu_)
    return spare_bytes(weights.resident_bytes() + weights.table_bytes() + drafter_bytes +
                       drafter_table_bytes);
  place_weights(options, drafter_bytes);
  return gpu_state_bytes_;
}

// A fifth of what is free is left for scratch memory and for other programs.
size_t Runtime::spare_bytes(size_t unloaded_bytes) const {
  const size_t available = std::max(account_.available_bytes(), unloaded_bytes + kLeastSpareBytes);
  return (available - unloaded_bytes) / 5 * 4;
}

// It must leave most of the spare memory to state, and keep within a limit on the weights. On a GPU
// it could push the model's own matrices out.
size_t Runtime::room_for_drafter(const EngineOptions& options) const {
  const Weights& weights = *model_.weights;
  if (gpu_ || weights.streamed_bytes() > 0) return 0;
  const size_t held = weights.resident_bytes() + weights.table_bytes();
  const size_t limit = options.weight_bytes.value_or(SIZE_MAX);
  return std::min(spare_bytes(held) / 3, limit - std::min(limit, held));
}

void Runtime::report_streaming(FunctionRef<void(std::string_view)> notice) const {
  if (const std::string offloaded = gpu_ ? describe_offloading(*model_.weights) : "";
      !offloaded.empty())
    notice(fmt::format("the model does not fit the GPU, so the CPU runs {}", offloaded));
  if (overflow_bytes_ == 0) return;
  notice(fmt::format("{} of the weights do not fit in memory, and will run from their file, slowly",
                     format_bytes(overflow_bytes_)));
}

void Runtime::load(const ProgressCallback& progress) {
  model_.weights->load(progress);
  runner_.emplace(model_, chunk_tokens_);
}

Runner& Runtime::runner_for(size_t rows) {
  if (!runner_ || runner_->max_rows() < rows) runner_.emplace(model_, std::bit_ceil(rows));
  return *runner_;
}

Work Runtime::measure_ceilings() {
  if (gpu_) return measure_cuda_ceilings(gpu_);
  if (best_isa() == Isa::kScalar) {
    fail(ErrorKind::kUnsupported, "measuring ceilings needs a CPU that has tuned kernels");
  }
  return lockstep::measure_ceilings(kernel_table(isa_ == Isa::kScalar ? best_isa() : isa_), *pool_);
}

void Runtime::require_room(size_t tokens, std::string_view what) const {
  if (tokens <= context_tokens_) return;
  const size_t longest = model_.long_rope ? model_.long_rope->long_tokens : model_.context_tokens;
  fail(ErrorKind::kLimit, "{} {} tokens, but the context holds {}; shorten it{}", what, tokens,
       context_tokens_, tokens <= longest ? " or raise --ctx" : "");
}

}  // namespace lockstep
