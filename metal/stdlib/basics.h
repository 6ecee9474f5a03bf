// The part of the standard library that is the same for all shaders. clang reads it while it waits
// for one, so nothing here may test `__uses_NAME` or make a vector. prelude.h has the rules.
#pragma once
#pragma clang system_header

#define device __attribute__((address_space(1)))
#define threadgroup __attribute__((address_space(3)))
// NVPTX's number for read-only memory. The front end renumbers it to AIR's 2.
#define constant const __attribute__((address_space(4)))
#define thread

#ifdef __METAL_LENIENT__
#define __METAL_STRICT 0
#define __METAL_IF_STRICT(...)
#define __METAL_IF_LENIENT(...) __VA_ARGS__
#define __METAL_EXACTLY(...) __VA_ARGS__
#else
#define __METAL_STRICT 1
#define __METAL_IF_STRICT(...) __VA_ARGS__
#define __METAL_IF_LENIENT(...)
// A parameter's type, where the argument must not be converted or lie in another address space.
#define __METAL_EXACTLY(...) __metal::exactly<__VA_ARGS__> auto
#endif
// For what version 0.1 had. Anything newer needs `__METAL_STRICT` too.
#define __METAL_SINCE(version) (!__METAL_STRICT || __METAL_VERSION__ >= version)

#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))

// Each header builds on those before it.
// clang-format off
#include "macros.h"
#include "types/scalar.h"
#include "types/traits.h"
#include "types/vector.h"
#include "types/vector_names.h"
#include "types/array.h"
#include "types/markers.h"
#include "functions/overloads.h"
// clang-format on

#pragma clang attribute pop
