#include "cli/commands/run/answers.h"

#include <utility>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/terminal/output.h"
#include "library/named_settings.h"

namespace lockstep::cli {

RunModel::RunModel(const RunArguments& arguments, const EngineOptions& options,
                   ProgressCallback progress)
    : arguments_(arguments),
      schema_(arguments.schema_file ? read_schema(read_text(*arguments.schema_file))
                                    : SchemaFile()),
      engine_(open_engine(arguments.model, options, arguments.chat, std::move(progress))),
      prompter_{.engine = engine_,
                .is_raw = arguments.raw || !engine_.has_chat_template(),
                .system = arguments.system,
                .schema = schema_.json,
                .variables = arguments.chat.variables,
                .date = arguments.chat.date,
                .model_system = arguments.model_system} {
  if (prompter_.is_raw && arguments.system) {
    fail(ErrorKind::kInvalidArgument,
         "--system needs a chat template, and the model has none; give one with --chat-template");
  }
}

void RunModel::load() {
  engine_.load();
  if (!schema_.warning.empty()) notice(schema_.warning);
  if (prompter_.is_raw && !arguments_.raw) {
    notice(
        "the model has no chat template, so it continues the text, as with --raw; to chat, give "
        "one in Jinja with --chat-template");
  }
  if (const EngineLimits limits = engine_.limits(); limits.context_tokens > limits.trained_tokens) {
    notice(fmt::format("the model was trained for {} tokens; answers beyond them may be poor",
                       limits.trained_tokens));
  }
}

std::string answer_in(const std::vector<ReplyPart>& parts) {
  std::string answer;
  for (const ReplyPart& part : parts) {
    if (part.kind == ReplyPart::Kind::kText) answer += part.text;
  }
  return answer;
}

std::string answer_line(Json object, const Engine& engine, const Request& request,
                        const Result& result) {
  object.update({{"text", result.text},
                 {"tokens", result.tokens},
                 {"finish_reason", kFinishNames[static_cast<size_t>(result.finish_reason)]},
                 {"seed", result.seed},
                 {"prompt_tokens", result.prompt_tokens},
                 {"cached_tokens", result.cached_tokens},
                 {"computed_tokens", result.computed_tokens},
                 {"completion_tokens", result.tokens.size()},
                 {"drafted_tokens", result.drafted_tokens},
                 {"accepted_tokens", result.accepted_tokens},
                 {"prompt_seconds", rounded_json(result.prompt_seconds)},
                 {"completion_seconds", rounded_json(result.output_seconds)}});
  if (!request.images.empty()) {
    object.update({{"tower_passes", result.tower_passes},
                   {"fingerprint", engine.fingerprint_with(request.images)}});
  }
  return spaced_json(object) + "\n";
}

}  // namespace lockstep::cli
