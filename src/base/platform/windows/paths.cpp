// What is done to files and folders by their names.
#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/platform/system.h"
#include "base/platform/windows/file_time.h"
#include "base/platform/windows/ownership.h"
#include "base/platform/windows/win32.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <vector>

namespace lockstep {
namespace {

// Opens a link itself, and gets in nobody's way.
OwnedHandle open_entry(const std::filesystem::path& path, DWORD access) {
  return OwnedHandle(::CreateFileW(path.c_str(), access,
                                   FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                   OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT, nullptr));
}

// Unlike MoveFileEx(), this replaces a file that others have open. Only NTFS can do it.
bool rename_as_posix_does(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr DWORD kReplace = 1, kPosixSemantics = 2;
  std::error_code ignored;
  const std::wstring name = std::filesystem::absolute(to, ignored).native();
  std::vector<std::byte> buffer(sizeof(FILE_RENAME_INFO) + name.size() * sizeof(wchar_t));
  auto* request = reinterpret_cast<FILE_RENAME_INFO*>(buffer.data());
  request->Flags = kReplace | kPosixSemantics;
  request->FileNameLength = name.size() * sizeof(wchar_t);
  std::ranges::copy(name,
                    reinterpret_cast<wchar_t*>(&buffer[offsetof(FILE_RENAME_INFO, FileName)]));
  return ::SetFileInformationByHandle(open_entry(from, DELETE).get(), FileRenameInfoEx, request,
                                      buffer.size()) != 0;
}

}  // namespace

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    names.push_back(entry->path().filename().string());
  return names;
}

// Opening a named pipe to ask would use up its connection, so the name has to tell.
bool is_special_file(const std::filesystem::path& path) {
  std::wstring full(::GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  ::GetFullPathNameW(path.c_str(), full.size(), full.data(), nullptr);  // NUL becomes \\.\NUL
  std::error_code ignored;
  return path == "/dev/null" || full.starts_with(LR"(\\.\)") || is_directory(path, ignored);
}

std::optional<FileStatus> own_file_status(const std::filesystem::path& path) {
  const OwnedHandle file = open_entry(path, FILE_READ_ATTRIBUTES | READ_CONTROL);
  FILE_BASIC_INFO basic{};
  LARGE_INTEGER size{};
  std::error_code ignored;
  if (!::GetFileInformationByHandleEx(file.get(), FileBasicInfo, &basic, sizeof basic) ||
      !::GetFileSizeEx(file.get(), &size) || !is_own_file(file.get()) ||
      ((basic.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && is_symlink(path, ignored)))
    return std::nullopt;
  using Clock = std::chrono::system_clock;
  const FileTicks time = since_1970(basic.LastWriteTime.QuadPart);
  return FileStatus{static_cast<size_t>(size.QuadPart),
                    Clock::time_point(std::chrono::floor<Clock::duration>(time))};
}

void set_modified_time(const std::filesystem::path& path,
                       std::chrono::system_clock::time_point time) {
  FILE_BASIC_INFO basic{};  // where zeros leave things as they are
  basic.LastWriteTime.QuadPart = FileTicks(time.time_since_epoch() + kFrom1601To1970).count();
  ::SetFileInformationByHandle(open_entry(path, FILE_WRITE_ATTRIBUTES).get(), FileBasicInfo, &basic,
                               sizeof basic);
}

void make_private_folder(const std::filesystem::path& path) {
  if (path.empty() || is_present(path)) return;
  if (path.has_relative_path()) make_private_folder(path.parent_path());
  if (::CreateDirectoryW(path.c_str(), owner_only())) return;
  if (const DWORD code = ::GetLastError(); code != ERROR_ALREADY_EXISTS)
    fail_win32(code, "create", path.string());
}

std::string make_temporary_folder(const std::string& name_prefix) {
  const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                     fmt::format("{}{:016x}", name_prefix, system_entropy());
  if (::CreateDirectoryW(path.c_str(), owner_only())) return path.string();
  const DWORD code = ::GetLastError();
  fail_win32(code, "create", path.string());
}

// Virus scanners and indexers hold a new file for a moment, so a refusal is not final at once.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr DWORD kLongestPauseMilliseconds = 1024;
  for (DWORD pause = 1;; pause *= 2) {
    if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) return;
    const DWORD code = ::GetLastError();
    const bool may_pass = code == ERROR_ACCESS_DENIED || code == ERROR_SHARING_VIOLATION;
    if (may_pass && rename_as_posix_does(from, to)) return;
    if (!may_pass || pause > kLongestPauseMilliseconds) fail_win32(code, "write", to.string());
    ::Sleep(pause);
  }
}

// Windows drops the dots and spaces at a name's end, and takes some names for devices whatever
// their extension.
bool is_plain_file_name(std::string_view name) {
  const auto is_forbidden = [](char c) {
    return (c >= 0 && c < ' ') ||
           std::string_view(R"(/\:*?"<>|)").find(c) != std::string_view::npos;
  };
  if (name.empty() || name.ends_with('.') || name.ends_with(' ') ||
      std::ranges::any_of(name, is_forbidden))
    return false;
  std::string stem = lower_case(name.substr(0, name.find('.')));
  stem.erase(stem.find_last_not_of(' ') + 1);
  const bool is_port = stem.size() == 4 && is_ascii_digit(stem[3]) &&
                       (stem.starts_with("com") || stem.starts_with("lpt"));
  return !is_port && stem != "con" && stem != "prn" && stem != "aux" && stem != "nul";
}

bool is_out_of_space(int error_number) { return error_number == ENOSPC; }

}  // namespace lockstep
