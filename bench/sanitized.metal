// Ways of using one array, for the memory that the sanitizer takes. Each adds 1 to every element,
// or sets it to 1. The number of elements is a power of 4.
#include <metal_stdlib>
using namespace metal;

kernel void update_words(device uint* data, uint i [[thread_position_in_grid]]) {
  data[i] += 1;
}

kernel void update_vectors(device uint4* data, uint i [[thread_position_in_grid]]) {
  data[i] += 1;
}

kernel void update_bytes(device uchar* data, uint i [[thread_position_in_grid]]) {
  data[i] += 1;
}

kernel void update_byte_chunks(device uchar* data, uint i [[thread_position_in_grid]]) {
  for (uint k = 0; k < 16; k++) data[16 * i + k] += 1;
}

kernel void update_byte_tiles(device uchar* data, uint2 pos [[thread_position_in_grid]],
                              uint2 size [[threads_per_grid]]) {
  data[pos.y * size.x + pos.x] += 1;
}

kernel void write_byte_columns(device uchar* data, uint2 pos [[thread_position_in_grid]],
                               uint2 size [[threads_per_grid]]) {
  data[pos.x * size.y + pos.y] = 1;
}

// Each element is written, read by two SIMD groups, and written again.
kernel void share_bytes(device uchar* data, uint i [[thread_position_in_grid]]) {
  data[i] = 1;
  threadgroup_barrier(mem_flags::mem_device);
  uchar product = data[i ^ 32] * data[i ^ 64];
  threadgroup_barrier(mem_flags::mem_device);
  data[i] = product;
}

// The rounds of multiplying and shifting are a permutation.
kernel void scatter_bytes(device uchar* data, uint i [[thread_position_in_grid]],
                          uint n [[threads_per_grid]]) {
  for (uint k = 0; k < 3; k++) {
    i = i * 2654435761u & (n - 1);
    i ^= i >> 11;
  }
  data[i] += 1;
}

kernel void add_atomically(device atomic_uint* data, uint i [[thread_position_in_grid]]) {
  atomic_fetch_add_explicit(&data[i], 1, memory_order_relaxed);
}

// Two threads anywhere in the grid meet at each element.
kernel void scatter_atomically(device atomic_uint* data, uint i [[thread_position_in_grid]],
                               uint n [[threads_per_grid]]) {
  for (uint k = 0; k < 3; k++) {
    i = i * 2654435761u & (n - 1);
    i ^= i >> 11;
  }
  atomic_fetch_add_explicit(&data[i / 2], i % 2, memory_order_relaxed);
}
