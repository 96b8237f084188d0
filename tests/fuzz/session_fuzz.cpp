// Fuzzes session files, and the same bytes as a store's URL.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/error.h"
#include "state/store/redis_store.h"
#include "state/store/session_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  static const int kFile = ::memfd_create("session", 0);
  LOCKSTEP_CHECK(::ftruncate(kFile, 0) == 0 &&
                 ::pwrite(kFile, data, size, 0) == static_cast<ssize_t>(size));
  try {
    if (size > 0 && data[0] == 'r') {
      parse_redis_url({reinterpret_cast<const char*>(data), size});
    } else {
      require_replaceable_session(fmt::format("/proc/self/fd/{}", kFile));
    }
  } catch (const Error&) {
    return 0;  // a typed error is the right answer to most inputs
  }
  return 0;
}
