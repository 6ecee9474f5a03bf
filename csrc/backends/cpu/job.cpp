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
constexpr Seconds kShortestChunk = std::chrono::nanoseconds(1500);
// To join costs a helper several such misses.
constexpr Seconds kLeastPerWorker = std::chrono::microseconds(2);
constexpr size_t kCacheLine = 64;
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

  void prepareFor(abi::Entry entry) const {
    exchange()->continues = std::exchange(last_, entry) == entry ? 1 : 0;
  }

 private:
  Arena own_;
  mutable abi::Entry last_ = nullptr;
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
  uint64_t row = (firstGroup_ + begin) / groups[0];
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
    // A kernel's start may take longer than a short row does, so it gets whole rows together.
    const bool isWhole = count == groups[0] && sizes_.raggedAxes == 0;
    const uint64_t rows = isWhole ? std::min<uint64_t>(end - begin, UINT32_MAX) / count : 1;
    const abi::Run run{
        {x, y, z}, count, {size[0], size[1], size[2]}, static_cast<uint32_t>(rows - 1)};
    memory.exchange()->moreRows = 0;
    AccessHandler handler(*memory.exchange(), dispatch_, run, memory.threadgroup(), strays_,
                          extra_ ? &*extra_ : nullptr);
    memory.prepareFor(entries_[number]);
    trap_.call(entries_[number], dispatch_, run, memory.threadgroup(), memory.scratch(),
               memory.exchange());
    const uint64_t ranRows = memory.exchange()->moreRows + uint64_t{1};
    begin += count * ranRows;
    x += count;
    if (x < groups[0]) continue;
    x = 0;
    row += ranRows;
    y = static_cast<uint32_t>(row % groups[1]);
    z = static_cast<uint32_t>(row / groups[1]);
  }
}

void Job::runTimed(GroupRange groups, const Workspace& memory, Sample& own) noexcept {
  const Clock::time_point before = Clock::now();
  runGroups(groups.begin, groups.end, memory);
  own.time += Clock::now() - before;
  own.groups += groups.end - groups.begin;
}

GroupRange Job::take(unsigned worker) {
  const Pieces pieces = pool_->take(worker, few_);
  return {firstShared_ + pieces.begin * groupsPerPiece_,
          std::min(firstShared_ + pieces.end * groupsPerPiece_, groups_)};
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
  // The calling thread has just written it, so each line is a long wait.
  for (size_t offset = 0; offset < sizeof dispatch_; offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const std::byte*>(&dispatch_) + offset);
  }
  const Workspace memory(scratchBytes_);
  if (!memory) return;
  const Trap::Presence presence(trap_);
  const DefaultFloatMode mode;
  if (extra_) {
    while (runNextGroup(memory)) continue;
  } else {
    for (GroupRange next{}; next = take(worker), next.begin < next.end;) {
      runGroups(next.begin, next.end, memory);
    }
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
  const Trap::Presence presence(trap_);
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

  Sample own;
  if (schedule == Schedule::kBeginAlone) {
    // The forecast is only as good as the last dispatch, so it is tested on one chunk.
    own.groups = std::max<uint64_t>(groups_ / (pool_->size() * uint64_t{4}), 1);
    runGroups(0, own.groups, memory);
    own.time = Clock::now() - start;
    forecast =
        own.time * static_cast<double>(groups_ - own.groups) / static_cast<double>(own.groups);
    if (forecast < kLongEnoughToAsk) return runRestAlone(own.groups);
  }
  schedule == Schedule::kSideBySide ? runSideBySide(memory, own) : runShared(forecast, memory, own);
  const Seconds elapsed = Clock::now() - start;
  if (own.groups == 0) return {elapsed, elapsed};
  return {elapsed, own.time * static_cast<double>(groups_) / static_cast<double>(own.groups)};
}

void Job::runShared(Seconds forecast, const Workspace& memory, Sample& own) {
  while (own.groups < groups_) {
    const uint64_t left = groups_ - own.groups;
    firstShared_ = own.groups;
    groupsPerPiece_ = (left - 1) / kMostPieces + 1;
    const auto pieces = static_cast<uint32_t>((left - 1) / groupsPerPiece_ + 1);
    unsigned workers = std::min(pool_->size(), pieces);
    few_ = pieces / workers / 128;
    if (forecast.count() > 0) {
      workers = static_cast<unsigned>(std::min<double>(workers, 2 + forecast / kLeastPerWorker));
      // It may be far too low, so at least half of each share can still go to another thread.
      const double few = std::min(kShortestChunk / forecast * pieces, 0.5 * pieces / workers);
      few_ = std::max(few_, static_cast<uint32_t>(few));
    }
    if (workers > 1 && pool_->offer(*this, workers, pieces)) {
      do {
        for (GroupRange next{}; next = take(0), next.begin < next.end;) runTimed(next, memory, own);
      } while (!pool_->withdraw());
      return;
    }
    // While the pool helps another host thread, this one makes a start alone.
    runTimed({own.groups, own.groups + std::max<uint64_t>(left / workers / 4, 1)}, memory, own);
  }
}

// Threadgroups begin in order, since a later one may wait for an earlier one. So the pieces stand
// for no work, and only let each thread join.
void Job::runSideBySide(const Workspace& memory, Sample& own) {
  extra_.emplace(*this, next_, groups_);
  const auto workers = static_cast<unsigned>(std::min<uint64_t>(pool_->size(), groups_));
  const Clock::time_point before = Clock::now();
  bool isOffered = false;
  while (true) {
    isOffered = isOffered || pool_->offer(*this, workers, workers);
    if (!runNextGroup(memory)) break;
    ++own.groups;
  }
  own.time = Clock::now() - before;
  if (!isOffered) return;
  while (pool_->take(0, 0).count() > 0 || !pool_->withdraw()) continue;
}

}  // namespace anymetal::cpu
