// The floating-point mode that all of Lockstep's arithmetic assumes.
#pragma once

#include <cfenv>

namespace lockstep {

// While it lives, this thread rounds to nearest, keeps denormals and traps nothing, whatever a
// host program has set.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    std::fegetenv(&previous_);
    std::fesetenv(FE_DFL_ENV);
#if defined(_WIN32) && defined(__x86_64__)
    // mingw-w64 has reset only the x87 unit, which none of the arithmetic uses.
    constexpr unsigned kDefaultSseMode = 0x1F80;
    __builtin_ia32_ldmxcsr(kDefaultSseMode);
#endif
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { std::fesetenv(&previous_); }

 private:
  std::fenv_t previous_{};
};

}  // namespace lockstep
