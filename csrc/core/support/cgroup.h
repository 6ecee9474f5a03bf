// A container's limit on processor time, which Linux keeps in control groups.
#pragma once

#include <optional>
#include <string>

namespace anymetal::core {

// How many processors the tightest quota of this process's groups pays for, rounded up. `root` goes
// before /proc and /sys.
std::optional<unsigned> processorQuota(const std::string& root = "");

}  // namespace anymetal::core
