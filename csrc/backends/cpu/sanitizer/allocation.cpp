#include "backends/cpu/sanitizer/allocation.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/support/cgroup.h"
#include "core/support/system.h"

namespace anymetal::sanitizer {
namespace {

constexpr size_t kLeastMapped = size_t{128} << 10;
constexpr size_t kFirstChunk = size_t{16} << 10;
constexpr size_t kDoublings = 8;
constexpr uint64_t kLargestChunk = kFirstChunk << kDoublings;
constexpr uint64_t kReserve = uint64_t{16} << 20;  // for the rest of the process, and the error
// The kernel's arrays and the tables of lines also become real as they are touched, and faster.
constexpr uint64_t kShareOfSpare = 32;
constexpr uint64_t kLongestStep = uint64_t{32} << 20;  // other processes grow too

}  // namespace

Zeros::Zeros(size_t bytes) : bytes_(bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;
  void* data = bytes < kLeastMapped ? std::calloc(bytes, 1)
                                    : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  if (!data || data == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<std::byte*>(data);
#ifdef MADV_NOHUGEPAGE
  if (bytes >= kLeastMapped) madvise(data, bytes, MADV_NOHUGEPAGE);  // it may be touched sparsely
#endif
}

Zeros::~Zeros() {
  if (bytes_ < kLeastMapped) {
    std::free(data_);
  } else {
    munmap(data_, bytes_);
  }
}

void Budget::askSystem(size_t bytes) {
  const uint64_t spare = core::spareMemory().value_or(UINT64_MAX);
  // Each worker has a chunk that it has not filled yet.
  const uint64_t promised = std::min<uint64_t>(taken_, kLargestChunk * core::usableProcessors());
  const uint64_t needed = bytes + promised + kReserve;
  if (spare < needed) throw std::bad_alloc();
  granted_ = taken_ + std::min((spare - needed) / kShareOfSpare, kLongestStep);
}

void Arena::grow() {
  const size_t bytes = kFirstChunk << std::min(chunks_.size(), kDoublings);
  budget_.take(bytes);
  chunks_.push_back(std::make_unique<Zeros>(bytes));
  next_ = chunks_.back()->data();
  left_ = bytes;
#ifdef MADV_HUGEPAGE
  // It will be filled from end to end, and page faults would take longer than that.
  if (bytes == kLargestChunk) madvise(next_, bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace anymetal::sanitizer
