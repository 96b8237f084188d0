#include "cli/interrupt.h"

#include <atomic>

namespace lockstep::cli {
namespace {

std::atomic<bool> interrupted = false;  // a signal handler can reach nothing but a global

}  // namespace

Interrupt::Interrupt() {
  interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  ::sigaction(SIGINT, &action, &previous_);
}

Interrupt::~Interrupt() { ::sigaction(SIGINT, &previous_, nullptr); }

bool Interrupt::happened() { return interrupted; }

}  // namespace lockstep::cli
