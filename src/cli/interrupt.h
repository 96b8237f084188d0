// Ctrl-C as a request to stop the answer, and not the program.
#pragma once

#include <csignal>

namespace lockstep::cli {

// While it lives, the first Ctrl-C only sets a flag. A second one ends the program as usual.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  static bool happened();

 private:
  struct sigaction previous_ {};
};

}  // namespace lockstep::cli
