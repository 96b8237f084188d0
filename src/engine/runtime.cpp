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

std::vector<std::shared_ptr<cuda::Device>> open_gpus(Host& host, const EngineOptions& options) {
  std::vector<std::shared_ptr<cuda::Device>> gpus;
  for (const int index : gpu_indices(options)) gpus.push_back(host.open_gpu(index));
  return gpus;
}

Model plan_on(std::shared_ptr<Backend> backend, const Checkpoint& checkpoint,
              const EngineOptions& options, const EncoderRecipe* recipe) {
  return recipe != nullptr
             ? plan_encoder(checkpoint, *recipe, model_options_of(options), std::move(backend))
             : plan_model(checkpoint, model_options_of(options), std::move(backend));
}

}  // namespace

Runtime::Runtime(const Checkpoint& checkpoint, const EngineOptions& options,
                 std::shared_ptr<Host> host, const EncoderRecipe* recipe)
    : host_(std::move(host)),
      account_(host_->ledger()),
      isa_(options.isa.value_or(best_isa())),
      pool_(host_->threads(options.threads)),
      gpus_(open_gpus(*host_, options)),
      model_(plan_on(make_backend(0), checkpoint, options, recipe)),
      context_tokens_(checked_tokens(
          "context", options.context_tokens.value_or(model_.context_tokens), kMaxContextTokens)),
      chunk_tokens_(std::min(checked_tokens("chunk", options.chunk_tokens, kMaxChunkTokens),
                             context_tokens_)) {
  if (model_.position_embedding && context_tokens_ > model_.context_tokens) {
    fail(ErrorKind::kInvalidArgument, "--ctx is {}, but the model has learned only {} positions",
         context_tokens_, model_.context_tokens);
  }
  check_kernels(model_);
  for (size_t device = 0; device < gpus_.size(); ++device) {
    check_gpu(device, model_.weights->matrix_types(), model_.options.kv);
    if (device > 0) add_replica(model_, plan_on(make_backend(device), checkpoint, options, recipe));
  }
  place_weights(options);
}

void Runtime::check_gpu(size_t device, std::span<const WeightType> types, KvType kv) const {
  conformance::require_conformance(*make_backend(device), gpus_[device]->properties().label(),
                                   types, kv);
}

std::vector<std::string> Runtime::gpu_names() const {
  std::vector<std::string> names;
  names.reserve(gpus_.size());
  for (const auto& gpu : gpus_) names.push_back(gpu->properties().name);
  return names;
}

void Runtime::check_kernels(const Model& model) const {
  if (isa_ != Isa::kScalar)
    self_check(kernel_table(isa_), model.weights->matrix_types(), model.options.activations);
}

void Runtime::place_weights(const EngineOptions& options) {
  Weights& weights = *model_.weights;
  const auto room_for = [&](size_t needed) {
    return options.weight_bytes.value_or(default_panel_bytes(needed, account_.available_bytes()));
  };
  if (is_on_gpu()) {
    std::vector<size_t> budgets;
    budgets.reserve(gpus_.size());
    for (const auto& gpu : gpus_) budgets.push_back(gpu_budget_bytes(options, gpu->properties()));
    gpu_plan_ = place_on_gpus(model_, options, budgets, companions_);
    weights.limit_offloaded(room_for(weights.offloaded_bytes()));
  } else {
    weights.limit_panels(room_for(weights.resident_bytes()));
  }
  const size_t panels = is_on_gpu() ? weights.offloaded_bytes() : weights.resident_bytes();
  weights.limit_tables(weights.streamed_bytes() > 0 ? 0
                       : options.weight_bytes
                           ? *options.weight_bytes - panels
                           : default_table_bytes(panels, account_.available_bytes()));
  if (!options.weight_bytes) overflow_bytes_ = weights.streamed_bytes();
}

std::shared_ptr<Backend> Runtime::make_backend(size_t device) const {
  const std::shared_ptr<Backend> cpu = host_->make_backend(isa_, pool_);
  return is_on_gpu() ? make_split_backend(make_cuda_backend(gpus_[device], pool_), cpu) : cpu;
}

size_t Runtime::plan_state(const EngineOptions& options, size_t drafter_bytes,
                           size_t drafter_table_bytes) {
  const Weights& weights = *model_.weights;
  if (!is_on_gpu())
    return spare_bytes(weights.resident_bytes() + weights.table_bytes() + drafter_bytes +
                       drafter_table_bytes);
  companions_.drafter_bytes = drafter_bytes;
  place_weights(options);
  if (gpu_plan_.has_tower) check_gpu(0, companions_.tower->matrix_types, companions_.tower->kv);
  return gpu_plan_.state_bytes;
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
  if (is_on_gpu() || weights.streamed_bytes() > 0) return 0;
  const size_t held = weights.resident_bytes() + weights.table_bytes();
  const size_t limit = options.weight_bytes.value_or(SIZE_MAX);
  return std::min(spare_bytes(held) / 3, limit - std::min(limit, held));
}

void Runtime::report_streaming(FunctionRef<void(std::string_view)> notice) const {
  const bool with_tower = companions_.tower && !gpu_plan_.has_tower;
  const std::string offloaded = is_on_gpu() ? describe_offloading(*model_.weights, with_tower) : "";
  if (!offloaded.empty()) {
    const bool is_only_tower =
        model_.weights->offloaded_bytes() + model_.weights->streamed_bytes() == 0;
    notice(fmt::format(
        "the model does not fit the GPU{}, so the CPU runs {}{}", gpus_.size() > 1 ? "s" : "",
        offloaded, is_only_tower ? "; a lower --ctx or --image-tokens may make room for it" : ""));
  }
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
  if (is_on_gpu()) return measure_cuda_ceilings(gpus_[0]);
  if (best_isa() == Isa::kScalar) {
    fail(ErrorKind::kUnsupported, "measuring ceilings needs a CPU that has tuned kernels");
  }
  return lockstep::measure_ceilings(kernel_table(isa_ == Isa::kScalar ? best_isa() : isa_), *pool_);
}

void Runtime::require_sound() const {
  model_.weights->require_unchanged();
  for (size_t device = 0; device < model_.devices(); ++device)
    model_.on(device).backend().require_working();
}

void Runtime::require_room(size_t tokens, std::string_view what) const {
  if (tokens <= context_tokens_) return;
  const size_t longest = model_.long_rope ? model_.long_rope->long_tokens : model_.context_tokens;
  fail(ErrorKind::kLimit, "{} {} tokens, but the context holds {}; shorten it{}", what, tokens,
       context_tokens_, tokens <= longest ? " or raise --ctx" : "");
}

}  // namespace lockstep
