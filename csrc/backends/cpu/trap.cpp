#include "backends/cpu/trap.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <utility>

#include "backends/cpu/signals.h"
#include "backends/cpu/system.h"
#include "core/support/fork.h"

namespace anymetal::cpu {

// One call of a kernel.
struct Visit {  // NOLINT(cppcoreguidelines-pro-type-member-init): `exit` is large
  Trap* trap = nullptr;
  Cause cause;
  uintptr_t stack = 0;  // from here down it is the kernel's
  sigjmp_buf exit;
};

// A thread that runs kernels. Signal handlers read it, so it is not a thread_local, whose first use
// in a thread may allocate.
struct Worker {
  pthread_t thread = pthread_self();
  uint32_t generation = 0;
  Worker* next = nullptr;
  void* signalStack = nullptr;

  std::atomic<Visit*> visit{nullptr};
  std::atomic<const Trap*> trap{nullptr};  // where it is present, for other threads to read
  std::atomic<bool> inKernel{false};
  std::atomic<bool> kicked{false};    // by another worker
  std::atomic<bool> watching{false};  // for interrupts
  std::atomic<bool> tickDue{false};
};

namespace {

constexpr size_t kSignalStackBytes = size_t{256} << 10;  // the host's handlers run there too
constexpr uintptr_t kNearTheStack = 65536;
constexpr uintptr_t kStackAlignment = 16;
constexpr uintptr_t kBelowOwnFrame = 512;
constexpr auto kRelaxed = std::memory_order_relaxed;

// Under core::BriefLock.
struct Workers {
  Worker* first = nullptr;
};

pthread_key_t workerKey();

Worker* existingWorker() { return static_cast<Worker*>(pthread_getspecific(workerKey())); }

void setInKernel(Worker& worker, bool inside) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  worker.inKernel.store(inside, kRelaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// A handler cannot run on a stack that has overflowed.
void* lendSignalStack() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || !(stack.ss_flags & SS_DISABLE)) return nullptr;
  stack = {};
  stack.ss_size = kSignalStackBytes;
  stack.ss_sp = mmap(nullptr, stack.ss_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (stack.ss_sp == MAP_FAILED) return nullptr;
  sigaltstack(&stack, nullptr);
  return stack.ss_sp;
}

void takeBackSignalStack(void* lent) {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && stack.ss_sp == lent) {
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
  }
  munmap(lent, kSignalStackBytes);
}

void dismiss(void* pointer) {
  auto* worker = static_cast<Worker*>(pointer);
  {
    Worker** link = &core::perProcess<Workers>().first;
    const core::BriefLock lock;
    while (*link && *link != worker) link = &(*link)->next;
    if (*link) *link = worker->next;
  }
  if (worker->signalStack) takeBackSignalStack(worker->signalStack);
  delete worker;
}

pthread_key_t workerKey() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, dismiss);
    return made;
  }();
  return key;
}

Worker& thisWorker() {
  Worker* worker = existingWorker();
  if (worker && worker->generation == core::processGeneration()) return *worker;
  if (!worker) pthread_setspecific(workerKey(), worker = new Worker);
  if (void* lent = lendSignalStack()) worker->signalStack = lent;
  worker->generation = core::processGeneration();
  Workers& all = core::perProcess<Workers>();
  const core::BriefLock lock;
  worker->next = std::exchange(all.first, worker);
  return *worker;
}

[[noreturn]] void leaveKernel() { siglongjmp(existingWorker()->visit.load(kRelaxed)->exit, 1); }

// The handler returns rather than jumps, so that the system restores the signal mask and the stack.
void leaveAfterHandler(Worker& worker, void* context) {
  setInKernel(worker, false);
  divert(context, leaveKernel, worker.visit.load(kRelaxed)->stack);
}

bool onFault(int signal, siginfo_t& info, void* context) {
  Worker* worker = existingWorker();
  if (!worker || !worker->inKernel.load(kRelaxed)) return false;
  // A handler in front of ours may have sent the signal again, as faulthandler does.
  if (wasSent(info) && info.si_pid != getpid()) return false;
  const uintptr_t address = wasSent(info) ? 0 : reinterpret_cast<uintptr_t>(info.si_addr);
  const bool onStack = address + kNearTheStack - stackPointer(context) < 2 * kNearTheStack;
  Cause& cause = worker->visit.load(kRelaxed)->cause;
  cause.kind = onStack ? Cause::Kind::kStackOverflow : Cause::Kind::kWildAccess;
  if (signal == SIGILL || signal == SIGTRAP) cause.kind = Cause::Kind::kTrap;
  cause.where = address;
  leaveAfterHandler(*worker, context);
  return true;
}

bool takeTick(Worker& worker) {
  return worker.tickDue.load(kRelaxed) && worker.tickDue.exchange(false);
}

