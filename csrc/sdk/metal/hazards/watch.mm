#include "sdk/metal/hazards/watch.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "core/support/fork.h"

namespace anymetal::sdk {
namespace {

using sanitizer::Footprint;

constexpr size_t kMostRanges = 1 << 20;  // that are remembered of earlier encoders
constexpr size_t kMostCommands = 4096;
constexpr size_t kMostSignals = 64;  // of one event

// Forgets objects that are gone, whenever it has doubled.
template <typename Value>
class ByIdentity {
 public:
  Value& operator[](const Identity& object) {
    if (values_.size() > 2 * live_) {
      for (auto at = values_.begin(); at != values_.end();) {
        at = at->first.expired() ? values_.erase(at) : std::next(at);
      }
      live_ = values_.size();
    }
    return values_[object];
  }

 private:
  std::map<Identity, Value, std::owner_less<>> values_;
  size_t live_ = 0;
};

size_t rangeCount(const Work& work) {
  size_t count = 0;
  for (const Footprint::Part& part : work.footprint.parts) count += part.ranges.size();
  return count;
}

// Of the whole process.
struct History {
  struct Command {
    uint64_t encoder;
    const Watch* queue;
    Identity memory;
    Work work;
  };

  struct Users {
    Past writers;
    Past all;
  };

  // Each value's past includes that of the signals before it.
  void signal(const Identity& event, uint64_t value, Past past) {
    std::map<uint64_t, Past>& signals = events[event];
    if (!signals.empty()) past.add(signals.rbegin()->second);
    signals.erase(signals.lower_bound(value), signals.end());
    signals[value] = past;
    if (signals.size() > kMostSignals) signals.erase(signals.begin());
  }

  Past pastOfWait(const Identity& event, uint64_t value) {
    const std::map<uint64_t, Past>& signals = events[event];
    const auto first = signals.lower_bound(value);
    return value == 0 || first == signals.end() ? Past() : first->second;
  }

  void remember(Command command) {
    ranges += rangeCount(untracked.emplace_back(std::move(command)).work);
    while (untracked.size() > kMostCommands || (ranges > kMostRanges && untracked.size() > 1) ||
           untracked.front().encoder + Past::kWindow <= encoders) {
      ranges -= rangeCount(untracked.front().work);
      untracked.pop_front();
    }
  }

  std::mutex mutex;
  uint64_t encoders = 0;
  Past host;
  ByIdentity<Past> fences;
  ByIdentity<std::map<uint64_t, Past>> events;
  ByIdentity<Users> tracked;
  std::deque<Command> untracked;
  size_t ranges = 0;
};

std::pair<History&, std::unique_lock<std::mutex>> lockedHistory() {
  auto& history = core::perProcess<History>();
  return {history, std::unique_lock(history.mutex)};
}

}  // namespace

void noteCommit(CommandBufferPast& buffer) {
  const auto [history, lock] = lockedHistory();
  buffer.atCommit = history.host;
}

void noteCompletion(const CommandBufferPast& buffer) {
  const auto [history, lock] = lockedHistory();
  history.host.add(buffer.atEnd);
}

void noteHostSignal(const Identity& event, uint64_t value) {
  const auto [history, lock] = lockedHistory();
  history.signal(event, value, history.host);
}

void noteHostWait(const Identity& event, uint64_t value) {
  const auto [history, lock] = lockedHistory();
  history.host.add(history.pastOfWait(event, value));
}

void Watch::beginCommandBuffer(std::shared_ptr<CommandBufferPast> buffer) {
  buffer_ = std::move(buffer);
  known_.add(buffer_->atCommit);
  ran_.add(known_);
  buffer_->atEnd = ran_;
  untracked_.clear();  // left by an encoder that failed
  tracked_.clear();
}

void Watch::dispatch(Work work, const std::vector<Use>& uses, bool isConcurrent) {
  if (!isConcurrent) sinceBarrier_.clear();
  for (const Work& earlier : sinceBarrier_) reportConflicts(earlier, work, Overlap::kOneEncoder);
  add(work, uses);
  sinceBarrier_.push_back(std::move(work));
}

void Watch::blit(Use use, uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return;
  const uintptr_t start = use.resource->forCopies().address() + offset;
  Work work;
  work.footprint.sites.emplace_back().operation = use.mayWrite ? "blit's write" : "blit's read";
  Footprint::Part& part = work.footprint.parts.emplace_back();
  part.use = use.mayWrite ? Footprint::Use::kWrite : Footprint::Use::kRead;
  part.ranges.push_back({start, start + bytes, 0, {}, {}});
  add(work, {use});
}

void Watch::add(const Work& work, const std::vector<Use>& uses) {
  std::vector<const Memory*> seen;
  for (const auto& [resource, mayWrite] : uses) {
    const std::shared_ptr<Memory>& memory = resource->memory;
    if (resource->isTracked) {
      tracked_.emplace_back(memory, mayWrite);
    } else if (std::find(seen.begin(), seen.end(), memory.get()) == seen.end()) {
      seen.push_back(memory.get());
      const core::Allocation& whole = memory->forCopies();
      Work own{work.kernel, {}};
      for (const Footprint::Part& part : work.footprint.parts) {
        if (part.ranges[0].begin - whole.address < whole.bytes) own.footprint.parts.push_back(part);
      }
      if (own.footprint.parts.empty()) continue;
      own.footprint.sites = work.footprint.sites;
      untracked_.push_back({memory, std::move(own)});
    }
  }
}

// A wait for a fence holds up all of its encoder, so only now is that one's past known.
void Watch::endEncoder(const std::vector<Identity>& awaited, const std::vector<Identity>& updated) {
  sinceBarrier_.clear();
  const std::vector<Untracked> untracked = std::exchange(untracked_, {});
  const auto tracked = std::exchange(tracked_, {});
  const auto [history, lock] = lockedHistory();
  Past past = known_;
  for (const Identity& fence : awaited) past.add(history.fences[fence]);
  for (const auto& [memory, mayWrite] : tracked) {
    const History::Users& users = history.tracked[memory];
    past.add(mayWrite ? users.all : users.writers);
  }

  const uint64_t encoder = ++history.encoders;
  for (const History::Command& earlier : history.untracked) {
    if (untracked.empty() || past.has(earlier.encoder)) continue;
    const Overlap overlap = earlier.queue == this ? Overlap::kOneQueue : Overlap::kTwoQueues;
    for (const auto& [memory, work] : untracked) {
      if (earlier.memory.lock() == memory) reportConflicts(earlier.work, work, overlap);
    }
  }
  for (const auto& [memory, work] : untracked) history.remember({encoder, this, memory, work});

  past.add(encoder);
  for (const Identity& fence : updated) history.fences[fence].add(past);
  for (const auto& [memory, mayWrite] : tracked) {
    History::Users& users = history.tracked[memory];
    users.all.add(past);
    if (mayWrite) users.writers.add(past);
  }
  ran_.add(past);
  buffer_->atEnd = ran_;
}

void Watch::signal(const Identity& event, uint64_t value) {
  const auto [history, lock] = lockedHistory();
  history.signal(event, value, ran_);
}

void Watch::wait(const Identity& event, uint64_t value) {
  const auto [history, lock] = lockedHistory();
  known_.add(history.pastOfWait(event, value));
  ran_.add(known_);
  buffer_->atEnd = ran_;
}

}  // namespace anymetal::sdk
