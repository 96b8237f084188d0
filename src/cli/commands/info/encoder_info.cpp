#include "cli/commands/info/encoder_info.h"

#include "backend/cpu/isa.h"
#include "base/host_memory.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "cli/commands/info/gpu_info.h"
#include "cli/commands/info/rows.h"
#include "cli/terminal/output.h"
#include "engine/host/memory_needs.h"
#include "engine/loading/model_text.h"
#include "formats/hub/path_names.h"

namespace lockstep::cli {
namespace {

std::vector<std::string_view> pooling_names(const Model& model) {
  std::vector<std::string_view> names;
  for (const Pooling pooling : model.readout->poolings)
    names.push_back(kPoolingNames[static_cast<size_t>(pooling)]);
  return names;
}

}  // namespace

EncoderDescription::EncoderDescription(const ModelPreview& preview, const EngineOptions& options) {
  with_model_named(preview.found, [&] {
    const EncoderFiles files = as_encoder(preview.checkpoint);
    model =
        inspect_encoder(files, {.quant = options.quant, .context_tokens = options.context_tokens});
    info = describe_encoder(files.recipe, model);
    load_tokenizer(files.checkpoint);
    for (const std::string& warning : files.recipe.warnings) notice(warning);
  });
}

std::string_view task_name(EncoderTask task) {
  return task == EncoderTask::kEmbed ? "embed" : "rerank";
}

Json EncoderDescription::json() const {
  return {{"dimensions", info.width},
          {"pooling", pooling_names(model)},
          {"normalized", info.normalises},
          {"max_tokens", info.max_tokens},
          {"prompts", info.prompts}};
}

void EncoderDescription::print_rows() const {
  if (info.task == EncoderTask::kRerank) {
    print_info_row("reranking", fmt::format("a query and a document of up to {} tokens together",
                                            info.max_tokens));
  } else {
    print_info_row("embeddings",
                   fmt::format("{} dimensions, {} pooling, {}normalised, of up to {} tokens",
                               info.width, list_text(pooling_names(model)),
                               info.normalises ? "" : "not ", info.max_tokens));
  }
  for (const auto& [name, prompt] : info.prompts) {
    if (!prompt.empty()) print_info_row("prompt", fmt::format("{}: {}", name, json_string(prompt)));
  }
}

void print_encoder_info(const ModelPreview& preview, const EngineOptions& options, bool as_json) {
  EncoderDescription encoder(preview, options);
  Model& model = encoder.model;
  const size_t rows = std::max(encoder.info.max_tokens, options.chunk_tokens);
  size_t needed_bytes = memory_needs(model, rows, rows).total();
  const size_t available_bytes = available_memory_bytes();
  const std::optional<GpuPlan> gpu = plan_for_gpus(model, options);
  if (gpu) needed_bytes = model.weights->offloaded_bytes() + model.weights->embedding_bytes();
  if (as_json) {
    Json json = first_fields(preview, model);
    json.update({{"weight_types", weight_types(model)},
                 {"weight_bytes", model.weights->bytes()},
                 {"memory", {{"tokens", rows}, {"total_bytes", needed_bytes}}},
                 {"isa", name_of(best_isa())},
                 {"numerics_version", kNumericsVersion},
                 {"supported", true},
                 {"download_bytes", preview.download ? preview.download->bytes : 0},
                 {"fits", needed_bytes <= available_bytes},
                 {"tasks", Json::array({task_name(encoder.info.task)})},
                 {"encoder", encoder.json()}});
    if (gpu) json["gpu"] = gpu_json(*gpu, model);
    return print(spaced_json(json) + "\n");
  }
  print_first_rows(
      preview, model,
      fmt::format("yes, by `lockstep {}` and `lockstep serve`", task_name(encoder.info.task)));
  print_info_row("shape", fmt::format("{} layers, {} wide", model.blocks, model.width));
  encoder.print_rows();
  print_info_row("weights",
                 fmt::format("{} ({})", format_bytes(model.weights->bytes()), weight_types(model)));
  if (gpu) print_gpu_rows(*gpu, model);
  print_info_row("fits", fmt::format("{}; it takes up to {}, and {} of memory is free",
                                     needed_bytes <= available_bytes ? "yes" : "no",
                                     format_bytes(needed_bytes), format_bytes(available_bytes)));
  print_info_row("kernels",
                 fmt::format("{}, numerics version {}", name_of(best_isa()), kNumericsVersion));
}

}  // namespace lockstep::cli
