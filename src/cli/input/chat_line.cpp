#include "cli/input/chat_line.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/platform/system.h"
#include "cli/input/suggestions.h"

namespace lockstep::cli {
namespace {

// A terminal quotes a file that is dropped on it, or escapes its spaces, as for a shell.
std::string without_shell_quoting(std::string_view word) {
  std::string path;
  char quote = '\0';
  for (size_t i = 0; i < word.size(); ++i) {
    const char c = word[i];
    if (c == '\\' && !kIsWindows && quote != '\'' && i + 1 < word.size()) {
      path += word[++i];
    } else if (quote == '\0' ? c == '\'' || c == '"' : c == quote) {
      quote = quote == '\0' ? c : '\0';
    } else {
      path += c;
    }
  }
  return quote == '\0' ? path : std::string(word);
}

}  // namespace

std::optional<ChatCommand> read_chat_command(std::string_view line,
                                             std::span<const std::string> names) {
  if (!line.starts_with('/')) return std::nullopt;
  ChatCommand command = split_first_word(line);
  if (std::ranges::count(names, command.name) > 0) return command;
  // Anything but letters marks a path, code or a word for the model. A folder such as /sys is
  // nearly a command too, so the disk has the last word.
  const bool is_word = std::all_of(command.name.begin() + 1, command.name.end(), is_ascii_letter);
  const std::string guess = is_word ? suggest_chat_command(command.name, names) : "";
  if (guess.empty() || is_present(command.name)) return std::nullopt;
  fail(ErrorKind::kInvalidArgument,
       "there is no command {}; {} To send it to the model, put a space before it", command.name,
       guess);
}

ChatCommand split_first_word(std::string_view text, std::string_view ends) {
  constexpr std::string_view kBlanks = " \t\n";
  const std::string_view word = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return {std::string(word), std::string(text.substr(0, text.find_last_not_of(kBlanks) + 1))};
}

std::string without_outer_quotes(std::string_view text) {
  for (const std::string_view quote : {R"(""")", R"(")", "'"}) {
    const size_t end = text.size() - quote.size();
    if (text.starts_with(quote) && text.find(quote, quote.size()) == end)
      return std::string(text.substr(quote.size(), end - quote.size()));
  }
  return std::string(text);
}

std::string typed_path(std::string_view word) {
  if (is_present(word)) return std::string(word);
  std::string path = without_shell_quoting(word);
  if (!home_folder().empty() && path.starts_with("~/")) path.replace(0, 1, home_folder());
  return path;
}

}  // namespace lockstep::cli
