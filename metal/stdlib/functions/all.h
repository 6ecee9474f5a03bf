// The standard library's functions, one file for each family.
#pragma once

// Apple's __metal_* intrinsics, in intrinsics.h, are written with the public functions.
#if __uses___metal_
#define __METAL_IF_USED(name, macro) macro
#else
// `__METAL_IF_USED(f, M)(...)` is `M(...)` if __uses_f is 1, and nothing if it is undefined: only
// `1` pastes into a macro whose comma moves `macro` to second place.
#define __METAL_IF_USED(name, macro) __METAL_IF(__uses_##name, macro)
#endif
#define __METAL_IF(flag, macro) __METAL_IF_PASTED(flag, macro)
#define __METAL_IF_PASTED(flag, macro) __METAL_SECOND(__METAL_COMMA_##flag macro, __METAL_NOTHING)
#define __METAL_COMMA_1 ,
#define __METAL_SECOND(...) __METAL_SECOND_OF(__VA_ARGS__)
#define __METAL_SECOND_OF(first, second, ...) second
#define __METAL_NOTHING(...)

// clang-format off
#include "math.h"
#include "common.h"
#include "integer.h"
#include "relational.h"
#include "geometric.h"
#include "matrix.h"
#include "curves.h"
#include "pack.h"
#include "synchronisation.h"
#include "atomic.h"
#include "simdgroup.h"
#include "simdgroup_matrix.h"
#include "intrinsics.h"
// clang-format on
