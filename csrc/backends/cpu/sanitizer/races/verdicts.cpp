// The part of Races that judges two accesses which no barrier orders.

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "backends/cpu/sanitizer/races/races.h"
#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {

Sort Races::examine(const Visit& visit, Sort sort, const History& history) {
  const Order& order = visit.order;
  if (sort == kWrites && visit.all.site.load) {
    Visit read = visit;
    read.access = stamps_.withSite(visit.access, tables_.sites[*visit.all.site.load].alike);
    examine(read, kReads, history);
  }
  const Stamp write = history[slotOf(kWrites)];
  if (!order.allows(write, visit.access, order.flushed)) {
    // It goes among the reads, for a write of another value to race with.
    if (sort == kWrites && isRepeat(visit, write)) return kReads;
    if (sort == kWrites || !hasWrittenIt(visit)) judge(visit, write);
  }
  for (const Sort rival : {kReads, kAtomicReads, kAtomicWrites}) {
    if ((rivalsOf(sort) >> rival & 1) == 0) continue;
    for (const Stamp other : {history[slotOf(rival)], history[slotOf(rival) + 1]}) {
      const bool writes = tables_.sites[stamps_.site(other)].writes();
      if (!order.allows(other, visit.access, writes ? order.flushed : order.executed)) {
        judge(visit, other);
      }
    }
  }
  return sort;
}

// Whether a write that nothing orders after the last one changes nothing.
bool Races::isRepeat(const Visit& visit, Stamp write) {
  if (std::memcmp(bytesAt(visit.address), visit.value, size_t{1} << visit.shift) != 0) return false;
  if (fences_ && fences_->orders(question(visit, write))) return false;
  const auto [first, last] = repeats_.equal_range(visit.address);
  const bool isKnown = std::any_of(first, last, [&](const auto& repeat) {
    return Stamps::simdgroup(repeat.second) == Stamps::simdgroup(visit.access);
  });
  if (isKnown) return true;
  constexpr size_t kBatch = 4096;
  constexpr size_t kBytesOfEntry = 48;
  if ((repeats_.size() + 1) % kBatch == 0) budget_.take(kBatch * kBytesOfEntry);
  repeats_.emplace(visit.address, visit.access);
  return true;
}

// A thread that has itself written the value reads the same, whichever write it sees.
bool Races::hasWrittenIt(const Visit& visit) const {
  const auto [first, last] = repeats_.equal_range(visit.address);
  return std::any_of(first, last, [&](const auto& repeat) {
    return visit.order.allows(repeat.second, visit.access, visit.order.flushed);
  });
}

Fences::Question Races::question(const Visit& visit, Stamp earlier) const {
  return {earlier, tables_.sites[stamps_.site(earlier)].writes(), visit.order.memoryFlag,
          Stamps::simdgroup(visit.access)};
}

void Races::judge(const Visit& visit, Stamp earlier) {
  const auto siteOf = [this](Stamp stamp) -> const Site& {
    return tables_.sites[stamps_.site(stamp)];
  };
  Incident incident{Kind::kRace, visit.access, earlier, visit.all.number,
                    static_cast<int64_t>(visit.address - visit.all.span.start)};
  const bool isIncoherent = stamps_.group(earlier) != group_ && siteOf(earlier).writes() &&
                            !(siteOf(earlier).isCoherent && siteOf(visit.access).isCoherent);
  if (fences_ && fences_->orders(question(visit, earlier))) {
    if (!isIncoherent) return;
    incident.kind = Kind::kIncoherent;
  } else if (visit.order.allows(earlier, visit.access, visit.order.executed)) {
    incident.lacks = Lack::kBarrierFlag;
  } else if (fences_) {
    incident.lacks = fences_->lacks(question(visit, earlier));
  }
  // Which of the two ran first is chance. The read leads, or else the lower thread.
  const auto rank = [&](Stamp stamp) {
    return std::tuple(siteOf(stamp).writes(), stamps_.group(stamp), Stamps::thread(stamp));
  };
  if (rank(earlier) < rank(visit.access)) std::swap(incident.access, incident.other);
  incidents_.add(incident);
}

}  // namespace anymetal::sanitizer
