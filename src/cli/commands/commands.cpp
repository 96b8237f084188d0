#include "cli/commands/commands.h"

#include "base/error.h"
#include "cli/terminal/output.h"
#include "formats/metadata.h"

namespace lockstep::cli {

void add_template_flags(Flags& flags, TemplateArguments& chat) {
  const auto set_variables = [&chat](const std::string& text) {
    try {
      parse_json_metadata(text);
    } catch (const Error& error) {
      fail(ErrorKind::kInvalidArgument, "--chat-template-kwargs: {}", error.what());
    }
    chat.variables = text;
  };
  flags.text("--chat-template", chat.template_file, "FILE",
             "A Jinja template to use instead of the model's");
  flags.add("--chat-template-kwargs", "JSON",
            R"(Variables for the template, as in {"enable_thinking": false})", set_variables);
  flags.add("--date", "YYYY-MM-DD", "The date that the template sees [today]",
            [&chat](const std::string& text) { chat.date = parse_date("--date", text); });
}

Engine open_engine(const std::string& model, const EngineOptions& options,
                   const TemplateArguments& chat, std::function<void(std::string_view)> tell,
                   ProgressCallback progress) {
  LoadOptions load = {.progress = std::move(progress), .notice = std::move(tell)};
  if (chat.template_file) load.chat_template = read_text_file(*chat.template_file, kMaxInputBytes);
  return Engine(model, options, load);
}

HubRequest hub_request(HubFiles files) {
  return {.files = files, .progress = progress_bar(), .notice = notice};
}

}  // namespace lockstep::cli
