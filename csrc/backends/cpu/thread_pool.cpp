#include "backends/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>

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

}  // namespace

struct ThreadPool::Worker {
  alignas(128) Share share;
  alignas(128) std::atomic<bool> sleeping{false};
  std::atomic<int> wokenFrom{-1};  // a processor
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

bool ThreadPool::offer(Task& task, unsigned workers, uint32_t pieces) {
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

  uint32_t number = offer_.load(std::memory_order_relaxed).number + 1;
  if (number == kOffers) {
    offer_ = Offer{};
    for (unsigned worker = 0; worker < size_; ++worker) workers_[worker].share.reset();
    number = 1;
  }
  task_ = &task;
  offer_ = Offer{number, static_cast<uint16_t>(workers), static_cast<uint16_t>(pieces)};
  wakeFollowers(0, workers);
  return true;
}

// To wake a thread takes a system call, so each wakes only two others.
void ThreadPool::wakeFollowers(unsigned number, unsigned workers) {
  for (unsigned next = 2 * number + 1; next < std::min(2 * number + 3, workers); ++next) {
    Worker& follower = workers_[next];
    if (!follower.sleeping) continue;
    follower.wokenFrom = currentProcessor();
    if (!follower.sleeping.exchange(false)) continue;
    {
      const std::scoped_lock lock(follower.mutex);
    }  // it is waiting by now
    follower.offered.notify_one();
  }
}

// To look at a share takes its cache line from its thread. In a short task that costs more than it
// evens out, so there a helper looks at only a few.
Pieces ThreadPool::take(unsigned worker, uint32_t few) {
  const Offer offer = offer_.load(std::memory_order_relaxed);
  Share& own = workers_[worker].share;
  if (const Pieces taken = own.takeFront(offer, worker, few); taken.count() > 0) return taken;
  const bool looksAtAll = worker == 0 || few * 8 * offer.workers < offer.pieces || few == 0;
  const auto next = [&](unsigned step) { return looksAtAll ? step + 1 : step * 4; };
  const auto at = [&](unsigned step) { return (worker + step) % offer.workers; };
  for (unsigned step = 1; step < offer.workers; step = next(step)) {
    __builtin_prefetch(&workers_[at(step)].share);
  }
  for (unsigned step = 1; step < offer.workers; step = next(step)) {
    Pieces taken = workers_[at(step)].share.takeBack(offer, at(step), few);
    if (taken.count() == 0) continue;
    if (const uint32_t first = std::max({few, 1U, taken.count() / 4}); taken.count() > first) {
      own.refill(offer, {taken.begin + first, taken.end});
      taken.end = taken.begin + first;
    }
    return taken;
  }
  return {};
}

bool ThreadPool::withdraw() {
  const Offer offer = offer_.load(std::memory_order_relaxed);
  unsigned number = 1;
  const auto finished = [&] {
    for (unsigned later = number; later < offer.workers; ++later) {
      __builtin_prefetch(&workers_[later].share);
    }
    for (; number < offer.workers; ++number) {
      const Share::Progress progress = workers_[number].share.progress(offer, number);
      if (progress != Share::Progress::kDone) return progress == Share::Progress::kLeftOver;
    }
    return true;
  };
  if (!(spins_ && spinUntil(finished, false))) {
    std::unique_lock lock(mutex_);
    ownerSleeping_ = true;
    while (!finished_.wait_for(lock, kTickPeriod, finished)) {
      lock.unlock();
      task_->whileWaiting();
      lock.lock();
    }
    ownerSleeping_ = false;
  }
  if (number < offer.workers) return false;
  workers_[0].share.leave();
  taken_.store(false, std::memory_order_release);
  return true;
}

void ThreadPool::serve(unsigned number) {
  Worker& self = workers_[number];
  uint32_t seen = 0;
  const auto isOffered = [&] { return offer_.load().number != seen; };
  while (true) {
    if (!(spins_ && spinUntil(isOffered, true))) {
      std::unique_lock lock(self.mutex);
      self.sleeping = true;
      self.offered.wait(lock, [&] { return !self.sleeping || isOffered(); });
      self.sleeping = false;
      lock.unlock();
      // Where no processor is idle, Linux tends to put it beside its waker, and they take turns.
      if (spins_) leaveProcessor(self.wokenFrom);
    }
    // One that wakes too late for this offer passes it on too, as the next is likely to follow.
    const Offer offer = offer_;
    seen = offer.number;
    wakeFollowers(number, offer.workers);
    if (!self.share.join(offer_, number)) continue;
    task_->help(number);
    self.share.leave();
    if (ownerSleeping_) {
      const std::scoped_lock lock(mutex_);
      finished_.notify_one();
    }
  }
}

}  // namespace anymetal::cpu
