// The one device of this process: what runs its kernels, and what it claims to be.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anymetal::core {
class Device;
}

namespace anymetal::sdk {

struct Machine {
  core::Device* engine = nullptr;
  std::string engineName;
  bool isHost = true;  // its memory is the host's
  bool isSanitized = false;
  bool hasUnifiedMemory = true;
  uint64_t memoryBytes = 0;
  std::string name;
  std::vector<int64_t> families;  // each an MTLGPUFamily
  int appleFamily = 0;            // the highest: 7 for Apple7, and 0 if it claims none

  bool supports(int64_t family) const;
};

// Reads the environment, the first time. Null if that names nothing that can be had here, which it
// then says.
const Machine* findMachine();

// For whatever a device has made.
inline const Machine& machine() { return *findMachine(); }

}  // namespace anymetal::sdk
