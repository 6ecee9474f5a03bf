// The standard library's macros: all of it that a shader's preprocessing can see. Each expansion
// must be valid both before and after rewriting.
#pragma once

#define __AIR64__ 1
#define __ANYMETAL__ 1

#ifdef __METAL_LENIENT__
#include "lenient/macros.h"
#else
#include "features.h"

#define METAL_ALIGN(bytes) __attribute__((aligned(bytes)))
#define METAL_CONST __attribute__((const))
#define METAL_DEPRECATED(...) __attribute__((deprecated(__VA_ARGS__)))
#define METAL_ENABLE_IF(condition, message) __attribute__((enable_if(condition, message)))
#define METAL_INTERNAL
#define METAL_NOTHROW __attribute__((nothrow))
#define METAL_PURE __attribute__((pure))
#define METAL_UNAVAILABLE(message) __attribute__((unavailable(message)))
#endif

#define METAL_FUNC inline __attribute__((__always_inline__))
// NDEBUG is looked up at each use, since a shader can define it only after this file is read.
#define assert(...) __METAL_ASSERT(__METAL_PASTE(__METAL_NO_, NDEBUG), #__VA_ARGS__, __VA_ARGS__)
#define __METAL_ASSERT(probe, text, ...) \
  __METAL_TAKE_SECOND(probe, __METAL_ASSERT_OFF, )(text, __VA_ARGS__)
#define __METAL_NO_NDEBUG , __METAL_ASSERT_ON
#define __METAL_ASSERT_OFF(...) ((void)0)
#define __METAL_ASSERT_ON(text, ...)        \
  (static_cast<bool>(__VA_ARGS__) ? (void)0 \
                                  : ::__metal::__assertion_failed(text, __FILE__, __LINE__))
#define __METAL_PASTE(first, second) __METAL_PASTE_EXPANDED(first, second)
#define __METAL_PASTE_EXPANDED(first, second) first##second
#define __METAL_TAKE_SECOND(first, second, ...) second
#define is_function_constant_defined(name) (::__metal::__is_defined(&(name)))

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define CHAR_MAX 127
#define CHAR_MIN (-128)
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 9223372036854775807l
#define LONG_MIN (-9223372036854775807l - 1)
#define ULONG_MAX 18446744073709551615ul

#define INFINITY __builtin_inff()
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MIN

#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_10_EXP 38
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MIN_EXP (-125)
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define FLT_DECIMAL_DIG 9
#define FLT_RADIX 2
#define MAXFLOAT FLT_MAX
#define HUGE_VALF INFINITY
#define M_E_F 2.718281828459045f
#define M_LOG2E_F 1.4426950408889634f
#define M_LOG10E_F 0.4342944819032518f
#define M_LN2_F 0.6931471805599453f
#define M_LN10_F 2.302585092994046f
#define M_PI_F 3.141592653589793f
#define M_PI_2_F 1.5707963267948966f
#define M_PI_4_F 0.7853981633974483f
#define M_1_PI_F 0.3183098861837907f
#define M_2_PI_F 0.6366197723675814f
#define M_2_SQRTPI_F 1.1283791670955126f
#define M_SQRT2_F 1.4142135623730951f
#define M_SQRT1_2_F 0.7071067811865476f

#define HALF_DIG 3
#define HALF_MANT_DIG 11
#define HALF_MAX_10_EXP 4
#define HALF_MAX_EXP 16
#define HALF_MIN_10_EXP (-4)
#define HALF_MIN_EXP (-13)
#define HALF_MAX 0x1.ffcp15f16
#define HALF_MIN 0x1p-14f16
#define HALF_EPSILON 0x1p-10f16
#define HALF_DECIMAL_DIG 5
#define HALF_RADIX 2
#define MAXHALF HALF_MAX
#define HUGE_VALH ((half)INFINITY)
#define M_E_H 2.718281828459045f16
#define M_LOG2E_H 1.4426950408889634f16
#define M_LOG10E_H 0.4342944819032518f16
#define M_LN2_H 0.6931471805599453f16
#define M_LN10_H 2.302585092994046f16
#define M_PI_H 3.141592653589793f16
#define M_PI_2_H 1.5707963267948966f16
#define M_PI_4_H 0.7853981633974483f16
#define M_1_PI_H 0.3183098861837907f16
#define M_2_PI_H 0.6366197723675814f16
#define M_2_SQRTPI_H 1.1283791670955126f16
#define M_SQRT2_H 1.4142135623730951f16
#define M_SQRT1_2_H 0.7071067811865476f16

#ifdef __HAVE_BFLOAT__
#define BFLT_DIG 2
#define BFLT_MANT_DIG 8
#define BFLT_MAX_10_EXP 38
#define BFLT_MAX_EXP 128
#define BFLT_MIN_10_EXP (-37)
#define BFLT_MIN_EXP (-125)
#define BFLT_MAX ((bfloat)0x1.fep127f)
#define BFLT_MIN ((bfloat)0x1p-126f)
#define BFLT_EPSILON ((bfloat)0x1p-7f)
#define BFLT_DECIMAL_DIG 4
#define BFLT_RADIX 2
#define MAXBFLOAT BFLT_MAX
#define HUGE_VALBF ((bfloat)INFINITY)
#define M_E_BF ((bfloat)2.718281828459045f)
#define M_LOG2E_BF ((bfloat)1.4426950408889634f)
#define M_LOG10E_BF ((bfloat)0.4342944819032518f)
#define M_LN2_BF ((bfloat)0.6931471805599453f)
#define M_LN10_BF ((bfloat)2.302585092994046f)
#define M_PI_BF ((bfloat)3.141592653589793f)
#define M_PI_2_BF ((bfloat)1.5707963267948966f)
#define M_PI_4_BF ((bfloat)0.7853981633974483f)
#define M_1_PI_BF ((bfloat)0.3183098861837907f)
#define M_2_PI_BF ((bfloat)0.6366197723675814f)
#define M_2_SQRTPI_BF ((bfloat)1.1283791670955126f)
#define M_SQRT2_BF ((bfloat)1.4142135623730951f)
#define M_SQRT1_2_BF ((bfloat)0.7071067811865476f)
#endif
