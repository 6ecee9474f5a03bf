// The macros of version 0.1, where they differ from Apple's.
#pragma once

#define __METAL__ 1
#define __METAL_MACOS__ 1
#define __HAVE_BFLOAT__ 1
#define __HAVE_ATOMIC_FLOAT__ 1
#define __HAVE_ATOMIC_ULONG__ 1
#define __HAVE_ATOMIC_ULONG_MIN_MAX__ 1
#define __HAVE_FUNCTION_CONSTANTS__ 1
#define __HAVE_MAX_TOTAL_THREADS_PER_THREADGROUP__ 1
#define __HAVE_QUADGROUP__ 1
#define __HAVE_SIMDGROUP__ 1
#define __HAVE_SIMDGROUP_BALLOT__ 1
#define __HAVE_SIMDGROUP_MATRIX__ 1
#define __HAVE_SIMDGROUP_REDUCTION__ 1
#define __HAVE_SIMDGROUP_SHUFFLE_AND_FILL__ 1

#define METAL_INTERNAL inline
#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
