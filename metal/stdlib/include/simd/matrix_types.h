// The names that headers shared with host code use for matrices.
#pragma once

#define __METAL_SIMD_MATRIX(name)  \
  typedef metal::name simd_##name; \
  typedef metal::name matrix_##name;
#define __METAL_SIMD_MATRICES(T) \
  __METAL_SIMD_MATRIX(T##x2) __METAL_SIMD_MATRIX(T##x3) __METAL_SIMD_MATRIX(T##x4)

__METAL_SIMD_MATRICES(half2)
__METAL_SIMD_MATRICES(half3)
__METAL_SIMD_MATRICES(half4)
__METAL_SIMD_MATRICES(float2)
__METAL_SIMD_MATRICES(float3)
__METAL_SIMD_MATRICES(float4)
