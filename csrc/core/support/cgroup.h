// A container's limits on processor time and memory, which Linux keeps in control groups.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace anymetal::core {

// How many processors the tightest quota of this process's groups pays for, rounded up. `root` goes
// before /proc and /sys.
std::optional<unsigned> processorQuota(const std::string& root = "");

// How many more bytes the process can fill before the kernel would kill it, by what the system and
// each of its groups have left. Nothing on a system that does not say.
std::optional<uint64_t> spareMemory(const std::string& root = "");

}  // namespace anymetal::core
