// `lockstep info`.
#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/host_memory.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "cli/commands/commands.h"
#include "cli/commands/info/encoder_info.h"
#include "cli/commands/info/gpu_info.h"
#include "cli/commands/info/image_info.h"
#include "cli/commands/info/rows.h"
#include "cli/terminal/output.h"
#include "engine/host/memory_needs.h"
#include "engine/loading/model_options.h"
#include "engine/loading/model_text.h"
#include "engine/loading/small_drafter.h"
#include "formats/hub/path_names.h"
#include "library/flags/values.h"
#include "text/chat/template_traits.h"

namespace lockstep::cli {
namespace {

struct InfoArguments : ModelArguments {
  bool json = false;
};

// What a model can do with text. One whose text cannot be handled still gives logits, so errors are
// reported here and not raised.
struct TextAbilities {
  std::string tokenizer;
  std::string refusal;  // why its download would be refused; empty if it would not
  bool has_tokenizer = false;
  std::string chat_template = "no";
  std::string tool_calls = "no";
  std::optional<TagPair> reasoning_tags;
};

std::string error_of(FunctionRef<void()> attempt) {
  try {
    attempt();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TextAbilities text_abilities(const ModelPreview& preview) {
  const Checkpoint& checkpoint = preview.checkpoint;
  TextAbilities text;
  const std::string tokenizer_error = error_of(
      [&] { text.tokenizer = fmt::format("{} tokens", load_tokenizer(checkpoint).size()); });
  text.has_tokenizer = tokenizer_error.empty();
  if (!text.has_tokenizer) {
    text.tokenizer = "unusable: " + tokenizer_error;
    text.refusal = error_of([&] {
      with_model_named(preview.found, [&] { check_tokenizer(checkpoint, preview.found); });
    });
  }
  const std::string template_error = error_of([&] {
    const std::optional<ChatTemplate> found = load_chat_template(checkpoint, std::nullopt);
    if (!found) return;
    const TemplateTraits traits = probe_template(*found);
    text.chat_template = "yes";
    text.tool_calls = describe_calls(traits);
    text.reasoning_tags = traits.reasoning_tags;
  });
  if (!template_error.empty()) text.chat_template = "unusable: " + template_error;
  return text;
}

std::string describe_support(const TextAbilities& text) {
  if (!text.refusal.empty()) return "no: " + text.refusal;
  return text.has_tokenizer ? "yes" : "yes, but only with token ids";
}

std::string describe_fit(size_t fitting, size_t tokens, size_t available_bytes) {
  const std::string verdict = fitting == tokens ? "yes"
                              : fitting > 0     ? fmt::format("only up to {} tokens", fitting)
                                            : "no, so weights would run from their file, slowly";
  return fmt::format("{}; {} of memory is free", verdict, format_bytes(available_bytes));
}

std::string describe_factors(const LongRope& rope) {
  if (rope.is_long) return fmt::format("long factors, since --ctx is above {}", rope.short_tokens);
  return fmt::format("short factors; a --ctx above {} takes the long ones, for up to {} tokens",
                     rope.short_tokens, rope.long_tokens);
}

void describe_model(const InfoArguments& arguments, const ModelPreview& preview,
                    const std::optional<EncoderDescription>& encoder) {
  const Checkpoint& checkpoint = preview.checkpoint;
  Model model = with_model_named(
      preview.found, [&] { return inspect_model(checkpoint, model_options_of(arguments.engine)); });
  const std::string_view kv = kKvNames[static_cast<size_t>(model.options.kv)];
  const StateLayout& state = model.state;
  const size_t token_bytes = state.page_bytes / state.page_tokens;
  const size_t window_bytes = state.window_page_bytes / state.page_tokens * state.window_tokens;
  const size_t tokens = arguments.engine.context_tokens.value_or(model.context_tokens);
  const size_t chunk_tokens = arguments.engine.chunk_tokens;
  const MemoryNeeds needs = memory_needs(model, tokens, chunk_tokens);
  const ImageAbility images = image_ability(preview, model, arguments.engine);
  const std::optional<GpuPlan> gpu = plan_for_gpus(model, arguments.engine, images.tower);
  const bool is_tied = model.token_embedding.shared != nullptr;
  const size_t available_bytes = available_memory_bytes();
  const size_t fitting = fitting_tokens(model, tokens, chunk_tokens, available_bytes, gpu);
  const TextAbilities text = text_abilities(preview);
  const DrafterAdvice drafter =
      gpu || fitting == 0 ? DrafterAdvice() : advise_drafter(checkpoint, model);
  std::vector<std::string_view> tasks = {"generate"};
  if (encoder) tasks.push_back(task_name(encoder->info.task));

  if (arguments.json) {
    Json json = first_fields(preview, model);
    json.update({{"tied_head", is_tied},
                 {"context_tokens", model.context_tokens},
                 {"weight_types", weight_types(model)},
                 {"weight_bytes", model.weights->bytes()},
                 {"kv", kv},
                 {"kv_bytes_per_token", token_bytes},
                 {"window_tokens", state.window_tokens},
                 {"window_bytes", window_bytes},
                 {"recurrent_bytes", state.recurrent_bytes},
                 {"memory",
                  {{"tokens", needs.tokens},
                   {"weight_bytes", needs.weights},
                   {"state_bytes", needs.state},
                   {"scratch_bytes", needs.scratch},
                   {"total_bytes", needs.total()}}},
                 {"tokenizer", text.tokenizer},
                 {"chat_template", text.chat_template},
                 {"tool_calls", text.tool_calls},
                 {"isa", name_of(best_isa())},
                 {"numerics_version", kNumericsVersion},
                 {"supported", text.refusal.empty()},
                 {"download_bytes", preview.download ? preview.download->bytes : 0},
                 {"fits", fitting == tokens},
                 {"fitting_tokens", fitting},
                 {"reasoning", text.reasoning_tags.has_value()},
                 {"images", images.tokens.has_value()},
                 {"vision_tower", images.has_tower},
                 {"tasks", tasks}});
    if (!text.refusal.empty()) json["reason"] = text.refusal;
    if (images.tokens) json["image_tokens"] = *images.tokens;
    if (!images.mmproj.empty()) json["mmproj"] = images.mmproj;
    if (!images.refusal.empty()) json["images_reason"] = images.refusal;
    if (!drafter.name.empty())
      json["drafter"] = {{"model", drafter.name}, {"is_downloaded", drafter.is_downloaded}};
    if (encoder) json["encoder"] = encoder->json();
    if (model.long_rope) {
      json["longrope"] = {{"factors", model.long_rope->is_long ? "long" : "short"},
                          {"short_tokens", model.long_rope->short_tokens},
                          {"long_tokens", model.long_rope->long_tokens}};
    }
    if (gpu) json["gpu"] = gpu_json(*gpu, model, images.tower.has_value());
    print(spaced_json(json) + "\n");
    return;
  }
  const auto row = print_info_row;
  print_first_rows(preview, model, describe_support(text));
  row("shape", fmt::format("{} layers, {} wide, {} logits, {} head", model.blocks, model.width,
                           model.vocabulary, is_tied ? "tied" : "separate"));
  row("context", fmt::format("{} tokens", model.context_tokens));
  if (model.long_rope) row("LongRoPE", describe_factors(*model.long_rope));
  row("weights", fmt::format("{} ({})", format_bytes(model.weights->bytes()), weight_types(model)));
  row("KV cache", fmt::format("{} a token ({})", format_bytes(token_bytes), kv));
  if (state.window_tokens > 0) {
    row("window",
        fmt::format("{} tokens, {} a sequence", state.window_tokens, format_bytes(window_bytes)));
  }
  if (state.recurrent_bytes > 0)
    row("recurrent", format_bytes(state.recurrent_bytes) + " a sequence or snapshot");
  row("memory", fmt::format("{} at {} tokens: {} of weights, {} of state, up to {} of scratch",
                            format_bytes(needs.total()), needs.tokens, format_bytes(needs.weights),
                            format_bytes(needs.state), format_bytes(needs.scratch)));
  if (gpu) print_gpu_rows(*gpu, model, images.tower.has_value());
  row("fits", describe_fit(fitting, tokens, available_bytes));
  row("tokenizer", text.tokenizer);
  row("chat template", text.chat_template);
  row("tool calls", text.tool_calls);
  const std::optional<TagPair>& tags = text.reasoning_tags;
  row("reasoning", tags ? fmt::format("yes, between {} and {}", tags->open, tags->close) : "no");
  if (encoder) encoder->print_rows();
  row("images", images.describe());
  if (!drafter.name.empty()) row("drafts", printable(drafter.text()));
  row("kernels", fmt::format("{}, numerics version {}", name_of(best_isa()), kNumericsVersion));
}

int info(const InfoArguments& arguments) {
  try {
    HubRequest request = hub_request();
    request.wants_tower = !arguments.engine.mmproj;
    const ModelPreview preview = preview_model(arguments.model, request);
    with_model_named(preview.found, [&] { require_whole_model(preview.checkpoint); });
    if (is_encoder(preview.checkpoint) && !can_generate(preview.checkpoint)) {
      print_encoder_info(preview, arguments.engine, arguments.json);
      return 0;
    }
    std::optional<EncoderDescription> encoder;
    if (is_encoder(preview.checkpoint)) {
      const std::string refusal = error_of([&] { encoder.emplace(preview, arguments.engine); });
      if (!encoder) notice("the model can only generate: " + refusal);
    }
    describe_model(arguments, preview, encoder);
  } catch (const Error& error) {
    if (arguments.json && error.kind() == ErrorKind::kUnsupported)
      print(spaced_json({{"supported", false}, {"reason", error.what()}}) + "\n");
    throw;
  }
  return 0;
}

}  // namespace

void define_info(Command& command) {
  command.describe("info", "Check and describe a model without loading or downloading it",
                   {"lockstep info MODEL --quant q4_0"});
  InfoArguments& arguments = command.runs(info);
  command.model(arguments.model);
  command.toggle("--json", arguments.json, "Print the description as JSON");
  command.whole("--ctx", arguments.engine.context_tokens, 1, kMaxContextTokens,
                "Tell the memory for this many tokens [the model's context]");
  command.whole("--chunk", arguments.engine.chunk_tokens, 1, kMaxChunkTokens,
                "And for steps of this many [512]");
  add_device_flags(command, arguments.engine);
  add_numeric_flags(command, arguments.engine);
  add_image_flags(command, arguments.engine);
}

}  // namespace lockstep::cli
