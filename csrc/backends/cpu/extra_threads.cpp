#include "backends/cpu/extra_threads.h"

#include <sched.h>

#include <algorithm>

#include "backends/cpu/system.h"

namespace anymetal::cpu {
namespace {

constexpr std::chrono::milliseconds kStall{2};
// A kernel that needs more threadgroups at once than this would hang a GPU too.
constexpr uint64_t kMostThreads = 1024;

}  // namespace

void ExtraThreads::onSpinning() noexcept {
  if (begun_.load(std::memory_order_relaxed) < groups_) startIfStalled();
  // Ticks count the owner's running time, of which it gets little among so many threads.
  if (std::this_thread::get_id() == owner_ && Clock::now() - ownerChecked_ > kTickPeriod) {
    ownerChecked_ = Clock::now();
    task_.whileWaiting();
  }
  sched_yield();  // the threadgroup that it waits for may need this processor
}

// Their number doubles at each stall, so that a large grid is not kept waiting many times.
void ExtraThreads::startIfStalled() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  const uint64_t begun = begun_.load(std::memory_order_relaxed);
  if (begun == lastBegun_) {
    if (Clock::now() - lastProgress_ < kStall) return;
    const auto run = [](void* self) -> void* {
      static_cast<ExtraThreads*>(self)->serve();
      return nullptr;
    };
    const uint64_t wanted = std::min({running_ + 1, groups_ - begun, kMostThreads - running_});
    running_ += startWorkers(static_cast<unsigned>(wanted), run, this);
  }
  lastBegun_ = begun;
  lastProgress_ = Clock::now();
}

void ExtraThreads::serve() {
  task_.help(0);
  const std::scoped_lock lock(mutex_);
  if (--running_ == 0) ended_.notify_one();
}

void ExtraThreads::join() noexcept {
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, kTickPeriod, [this] { return running_ == 0; })) {
    lock.unlock();
    task_.whileWaiting();
    lock.lock();
  }
}

}  // namespace anymetal::cpu
