#include "backends/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

#include "backends/cpu/processor.h"
#include "backends/cpu/system.h"
#include "core/support/fork.h"
#include "core/support/system.h"

namespace anymetal::cpu {
namespace {

// Long enough to bridge the gap between two launches in a loop, as waking a thread is not quick.
constexpr std::chrono::microseconds kSpinTime{100};
constexpr size_t kStackBytes = size_t{8} << 20;
constexpr uint64_t kMostThreads = 1024;
constexpr size_t kApart = 128;  // processors fetch cache lines in pairs

unsigned wantedThreads() {
  const uint64_t wanted =
      core::environmentNumber("ANYMETAL_NUM_THREADS", 1).value_or(core::usableProcessors());
  return static_cast<unsigned>(std::min(wanted, kMostThreads));
}

// A thread that is `polite` soon lets any other that is ready have its processor meanwhile.
template <typename Condition>
bool spinUntil(Condition done, bool polite) {
  if (done()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
      relax();
    }
    const auto spent = std::chrono::steady_clock::now() - start;
    if (spent > kSpinTime) return false;
    if (polite && spent > kSpinTime / 4) sched_yield();
  }
}

enum class State : uint8_t { kIdle, kOffered, kWorking };

}  // namespace

// An offer reaches a thread in one cache line of its own, and no line is written by all threads.
struct ThreadPool::Worker {
  alignas(kApart) std::atomic<State> state{State::kIdle};
  Task* task = nullptr;
  unsigned workers = 0;  // to which the task is offered
  Share share;

  alignas(kApart) std::atomic<bool> sleeping{false};
  std::mutex mutex;
  std::condition_variable offered;
};

ThreadPool::ThreadPool()
    : size_(wantedThreads()),
      spins_(size_ <= core::usableProcessors()),
      workers_(std::make_unique<Worker[]>(size_)) {}

ThreadPool::~ThreadPool() = default;

ThreadPool& ThreadPool::instance() { return core::perProcess<ThreadPool>(); }

unsigned startWorkers(unsigned count, void* (*run)(void*), void* argument) {
  // The host's signals are for the host's threads. New threads inherit this mask.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF, kKick}) {
    sigdelset(&blocked, own);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, &before);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  unsigned started = 0;
  pthread_t thread{};
  while (started < count && pthread_create(&thread, &attributes, run, argument) == 0) ++started;
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

bool ThreadPool::isAwake() const {
  return spins_ && size_ > 1 && numbered_ > 0 && !workers_[1].sleeping;
}

bool ThreadPool::offer(Task& task, unsigned workers, Pieces pieces) {
  if (taken_.exchange(true, std::memory_order_acquire)) return false;
  workers = std::min(workers, size_);
  const auto run = [](void* self) -> void* {
    auto& pool = *static_cast<ThreadPool*>(self);
    pool.serve(++pool.numbered_);
    return nullptr;
  };
  // If the system has no more threads to give, the work is done by fewer.
  if (started_ + 1 < workers) started_ += startWorkers(workers - 1 - started_, run, this);
  workers = std::min(workers, started_ + 1);

  // A thread has its offer before the one that is to wake it. A share that is not set yet is empty.
  const uint64_t count = pieces.count();
  for (unsigned number = workers; number-- > 0;) {
    Worker& worker = workers_[number];
    worker.task = &task;
    worker.workers = workers;
    const uint32_t begin = pieces.begin + static_cast<uint32_t>(count * number / workers);
    worker.share.set({begin, std::exchange(pieces.end, begin)});
    if (number > 0) worker.state.store(State::kOffered, std::memory_order_release);
  }
  workers_[0].state = State::kWorking;  // which also orders those stores before the next loads
  wakeFollowers(0, workers);
  return true;
}

// To wake a thread takes a system call, so each wakes only two others.
void ThreadPool::wakeFollowers(unsigned number, unsigned workers) {
  for (unsigned next = 2 * number + 1; next < std::min(2 * number + 3, workers); ++next) {
    Worker& follower = workers_[next];
    if (!follower.sleeping || !follower.sleeping.exchange(false)) continue;
    {
      const std::scoped_lock lock(follower.mutex);
    }  // it is waiting by now
    follower.offered.notify_one();
  }
}

Pieces ThreadPool::take(unsigned worker, uint32_t least) {
  Share& own = workers_[worker].share;
  const unsigned workers = workers_[worker].workers;
  Pieces taken = own.takeFront(least);
  for (unsigned step = 1; taken.count() == 0 && step < workers; ++step) {
    const unsigned other = worker + step - (worker + step < workers ? 0 : workers);
    taken = workers_[other].share.takeBack(least);
    if (taken.count() <= least) continue;
    own.set({taken.begin + least, taken.end});
    taken.end = taken.begin + least;
  }
  return taken;
}

void ThreadPool::withdraw() {
  const unsigned workers = workers_[0].workers;
  unsigned number = 1;
  const auto finished = [&] {
    for (; number < workers; ++number) {
      // A thread that is late finds no offer.
      std::atomic<State>& state = workers_[number].state;
      State seen = state;
      if (seen == State::kOffered) state.compare_exchange_strong(seen, State::kIdle);
      if (seen == State::kWorking) return false;
    }
    return true;
  };
  if (!(spins_ && spinUntil(finished, false))) {
    std::unique_lock lock(mutex_);
    ownerSleeping_ = true;
    while (!finished_.wait_for(lock, kTickPeriod, finished)) {
      lock.unlock();
      workers_[0].task->whileWaiting();
      lock.lock();
    }
    ownerSleeping_ = false;
  }
  taken_.store(false, std::memory_order_release);
}

void ThreadPool::serve(unsigned number) {
  Worker& self = workers_[number];
  const auto isOffered = [&] { return self.state == State::kOffered; };
  while (true) {
    if (!(spins_ && spinUntil(isOffered, true))) {
      // One that wakes too late for its offer stays up, as the next is likely to follow.
      std::unique_lock lock(self.mutex);
      self.sleeping = true;
      self.offered.wait(lock, [&] { return !self.sleeping || isOffered(); });
      self.sleeping = false;
    }
    State expected = State::kOffered;
    if (!self.state.compare_exchange_strong(expected, State::kWorking)) continue;
    wakeFollowers(number, self.workers);
    self.task->help(number);
    self.state = State::kIdle;
    if (ownerSleeping_) {
      const std::scoped_lock lock(mutex_);
      finished_.notify_one();
    }
  }
}

}  // namespace anymetal::cpu
