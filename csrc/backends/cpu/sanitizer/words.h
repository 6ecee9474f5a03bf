// Reads and writes integers at any address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace anymetal::sanitizer {

inline std::byte* bytesAt(uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <typename Word>
Word get(const std::byte* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

template <typename Word>
void put(std::byte* to, Word word) {
  std::memcpy(to, &word, sizeof word);
}

// For these sizes GCC makes memcpy and memset string instructions, which are slow to start.
using Chunk = uint64_t __attribute__((vector_size(16)));

template <size_t kBytes>
void copyChunks(std::byte* to, const std::byte* from) {
#pragma GCC unroll 16
  for (size_t at = 0; at < kBytes; at += sizeof(Chunk)) put(to + at, get<Chunk>(from + at));
}

// A call of memcpy would take longer than the commonest of these.
inline void copyFew(std::byte* to, const std::byte* from, size_t bytes) {
  switch (bytes) {
    case 8:
      return put(to, get<uint64_t>(from));
    case 16:
      return copyChunks<16>(to, from);
    case 32:
      return copyChunks<32>(to, from);
    default:
      std::memcpy(to, from, bytes);
  }
}

template <size_t kBytes>
void clearChunks(std::byte* to) {
#pragma GCC unroll 16
  for (size_t at = 0; at < kBytes; at += sizeof(Chunk)) put(to + at, Chunk{});
}

template <typename Visit>
auto withWordOf(uint32_t size, Visit visit) {
  switch (size) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

}  // namespace anymetal::sanitizer
