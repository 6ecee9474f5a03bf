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

}  // namespace

Coarsenings::Coarsenings(const Value& answer) {
  const auto count = [](const Value& value) {
    return static_cast<uint8_t>(numberIn(1, UINT8_MAX, value));
  };
  for (const Value& offer : answer["coarsenings"].items()) {
    if (offers_.size() == kMost) break;
    offers_.push_back(
        {{count(offer["x"]), count(offer["y"])}, numberIn(0, UINT32_MAX, offer["least_warps"])});
  }
  for (const Value& bits : answer["zero_bits"].items()) {
    zeroBits_.push_back({numberIn(0, sizeof(abi::Parameters) - 1, bits.items().at(0)),
                         numberIn(0, UINT32_MAX, bits.items().at(1))});
  }
}

std::optional<size_t> Coarsenings::choose(const abi::Parameters& parameters, uint32_t threads,
                                          uint32_t multiprocessors) const {
  if (offers_.empty()) return std::nullopt;
  for (const auto& [offset, mask] : zeroBits_) {
    uint32_t word = 0;
    std::memcpy(&word, reinterpret_cast<const std::byte*>(&parameters) + offset,
                std::min(sizeof word, sizeof parameters - offset));
    if (word & mask) return std::nullopt;
  }
  const auto [x, y, z] = parameters.groups;
  const double usual =
      static_cast<double>(x) * y * z * threads / core::kSimdWidth / multiprocessors;
  for (size_t number = 0; number < offers_.size(); ++number) {
    const auto& [shape, least] = offers_[number];
    const double warps = usual / (shape[0] * shape[1]);
    if (x % shape[0] == 0 && y % shape[1] == 0 && least <= warps) return number;
  }
  return std::nullopt;
}

}  // namespace anymetal::cuda
