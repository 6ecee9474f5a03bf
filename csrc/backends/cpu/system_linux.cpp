#include <sched.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "backends/cpu/system.h"
#include "core/support/fork.h"
#include "core/support/system.h"

namespace anymetal::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// It counts the thread's own running time, so it breaks into no call in which the thread sleeps.
// These are the system calls themselves, since an older C library keeps them in librt.
struct Timer {
  int number = -1;
  std::atomic<bool> armed{false};
  Clock::time_point started;

  Timer() {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = kKick;
    event.sigev_value.sival_ptr = this;
    event._sigev_un._tid = static_cast<pid_t>(core::threadNumber());
    syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &number);
  }
};

std::atomic<Timer*> theTimer{nullptr};  // for signal handlers, which must not make one

}  // namespace

void startTicks(const std::atomic<bool>&, void (*prepare)()) {
  Timer& timer = core::perProcess<Timer>();
  // A tick is lost if the host had its own handler for the signal just then.
  const Clock::time_point now = Clock::now();
  if (timer.armed.load(std::memory_order_relaxed) && now - timer.started < kTickPeriod) return;
  timer.started = now;
  theTimer = &timer;
  prepare();
  continueTicks();
}

void continueTicks() {
  Timer* timer = theTimer;
  if (!timer) return;
  itimerspec once{};
  once.it_value.tv_nsec = std::chrono::nanoseconds(kTickPeriod).count();
  timer->armed = true;
  syscall(SYS_timer_settime, timer->number, 0, &once, nullptr);
}

bool claimTick(const siginfo_t& info) {
  Timer* timer = theTimer;
  if (!timer || info.si_code != SI_TIMER || info.si_value.sival_ptr != timer) return false;
  timer->armed = false;
  return true;
}

int currentProcessor() { return sched_getcpu(); }

void leaveProcessor(int processor) {
  if (processor < 0 || sched_getcpu() != processor) return;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

// The call reads its set of signals before it refuses the operation. Sandboxes allow it, unlike
// process_vm_readv().
bool isReadable(uintptr_t page) {
  constexpr int kNoOperation = -1;
  return page != 0 &&
         (syscall(SYS_rt_sigprocmask, kNoOperation, page, nullptr, sizeof(uint64_t)) == 0 ||
          errno != EFAULT);
}

bool wasSent(const siginfo_t& info) { return info.si_code <= 0; }

uintptr_t stackPointer(const void* context) {
  const mcontext_t& registers = static_cast<const ucontext_t*>(context)->uc_mcontext;
#ifdef __x86_64__
  return static_cast<uintptr_t>(registers.gregs[REG_RSP]);
#else
  return registers.sp;
#endif
}

void divert(void* context, void (*function)(), uintptr_t stack) {
  mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
#ifdef __x86_64__
  registers.gregs[REG_RSP] = static_cast<greg_t>(stack - sizeof(void*));  // as a call leaves it
  registers.gregs[REG_RIP] = reinterpret_cast<greg_t>(function);
#else
  registers.sp = stack;
  registers.pc = reinterpret_cast<uintptr_t>(function);
#endif
}

}  // namespace anymetal::cpu
