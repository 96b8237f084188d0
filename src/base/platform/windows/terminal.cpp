#include "base/platform/terminal.h"

#include "base/error.h"
#include "base/platform/signals.h"
#include "base/platform/windows/win32.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <vector>

namespace lockstep {
namespace {

HANDLE handle_of(std::FILE* stream) {
  return ::GetStdHandle(stream == stdin    ? STD_INPUT_HANDLE
                        : stream == stdout ? STD_OUTPUT_HANDLE
                                           : STD_ERROR_HANDLE);
}

// The console is the shell's too, so its settings are put back when the program ends.
class ConsoleSettings {
 public:
  ConsoleSettings() {
    if (!::GetConsoleMode(screen_, &mode_)) return;
    ::SetConsoleMode(screen_, mode_ | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  ConsoleSettings(const ConsoleSettings&) = delete;
  ConsoleSettings& operator=(const ConsoleSettings&) = delete;
  ~ConsoleSettings() { restore(); }

  void restore() const { ::SetConsoleMode(screen_, mode_); }

 private:
  HANDLE screen_ = handle_of(is_terminal(stdout) ? stdout : stderr);
  DWORD mode_ = 0;
};

// Releasing a key, such as the Enter that ended the last line, is also an event.
bool has_pressed_key(bool must_be_character) {
  if (::WaitForSingleObject(handle_of(stdin), 1) != WAIT_OBJECT_0) return false;
  DWORD count = 0;
  ::GetNumberOfConsoleInputEvents(handle_of(stdin), &count);
  std::vector<INPUT_RECORD> events(count);
  if (count == 0 || !::PeekConsoleInputW(handle_of(stdin), events.data(), count, &count))
    return false;
  return std::any_of(events.begin(), events.begin() + count, [&](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown &&
           (!must_be_character || event.Event.KeyEvent.uChar.UnicodeChar != 0);
  });
}

// Only the wide call can read every character. Ctrl-D ends it at once, as it would on Linux.
std::optional<std::wstring> read_console_line() {
  constexpr wchar_t kCtrlD = 4, kCtrlZ = 26;
  constexpr DWORD kPollMilliseconds = 20, kInterruptMilliseconds = 1000;
  // Not every console ends a read at Ctrl-C, so the read begins only with the first key.
  for (; is_terminal(stdin) && !has_pressed_key(false); ::Sleep(kPollMilliseconds)) {
    if (Interrupt::happened()) return std::nullopt;
  }
  std::wstring line;
  std::vector<wchar_t> part(1 << 15);  // the console takes no longer a line than fits in this
  while (!line.ends_with(L'\n')) {
    CONSOLE_READCONSOLE_CONTROL control = {.nLength = sizeof control,
                                           .dwCtrlWakeupMask = 1 << kCtrlD};
    DWORD count = 0;
    if (!::ReadConsoleW(handle_of(stdin), part.data(), part.size(), &count, &control) ||
        count == 0) {
      // That was Ctrl-C, whose handler may not have run yet.
      for (DWORD waited = 0; waited < kInterruptMilliseconds && !Interrupt::happened();
           waited += kPollMilliseconds)
        ::Sleep(kPollMilliseconds);
      return std::nullopt;
    }
    if (Interrupt::happened()) return std::nullopt;
    line.append(part.data(), count);
    if (const size_t end = line.find_first_of(std::wstring{kCtrlD, kCtrlZ}); end != line.npos)
      return end == 0 ? std::nullopt : std::optional(line.substr(0, end));
  }
  if (line.ends_with(L"\r\n")) line.erase(line.size() - 2, 1);
  return line;
}

}  // namespace

void prepare_standard_streams() {
  for (std::FILE* stream : {stdin, stdout, stderr}) ::_setmode(::_fileno(stream), _O_BINARY);
  static const ConsoleSettings settings;
  // Later handlers run first, so this one sees only an event that will end the program.
  ::SetConsoleCtrlHandler(
      [](DWORD /*event*/) -> BOOL {
        settings.restore();
        return FALSE;
      },
      TRUE);
}

// isatty() is also true of NUL.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle_of(stream), &mode) != 0;
}

size_t terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  // Answers are still wrapped when standard error has been redirected.
  for (std::FILE* stream : {stderr, stdout}) {
    if (::GetConsoleScreenBufferInfo(handle_of(stream), &screen))
      return screen.srWindow.Right - screen.srWindow.Left + 1;
  }
  return 80;
}

// The program's manifest has chosen UTF-8.
void use_utf8_locale() {}

// A console has a code page of its own, which only the wide call goes round.
bool write_to_stream(std::FILE* stream, std::string_view text) {
  if (!is_terminal(stream)) {
    if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0)
      return true;
    // A reader that has had enough, such as `more`, ends the program as quietly as SIGPIPE does.
    constexpr int kClosedPipeExit = 141;
    const DWORD code = ::GetLastError();
    if (stream == stdout &&
        (code == ERROR_NO_DATA || code == ERROR_BROKEN_PIPE || code == ERROR_PIPE_NOT_CONNECTED))
      std::_Exit(kClosedPipeExit);
    return false;
  }
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  DWORD written = 0;
  errno = EIO;
  return ::WriteConsoleW(handle_of(stream), wide.data(), wide.size(), &written, nullptr) != 0;
}

