// Keeps the histories. verdicts.cpp takes over wherever barriers leave two accesses unordered.

#include "backends/cpu/sanitizer/races/races.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {
namespace {

constexpr unsigned kOnlyWrites = 1U << kWrites;
constexpr unsigned kPlain = kOnlyWrites | 1U << kReads;

struct LocalCell {
  Stamp& operator[](size_t slot) const { return planes[slot][cell]; }

  const LocalShadow::Planes& planes;
  size_t cell;
};

void copyElement(uintptr_t to, const std::byte* from, uint32_t size) {
  withWordOf(size, [&](auto word) { put(bytesAt(to), get<decltype(word)>(from)); });
}

// How many lanes from this one on take neighbouring elements.
uint32_t lanesInRow(const Accesses& accesses, uint32_t lane) {
  if (accesses.isRow) return kLanes - lane;
  const uint64_t* offsets = accesses.offsets;
  uint32_t end = lane + 1;
  while (end < kLanes && offsets[end] == offsets[end - 1] + accesses.site.size &&
         (accesses.lanes >> end & 1)) {
    ++end;
  }
  return end - lane;
}

}  // namespace

// Holds the last line that it gave, for the lanes that follow.
class Races::Cursor {
 public:
  Cursor() = default;
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor() { release(); }

  Line& hold(Line& line) {
    if (&line == held_) return line;
    release();
    line.lock();
    held_ = &line;
    return line;
  }

 private:
  void release() {
    if (held_) held_->unlock();
  }

  Line* held_ = nullptr;
};

Races::Races(const Tables& tables, const Stamps& stamps, const std::vector<Span>& spans,
             Budget& budget, Publications& publications, Incidents& incidents)
    : tables_(tables),
      stamps_(stamps),
      publications_(publications),
      incidents_(incidents),
      arena_(budget) {
  const auto isLocal = [](const Span& span) { return span.space == Space::kThreadgroup; };
  locals_.reserve(static_cast<size_t>(std::count_if(spans.begin(), spans.end(), isLocal)));
  for (const Span& span : spans) {
    localOf_.push_back(isLocal(span) ? &locals_.emplace_back(span.start, span.bytes) : nullptr);
  }
}

// Groups count from 1 here, so that no stamp is zero.
void Races::beginGroup(uint64_t group) {
  group_ = group + 1;
  time_ = 1;
  now_ = stamps_.make(group_, time_);
  const Stamp start = stamps_.make(group_, 0);
  const Stamp next = stamps_.make(group_ + 1, 0);
  threadgroup_ = {next, start - next, start - next, stamps_.simdgroupBits(), kThreadgroupFlag};
  device_ = {start, 0, 0, stamps_.simdgroupBits(), kDeviceFlag};
  textures_ = {start, 0, 0, stamps_.simdgroupBits(), kTextureFlag};
  for (LocalShadow& shadow : locals_) shadow.barrier();
  if (!repeats_.empty()) repeats_ = {};
  if (tables_.has(Event::kFence)) fences_.emplace(stamps_, publications_);
}

// A threadgroup that outlasts its clock has no more races with itself.
void Races::advance() {
  time_ = std::min(time_ + 1, stamps_.lastTime());
  now_ = stamps_.make(group_, time_);
  if (time_ < stamps_.lastTime()) return;
  for (Order* order : {&threadgroup_, &device_, &textures_}) {
    order->flushed = order->executed = stamp(0, 0) + (stamps_.make(0, 1) - 1) - order->floor;
  }
}

void Races::barrier(uint32_t memoryFlags) {
  advance();
  for (Order* order : {&threadgroup_, &device_, &textures_}) {
    order->executed = std::max(order->executed, now_ - order->floor);
    if (memoryFlags & order->memoryFlag) order->flushed = order->executed;
  }
  if (memoryFlags & kThreadgroupFlag) {
    for (LocalShadow& shadow : locals_) shadow.barrier();
  }
  if (fences_) fences_->barrier(time_, memoryFlags);
}

void Races::fence(uint32_t simdgroup, Fence fence) {
  if (fences_ && fences_->fence(fence, stamp(0, simdgroup * kLanes))) advance();
}

template <typename Cell>
inline bool Races::isOrdered(const Order& order, const Cell& cell, Stamp access, unsigned rivals) {
  const auto allows = [&](size_t slot) { return order.allows(cell[slot], access, order.flushed); };
  const auto allowsBoth = [&](Sort sort) {
    return (rivals >> sort & 1) == 0 || (allows(slotOf(sort)) && allows(slotOf(sort) + 1));
  };
  return ((rivals & kOnlyWrites) == 0 || allows(slotOf(kWrites))) && allowsBoth(kReads) &&
         allowsBoth(kAtomicReads) && allowsBoth(kAtomicWrites);
}

