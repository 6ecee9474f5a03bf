// The part of a worker that answers for all lanes at once, where they use one variable and nothing
// is outside it or undefined. Each function returns false if the lanes must be taken one by one.

#include <algorithm>

#include "backends/cpu/sanitizer/words.h"
#include "backends/cpu/sanitizer/worker.h"

namespace anymetal::sanitizer {
namespace {

constexpr uint32_t kAllLanes = ~0U;

// A loop of fixed length becomes vector code.
template <typename Visit>
void overLanes(uint32_t lanes, Visit visit) {
  if (lanes != kAllLanes) return forEachLane(lanes, visit);
#pragma GCC unroll 8
  for (uint32_t lane = 0; lane < kLanes; ++lane) visit(lane);
}

bool isRow(const uint64_t* offsets, uint32_t lanes, uint64_t size) {
  uint64_t expected = offsets[0];
  if (lanes != kAllLanes || offsets[kLanes - 1] != expected + (kLanes - 1) * size) return false;
  uint64_t wrong = 0;
#pragma GCC unroll 16
  for (uint32_t lane = 0; lane < kLanes; ++lane, expected += size)
    wrong |= offsets[lane] ^ expected;
  return wrong == 0;
}

// Of the memory that lies `distance` beyond what the lanes access.
template <typename Word>
bool anyBitSet(const Accesses& accesses, uintptr_t distance) {
  if (accesses.isRow) {
    const std::byte* row = bytesAt(accesses.hull.begin + distance);
    uint64_t bits = 0;
    for (size_t at = 0; at < kLanes * sizeof(Word); at += sizeof bits) {
      bits |= get<uint64_t>(row + at);
    }
    return bits != 0;
  }
  Word bits = 0;
  overLanes(accesses.lanes,
            [&](uint32_t lane) { bits |= get<Word>(bytesAt(accesses.address(lane) + distance)); });
  return bits != 0;
}

}  // namespace

// The span that all lanes mean. Of an address, that is only a guess from the first lane.
inline int32_t Worker::commonVariable(const Call& call) const {
  const int32_t variable = call.site.variable;
  if (variable != kVaries) return variable;
  const int32_t first = exchange_.variables[__builtin_ctz(call.lanes)];
  bool differs = false;
  overLanes(call.lanes, [&](uint32_t lane) { differs |= exchange_.variables[lane] != first; });
  return differs ? kVaries : first;
}

// Calls `answer` with them, if all are inside one span and aligned.
template <typename Answer>
bool Worker::withAccesses(const Call& call, Answer answer) {
  const Site& site = call.site;
  const uint64_t* const offsets = exchange_.offsets;
  const int32_t variable = commonVariable(call);
  if (variable == kVaries) return false;
  const uint64_t firstOffset = offsets[__builtin_ctz(call.lanes)];
  const uint32_t number = variable == kByAddress ? nearestSpan(firstOffset, site.size)
                                                 : static_cast<uint32_t>(variable);
  const Span& span = spans_[number];
  if (span.start == 0 || (span.readOnly && site.writes())) return false;
  const uintptr_t origin = variable == kByAddress ? 0 : span.start;
  uintptr_t low = origin + firstOffset;
  uintptr_t high = low;
  uintptr_t bits = low;
  const bool inRow = isRow(offsets, call.lanes, site.size);
  if (inRow) {
    high += uintptr_t{kLanes - 1} * site.size;
    bits |= site.size;
  } else {
    overLanes(call.lanes, [&](uint32_t lane) {
      const uintptr_t address = origin + offsets[lane];
      low = std::min(low, address);
      high = std::max(high, address);
      bits |= address;
    });
  }
  if (!span.holds(low - span.start, site.size) || !span.holds(high - span.start, site.size) ||
      (bits & (site.align - 1)) != 0) {
    return false;
  }
  const Accesses accesses{site,
                          span,
                          number,
                          shared_.stamps.withSite(call.first, site.alike),
                          call.lanes,
                          origin,
                          offsets,
                          {low, high + site.size},
                          cellShiftFor(bits, site.size),
                          inRow};
  return withWordOf(site.size, [&](auto word) { return answer(accesses, word); });
}

// From a buffer that the dispatch never writes.
[[gnu::flatten]] bool Worker::loadUnwritten(const Call& call) {
  const Site& site = call.site;
  const DirectLoads& buffer = direct_[static_cast<size_t>(site.variable)];
  if (buffer.undefined || buffer.limit <= site.size) return false;
  return withWordOf(site.size, [&](auto word) {
    const uint64_t* const offsets = exchange_.offsets;
    std::byte* const values = exchange_.values;
    const uintptr_t start = buffer.start;
    const uint64_t last = buffer.limit - 1 - buffer.before - sizeof word;
    uint64_t bits = start;
    // What lies before the start is rare, and left to the general case.
    const auto load = [&](uint32_t lane) {
      if (offsets[lane] > last) return false;
      bits |= offsets[lane];
      put(values + lane * sizeof word, get<decltype(word)>(bytesAt(start + offsets[lane])));
      return true;
    };
    if (static_cast<int64_t>(last) < 0) return false;
    if (call.lanes == kAllLanes) {
#pragma GCC unroll 32
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        if (!load(lane)) return false;
      }
    } else {
      for (uint32_t left = call.lanes; left != 0; left &= left - 1) {
        if (!load(static_cast<uint32_t>(__builtin_ctz(left)))) return false;
      }
    }
    return (bits & (site.align - 1)) == 0;
  });
}