// The thread has paused its kernel. Returns whether it may go on.
bool resume(Worker& worker) {
  Trap& trap = *worker.visit.load(kRelaxed)->trap;
  if (takeTick(worker)) trap.checkInterrupt();
  setInKernel(worker, true);
  return !trap.isStopped();
}

// What it breaks into is a kernel's code and nothing else, so it may call anything.
bool onKick(int, siginfo_t& info, void* context) {
  Worker* worker = existingWorker();
  if (!worker) return false;
  const bool ticked = claimTick(info);
  const bool ours = worker->kicked.exchange(false) || ticked;
  if (worker->watching) {
    worker->tickDue = true;
    continueTicks();
  }
  if (worker->inKernel.load(kRelaxed)) {
    setInKernel(*worker, false);
    if (!resume(*worker)) leaveAfterHandler(*worker, context);
  }
  return ours;
}

// It has a frame of its own, so that the stack below is free when the kernel is left.
[[gnu::noinline]] void enter(Worker& worker, Visit& visit, abi::Entry entry,
                             const abi::Dispatch& dispatch, const abi::Run& run, void* threadgroup,
                             void* scratch, abi::Exchange* exchange) {
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  visit.stack = (frame - kBelowOwnFrame) & ~(kStackAlignment - 1);
  setInKernel(worker, true);
  if (!visit.trap->isStopped()) entry(&dispatch, &run, threadgroup, scratch, exchange);
  setInKernel(worker, false);
}

}  // namespace

Trap::Watch::Watch(Trap& trap) {
  Worker& worker = thisWorker();
  // The host may have installed a handler since the last dispatch, and then most likely for all.
  if (intercept(SIGSEGV, onFault, true)) {
    for (const int signal : {SIGBUS, SIGILL, SIGTRAP}) intercept(signal, onFault, true);
  }
  trap.check_ = core::interruptCheck();
  if (!trap.check_ || worker.watching.exchange(true)) return;
  outermost_ = &worker;
  startTicks(worker.watching, [] { intercept(kKick, onKick, false); });
}

Trap::Watch::~Watch() {
  if (outermost_) outermost_->watching.store(false, std::memory_order_release);
}

Trap::Presence::Presence(const Trap& trap)
    : worker_(thisWorker()), outer_(worker_.trap.exchange(&trap)) {}

Trap::Presence::~Presence() { worker_.trap.store(outer_, std::memory_order_release); }

void Trap::call(abi::Entry entry, const abi::Dispatch& dispatch, const abi::Run& run,
                void* threadgroup, void* scratch, abi::Exchange* exchange) noexcept {
  Worker& worker = *existingWorker();
  Visit visit;
  visit.trap = this;
  // A check for interrupts may have dispatched this.
  Visit* const outer = worker.visit.load(kRelaxed);
  worker.visit.store(&visit, kRelaxed);
  if (sigsetjmp(visit.exit, 0) == 0) {
    enter(worker, visit, entry, dispatch, run, threadgroup, scratch, exchange);
  }
  worker.visit.store(outer, kRelaxed);
  if (visit.cause.kind != Cause::Kind::kNone) stopAll(visit.cause, nullptr);
  // If calls are short, most ticks come between them.
  if (takeTick(worker)) checkInterrupt();
}

void Trap::checkInterrupt() noexcept {
  try {
    if (check_ && !isStopped()) check_();
  } catch (...) {
    stopAll({}, std::current_exception());
  }
}

void Trap::stopAll(const Cause& cause, std::exception_ptr interruption) noexcept {
  if (interruption) interruption_ = std::move(interruption);  // only one thread has any
  if (hasCause_.exchange(true)) return;
  cause_ = cause;
  status_.cancelled = 1;
  // Other threads may never end by themselves: they could be waiting for this one.
  intercept(kKick, onKick, false);
  const Workers& all = core::perProcess<Workers>();
  const core::BriefLock lock;
  for (Worker* worker = all.first; worker; worker = worker->next) {
    if (worker->trap != this || worker == existingWorker()) continue;
    worker->kicked = true;
    pthread_kill(worker->thread, kKick);
  }
}

void Trap::throwIfStopped() const {
  if (interruption_) std::rethrow_exception(interruption_);
  if (cause_.kind != Cause::Kind::kNone) throw Fault(cause_);
}

void Trap::stop(const Cause& cause) {
  Worker& worker = *existingWorker();
  setInKernel(worker, false);
  worker.visit.load(kRelaxed)->cause = cause;
  leaveKernel();
}

HostCall::HostCall() : worker_(*existingWorker()) { setInKernel(worker_, false); }

HostCall::~HostCall() {
  if (resume(worker_)) return;
  setInKernel(worker_, false);
  leaveKernel();
}

}  // namespace anymetal::cpu
