// To wake a thread takes many times as long as a small command buffer runs, and one with a handler
// passes through three. So a thread looks for its news for a moment before it sleeps.
#pragma once

#include <sched.h>

#include <chrono>
#include <mutex>

#include "core/support/processors_linux.h"

namespace anymetal::dispatch {

// Returns whether the condition came to hold. It is asked with the lock held.
template <typename Condition>
bool spinUntil(std::unique_lock<std::mutex>& lock, const Condition& holds) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kLongest{200};
  static const bool hasSpareProcessors = core::countProcessors() >= 4;
  if (holds()) return true;
  if (!hasSpareProcessors) return false;
  for (const Clock::time_point end = Clock::now() + kLongest; Clock::now() < end;) {
    lock.unlock();
    do {
      sched_yield();
    } while (!lock.try_lock());
    if (holds()) return true;
  }
  return false;
}

}  // namespace anymetal::dispatch
