// Windows calls a handler for Ctrl-C on a thread of its own, and has none of the other signals.
#include "base/platform/signals.h"

#include "base/platform/windows/win32.h"

#include <atomic>

namespace lockstep {
namespace {

// A handler belongs to the whole process, and can reach nothing but globals.
std::atomic<bool> interrupted = false;

// Returning false passes the event on to the default handler, which ends the program.
BOOL WINAPI catch_first_interrupt(DWORD event) {
  return event == CTRL_C_EVENT && !interrupted.exchange(true);
}

}  // namespace

void block_interrupts_on_this_thread() {}
void allow_bus_errors_on_this_thread() {}
void block_all_signals_on_this_thread() {}
void survive_file_size_limit() {}
void survive_closed_pipes() {}

Interrupt::Interrupt() {
  interrupted = false;
  ::SetConsoleCtrlHandler(catch_first_interrupt, TRUE);
}

Interrupt::~Interrupt() { ::SetConsoleCtrlHandler(catch_first_interrupt, FALSE); }

bool Interrupt::happened() { return interrupted; }

}  // namespace lockstep
