// The whole standard library. The front end puts it before every shader, after preprocessing and
// rewriting the shader, so the files in include/ (<metal_stdlib> and the rest) can be empty.
//
// These headers never pass through the rewriter. They are plain C++23 as clang reads it for nvptx:
//
// - `device`, `constant` and `threadgroup` are macros for address spaces, and `constant` implies
//   const. `thread` is the generic space, to which a pointer or reference of any space converts.
// - `half` is _Float16 (`1.0f16`) and `bfloat` is __bf16. They convert only by way of float.
// - Write `1.0f`: in a template, an unsuffixed literal is a double.
// - Member functions take no address-space qualifier; `this Self& self` keeps the object's space.
// - Vectors have x, y, z, w and [], and other swizzles only if the shader names them.
// - `__uses_NAME` is 1 if the shader has the identifier NAME, and `__uses_PREFIX_` if it has one
//   whose first word is PREFIX (`__uses_simd_`). Parsing time is part of every first compile, so
//   heavy sections sit behind `#if` on these.
// - `__METAL_FAST_MATH__` is 1 when unqualified maths means fast::, else 0.
// - `__METAL_LENIENT__` is defined for source that version 0.1 stored in a file. It gets that
//   version's library, which had looser overloads, other names, and no language versions.
// - Internal names live in namespace __metal or start with two underscores, macros too.
// - Functions here carry no debug information, so inlined code takes the line of the shader's call.
#pragma once
#pragma clang system_header

#include "basics.h"

#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))

// Each header builds on those before it.
// clang-format off
#include "types/rare_traits.h"
#include "types/vector_parts.h"
#include "types/matrix.h"
#include "types/limits.h"
#include "types/uniform.h"
#include "types/logging.h"
#include "functions/all.h"
#if __METAL_STRICT
#include "types/array_ref.h"
#include "types/utility.h"
#include "types/host_structs.h"
#include "types/lacking.h"
#include "types/pixel.h"
#include "types/packed_numeric.h"
#include "textures/all.h"
#include "types/other_names.h"
#include "tensors/all.h"
#else
#include "lenient/names.h"
#endif
// clang-format on

#pragma clang attribute pop
