// Where the sanitizer's own memory comes from. All of this throws std::bad_alloc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace anymetal::sanitizer {

// Zeros that take no memory until they are touched.
class Zeros {
 public:
  explicit Zeros(size_t bytes);
  Zeros(const Zeros&) = delete;
  Zeros& operator=(const Zeros&) = delete;
  ~Zeros();

  std::byte* data() const { return data_; }

 private:
  size_t bytes_;
  std::byte* data_;
};

// Linux grants memory that it does not have, and kills the process that then touches it. So a
// dispatch asks, as it grows, how much the system and its container have left.
class Budget {
 public:
  // Of memory that is about to be touched. Any thread may call it.
  void take(size_t bytes) {
    const uint64_t total = taken_ += bytes;
    if (total > granted_) askSystem(bytes);
  }

  uint64_t taken() const { return taken_; }

 private:
  void askSystem(size_t bytes);

  std::atomic<uint64_t> taken_{0};
  std::atomic<uint64_t> granted_{uint64_t{4} << 20};
};

// Gives one worker small blocks, which last as long as it does.
class Arena {
 public:
  explicit Arena(Budget& budget) : budget_(budget) {}

  // Of zeros. `bytes` is a multiple of 8.
  void* take(size_t bytes) {
    if (bytes > left_) grow();
    left_ -= bytes;
    next_ += bytes;
    return next_ - bytes;
  }

  // Of `1 << sizeBits` bytes with any contents. It may be given back to any arena of the dispatch.
  void* borrow(unsigned sizeBits) {
    Free* block = free_[sizeBits];
    if (!block) return take(size_t{1} << sizeBits);
    free_[sizeBits] = block->next;
    return block;
  }
  void giveBack(void* block, unsigned sizeBits) {
    free_[sizeBits] = new (block) Free{free_[sizeBits]};
  }

 private:
  struct Free {
    Free* next;
  };

  void grow();

  Budget& budget_;
  std::vector<std::unique_ptr<Zeros>> chunks_;
  std::byte* next_ = nullptr;
  size_t left_ = 0;
  std::array<Free*, 12> free_{};
};

}  // namespace anymetal::sanitizer
