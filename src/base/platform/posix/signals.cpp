#include "base/platform/signals.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace lockstep {
namespace {

// A signal's handler belongs to the whole process, and can reach nothing but globals.
std::atomic<bool> interrupted = false;
struct sigaction action_before_interrupt {};

}  // namespace

void block_interrupts_on_this_thread() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGWINCH}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void allow_bus_errors_on_this_thread() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGBUS);
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void block_all_signals_on_this_thread() {
  sigset_t signals;
  sigfillset(&signals);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }
void survive_closed_pipes() { std::signal(SIGPIPE, SIG_IGN); }

Interrupt::Interrupt() {
  interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  ::sigaction(SIGINT, &action, &action_before_interrupt);
}

Interrupt::~Interrupt() { ::sigaction(SIGINT, &action_before_interrupt, nullptr); }

bool Interrupt::happened() { return interrupted; }

}  // namespace lockstep
