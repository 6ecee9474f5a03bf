#include <mach/mach.h>
#include <pthread.h>
#include <sys/ucontext.h>

#include <system_error>
#include <thread>

#include "backends/cpu/system.h"
#include "core/support/fork.h"

namespace anymetal::cpu {
namespace {

// No timer here signals one thread, so a thread of ours does, and ends when it finds nothing to do.
struct Ticker {
  std::atomic<bool> running{false};
};

std::atomic<bool> tickSent{false};

void tick(Ticker& ticker, const std::atomic<bool>& busy, pthread_t target) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  do {
    for (std::this_thread::sleep_for(kTickPeriod); busy; std::this_thread::sleep_for(kTickPeriod)) {
      tickSent = true;
      pthread_kill(target, kKick);
    }
    ticker.running = false;
  } while (busy && !ticker.running.exchange(true));
}

}  // namespace

void startTicks(const std::atomic<bool>& busy, void (*prepare)()) {
  Ticker& ticker = core::perProcess<Ticker>();
  if (ticker.running || ticker.running.exchange(true)) return;
  prepare();
  try {
    std::thread(tick, std::ref(ticker), std::cref(busy), pthread_self()).detach();
  } catch (const std::system_error&) {
    ticker.running = false;  // the dispatch runs all the same
  }
}

void continueTicks() {}

bool claimTick(const siginfo_t&) { return pthread_main_np() != 0 && tickSent.exchange(false); }

// For the signals of faults the system makes up a code, also when a process sent them.
int currentProcessor() { return -1; }

void leaveProcessor(int) {}

bool wasSent(const siginfo_t& info) { return info.si_pid != 0 || info.si_code == SI_USER; }

bool isReadable(uintptr_t page) {
  char byte = 0;
  vm_size_t size = 0;
  return vm_read_overwrite(mach_task_self(), page, sizeof byte,
                           reinterpret_cast<vm_address_t>(&byte), &size) == KERN_SUCCESS;
}

uintptr_t stackPointer(const void* context) {
  const auto& registers = static_cast<const ucontext_t*>(context)->uc_mcontext->__ss;
#ifdef __x86_64__
  return registers.__rsp;
#else
  return __darwin_arm_thread_state64_get_sp(registers);
#endif
}

void divert(void* context, void (*function)(), uintptr_t stack) {
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext->__ss;
#ifdef __x86_64__
  registers.__rsp = stack - sizeof(void*);  // as a call leaves it
  registers.__rip = reinterpret_cast<uintptr_t>(function);
#else
  __darwin_arm_thread_state64_set_sp(registers, stack);
  __darwin_arm_thread_state64_set_pc_fptr(registers, function);
#endif
}

}  // namespace anymetal::cpu