inline void Races::remember(const Order& order, Stamp& last, Stamp& other, Stamp access) const {
  if (order.allows(last, access, order.flushed)) {
    last = access;
    return;
  }
  if (order.memoryFlag != kThreadgroupFlag && other != 0 &&
      stamps_.group(last) != stamps_.group(other)) {
    // Any rival races with one of these. Fences are likelier to order older ones, though.
    if (!fences_) return;
    if (stamps_.group(last) == group_) last = other;
  }
  other = last;
  last = access;
}

// Returns how many of the cells it has dealt with.
template <Sort kSort>
inline uint32_t Races::inLine(Line& line, Cells cells, const Visit& visit) {
  const Line::Tools tools{stamps_, arena_};
  if (line.isUntouched(cells)) {
    line.setFirst(slotOf(kSort), cells, visit.access, tools);
    return cells.count;
  }
  const History old = line.load(cells, stamps_);
  Sort sort = kSort;
  if (!isOrdered(visit.order, old, visit.access, rivalsOf(kSort))) {
    cells.count = 1;
    sort = examine(visit, kSort, old);
  }
  History history = old;
  const size_t slot = slotOf(sort);
  if (sort == kWrites) {
    history[slot] = visit.access;
  } else {
    remember(visit.order, history[slot], history[slot + 1], visit.access);
  }
  if (history[slot] != old[slot] || history[slot + 1] != old[slot + 1]) {
    line.replace(cells, old, history, tools);
  }
  return cells.count;
}

template <Sort kSort>
void Races::inDeviceMemory(const Accesses& accesses, const std::byte* values) {
  const Order& order = accesses.span.texture ? textures_ : device_;
  const Shadow& shadow = *accesses.span.shadow;
  const uint32_t size = accesses.site.size;
  Cursor cursor;
  uintptr_t checked = 0;
  uint32_t inRow = 0;
  for (uint64_t left = accesses.lanes; left != 0;) {
    const auto lane = static_cast<uint32_t>(__builtin_ctzll(left));
    const uintptr_t start = accesses.address(lane);
    if (inRow == 0) inRow = lanesInRow(accesses, lane);
    uint32_t done = 1;
    for (uint32_t byte = 0; byte < size && (kSort == kWrites || start != checked);) {
      const uintptr_t address = start + byte;
      Line& line = cursor.hold(shadow.lineOf(address));
      if (line.shift() > accesses.shift) line.refine(accesses.shift, {stamps_, arena_});
      const unsigned shift = line.shift();
      const uint32_t cell = shadow.placeInLine(address) >> shift;
      const uint32_t count = size == 1U << shift ? std::min(inRow, 64 - cell % 64) : 1;
      const std::byte* value = kSort == kWrites ? values + size_t{lane} * size + byte : nullptr;
      done = inLine<kSort>(line, {cell, count},
                           {accesses, order, accesses.first + lane, address, shift, value});
      // Another worker may compare its value with this as soon as the line is free.
      if (kSort == kWrites && done == 1) copyElement(address, value, 1U << shift);
      if (kSort == kWrites && done > 1) std::memcpy(bytesAt(address), value, size_t{done} << shift);
      byte += 1U << shift;
    }
    checked = start;
    inRow -= done;
    left &= ~uint64_t{0} << (lane + done);
  }
}

void Races::enterUnordered(LocalShadow& shadow, Sort sort, const Visit& visit) {
  const LocalCell cell{shadow.planes(kPlain), (visit.address - shadow.start()) >> visit.shift};
  History history{};
  for (size_t slot = 0; slot < kSlots; ++slot) history[slot] = cell.planes[slot] ? cell[slot] : 0;
  sort = examine(visit, sort, history);
  shadow.noteUse(sort, visit.all.hull);
  if (sort == kWrites) {
    cell[slotOf(sort)] = visit.access;
  } else {
    remember(threadgroup_, cell[slotOf(sort)], cell[slotOf(sort) + 1], visit.access);
  }
}

template <Sort kSort, unsigned kRivals>
void Races::enter(LocalShadow& shadow, const Accesses& accesses, const std::byte* values) {
  // Copies, which the compiler can keep in registers while stamps are stored.
  const LocalShadow::Planes planes = shadow.planes(kRivals | 1U << kSort);
  const Order order = threadgroup_;
  const unsigned shift = shadow.shift();
  const uint32_t size = accesses.site.size;
  const uintptr_t origin = accesses.origin;
  const uintptr_t start = shadow.start();
  const uint64_t* const offsets = accesses.offsets;
  const Stamp first = accesses.first;
  const auto visitCell = [&](uint32_t lane, uint32_t byte) {
    const uintptr_t address = origin + offsets[lane] + byte;
    const LocalCell cell{planes, (address - start) >> shift};
    const std::byte* value = kSort == kWrites ? values + size_t{lane} * size + byte : nullptr;
    if (!isOrdered(order, cell, first + lane, kRivals)) {
      enterUnordered(shadow, kSort, {accesses, threadgroup_, first + lane, address, shift, value});
    } else if constexpr (kSort == kWrites) {
      cell[slotOf(kSort)] = first + lane;
    } else {
      remember(order, cell[slotOf(kSort)], cell[slotOf(kSort) + 1], first + lane);
    }
  };
  // Lanes of one call do not race with each other, so all are checked before any writes.
  for (uint32_t byte = 0; byte < size; byte += 1U << shift) {
    forEachLane(accesses.lanes, [&](uint32_t lane) { visitCell(lane, byte); });
  }
  if (kSort != kWrites) return;
  if (accesses.isRow) {
    std::memcpy(bytesAt(accesses.hull.begin), values, size_t{kLanes} * size);
    return;
  }
  withWordOf(size, [&](auto word) {
    forEachLane(accesses.lanes, [&](uint32_t lane) {
      put(bytesAt(origin + offsets[lane]), get<decltype(word)>(values + lane * sizeof word));
    });
  });
}

