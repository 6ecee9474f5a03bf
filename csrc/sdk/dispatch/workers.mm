#include "sdk/dispatch/workers.h"

#include <mach/mach_time.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <deque>
#include <map>
#include <utility>

#include "sdk/dispatch/spinning.h"
#include "sdk/objc/runtime.h"

namespace anymetal::dispatch {
namespace {

constexpr size_t kMostConcurrentThreads = 64, kMostThreads = 512;
constexpr auto kLongestIdleTime = std::chrono::seconds(5);

// The state of a process's threads. A forked child has none of them, and starts afresh.
template <typename State>
State& stateOfProcess() {
  static State* state = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&stateOfProcess<State>()) State; });
    return new State;
  }();
  return *state;
}

// Runs the state's `run` on a new thread.
template <typename State>
bool startThread() {
  pthread_t thread{};
  const auto run = [](void*) -> void* {
    stateOfProcess<State>().run();
    return nullptr;
  };
  return pthread_create(&thread, nullptr, run, nullptr) == 0 && pthread_detach(thread) == 0;
}

struct Workers {
  std::mutex mutex;
  std::condition_variable added;
  std::deque<dispatch_block_t> serial, concurrent;
  size_t threads = 0, busy = 0, busyConcurrent = 0;
  bool hasSpinner = false;

  size_t ready() const {
    return serial.size() + std::min(concurrent.size(), kMostConcurrentThreads - busyConcurrent);
  }

  bool awaitBlock(std::unique_lock<std::mutex>& lock) {
    const auto hasBlock = [&] { return ready() > 0; };
    if (!std::exchange(hasSpinner, true)) {
      spinUntil(lock, hasBlock);
      hasSpinner = false;
    }
    return added.wait_for(lock, kLongestIdleTime, hasBlock);
  }

  void run() {
    std::unique_lock lock(mutex);
    while (awaitBlock(lock)) {
      const bool isConcurrent = serial.empty();
      auto& blocks = isConcurrent ? concurrent : serial;
      ++busy, busyConcurrent += isConcurrent;
      @autoreleasepool {
        const dispatch_block_t block = std::move(blocks.front());
        blocks.pop_front();
        lock.unlock();
        call(block);
      }
      lock.lock();
      --busy, busyConcurrent -= isConcurrent;
    }
    --threads;
  }
};

struct Timers {
  std::mutex mutex;
  std::condition_variable added;
  std::multimap<dispatch_time_t, std::pair<dispatch_queue_t, dispatch_block_t>> due;
  bool running = false;

  void run() {
    std::unique_lock lock(mutex);
    while (!due.empty()) {
      const dispatch_time_t next = due.begin()->first;
      if (waitUntil(added, lock, next, [&] { return due.begin()->first < next; })) continue;
      {
        const auto timer = due.extract(due.begin());
        lock.unlock();
        dispatch_async(timer.mapped().first, timer.mapped().second);
      }
      lock.lock();
    }
    running = false;
  }
};

}  // namespace

bool isMainThread() { return getpid() == syscall(SYS_gettid); }

void runOnWorker(dispatch_block_t block, bool isSerial) {
  auto& workers = stateOfProcess<Workers>();
  const std::lock_guard lock(workers.mutex);
  (isSerial ? workers.serial : workers.concurrent).push_back(block);
  if (workers.busy + workers.ready() > workers.threads && workers.threads < kMostThreads) {
    workers.threads += startThread<Workers>();
    if (workers.threads == 0) objc::fatal("cannot start a thread for a dispatch queue");
  }
  if (!workers.hasSpinner || workers.ready() > 1) workers.added.notify_one();
}

}  // namespace anymetal::dispatch

using namespace anymetal::dispatch;

// A time is a number of nanoseconds on the monotonic clock.
dispatch_time_t dispatch_time(dispatch_time_t when, int64_t nanoseconds) {
  if (when == DISPATCH_TIME_NOW) when = mach_absolute_time();
  int64_t sum = 0;
  if (when > INT64_MAX || __builtin_add_overflow(when, nanoseconds, &sum)) {
    return DISPATCH_TIME_FOREVER;
  }
  return std::max<int64_t>(sum, 1);
}

dispatch_time_t dispatch_walltime(const timespec* when, int64_t nanoseconds) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (!when) when = &now;
  const __int128 later =
      __int128{when->tv_sec - now.tv_sec} * 1000000000 + when->tv_nsec - now.tv_nsec + nanoseconds;
  if (later > INT64_MAX) return DISPATCH_TIME_FOREVER;
  return dispatch_time(DISPATCH_TIME_NOW, later < INT64_MIN ? INT64_MIN : int64_t(later));
}

void dispatch_after(dispatch_time_t when, dispatch_queue_t queue, dispatch_block_t block) {
  auto& timers = stateOfProcess<Timers>();
  const dispatch_block_t copy = [block copy];
  const std::lock_guard lock(timers.mutex);
  timers.due.emplace(when, std::pair(queue, copy));
  timers.running = timers.running || startThread<Timers>();
  if (!timers.running) anymetal::objc::fatal("cannot start a thread for dispatch_after");
  timers.added.notify_one();
}
