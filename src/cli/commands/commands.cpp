#include "cli/commands/commands.h"

#include "base/error.h"
#include "cli/terminal/output.h"
#include "formats/metadata.h"
#include "server/models/sources.h"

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

void add_folders_flag(Flags& flags, std::vector<std::filesystem::path>& folders) {
  flags.repeated("--models-dir", "DIR", "A folder with more models",
                 [&folders](const std::string& text) {
                   if (std::error_code error; !std::filesystem::is_directory(text, error))
                     fail(ErrorKind::kNotFound, "--models-dir: there is no folder {}", text);
                   folders.emplace_back(text);
                 });
}

Engine open_engine(const std::string& model, const EngineOptions& options,
                   const TemplateArguments& chat, ProgressCallback progress) {
  LoadOptions load = {.progress = std::move(progress), .notice = notice};
  if (chat.template_file) load.chat_template = read_text_file(*chat.template_file, kMaxInputBytes);
  // One of Ollama's models brings its tower, and a built-in template if it needs one.
  const server::Offer found =
      server::named_offer(model, {options, load.chat_template}, std::identity());
  load.chat_template = found.settings.chat_template;
  return Engine(found.path, found.settings.engine, load);
}

HubRequest hub_request(HubFiles files) {
  return {.files = files, .progress = progress_bar(), .notice = notice};
}

}  // namespace lockstep::cli
