#include "backends/cpu/job.h"

#include <anymetal/error.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "backends/cpu/access_handler.h"
#include "backends/cpu/processor.h"
#include "core/support/text.h"

namespace anymetal::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// Room for the static part, for the dynamic parts, and for aligning each of those.
constexpr size_t kThreadgroupBytes =
    kMaxStaticThreadgroupBytes + core::kMaxThreadgroupBytes + abi::kBindings * abi::kAlignment;
constexpr size_t kThreadgroupOffset = (sizeof(abi::Exchange) / abi::kPadding + 2) * abi::kPadding;
constexpr size_t kScratchOffset = kThreadgroupOffset + kThreadgroupBytes + abi::kPadding;
static_assert(kScratchOffset % abi::kAlignment == 0);

// A chunk costs a call of the kernel, and perhaps a cache miss.
constexpr Seconds kShortestChunk = std::chrono::nanoseconds(750);
// One short chunk overstates the rest, since its time includes the call's.
constexpr Seconds kLongEnoughToAsk = std::chrono::microseconds(20);

// A thread's exchange, threadgroup memory and scratch, which it keeps from one dispatch to the
// next.
struct Arena {
  std::byte* start = nullptr;
  size_t bytes = 0;

  void release() {
    if (start) munmap(start, bytes);
    *this = {};
  }
};

// The arena has no destructor of its own, so a static object's destructor can still dispatch.
thread_local Arena arena;

struct ReleaseAtThreadExit {
  ~ReleaseAtThreadExit() { arena.release(); }
};

}  // namespace

Seconds worthSharing(const ThreadPool& pool) {
  return std::chrono::microseconds(pool.isAwake() ? 4 : 10);
}

// It takes the arena while it lives, since a check for interrupts may dispatch on the same thread.
class Job::Workspace {
 public:
  explicit Workspace(uint64_t scratchBytes) : own_(std::exchange(arena, {})) {
    const size_t bytes = kScratchOffset + scratchBytes + abi::kPadding;
    if (bytes <= own_.bytes) return;
    thread_local const ReleaseAtThreadExit cleanUp;
    own_.release();
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start != MAP_FAILED) own_ = {static_cast<std::byte*>(start), bytes};
  }

  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { std::exchange(arena, own_).release(); }

  explicit operator bool() const { return own_.start != nullptr; }
  abi::Exchange* exchange() const { return reinterpret_cast<abi::Exchange*>(own_.start); }
  std::byte* threadgroup() const { return own_.start + kThreadgroupOffset; }
  std::byte* scratch() const { return own_.start + kScratchOffset; }

 private:
  Arena own_;
};

Job::Job(const abi::Dispatch& dispatch, const GroupSizes& sizes, const Entries& entries,
         uint64_t scratchBytes, GroupRange groups, StrayLog* strays)
    : dispatch_(dispatch),
      sizes_(sizes),
      entries_(entries),
      scratchBytes_(scratchBytes),
      firstGroup_(groups.begin),
      groups_(groups.end - groups.begin),
      strays_(strays),
      trap_(*dispatch.status) {}

void Job::runGroups(uint64_t begin, uint64_t end, const Workspace& memory) noexcept {
  const uint32_t* groups = dispatch_.groups;
  const uint64_t row = (firstGroup_ + begin) / groups[0];
  auto x = static_cast<uint32_t>((firstGroup_ + begin) % groups[0]);
  auto y = static_cast<uint32_t>(row % groups[1]);
  auto z = static_cast<uint32_t>(row / groups[1]);
  const uint32_t innerEnd = groups[0] - (sizes_.raggedAxes & 1);
  while (begin < end && !dispatch_.status->cancelled.load(std::memory_order_relaxed)) {
    const unsigned last =
        (x >= innerEnd ? 1 : 0) | (y + 1 == groups[1] ? 2 : 0) | (z + 1 == groups[2] ? 4 : 0);
    const unsigned number = last & sizes_.raggedAxes;
    const core::Extent size = sizes_.size(number);
    const auto count =
        static_cast<uint32_t>(x >= innerEnd ? 1 : std::min<uint64_t>(innerEnd - x, end - begin));
    const abi::Run run{{x, y, z}, count, {size[0], size[1], size[2]}};
    AccessHandler handler(*memory.exchange(), dispatch_, run, memory.threadgroup(), strays_,
                          extra_ ? &*extra_ : nullptr);
    trap_.call(entries_[number], dispatch_, run, memory.threadgroup(), memory.scratch(),
               memory.exchange());
    begin += count;
    x += count;
    if (x < groups[0]) continue;
    x = 0;
    if (++y < groups[1]) continue;
    y = 0;
    ++z;
  }
}

uint64_t Job::runPieces(Pieces pieces, const Workspace& memory) noexcept {
  const uint64_t begin = pieces.begin * groupsPerPiece_;
  const uint64_t end = std::min(pieces.end * groupsPerPiece_, groups_);
  runGroups(begin, end, memory);
  return end - begin;
}

