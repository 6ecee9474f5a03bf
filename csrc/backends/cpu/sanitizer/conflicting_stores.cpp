// The part of a worker that finds lanes which store different values to the same bytes at once.
// One of them wins, and Metal does not say which.

#include <algorithm>

#include "backends/cpu/sanitizer/words.h"
#include "backends/cpu/sanitizer/worker.h"

namespace anymetal::sanitizer {

// After the stores. In threadgroup memory the bits in dispute are only made undefined, since
// kernels send what they do not need to a spare word there.
void Worker::findConflictingStores(const Call& call, const Targets& targets) {
  const uint32_t size = call.site.size;
  const auto definedBits = [&](size_t at) {
    return call.site.links.empty() ? std::byte{0xFF} : ~exchange_.undefined[at];
  };
  const auto conflicts = [&](uint32_t lane, uint32_t later) {
    const Target& target = targets[lane];
    bool isFound = false;
    for (uint32_t byte = 0; byte < size; ++byte) {
      const uintptr_t address = target.address + byte;
      if (address - targets[later].address >= size) continue;
      const size_t mine = size_t{lane} * size + byte;
      const size_t theirs = size_t{later} * size + (address - targets[later].address);
      const std::byte bits = (exchange_.values[mine] ^ exchange_.values[theirs]) &
                             definedBits(mine) & definedBits(theirs);
      if (bits == std::byte{0}) continue;
      if (target.span->space == Space::kThreadgroup) {
        *undefined_.bitsAt(placeInBlock(address)) |= bits;
      } else if (target.span->isPadding(address - target.span->start)) {
        continue;
      }
      isFound = true;
    }
    return isFound;
  };
  // From the top, so that the lowest lane is the last to be blamed.
  for (uint32_t lane = kLanes; lane-- > 0;) {
    const Target& target = targets[lane];
    if (!target.span || target.span->space == Space::kPrivate) continue;
    const std::byte* value = exchange_.values + size_t{lane} * size;
    if (std::equal(value, value + size, bytesAt(target.address))) continue;
    uint32_t later = kLanes - 1;
    while (later > lane && !(targets[later].span && conflicts(lane, later))) --later;
    if (later == lane) continue;  // another threadgroup has written there since
    const Incident incident{Kind::kConflictingStores, call.first + lane, call.first + later,
                            target.number,
                            static_cast<int64_t>(target.address - target.span->start)};
    if (target.span->space == Space::kThreadgroup) {
      undefined_.blame(placeInBlock(target.address), size, incident);
    } else {
      incidents_.add(incident);
    }
  }
}

}  // namespace anymetal::sanitizer
