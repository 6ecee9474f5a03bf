// Threads that help whoever is dispatching. They start when first needed, again after a fork.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "backends/cpu/share.h"

namespace anymetal::cpu {

// Detached threads that are fit to run kernels. Returns how many the system gave.
unsigned startWorkers(unsigned count, void* (*run)(void*), void* argument);

class ThreadPool {
 public:
  class Task {
   public:
    // Takes pieces of the work until none is left. Any number of threads call it at once, each with
    // its number in the pool. That of the thread that offered it is 0.
    virtual void help(unsigned worker) noexcept = 0;

    // The thread that offered it calls this now and then, while it waits for the others.
    virtual void whileWaiting() noexcept = 0;

   protected:
    ~Task() = default;
  };

  // Throws ArgumentError for a bad ANYMETAL_NUM_THREADS.
  ThreadPool();
  ~ThreadPool();

  static ThreadPool& instance();

  // How many threads may work on one task, counting the caller.
  unsigned size() const { return size_; }

  // Whether a helper would start at once, as it has not gone to sleep since the last task.
  bool isAwake() const;

  // Offers the task to up to `workers` threads, counting the caller, each with a share of the
  // pieces. There are at least as many of those, and at most kMostPieces. False if the threads are
  // busy with another task.
  bool offer(Task& task, unsigned workers, uint32_t pieces);

  // The worker's next pieces of the task that is on offer, from its own share or from another's.
  // A `few` take no longer than it does to hand them over. The caller of offer() must go on until
  // it gets none, and the others may.
  Pieces take(unsigned worker, uint32_t few);

  // Waits for the threads that took up a successful offer, and ends it. False if it goes on, as one
  // of them has left pieces for the caller to take.
  bool withdraw();

 private:
  struct Worker;

  void serve(unsigned number);
  void wakeFollowers(unsigned number, unsigned workers);

  const unsigned size_;
  const bool spins_;  // not if there are more threads than processors
  const std::unique_ptr<Worker[]> workers_;
  std::atomic<unsigned> numbered_{0};
  std::atomic<bool> ownerSleeping_{false};

  // All that idle threads watch. Processors fetch cache lines in pairs.
  alignas(128) std::atomic<Offer> offer_{Offer{}};
  Task* task_ = nullptr;

  alignas(128) std::atomic<bool> taken_{false};
  unsigned started_ = 0;  // belongs to whoever set taken_
  std::mutex mutex_;
  std::condition_variable finished_;
};

}  // namespace anymetal::cpu
