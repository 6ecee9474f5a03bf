// One thread's part of a task: a range of its pieces. The thread takes them from the front, and one
// that has run out takes from the back. So threads seldom touch the same cache line, and in
// dispatches of one shape each gets the same threadgroups, whose data its caches may still hold.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace anymetal::cpu {

struct Pieces {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t count() const { return end - begin; }
};

class Share {
 public:
  // While it is empty, or nobody else looks at it.
  void set(Pieces pieces) { left_.store(pack(pieces), kRelaxed); }

  // A quarter of what is left: long chunks stream memory well, and short ones even out the end.
  Pieces takeFront(uint32_t least) { return take(4, least, true); }
  Pieces takeBack(uint32_t least) { return take(2, least, false); }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  static uint64_t pack(Pieces pieces) { return uint64_t{pieces.end} << 32 | pieces.begin; }

  Pieces take(uint32_t parts, uint32_t least, bool fromFront) {
    uint64_t seen = left_.load(kRelaxed);
    while (true) {
      const Pieces all{static_cast<uint32_t>(seen), static_cast<uint32_t>(seen >> 32)};
      const uint32_t count = std::min(all.count(), std::max(least, all.count() / parts));
      if (count == 0) return {};
      const uint32_t cut = fromFront ? all.begin + count : all.end - count;
      const Pieces front{all.begin, cut};
      const Pieces back{cut, all.end};
      if (left_.compare_exchange_weak(seen, pack(fromFront ? back : front), kRelaxed)) {
        return fromFront ? front : back;
      }
    }
  }

  std::atomic<uint64_t> left_{0};
};

}  // namespace anymetal::cpu
