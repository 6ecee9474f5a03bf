// The part of a worker that answers for all lanes at once, where they use one variable and nothing
// is outside it or undefined. Each function returns false if the lanes must be taken one by one.

#include <algorithm>

#include "backends/cpu/sanitizer/races/rows.h"
#include "backends/cpu/sanitizer/words.h"
#include "backends/cpu/sanitizer/worker.h"

namespace anymetal::sanitizer {
namespace {

// A loop of fixed length becomes vector code.
template <typename Visit>
void overLanes(uint32_t lanes, Visit visit) {
  if (lanes != kAllLanes) return forEachLane(lanes, visit);
#pragma GCC unroll 8
  for (uint32_t lane = 0; lane < kLanes; ++lane) visit(lane);
}

template <uint32_t kWidth>
bool liesInRows(const uint64_t* offsets, uint64_t stride) {
  const auto* const bytes = reinterpret_cast<const std::byte*>(offsets);
  Chunk wrong{};
#pragma GCC unroll 4
  for (uint32_t first = 0; first < kLanes; first += kWidth) {
    Chunk expected = offsets[first] + Chunk{0, stride};
#pragma GCC unroll 16
    for (size_t lane = first; lane < first + kWidth; lane += 2, expected += 2 * stride) {
      wrong |= get<Chunk>(bytes + lane * sizeof *offsets) ^ expected;
    }
  }
  return (wrong[0] | wrong[1]) == 0;
}

Rows rowsOf(const uint64_t* offsets, uint32_t size) {
  constexpr uint64_t kLongestStride = 128;
  const uint64_t stride = offsets[1] - offsets[0];
  if (stride < size || stride > kLongestStride) return {};
  const auto reaches = [&](uint32_t lane) { return offsets[lane] - offsets[0] == lane * stride; };
  const auto step = static_cast<uint32_t>(stride);
  if (reaches(31) && liesInRows<32>(offsets, stride)) return {32, step};
  if (reaches(15) && liesInRows<16>(offsets, stride)) return {16, step};
  if (reaches(7) && liesInRows<8>(offsets, stride)) return {8, step};
  return {};
}

// Of the addresses at which some lanes start.
struct Extremes {
  void add(uintptr_t address) {
    low = std::min(low, address);
    high = std::max(high, address);
    bits |= address;
  }

  bool fit(const Span& span, const Site& site) const {
    return span.holds(low - span.start, site.size) && span.holds(high - span.start, site.size) &&
           (bits & (site.align - 1)) == 0;
  }

  uintptr_t low = UINTPTR_MAX;
  uintptr_t high = 0;
  uintptr_t bits = 0;  // that any of them has
};

// Whether each lane's element lies after that of the lane before.
bool ascends(const Accesses& accesses) {
  const auto [width, stride] = accesses.rows;
  uintptr_t end = 0;
  bool isSo = true;
  const auto pass = [&](uint32_t lane, uint32_t length) {
    isSo &= accesses.address(lane) >= end;
    end = accesses.address(lane) + length;
  };
  if (width == 0) overLanes(accesses.lanes, [&](uint32_t lane) { pass(lane, accesses.site.size); });
  for (uint32_t lane = 0; width != 0 && lane < kLanes; lane += width) {
    pass(lane, (width - 1) * stride + accesses.site.size);
  }
  return isSo;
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
  // Inactive lanes count as part of their rows, which only the shadow of device memory has use for.
  const bool isFull = call.lanes == kAllLanes;
  const bool isSingle = (call.lanes & (call.lanes - 1)) == 0;
  Rows rows = isFull || (span.shadow && !isSingle) ? rowsOf(offsets, site.size) : Rows{};
  Extremes extremes;
  for (uint32_t lane = 0; rows.width != 0 && lane < kLanes; lane += rows.width) {
    if ((call.lanes & rows.lanesOf(lane)) == 0) continue;
    extremes.add(origin + offsets[lane]);
    extremes.add(origin + offsets[lane + rows.width - 1]);
    extremes.bits |= rows.stride;
  }
  if (rows.width == 0 || !extremes.fit(span, site)) {
    rows = {};
    extremes = {};
    overLanes(call.lanes, [&](uint32_t lane) { extremes.add(origin + offsets[lane]); });
    if (!extremes.fit(span, site)) return false;
  }
  const Accesses accesses{site,
                          span,
                          number,
                          shared_.stamps.withSite(call.first, site.alike),
                          call.lanes,
                          origin,
                          offsets,
                          {extremes.low, extremes.high + site.size},
                          cellShiftFor(extremes.bits, site.size),
                          isFull && rows.width == kLanes && rows.stride == site.size,
                          rows};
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

// The commonest store has code for each shape. Its rows must ascend, so that no lanes conflict.
template <uint32_t kWidth, unsigned kShift>
[[gnu::flatten]] uint32_t Worker::storeInRows(Worker& self, const Call& call) {
  constexpr uint32_t kSize = 1U << kShift;
  const Site& site = call.site;
  const Span& span = self.spans_[static_cast<size_t>(site.variable)];
  const uint64_t* const offsets = self.exchange_.offsets;
  const uint64_t last = offsets[kLanes - 1];
  uint64_t bits = kSize;
  for (uint32_t lane = 0; lane < kLanes; lane += kWidth) {
    if (offsets[lane] > last || (lane != 0 && offsets[lane] <= offsets[lane - 1])) return kAllLanes;
    bits |= span.start + offsets[lane];
  }
  if (last >= span.bytes || span.bytes - last < kSize || !span.shadow || span.readOnly ||
      (bits & ((kSize - 1) | (site.align - 1))) != 0) {
    return kAllLanes;
  }
  const Accesses accesses{site,
                          span,
                          static_cast<uint32_t>(site.variable),
                          self.shared_.stamps.withSite(call.first, site.alike),
                          kAllLanes,
                          span.start,
                          offsets,
                          {span.start + offsets[0], span.start + last + kSize},
                          kShift,
                          kWidth == kLanes,
                          {kWidth, kSize}};
  return self.races_.writeRows(accesses, self.exchange_.values);
}

const Worker::RowStore Worker::kRowStores[3][3] = {
    {storeInRows<8, 0>, storeInRows<8, 1>, storeInRows<8, 2>},
    {storeInRows<16, 0>, storeInRows<16, 1>, storeInRows<16, 2>},
    {storeInRows<32, 0>, storeInRows<32, 1>, storeInRows<32, 2>}};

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
    overLanes(isMade ? 0 : call.lanes, [&](uint32_t lane) {
      const uintptr_t address = origin + exchange.offsets[lane];
      put(bytesAt(address), get<Word>(exchange.values + lane * sizeof word));
      if (inBlock) put(bytesAt(address + distance), Word{0});
    });
    if (ascends(accesses)) return true;
    Word lost = 0;
    overLanes(call.lanes, [&](uint32_t lane) {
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
