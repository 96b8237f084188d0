#include "base/platform/system.h"

#include <arpa/inet.h>
#include <langinfo.h>
#include <malloc.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <mutex>
#include <string_view>

#include "base/error.h"

namespace lockstep {

int64_t process_id() { return ::getpid(); }
// glibc has gettid() only since 2.30.
bool is_main_thread() { return ::syscall(SYS_gettid) == ::getpid(); }

size_t allow_open_files(size_t count) {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return count;
  const rlimit raised = {std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, count)),
                         files.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min<rlim_t>(files.rlim_cur, count);
}

// Setting the threshold also stops it, and the one for trimming a heap's end, from growing.
void return_large_blocks_when_freed() { ::mallopt(M_MMAP_THRESHOLD, 4 << 20); }

// Where another allocator serves the program, as under a sanitizer or with LD_PRELOAD, the first
// call here is what sets up the C library's own, and two threads must not do that at once.
void return_free_pages() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  ::malloc_trim(0);
}

uint64_t system_entropy() {
  uint64_t bits = 0;
  return ::getentropy(&bits, sizeof bits) == 0 ? bits : 0;
}

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

bool can_write_at_once(std::FILE* stream) {
  pollfd output = {::fileno(stream), POLLOUT, 0};
  return ::poll(&output, 1, 0) != 0;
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

bool is_socket_readable(int socket) {
  pollfd input = {socket, POLLIN, 0};
  return ::poll(&input, 1, 0) != 0;
}

bool is_ip_address(const std::string& text) {
  in6_addr address{};
  return ::inet_pton(AF_INET, text.c_str(), &address) == 1 ||
         ::inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

std::optional<std::string> host_name() {
  std::array<char, 256> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) return std::nullopt;
  return name.data();
}

std::optional<std::tm> to_calendar_time(std::time_t seconds, bool is_utc) {
  std::tm time{};
  const std::tm* known = is_utc ? ::gmtime_r(&seconds, &time) : ::localtime_r(&seconds, &time);
  return known != nullptr ? std::optional(time) : std::nullopt;
}

std::string format_time(const std::string& directive, const std::tm& time) {
  static const locale_t english = ::newlocale(LC_ALL_MASK, "C", nullptr);
  if (english == nullptr) fail(ErrorKind::kSystem, "cannot load the C locale");
  std::array<char, 64> text{};
  return {text.data(), ::strftime_l(text.data(), text.size(), directive.c_str(), &time, english)};
}

}  // namespace lockstep
