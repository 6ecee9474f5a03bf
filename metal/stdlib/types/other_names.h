// Second names, names that Metal reserves, and names that the language version does not have yet.
#pragma once

namespace simd = metal;

#if __METAL_SINCE(310)
using metal::nullptr_t;
#endif

// The front end writes one of these after the prelude for each such name that the shader has.
#define __METAL_SECOND_NAME(name, first) typedef first name;
#define __METAL_RESERVED_NAME(name)            \
  typedef struct __metal_reserved_##name name; \
  namespace metal {                            \
  using ::name;                                \
  }

// clang needs initializer_list in namespace std, which Metal does not have.
#if __uses_std && __uses_initializer_list
#define std __metal_renamed_std
#endif

// The library itself needs these types at every version, so it is the shader's words that change.
// It may then declare a bfloat of its own, as shaders for Metal 3.0 do.
#if !__METAL_SINCE(310)
#define bfloat __metal_renamed_bfloat
#define bfloat2 __metal_renamed_bfloat2
#define bfloat3 __metal_renamed_bfloat3
#define bfloat4 __metal_renamed_bfloat4
#define packed_bfloat2 __metal_renamed_packed_bfloat2
#define packed_bfloat3 __metal_renamed_packed_bfloat3
#define packed_bfloat4 __metal_renamed_packed_bfloat4
#define nullptr_t __metal_renamed_nullptr_t
#endif
