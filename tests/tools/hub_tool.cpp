// Drives the hub client for tests/python/test_hub.py: `hub_tool pull|info MODEL` prints the path.
#include <cstdio>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "formats/hub/hub.h"

namespace {

void refuse_encoders(const std::filesystem::path& folder) {
  if (lockstep::read_text_file(folder / "config.json", 1 << 20).find("\"bert\"") !=
      std::string::npos) {
    lockstep::fail(lockstep::ErrorKind::kUnsupported, "the architecture 'bert' is not supported");
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view command = count == 3 ? arguments[1] : "";
  if (command != "pull" && command != "info") {
    std::fputs("usage: hub_tool pull|info MODEL\n", stderr);
    return 2;
  }
  try {
    const lockstep::HubRequest request{
        .refresh = command == "pull",
        .before_weights = refuse_encoders,
        .notice = [](std::string_view line) { fmt::print(stderr, "{}\n", line); }};
    std::puts(lockstep::resolve_model(arguments[2], request).c_str());
    return 0;
  } catch (const lockstep::Error& error) {
    std::fprintf(stderr, "lockstep: %s\n", error.what());
    return 1;
  }
}
