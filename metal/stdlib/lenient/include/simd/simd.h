// The names that headers shared with host code use for vectors and matrices.
#pragma once

namespace simd {
using namespace metal;
}

#define __METAL_SIMD_VECTOR(name) \
  typedef name simd_##name;       \
  typedef name vector_##name;     \
  typedef packed_##name simd_packed_##name;
#define __METAL_SIMD_VECTORS(T) \
  __METAL_SIMD_VECTOR(T##2)     \
  __METAL_SIMD_VECTOR(T##3) __METAL_SIMD_VECTOR(T##4) typedef T simd_##T##1;

__METAL_SIMD_VECTORS(char)
__METAL_SIMD_VECTORS(uchar)
__METAL_SIMD_VECTORS(short)
__METAL_SIMD_VECTORS(ushort)
__METAL_SIMD_VECTORS(int)
__METAL_SIMD_VECTORS(uint)
__METAL_SIMD_VECTORS(long)
__METAL_SIMD_VECTORS(ulong)
__METAL_SIMD_VECTORS(half)
__METAL_SIMD_VECTORS(float)

#include "../../../include/simd/matrix_types.h"
