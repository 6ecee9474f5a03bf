// Atomic addition in device memory for every element type, from Metal's 32-bit atomics alone.
#pragma once

#include <anymetal/types.h>

namespace anymetal {
namespace detail {

struct plus {
  template <typename T>
  T operator()(T a, T b) const {
    return a + b;
  }
};

// `T` is no wider than a word, and `Bits` is the unsigned integer of its size.
template <typename Bits, typename Combine, typename T>
inline void update_in_word(Combine combine, device T* address, T value) {
  // The address decides where the word starts: an array may begin in the middle of one.
  const uint byte = uint(reinterpret_cast<ulong>(address)) % 4;
  device uchar* start = reinterpret_cast<device uchar*>(address) - byte;
  device metal::atomic_uint* word = reinterpret_cast<device metal::atomic_uint*>(start);
  const uint shift = 8 * byte;
  const uint mask = uint(Bits(~0u)) << shift;

  uint seen = metal::atomic_load_explicit(word, metal::memory_order_relaxed);
  uint wanted;
  do {
    const T old = as_type<T>(Bits(seen >> shift));
    const T result = T(combine(compute_t<T>(old), compute_t<T>(value)));
    wanted = (seen & ~mask) | uint(as_type<Bits>(result)) << shift;
  } while (!metal::atomic_compare_exchange_weak_explicit(
      word, &seen, wanted, metal::memory_order_relaxed, metal::memory_order_relaxed));
}

inline uint fetch_add(device uint* address, uint value) {
  return metal::atomic_fetch_add_explicit(reinterpret_cast<device metal::atomic_uint*>(address),
                                          value, metal::memory_order_relaxed);
}

template <int Bytes>
struct width {};

template <typename T>
inline void add(device T* address, T value, width<1>) {
  update_in_word<uchar>(plus(), address, value);
}

template <typename T>
inline void add(device T* address, T value, width<2>) {
  update_in_word<ushort>(plus(), address, value);
}

template <typename T>
inline void add(device T* address, T value, width<4>) {
  fetch_add(reinterpret_cast<device uint*>(address), uint(value));
}

// Exactly one thread sees each wrap of the low word, and carries it to the high one.
template <typename T>
inline void add(device T* address, T value, width<8>) {
  device uint* words = reinterpret_cast<device uint*>(address);
  const uint low = uint(value);
  const uint carry = fetch_add(words, low) + low < low ? 1u : 0u;
  const uint high = uint(ulong(value) >> 32) + carry;
  if (high != 0) fetch_add(words + 1, high);
}

inline void add(device float* address, float value, width<4>) {
#if __METAL_VERSION__ >= 300
  metal::atomic_fetch_add_explicit(reinterpret_cast<device metal::atomic_float*>(address), value,
                                   metal::memory_order_relaxed);
#else
  update_in_word<uint>(plus(), address, value);
#endif
}

inline void add(device bool* address, bool value, width<1>) {
  if (!value) return;
  const uint byte = uint(reinterpret_cast<ulong>(address)) % 4;
  device uchar* start = reinterpret_cast<device uchar*>(address) - byte;
  metal::atomic_fetch_or_explicit(reinterpret_cast<device metal::atomic_uint*>(start),
                                  1u << (8 * byte), metal::memory_order_relaxed);
}

}  // namespace detail

// *address += value, with relaxed order. Integers wrap, and for bool it is a logical or. A 64-bit
// sum is right once all additions are done, but not while they run, so nothing is returned.
template <typename T, typename Value>
inline void atomic_add(device T* address, Value value) {
  detail::add(address, T(value), detail::width<sizeof(T)>());
}

}  // namespace anymetal