void Races::catchUp(LocalShadow& shadow) {
  const Order order = threadgroup_;
  shadow.drain([&](const LocalShadow::Waiting& waiting) {
    const LocalShadow::Planes& planes = shadow.planes(1U << waiting.sort);
    const unsigned shift = shadow.shift();
    const Stamp first = waiting.first;
    for (uint32_t part = 0; part < uint32_t{waiting.size} >> shift; ++part) {
      Stamp* const last = planes[slotOf(waiting.sort)] + part;
      Stamp* const other = planes[slotOf(waiting.sort) + 1] + part;
      forEachLane(waiting.lanes, [&](uint32_t lane) {
        const size_t cell = waiting.places[lane] >> shift;
        remember(order, last[cell], other[cell], first + lane);
      });
    }
  });
}

template <Sort kSort>
void Races::inThreadgroupMemory(const Accesses& accesses, const std::byte* values) {
  LocalShadow& shadow = *localOf_[accesses.number];
  const unsigned rivals = shadow.sortsIn(accesses.hull) & rivalsOf(kSort);
  shadow.refine(accesses.shift);
  shadow.noteUse(kSort, accesses.hull);
  if (kSort != kWrites && rivals == 0) {
    if (LocalShadow::Waiting* waiting = shadow.wait(accesses.hull)) {
      waiting->first = accesses.first;
      waiting->lanes = accesses.lanes;
      waiting->size = static_cast<uint8_t>(accesses.site.size);
      waiting->sort = kSort;
      const uint64_t origin = accesses.origin - shadow.start();
      const uint64_t* const offsets = accesses.offsets;
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        waiting->places[lane] = static_cast<uint16_t>(origin + offsets[lane]);
      }
      return;
    }
  }
  if (shadow.hasWaitingIn(accesses.hull)) catchUp(shadow);
  if (rivals == 0) return enter<kSort, 0>(shadow, accesses, values);
  if (rivals == kOnlyWrites) return enter<kSort, kOnlyWrites>(shadow, accesses, values);
  if ((rivals & ~kPlain) == 0) {
    return enter<kSort, rivalsOf(kSort) & kPlain>(shadow, accesses, values);
  }
  enter<kSort, rivalsOf(kSort)>(shadow, accesses, values);
}

void Races::check(const Accesses& accesses) {
  const Sort sort = sortOf(accesses.site);
  const bool isLocal = localOf_[accesses.number] != nullptr;
  if (fences_) {
    const uint32_t simdgroup = Stamps::simdgroup(accesses.first);
    if (sort == kReads) fences_->plainAccess(simdgroup);
    forEachLane(sort == kReads ? 0 : accesses.lanes, [&](uint32_t lane) {
      fences_->atomic(simdgroup, accesses.address(lane), sort == kAtomicWrites, !isLocal);
    });
  }
  if (!isLocal && !accesses.span.shadow) return;
  switch (sort) {
    case kAtomicReads:
      return isLocal ? inThreadgroupMemory<kAtomicReads>(accesses, nullptr)
                     : inDeviceMemory<kAtomicReads>(accesses, nullptr);
    case kAtomicWrites:
      return isLocal ? inThreadgroupMemory<kAtomicWrites>(accesses, nullptr)
                     : inDeviceMemory<kAtomicWrites>(accesses, nullptr);
    default:
      return isLocal ? inThreadgroupMemory<kReads>(accesses, nullptr)
                     : inDeviceMemory<kReads>(accesses, nullptr);
  }
}

void Races::write(const Accesses& accesses, const std::byte* values) {
  if (fences_) fences_->plainAccess(Stamps::simdgroup(accesses.first));
  if (localOf_[accesses.number]) return inThreadgroupMemory<kWrites>(accesses, values);
  if (accesses.span.shadow) return inDeviceMemory<kWrites>(accesses, values);
  const uint32_t size = accesses.site.size;
  forEachLane(accesses.lanes, [&](uint32_t lane) {
    copyElement(accesses.address(lane), values + size_t{lane} * size, size);
  });
}

}  // namespace anymetal::sanitizer
