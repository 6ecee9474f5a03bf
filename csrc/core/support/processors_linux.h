// The one count of processors on Linux, for the core and for the SDK's runtime, which does not link
// the core. The core's callers use usableProcessors().
#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/support/cgroup.h"

namespace anymetal::core {

// Those of the affinity mask, or a container's quota if that is less.
inline unsigned countProcessors() {
  std::array<cpu_set_t, 8> mask{};  // one cpu_set_t holds only 1,024 processors
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  const auto allowed = static_cast<unsigned>(std::max(CPU_COUNT_S(sizeof mask, mask.data()), 1));
  static const std::optional<unsigned> quota = processorQuota();
  return std::min(allowed, quota.value_or(allowed));
}

}  // namespace anymetal::core
