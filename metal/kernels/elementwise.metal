// Elementwise operations on arrays of any strides. A member of the functor picks the operation:
// all threads take the same branch, which costs little, and one kernel serves them all.
#include <anymetal/arithmetic.h>
#include <anymetal/elementwise.h>
#include <anymetal/special.h>

// python/anymetal/ops/_elementwise.py lists these in the same order.
enum class UnaryOperation : uint {
  copy,
  abs,
  negative,
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  sigmoid,
  erf,
};

enum class BinaryOperation : uint {
  add,
  subtract,
  multiply,
  minimum,
  maximum,
  floor_divide,
  remainder,
  divide,
};

struct Unary {
  UnaryOperation operation;

  float operator()(float x) const {
    switch (operation) {
      case UnaryOperation::copy:
        return x;
      case UnaryOperation::abs:
        return metal::abs(x);
      case UnaryOperation::negative:
        return -x;
      case UnaryOperation::sqrt:
        return metal::precise::sqrt(x);
      case UnaryOperation::exp:
        return metal::precise::exp(x);
      case UnaryOperation::expm1:
        return anymetal::expm1(x);
      case UnaryOperation::log:
        return metal::precise::log(x);
      case UnaryOperation::log1p:
        return anymetal::log1p(x);
      case UnaryOperation::sin:
        return metal::precise::sin(x);
      case UnaryOperation::cos:
        return metal::precise::cos(x);
      case UnaryOperation::tanh:
        return metal::precise::tanh(x);
      case UnaryOperation::sigmoid: {
        const float small = metal::precise::exp(-metal::abs(x));  // so that it cannot overflow
        return (x < 0.0f ? small : 1.0f) / (1.0f + small);
      }
      default:
        return anymetal::erf(x);
    }
  }

  // Signed overflow is undefined, so integers do their arithmetic unsigned, which wraps.
  template <typename T>
  T operator()(T x) const {
    const bool negate =
        operation == UnaryOperation::negative || (operation == UnaryOperation::abs && x < 0);
    return negate ? T(0ul - ulong(x)) : x;
  }
};

struct Binary {
  BinaryOperation operation;

  template <typename T>
  T operator()(T a, T b) const {
    using Wrapping = metal::conditional_t<metal::is_same<T, float>::value, float, ulong>;
    switch (operation) {
      case BinaryOperation::add:
        return T(Wrapping(a) + Wrapping(b));
      case BinaryOperation::subtract:
        return T(Wrapping(a) - Wrapping(b));
      case BinaryOperation::multiply:
        return T(Wrapping(a) * Wrapping(b));
      case BinaryOperation::minimum:
        return anymetal::minimum(a, b);
      case BinaryOperation::maximum:
        return anymetal::maximum(a, b);
      case BinaryOperation::floor_divide:
        return anymetal::floor_divide(a, b);
      case BinaryOperation::remainder:
        return anymetal::remainder(a, b);
      default:
        return metal::is_same<T, float>::value ? T(a / b) : T(0);  // for floats only
    }
  }
};

// Python's // or % by one integer, other than 0, with a multiplication in the place of the division
// (Granlund and Montgomery, "Division by invariant integers using multiplication", figure 4.1).
struct ByNumber {
  ulong divisor;
  ulong multiplier;  // for its magnitude
  uchar first_shift;
  uchar second_shift;
  bool is_signed;
  bool wants_remainder;

  static uchar high_half(uchar a, uchar b) { return uchar(ushort(a * b) >> 8); }
  static ushort high_half(ushort a, ushort b) { return ushort(uint(a) * b >> 16); }
  static uint high_half(uint a, uint b) { return metal::mulhi(a, b); }
  static ulong high_half(ulong a, ulong b) { return metal::mulhi(a, b); }

  // x // -d is -x // d, and for a negative x, x // d is ~(~x / d). Unsigned arithmetic wraps.
  template <typename T>
  T operator()(T x) const {
    using U = metal::make_unsigned_t<T>;
    constexpr uint top = 8 * sizeof(T) - 1;
    const U signs = is_signed ? U(~0ul) : U(0), negates = U(T(divisor) >> top) & signs;
    const U inverted = U(x) ^ negates, turned = U(inverted - negates);
    const U flip = U(T(turned & inverted) >> top) & signs, dividend = turned ^ flip;
    const U high = high_half(dividend, U(multiplier));
    const U sum = U(high + (U(dividend - high) >> (first_shift & 1)));
    const U quotient = U(sum >> (second_shift & top)) ^ flip;
    return wants_remainder ? T(U(x) - U(1u * quotient * U(divisor))) : T(quotient);
  }
};

// Unsigned integers use the kernels of the signed ones wherever the bits come out the same.
ANYMETAL_STRIDED_UNARY_KERNELS(unary, Unary, ANYMETAL_FLOAT_TYPES)
ANYMETAL_STRIDED_UNARY_KERNELS(unary, Unary, ANYMETAL_SIGNED_TYPES)
ANYMETAL_STRIDED_UNARY_KERNELS(by_number, ByNumber, ANYMETAL_SIGNED_TYPES)
ANYMETAL_STRIDED_BINARY_KERNELS(binary, Binary, ANYMETAL_NUMBER_TYPES)