[[gnu::flatten]] bool Worker::loadAtOnce(const Call& call) {
  return withAccesses(call, [this](const Accesses& accesses, auto word) {
    using Word = decltype(word);
    const bool inBlock = accesses.span.space == Space::kThreadgroup;
    if (inBlock && anyBitSet<Word>(accesses, distanceToUndefined())) return false;
    if (inBlock || accesses.span.shadow) races_.check(accesses);
    std::byte* const values = exchange_.values;
    clearChunks<kLanes * sizeof word>(exchange_.undefined);
    if (accesses.isRow) {
      copyChunks<kLanes * sizeof word>(values, bytesAt(accesses.hull.begin));
      return true;
    }
    overLanes(accesses.lanes, [values, origin = accesses.origin, this](uint32_t lane) {
      put(values + lane * sizeof(Word), get<Word>(bytesAt(origin + exchange_.offsets[lane])));
    });
    return true;
  });
}

[[gnu::flatten]] bool Worker::storeAtOnce(const Call& call) {
  return withAccesses(call, [&](const Accesses& accesses, auto word) {
    using Word = decltype(word);
    const Exchange& exchange = exchange_;
    const auto isUndefinedIn = [&exchange](uint32_t lanes) {
      Word bits = 0;
      overLanes(lanes,
                [&](uint32_t lane) { bits |= get<Word>(exchange.undefined + lane * sizeof word); });
      return bits != 0;
    };
    // All lanes are quicker to test than some.
    if (!call.site.links.empty() && isUndefinedIn(kAllLanes) && isUndefinedIn(call.lanes))
      return false;
    const bool isMade = races_.write(accesses, exchange.values);
    const bool inBlock = accesses.span.space == Space::kThreadgroup;
    const uintptr_t distance = distanceToUndefined();
    if (accesses.isRow) {
      if (!isMade) copyChunks<kLanes * sizeof word>(bytesAt(accesses.hull.begin), exchange.values);
      if (inBlock) clearChunks<kLanes * sizeof word>(bytesAt(accesses.hull.begin + distance));
      return true;
    }
    const uintptr_t origin = accesses.origin;
    uintptr_t end = 0;
    bool ascends = true;
    overLanes(call.lanes, [&](uint32_t lane) {
      const uintptr_t address = origin + exchange.offsets[lane];
      if (!isMade) put(bytesAt(address), get<Word>(exchange.values + lane * sizeof word));
      if (inBlock) put(bytesAt(address + distance), Word{0});
      ascends &= address >= end;
      end = address + sizeof word;
    });
    Word lost = 0;
    overLanes(ascends ? 0 : call.lanes, [&](uint32_t lane) {
      lost |= get<Word>(bytesAt(origin + exchange.offsets[lane])) ^
              get<Word>(exchange.values + lane * sizeof word);
    });
    if (lost == 0) return true;
    Targets targets{};
    forEachLane(call.lanes, [&](uint32_t lane) {
      targets[lane] = {&accesses.span, accesses.number, accesses.address(lane)};
    });
    findConflictingStores(call, targets);
    return true;
  });
}

[[gnu::flatten]] bool Worker::atomicAtOnce(const Call& call) {
  return withAccesses(call, [&](const Accesses& accesses, auto word) {
    const Site& site = call.site;
    if (accesses.span.space == Space::kThreadgroup) {
      const bool isPlain = site.event == Event::kAtomicUpdate && !undefined_.hasEarlyStores();
      if (!isPlain || anyBitSet<decltype(word)>(accesses, distanceToUndefined())) return false;
    }
    races_.check(accesses);
    if (site.event == Event::kAtomicLoad) clearChunks<kLanes * sizeof word>(exchange_.undefined);
    const uintptr_t origin =
        isAlwaysInBlock(site) ? placeInBlock(accesses.origin) : accesses.origin;
    Exchange& exchange = exchange_;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      put(exchange.values + lane * sizeof(uint64_t), origin + exchange.offsets[lane]);
    }
    return true;
  });
}

}  // namespace anymetal::sanitizer
