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
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { std::fesetenv(&previous_); }

 private:
  std::fenv_t previous_{};
};

}  // namespace lockstep
