// Starts further threads for a dispatch whose threadgroups wait for ones that have not begun, as at
// a barrier across the grid. A GPU runs many threadgroups at once, and a worker runs one to its
// end.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "backends/cpu/thread_pool.h"

namespace anymetal::cpu {

class ExtraThreads {
 public:
  // `begun` counts the task's threadgroups that have been handed out, one at a time, to
  // whichever thread asks.
  ExtraThreads(ThreadPool::Task& task, const std::atomic<uint64_t>& begun, uint64_t groups)
      : task_(task), begun_(begun), groups_(groups) {}

  // For a worker whose threadgroup has been spinning for a while.
  void onSpinning() noexcept;

  // For the thread that owns the task, once no other worker is left.
  void join() noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  void startIfStalled();
  void serve();

  ThreadPool::Task& task_;
  const std::atomic<uint64_t>& begun_;
  const uint64_t groups_;
  const std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point ownerChecked_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable ended_;
  uint64_t running_ = 0;
  uint64_t lastBegun_ = 0;
  Clock::time_point lastProgress_;
};

}  // namespace anymetal::cpu
