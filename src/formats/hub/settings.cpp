#include "formats/hub/settings.h"

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/platform/certificates.h"
#include "base/platform/system.h"

namespace lockstep::hub {
namespace {

constexpr size_t kMaxTokenBytes = 16384;

// An empty variable counts as unset.
std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? fallback : value;
}

const char* name_in_use(const char* name, const char* older_name) {
  return variable(name).empty() ? older_name : name;
}

bool is_true(const char* name) {
  const std::string value = lower_case(variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// With a leading "~/" expanded, for values that no shell has seen. Empty if unset.
std::filesystem::path path_variable(const char* name) {
  const std::string value = variable(name);
  return value.starts_with("~/") && !home_folder().empty() ? home_folder() + value.substr(1)
                                                           : value;
}

// Empty if nothing says where it is.
std::filesystem::path hub_home() {
  if (auto home = path_variable("HF_HOME"); !home.empty()) return home;
  if (auto cache = path_variable("XDG_CACHE_HOME"); !cache.empty()) return cache / "huggingface";
  const std::filesystem::path user = home_folder();
  return user.empty() ? user : user / ".cache" / "huggingface";
}

std::string read_token() {
  std::string source = name_in_use("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  std::string token = variable(source.c_str());
  if (token.empty()) {
    source = path_variable("HF_TOKEN_PATH").string();
    if (source.empty() && !hub_home().empty()) source = (hub_home() / "token").string();
    if (is_present(source)) token = read_text_file(source, kMaxTokenBytes);
  }
  constexpr const char* kSpaces = " \t\r\n";
  token.erase(0, token.find_first_not_of(kSpaces));
  token.erase(token.find_last_not_of(kSpaces) + 1);
  if (!std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    fail(ErrorKind::kInvalidArgument, "expected a token of one printable word in {}", source);
  }
  return token;
}

}  // namespace

std::vector<std::filesystem::path> cache_folders() {
  if (auto cache = path_variable("HF_HUB_CACHE"); !cache.empty()) return {cache};
  // Lockstep 0.1 ignored the older variable, so its downloads are in the default folder.
  std::vector<std::filesystem::path> folders;
  if (const auto home = hub_home(); !home.empty()) folders.push_back(home / "hub");
  if (auto cache = path_variable("HUGGINGFACE_HUB_CACHE"); !cache.empty()) folders.push_back(cache);
  if (folders.empty()) {
    fail(ErrorKind::kInvalidArgument, "{} is not set; set HF_HOME to a folder for downloads",
         kIsWindows ? "USERPROFILE" : "HOME");
  }
  return folders;
}

std::string offline_variable() {
  const char* name = name_in_use("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
  return is_true(name) ? name : "";
}

bool may_use_links() { return !is_true("HF_HUB_DISABLE_SYMLINKS"); }

std::string endpoint() {
  std::string address = variable("HF_ENDPOINT", "https://huggingface.co");
  return address.erase(address.find_last_not_of('/') + 1);
}

NetworkSettings network_settings() {
  NetworkSettings settings;
  settings.endpoint = endpoint();
  settings.token = read_token();
  settings.certificate_file =
      variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", system_certificate_file()));
  settings.certificate_folder = variable("SSL_CERT_DIR");
  if (const std::string text = variable("HF_HUB_DOWNLOAD_TIMEOUT"); !text.empty()) {
    const int seconds = parse_number<int>(text).value_or(0);
    if (seconds <= 0) {
      fail(ErrorKind::kInvalidArgument,
           "expected a positive number of seconds in HF_HUB_DOWNLOAD_TIMEOUT, found {}",
           excerpt(text));
    }
    settings.stall_timeout = std::chrono::seconds(seconds);
  }
  return settings;
}

}  // namespace lockstep::hub
