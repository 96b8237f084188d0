#include "base/platform/terminal.h"

#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>

#include "base/platform/file.h"
#include "base/platform/signals.h"

namespace lockstep {

void prepare_standard_streams() {}

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

bool write_to_stream(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

bool write_error_at_once(std::string_view line) {
  pollfd output = {STDERR_FILENO, POLLOUT, 0};
  if (::poll(&output, 1, 0) == 0) return false;
  write_to_stream(stderr, line);
  return true;
}

size_t terminal_columns() {
  winsize size{};
  // Answers are still wrapped when standard error has been redirected.
  for (const int stream : {STDERR_FILENO, STDOUT_FILENO}) {
    if (::ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) return size.ws_col;
  }
  return 80;
}

void use_utf8_locale() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(::nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

bool has_standard_input(int wait_milliseconds) {
  pollfd input = {STDIN_FILENO, POLLIN, 0};
  return ::poll(&input, 1, wait_milliseconds) > 0 && (input.revents & POLLHUP) == 0;
}

std::string read_standard_input(size_t max_bytes) {
  return File::standard_input().read_all(max_bytes);
}

std::optional<std::string> read_terminal_line() {
  constexpr int kPollMilliseconds = 50;
  // A read would start again after Ctrl-C, so it begins only once there is a line.
  while (is_terminal(stdin) && !has_standard_input(kPollMilliseconds)) {
    if (Interrupt::happened()) return std::nullopt;
  }
  std::string line;
  for (int byte = 0; !line.ends_with('\n') && (byte = std::getchar()) != EOF;)
    line += static_cast<char>(byte);
  std::clearerr(stdin);
  return line.empty() ? std::nullopt : std::optional(line);
}

// poll() would not do: it also reports the end of a file and /dev/null as readable.
bool has_unread_standard_input() {
  int bytes = 0;
  return ::isatty(STDIN_FILENO) == 0 && ::ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes != 0;
}

}  // namespace lockstep
