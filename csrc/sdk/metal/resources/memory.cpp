#include "sdk/metal/resources/memory.h"

#include <anymetal/error.h>

#include <cinttypes>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>

#include "core/device/device.h"
#include "core/support/system.h"
#include "sdk/metal/support/machine.h"
#include "sdk/metal/support/reports.h"

namespace anymetal::sdk {
namespace {

constexpr uint64_t kLargeBytes = uint64_t{64} << 20;

std::atomic<uint64_t> inUse{0};

// As a model's weights usually are.
bool isReadOnlyFile(const core::Allocation& memory) {
  const std::string maps = core::readFile("/proc/self/maps").value_or("");
  uint64_t next = memory.address;
  for (size_t at = 0; at < maps.size();) {
    const size_t lineEnd = std::min(maps.find('\n', at), maps.size());
    const std::string line = maps.substr(at, lineEnd - at);
    at = lineEnd + 1;
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t inode = 0;
    char rights[5] = {};
    constexpr const char* kFields = "%" SCNx64 "-%" SCNx64 " %4s %*s %*s %" SCNu64;
    if (std::sscanf(line.c_str(), kFields, &begin, &end, rights, &inode) != 4) return false;
    if (end <= next) continue;
    // Shared memory has an inode too, and another mapping of it is there to be written.
    const bool isFile = inode != 0 && line.find(" /memfd:") == std::string::npos &&
                        line.find(" /dev/") == std::string::npos &&
                        line.find(" /SYSV") == std::string::npos;
    if (begin > next || rights[0] != 'r' || rights[1] == 'w' || !isFile) return false;
    next = end;
    if (next >= memory.address + memory.bytes) return true;
  }
  return false;
}

core::Allocation upload(const core::Allocation& memory) {
  core::Device& engine = *machine().engine;
  core::Allocation copy = engine.allocate(memory.bytes, core::Storage::kPrivate);
  const std::unique_ptr<core::Queue> queue = engine.makeQueue();
  queue->copy(core::BufferView::of(memory), core::BufferView::of(copy));
  queue->signal()->wait();  // finish() would also throw for kernels that are no concern of ours
  return copy;
}

}  // namespace

Memory::Memory(uint64_t bytes, core::Storage storage)
    : plain_(machine().engine->allocate(bytes, storage)),
      owner_(std::move(plain_.owner)),
      isPlaced_(true) {
  placed_ = plain_;
  inUse += bytes;
}

Memory::Memory(void* host, uint64_t bytes, std::shared_ptr<void> owner)
    : plain_(core::Allocation::ofHost(host, bytes)),
      placed_(plain_),
      owner_(std::move(owner)),
      isPlaced_(machine().isHost && !machine().isSanitized) {
  inUse += bytes;
}

Memory::~Memory() { inUse -= plain_.bytes; }

uint64_t Memory::bytesInUse() { return inUse; }

// What the GPU cannot address stays the host's, and is then copied for each dispatch.
void Memory::place() {
  const std::scoped_lock lock(placing_);
  if (isPlaced_) return;
  isReadOnly_ = isReadOnlyFile(plain_);
  if (machine().isHost) return isPlaced_.store(true, std::memory_order_release);
  placed_ = isReadOnly_ ? upload(plain_)
                        : machine().engine->share(plain_.host, plain_.bytes).value_or(plain_);
  placedOwner_ = std::move(placed_.owner);
  if (placed_.storage == core::Storage::kHost && plain_.bytes >= kLargeBytes) {
    printOnce(
        "a large buffer with no copy is copied to the GPU for each dispatch, as the driver cannot "
        "pin its memory. If it maps a file in /dev/shm, move that file elsewhere");
  }
  isPlaced_.store(true, std::memory_order_release);
}

}  // namespace anymetal::sdk