// After a fault too it takes all pieces, so that the pool's shares are empty for the next task.
uint64_t Job::runShare(unsigned worker, const Workspace& memory) noexcept {
  uint64_t done = 0;
  while (true) {
    const Pieces pieces = pool_->take(worker, least_);
    if (pieces.count() == 0) return done;
    done += runPieces(pieces, memory);
  }
}

bool Job::runNextGroup(const Workspace& memory) noexcept {
  uint64_t group = next_.load(std::memory_order_relaxed);
  do {
    if (group == groups_ || trap_.isStopped()) return false;
  } while (!next_.compare_exchange_weak(group, group + 1, std::memory_order_relaxed));
  runGroups(group, group + 1, memory);
  return true;
}

void Job::help(unsigned worker) noexcept {
  const Workspace memory(scratchBytes_);
  if (!memory) return;
  const DefaultFloatMode mode;
  if (extra_) {
    while (runNextGroup(memory)) continue;
  } else {
    runShare(worker, memory);
  }
}

Job::Timing Job::run(ThreadPool& pool, Schedule schedule, Seconds forecast) {
  const Trap::Watch watch(trap_);
  pool_ = &pool;
  const Timing timing = runAll(schedule, forecast);
  if (extra_) extra_->join();
  trap_.throwIfStopped();
  return timing;
}

Job::Timing Job::runAll(Schedule schedule, Seconds forecast) {
  const Workspace memory(scratchBytes_);
  if (!memory) {
    throw Error(core::concat("cannot allocate ", scratchBytes_, " bytes for a kernel's variables"));
  }
  const DefaultFloatMode mode;
  const Clock::time_point start = Clock::now();
  const auto runRestAlone = [&](uint64_t first) {
    runGroups(first, groups_, memory);
    const Seconds elapsed = Clock::now() - start;
    return Timing{elapsed, elapsed};
  };
  if (groups_ == 1 || (pool_->size() == 1 && schedule != Schedule::kSideBySide)) {
    return runRestAlone(0);
  }

  groupsPerPiece_ = groups_ / UINT32_MAX + 1;
  Pieces left{0, static_cast<uint32_t>((groups_ - 1) / groupsPerPiece_ + 1)};
  uint64_t mine = 0;
  Seconds busy{};
  if (schedule == Schedule::kBeginAlone) {
    // The forecast is only as good as the last dispatch, so it is tested on one chunk.
    left.begin = std::max(left.end / (pool_->size() * 4), 1U);
    mine = runPieces({0, left.begin}, memory);
    busy = Clock::now() - start;
    forecast = busy * static_cast<double>(groups_ - mine) / static_cast<double>(mine);
    if (forecast < kLongEnoughToAsk) return runRestAlone(mine);
  }
  mine += schedule == Schedule::kSideBySide ? runSideBySide(memory, busy)
                                            : runShared(left, forecast, memory, busy);
  const Seconds elapsed = Clock::now() - start;
  if (mine == 0) return {elapsed, elapsed};
  return {elapsed, busy * static_cast<double>(groups_) / static_cast<double>(mine)};
}

// Returns how many threadgroups this thread ran, and adds the time that they took to `busy`.
uint64_t Job::runShared(Pieces pieces, Seconds forecast, const Workspace& memory, Seconds& busy) {
  const unsigned workers = std::min(pool_->size(), pieces.count());
  const uint32_t share = pieces.count() / workers;
  least_ = std::max(share / 128, 1U);
  if (forecast.count() > 0) {
    // It may be far too low, so the chunks are never fewer than four for each thread.
    const double wanted = std::min(kShortestChunk / forecast * pieces.count(), share / 4.0);
    least_ = std::max(least_, static_cast<uint32_t>(wanted));
  }

  // While the pool helps another host thread, this one makes a start alone.
  uint64_t mine = 0;
  while (pieces.count() > 0) {
    const bool isOffered = pieces.count() > 1 && pool_->offer(*this, workers, pieces);
    const Clock::time_point before = Clock::now();
    const uint32_t count = isOffered ? pieces.count() : std::max(pieces.count() / workers / 4, 1U);
    mine +=
        isOffered ? runShare(0, memory) : runPieces({pieces.begin, pieces.begin + count}, memory);
    busy += Clock::now() - before;
    pieces.begin += count;
    if (isOffered) pool_->withdraw();
  }
  return mine;
}

// Likewise. Threadgroups begin in order, since a later one may wait for an earlier one.
uint64_t Job::runSideBySide(const Workspace& memory, Seconds& busy) {
  extra_.emplace(*this, next_, groups_);
  const auto workers = static_cast<unsigned>(std::min<uint64_t>(pool_->size(), groups_));
  const Clock::time_point before = Clock::now();
  bool isOffered = false;
  uint64_t mine = 0;
  while (true) {
    isOffered = isOffered || pool_->offer(*this, workers, {});
    if (!runNextGroup(memory)) break;
    ++mine;
  }
  busy += Clock::now() - before;
  if (isOffered) pool_->withdraw();
  return mine;
}

}  // namespace anymetal::cpu
