#include "backends/cpu/large_outputs.h"

#include <algorithm>
#include <sstream>

#include "core/support/system.h"

namespace anymetal::cpu {
namespace {

constexpr uint64_t kLeastBytes = uint64_t{24} << 20;
// A dispatch of fewer threads is likely to write only a part of the buffer.
constexpr uint64_t kMostBytesPerThread = 16;

// Linux gives the part of the cache that one core can use. The C library may add up all parts.
uint64_t cacheBytes() {
  uint64_t kilobytes = 0;
  std::istringstream(
      core::readFile("/sys/devices/system/cpu/cpu0/cache/index3/size").value_or("")) >>
      kilobytes;
  return kilobytes << 10;
}

}  // namespace

uint32_t largeOutputs(const core::Kernel& kernel, const core::Facts& facts,
                      const core::Bindings& bindings, uint64_t threads) {
  if (threads < kLeastBytes / kMostBytesPerThread) return 0;
  static const uint64_t least = std::max(kLeastBytes, cacheBytes() / 4 * 3);
  uint32_t large = 0;
  core::forEachResource(
      kernel, bindings, [&](const core::Binding& out, size_t position, size_t entry) {
        const core::Parameter& parameter = kernel.parameters[position];
        if (entry != 0 || !parameter.isBuffer() || !facts.written[position]) return;
        if (out.view.bytes - out.offset < least || threads < least / kMostBytesPerThread) return;
        bool isApart = true;
        core::forEachResource(kernel, bindings, [&](const core::Binding& other, size_t, size_t) {
          isApart = isApart && (&other == &out || !core::overlap(out.view, other.view));
        });
        if (isApart) large |= 1U << parameter.index;
      });
  return large;
}

}  // namespace anymetal::cpu
