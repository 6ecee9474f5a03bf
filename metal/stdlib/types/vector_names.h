// float4, packed_half3 and the rest, in the global namespace and in namespace metal.
#pragma once

#define __METAL_NAME(name, ...)              \
  typedef __metal::vector<__VA_ARGS__> name; \
  namespace metal {                          \
  using ::name;                              \
  }
#define __METAL_NAMES(prefix, T, packed)      \
  __METAL_NAME(prefix##2, T, char[2], packed) \
  __METAL_NAME(prefix##3, T, char[3], packed) \
  __METAL_NAME(prefix##4, T, char[4], packed)
#define __METAL_EACH_SCALAR(F) \
  F(bool)                      \
  F(char) F(uchar) F(short) F(ushort) F(int) F(uint) F(long) F(ulong) F(half) F(bfloat) F(float)

#define __METAL_VECTOR_NAMES(T) __METAL_NAMES(T, T, false)
__METAL_EACH_SCALAR(__METAL_VECTOR_NAMES)
