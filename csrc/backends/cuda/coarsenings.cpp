#include "backends/cuda/coarsenings.h"

#include <algorithm>
#include <cstring>

#include "core/device/device.h"

namespace anymetal::cuda {
namespace {

using core::wire::Value;

uint32_t numberIn(int64_t least, int64_t most, const Value& value) {
  if (value.number() < least || value.number() > most) {
    throw core::wire::Malformed("a coarsening is wrong");
  }
  return static_cast<uint32_t>(value.number());
}

uint8_t countOf(const Value& value) { return static_cast<uint8_t>(numberIn(1, UINT8_MAX, value)); }

}  // namespace

Coarsening::Coarsening(const Value& offer)
    : shape_{countOf(offer["x"]), countOf(offer["y"])},
      leastWarps_(numberIn(0, UINT32_MAX, offer["least_warps"])),
      mostWarps_(numberIn(0, UINT32_MAX, offer["most_warps"])) {
  for (const Value& bits : offer["zero_bits"].items()) {
    zeroBits_.push_back({numberIn(0, sizeof(abi::Parameters) - 1, bits.items().at(0)),
                         numberIn(0, UINT32_MAX, bits.items().at(1))});
  }
}

bool Coarsening::suits(const abi::Parameters& parameters, uint32_t threads,
                       uint32_t multiprocessors) const {
  const auto [x, y, z] = parameters.groups;
  if (x % shape_[0] != 0 || y % shape_[1] != 0) return false;
  const double blocks = static_cast<double>(x) * y * z / (shape_[0] * shape_[1]);
  const double warps = blocks * threads / core::kSimdWidth / multiprocessors;
  if (warps < leastWarps_ || (isForFewWarps() && warps > mostWarps_)) return false;
  return std::none_of(zeroBits_.begin(), zeroBits_.end(), [&](const ZeroBits& bits) {
    uint32_t word = 0;
    std::memcpy(&word, reinterpret_cast<const std::byte*>(&parameters) + bits.offset,
                std::min(sizeof word, sizeof parameters - bits.offset));
    return (word & bits.mask) != 0;
  });
}

}  // namespace anymetal::cuda
