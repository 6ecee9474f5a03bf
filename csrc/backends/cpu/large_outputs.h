// Chooses the buffers that a kernel had better write past the caches.
#pragma once

#include <cstdint>

#include "core/device/device.h"

namespace anymetal::cpu {

// A bit for each buffer index, as abi::Dispatch has it: those that would hardly stay in the last
// level of cache, and that no other argument overlaps.
uint32_t largeOutputs(const core::Kernel& kernel, const core::Facts& facts,
                      const core::Bindings& bindings, uint64_t threads);

}  // namespace anymetal::cpu