// A pipe cannot be asked whether it has room, but it can be told not to wait.
bool write_error_at_once(std::string_view line) {
  if (is_terminal(stderr)) {
    // A console takes nothing while the user selects text in it, which one click begins.
    CONSOLE_SELECTION_INFO selection{};
    ::GetConsoleSelectionInfo(&selection);
    return selection.dwFlags == CONSOLE_NO_SELECTION && write_to_stream(stderr, line);
  }
  const HANDLE output = handle_of(stderr);
  DWORD no_wait = PIPE_NOWAIT, wait = PIPE_WAIT, written = 0;
  const bool is_pipe = ::GetFileType(output) == FILE_TYPE_PIPE &&
                       ::SetNamedPipeHandleState(output, &no_wait, nullptr, nullptr);
  const bool is_open = ::WriteFile(output, line.data(), line.size(), &written, nullptr) != 0;
  if (is_pipe) ::SetNamedPipeHandleState(output, &wait, nullptr, nullptr);
  return !is_open || written > 0;
}

std::string read_standard_input(size_t max_bytes) {
  if (!is_terminal(stdin)) return File::standard_input().read_all(max_bytes);
  std::string text;
  while (const std::optional<std::string> line = read_terminal_line()) {
    if ((text += *line).size() > max_bytes)
      fail(ErrorKind::kLimit, "standard input is larger than the limit of {} bytes", max_bytes);
  }
  return text;
}

std::optional<std::string> read_terminal_line() {
  const std::optional<std::wstring> line = read_console_line();
  if (!line) return std::nullopt;
  std::string text(3 * line->size(), '\0');
  text.resize(::WideCharToMultiByte(CP_UTF8, 0, line->data(), static_cast<int>(line->size()),
                                    text.data(), static_cast<int>(text.size()), nullptr, nullptr));
  return text;
}

bool has_standard_input(int wait_milliseconds) {
  const auto has_some = [] { return has_pressed_key(true) || has_unread_standard_input(); };
  if (has_some()) return true;
  ::Sleep(wait_milliseconds);
  return has_some();
}

bool has_unread_standard_input() {
  const HANDLE input = handle_of(stdin);
  if (DWORD bytes = 0; ::GetFileType(input) == FILE_TYPE_PIPE)
    return ::PeekNamedPipe(input, nullptr, 0, nullptr, &bytes, nullptr) && bytes > 0;
  LARGE_INTEGER offset{}, size{};
  return ::GetFileType(input) == FILE_TYPE_DISK &&
         ::SetFilePointerEx(input, {}, &offset, FILE_CURRENT) && ::GetFileSizeEx(input, &size) &&
         offset.QuadPart < size.QuadPart;
}

}  // namespace lockstep
