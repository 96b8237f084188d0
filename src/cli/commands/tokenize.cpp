// `lockstep tokenize`.
#include "base/json_value.h"
#include "base/platform/terminal.h"
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"
#include "engine/loading/model_text.h"

namespace lockstep::cli {
namespace {

int tokenize(const std::string& model) {
  const Tokenizer tokenizer =
      load_chat_tokenizer(open_model(model, hub_request(HubFiles::kWithoutWeights)));
  const std::string text = read_standard_input(kMaxInputBytes);
  print(spaced_json(tokenizer.encode(text)) + "\n");
  return 0;
}

}  // namespace

void define_tokenize(Command& command) {
  command.describe("tokenize", "Turn standard input into a JSON list of token ids",
                   {"printf 'Hello, world' | lockstep tokenize MODEL"});
  command.model(command.runs(tokenize));
}

}  // namespace lockstep::cli
