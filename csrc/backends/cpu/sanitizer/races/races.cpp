// Keeps the histories. verdicts.cpp takes over wherever barriers leave two accesses unordered.

#include "backends/cpu/sanitizer/races/races.h"

#include <algorithm>

#include "backends/cpu/sanitizer/races/rows.h"

namespace anymetal::sanitizer {
namespace {

// Lanes that are spread further than this are not in rows or columns of a tile.
constexpr uint64_t kScattered = uint64_t{1} << 20;

struct LocalCell {
  Stamp& operator[](size_t slot) const { return planes[slot][cell]; }

  const LocalShadow::Planes& planes;
  size_t cell;
};

// The longest from `lane` on whose last element starts at most `room` bytes after its first.
Run runFrom(const Accesses& accesses, uint32_t lane, uint64_t room) {
  const uint32_t size = accesses.site.size;
  const auto active = static_cast<uint32_t>(__builtin_ctzll(~uint64_t{accesses.lanes >> lane}));
  if (const auto [width, stride] = accesses.rows; width != 0) {
    const uint32_t count = std::min(active, width - (lane & (width - 1)));
    const bool fits = uint64_t{count - 1} * stride <= room;
    return {fits ? count : static_cast<uint32_t>(room / stride) + 1, stride};
  }
  const uint64_t* const offsets = accesses.offsets + lane;
  const uint64_t stride = active > 1 ? offsets[1] - offsets[0] : 0;
  if (stride < size || stride > room) return {1, size};
  uint32_t count = 2;
  for (uint64_t distance = 2 * stride; count < active && distance <= room; distance += stride) {
    if (offsets[count] - offsets[0] != distance) break;
    ++count;
  }
  return {count, static_cast<uint32_t>(stride)};
}

// Each line's lock waits for all earlier accesses, so scattered lanes would miss the cache in turn.
[[gnu::noinline]] void prefetch(const Shadow& shadow, const Accesses& accesses) {
  const auto forEachPlane = [&](auto visit) {
    forEachLane(accesses.lanes, [&](uint32_t lane) {
      const uintptr_t address = accesses.address(lane);
      shadow.lineOf(address).peekAtPlanes(shadow.placeInLine(address), visit);
    });
  };
  forEachLane(accesses.lanes, [&](uint32_t lane) {
    __builtin_prefetch(&shadow.lineOf(accesses.address(lane)), 1);
    __builtin_prefetch(bytesAt(accesses.address(lane)));
  });
  forEachPlane([](const Plane& plane, uint32_t cell) { plane.prefetchHead(cell); });
  forEachPlane([](const Plane& plane, uint32_t cell) { plane.prefetchEntries(cell); });
}

}  // namespace

Races::Races(const Tables& tables, const Stamps& stamps, const std::vector<Span>& spans,
             Budget& budget, Publications& publications, Incidents& incidents)
    : tables_(tables),
      stamps_(stamps),
      spans_(spans),
      publications_(publications),
      incidents_(incidents),
      budget_(budget),
      arena_(budget) {
  const auto isLocal = [](const Span& span) { return span.space == Space::kThreadgroup; };
  locals_.reserve(static_cast<size_t>(std::count_if(spans.begin(), spans.end(), isLocal)));
  for (const Span& span : spans) {
    if (isLocal(span)) localSpans_.push_back(static_cast<uint32_t>(localOf_.size()));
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
  checkQueuedReads();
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
  checkQueuedReads();
  if (fences_ && fences_->fence(fence, stamp(0, simdgroup * kLanes))) advance();
}

template <typename Cell>
[[gnu::always_inline]] inline bool Races::isOrdered(const Order& order, const Cell& cell,
                                                    Stamp access, unsigned rivals) {
  const auto allows = [&](size_t slot) { return order.allows(cell[slot], access, order.flushed); };
  const auto allowsBoth = [&](Sort sort) {
    return (rivals >> sort & 1) == 0 || (allows(slotOf(sort)) && allows(slotOf(sort) + 1));
  };
  return ((rivals >> kWrites & 1) == 0 || allows(slotOf(kWrites))) && allowsBoth(kReads) &&
         allowsBoth(kAtomicReads) && allowsBoth(kAtomicWrites);
}

[[gnu::always_inline]] inline void Races::remember(const Order& order, Stamp& last, Stamp& other,
                                                   Stamp access) const {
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
uint32_t Races::inLine(Line& line, Cells cells, const Visit& visit) {
  if (cells.step == 1) cells.count = std::min(cells.count, 64 - cells.first % 64);
  const History old = line.load(cells, stamps_);
  Sort sort = kSort;
  History history = old;
  if (!isOrdered(visit.order, old, visit.access, rivalsOf(kSort))) {
    cells.count = 1;
    sort = examine(visit, kSort, old);
  } else if (kSort == kWrites) {
    history = {};  // whatever would race with those races with this write
  }
  const size_t slot = slotOf(sort);
  if (sort == kWrites) {
    history[slot] = visit.access;
  } else {
    remember(visit.order, history[slot], history[slot + 1], visit.access);
  }
  if (kSort == kWrites || history[slot] != old[slot] || history[slot + 1] != old[slot + 1]) {
    line.replace(cells, old, history, {stamps_, arena_});
  }
  return cells.count;
}

template uint32_t Races::inLine<kWrites>(Line&, Cells, const Visit&);  // for rows.h

template <Sort kSort>
[[gnu::flatten]] void Races::inDeviceMemory(const Accesses& accesses, const std::byte* values) {
  const Order& order = orderOf(accesses.span);
  const Shadow& shadow = *accesses.span.shadow;
  const uint32_t size = accesses.site.size;
  const bool hasRows = accesses.rows.width != 0;
  if (!hasRows && accesses.hull.end - accesses.hull.begin > kScattered) prefetch(shadow, accesses);
  Cursor cursor;
  uintptr_t checked = 0;
  uint64_t left = accesses.lanes;
  if (hasRows && size == 1U << accesses.shift) {
    left = inRows<kSort>(accesses, values, cursor);
  }
  while (left != 0) {
    const auto lane = static_cast<uint32_t>(__builtin_ctzll(left));
    const uintptr_t start = accesses.address(lane);
    const uint64_t end = std::min<uint64_t>(shadow.placeInLine(start) + size, Line::kBytes);
    const bool isChecked = kSort != kWrites && start == checked;
    const Run run = isChecked ? Run{1, size} : runFrom(accesses, lane, Line::kBytes - end);
    // An element may have several cells. Only a run of one can reach into the next line.
    for (uint32_t byte = 0, shift = 0; byte < size && !isChecked; byte += 1U << shift) {
      Line& line = cursor.hold(shadow.lineOf(start + byte));
      if (line.shift() > accesses.shift) line.refine(accesses.shift, {stamps_, arena_});
      shift = line.shift();
      const uint32_t step = run.count == 1 ? 1 : run.stride >> shift;
      for (uint32_t done = 0, count = 0; done < run.count; done += count) {
        const uintptr_t address = start + byte + uintptr_t{done} * run.stride;
        Cells cells{shadow.placeInLine(address) >> shift, run.count - done, step};
        // Where histories have proved to differ, a search for more alike would only cost time.
        if (step != 1 && count == 1) cells = {cells.first, 1};
        const std::byte* value =
            kSort == kWrites ? values + size_t{lane + done} * size + byte : nullptr;
        const Stamp access = accesses.first + lane + done;
        if (line.isUntouched(cells)) {
          line.set(slotOf(kSort), cells, access, {stamps_, arena_});
          count = cells.count;
        } else {
          count = inLine<kSort>(line, cells, {accesses, order, access, address, shift, value});
        }
        // Another worker may compare its value with this as soon as the line is free.
        if (kSort == kWrites) storeRun(address, {count, run.stride}, 1U << shift, value, size);
      }
    }
    checked = start;
    left &= ~uint64_t{0} << (lane + run.count);
  }
}

void Races::enterUnordered(LocalShadow& shadow, Sort sort, const Visit& visit) {
  const LocalCell cell{shadow.planes(1U << kReads),
                       (visit.address - shadow.start()) >> visit.shift};
  History history{};
  for (size_t slot = 0; slot < kSlots; ++slot) history[slot] = cell.planes[slot] ? cell[slot] : 0;
  sort = examine(visit, sort, history);
  if (sort == kReads) shadow.use<kReads>(visit.all.hull, Stamps::simdgroup(visit.access));
  if (sort == kWrites) {
    cell[slotOf(sort)] = visit.access;
  } else {
    remember(threadgroup_, cell[slotOf(sort)], cell[slotOf(sort) + 1], visit.access);
  }
}

// Lanes of one call do not race with each other, so all are checked before any of them writes.
template <Sort kSort>
void Races::enter(LocalShadow& shadow, const Accesses& accesses, unsigned rivals,
                  const std::byte* values) {
  // Copies, which the compiler can keep in registers while stamps are stored.
  const LocalShadow::Planes planes = shadow.planes(rivals | 1U << kSort);
  const Order order = threadgroup_;
  const unsigned shift = shadow.shift();
  const uint32_t size = accesses.site.size;
  const uint64_t* const offsets = accesses.offsets;
  const Stamp first = accesses.first;
  for (uint32_t byte = 0; byte < size; byte += 1U << shift) {
    const uint64_t origin = accesses.origin + byte - shadow.start();
    for (uint32_t left = accesses.lanes; left != 0; left &= left - 1) {
      const auto lane = static_cast<uint32_t>(__builtin_ctz(left));
      const LocalCell cell{planes, (origin + offsets[lane]) >> shift};
      if (__builtin_expect(!isOrdered(order, cell, first + lane, rivals & rivalsOf(kSort)), 0)) {
        const std::byte* value = kSort == kWrites ? values + size_t{lane} * size + byte : nullptr;
        enterUnordered(
            shadow, kSort,
            {accesses, threadgroup_, first + lane, accesses.address(lane) + byte, shift, value});
      } else if constexpr (kSort == kWrites) {
        cell[slotOf(kSort)] = first + lane;
      } else {
        remember(order, cell[slotOf(kSort)], cell[slotOf(kSort) + 1], first + lane);
      }
    }
  }
}

void Races::catchUp(LocalShadow& shadow) {
  const Order order = threadgroup_;
  const unsigned shift = shadow.shift();
  shadow.drain([&](LocalShadow::Waiting& waiting) {
    const LocalShadow::Planes& planes = shadow.planes(1U << waiting.sort);
    const Stamp first = waiting.first;
    for (uint32_t lane = 1; waiting.isRow && lane < kLanes; ++lane) {
      waiting.places[lane] = static_cast<uint16_t>(waiting.places[0] + lane * waiting.size);
    }
    for (uint32_t part = 0; part < uint32_t{waiting.size} >> shift; ++part) {
      Stamp* const last = planes[slotOf(waiting.sort)] + part;
      Stamp* const other =
          waiting.sort == kWrites ? nullptr : planes[slotOf(waiting.sort) + 1] + part;
      for (uint32_t left = waiting.lanes; left != 0; left &= left - 1) {
        const auto lane = static_cast<uint32_t>(__builtin_ctz(left));
        const size_t cell = waiting.places[lane] >> shift;
        if (other) {
          remember(order, last[cell], other[cell], first + lane);
        } else {
          last[cell] = first + lane;
        }
      }
    }
  });
}

template <Sort kSort>
void Races::inThreadgroupMemory(const Accesses& accesses, const std::byte* values) {
  LocalShadow& shadow = *localOf_[accesses.number];
  if (shadow.hasQueued()) checkQueued(accesses.number);
  if (kSort == kReads) shadow.openQueue();
  const unsigned rivals = shadow.use<kSort>(accesses.hull, Stamps::simdgroup(accesses.first));
  shadow.refine(accesses.shift);
  if (rivals != 0 || shadow.isBacklogFull()) catchUp(shadow);
  if (rivals != 0) return enter<kSort>(shadow, accesses, rivals, values);
  LocalShadow::Waiting& waiting = shadow.wait();
  waiting.first = accesses.first;
  waiting.lanes = accesses.lanes;
  waiting.size = static_cast<uint8_t>(accesses.site.size);
  waiting.sort = kSort;
  waiting.isRow = accesses.isRow;
  const auto origin = static_cast<uint16_t>(accesses.origin - shadow.start());
  const uint64_t* const offsets = accesses.offsets;
  waiting.places[0] = static_cast<uint16_t>(origin + offsets[0]);
  if (accesses.isRow) return;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    waiting.places[lane] = static_cast<uint16_t>(origin + static_cast<uint16_t>(offsets[lane]));
  }
}

void Races::checkQueued(uint32_t span) {
  LocalShadow& shadow = *localOf_[span];
  const uintptr_t start = shadow.start();
  for (auto [read, last] = shadow.takeQueued(); read != last;) {
    // Those of one SIMD group are tried together.
    const uint32_t simdgroup = Stamps::simdgroup(read->first);
    LocalShadow::Waiting* end = read;
    uint32_t low = UINT32_MAX;
    uint32_t high = 0;
    uint32_t sizes = 0;
    for (; end != last && Stamps::simdgroup(end->first) == simdgroup; ++end) {
      low = std::min(low, end->begin);
      high = std::max(high, end->end);
      sizes |= end->size;
    }
    if (fences_) fences_->plainAccess(simdgroup);
    shadow.refine(cellShiftFor(0, sizes));
    const bool hasRivals = shadow.use<kReads>({start + low, start + high}, simdgroup) != 0;
    for (; read != end; ++read) {
      if (!hasRivals && !shadow.isBacklogFull()) {
        (shadow.wait() = *read).first += now_;
        continue;
      }
      uint64_t offsets[kLanes];
      std::copy_n(read->places, kLanes, offsets);
      const Hull hull{start + read->begin, start + read->end};
      inThreadgroupMemory<kReads>(
          {tables_.sites[stamps_.site(read->first)], spans_[span], span, read->first + now_,
           read->lanes, start, offsets, hull, shadow.shift(), false},
          nullptr);
    }
  }
}

bool Races::hasQueuedReads() const {
  return std::any_of(locals_.begin(), locals_.end(),
                     [](const auto& its) { return its.hasQueued(); });
}

void Races::checkQueuedReads() {
  for (const uint32_t span : localSpans_) {
    if (localOf_[span]->hasQueued()) checkQueued(span);
  }
}

void Races::check(const Accesses& accesses) {
  if (!accesses.site.needsRaceCheck) return;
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

bool Races::write(const Accesses& accesses, const std::byte* values) {
  if (fences_) fences_->plainAccess(Stamps::simdgroup(accesses.first));
  if (localOf_[accesses.number]) inThreadgroupMemory<kWrites>(accesses, values);
  if (accesses.span.shadow) inDeviceMemory<kWrites>(accesses, values);
  return accesses.span.shadow != nullptr;
}

}  // namespace anymetal::sanitizer
