// One pass of a reduction: see reduce.h. Arrays come untyped, so that one kernel serves all the
// dtypes of a size, and a pass can write the dtype that the next one reads.
#include "reduce.h"

#define REDUCTION_PARAMETERS                                                              \
  device void *out [[buffer(0)]], const device void *x [[buffer(1)]],                     \
      constant long *shape [[buffer(2)]], constant long4 *strides [[buffer(3)]],          \
      constant uint &rank [[buffer(4)]], constant Pass &pass [[buffer(5)]],               \
      uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]], \
      uint lane [[thread_index_in_simdgroup]]
#define REDUCE(T, reducer) \
  reduce(reducer, static_cast<const device T*>(x), shape, strides, rank, pass, group, groups, lane)

// python/anymetal/ops/_reduce.py lists these in the same order.
enum class Format : uint { float32, float16, bfloat16, partial };

// Not all GPUs have bfloat, and those still run the kernels for float.
inline ushort bfloat_bits(float x) {
  const uint bits = as_type<uint>(x);
  return metal::isnan(x) ? ushort(0x7FC0) : ushort((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline void store_float(device void* out, Target target, Format format, float x) {
  if (format == Format::float32) {
    target.store(out, x);
  } else {
    target.store(out, format == Format::float16 ? as_type<ushort>(half(x)) : bfloat_bits(x));
  }
}

struct FloatTotal {
  using State = float;
  device void* out;
  bool multiply;
  Format format;
  float divisor;

  float empty() const { return multiply ? 1.0f : 0.0f; }
  float join(float a, float b) const { return multiply ? a * b : a + b; }
  template <typename T>
  float add(float total, T x, uint) const {
    return join(total, float(x));
  }
  float join_lanes(float total, uint) const {
    return multiply ? metal::simd_product(total) : metal::simd_sum(total);
  }
  void store(float total, Target target) const {
    store_float(out, target, format, total / divisor);
  }
};

// The sum or the product, divided by `divisor`.
template <typename T>
kernel void float_total(REDUCTION_PARAMETERS, constant bool& multiply [[buffer(6)]],
                        constant Format& format [[buffer(7)]],
                        constant float& divisor [[buffer(8)]]) {
  REDUCE(T, (FloatTotal{out, multiply, format, divisor}));
}

// Signed overflow is undefined, so all integers add up unsigned, which wraps.
struct IntegerTotal {
  using State = ulong;
  device void* out;
  bool multiply;
  ulong mask;

  ulong empty() const { return multiply ? 1 : 0; }
  ulong join(ulong a, ulong b) const { return multiply ? a * b : a + b; }
  ulong add(ulong total, long x, uint) const { return join(total, ulong(x) & mask); }
  ulong join_lanes(ulong total, uint) const {
#pragma unroll
    for (ushort distance = 16; distance > 0; distance /= 2) {
      total = join(total, as_type<ulong>(metal::simd_shuffle_xor(as_type<uint2>(total), distance)));
    }
    return total;
  }
  void store(ulong total, Target target) const { target.store(out, total); }
};

// The sum or the product in 64 bits. For unsigned elements, `mask` clears the copies of the top
// bit.
template <typename T>
kernel void integer_total(REDUCTION_PARAMETERS, constant bool& multiply [[buffer(6)]],
                          constant ulong& mask [[buffer(7)]]) {
  REDUCE(T, (IntegerTotal{out, multiply, mask}));
}

// Maps the bits of a number to a signed integer, its key, so that the wanted number has the
// greatest. NaN beats every number.
struct Order {
  long flip;      // the sign bit for unsigned integers, and then all bits for the least
  long infinity;  // its bits, or 0 for integers

  template <typename T>
  T magnitude_bits() const {
    const bool is_float = (sizeof(T) == 2 || sizeof(T) == 4) && infinity != 0;
    return is_float ? metal::numeric_limits<T>::max() : T(0);
  }

  template <typename T>
  T unfolded(T bits) const {
    return T(bits ^ (T(bits >> (8 * sizeof(T) - 1)) & magnitude_bits<T>()));
  }

  template <typename T>
  T key(T bits) const {
    const bool is_nan = magnitude_bits<T>() != 0 && T(bits & magnitude_bits<T>()) > T(infinity);
    return is_nan ? magnitude_bits<T>() : T(unfolded(bits) ^ T(flip));
  }

  template <typename T>
  T bits(T key) const {
    const bool is_nan = magnitude_bits<T>() != 0 && key == magnitude_bits<T>();
    return is_nan ? key : unfolded(T(key ^ T(flip)));
  }
};

template <typename T>
inline T greatest_of_lanes(T x) {
  return T(metal::simd_max(int(x)));
}

// Apple's SIMD-group functions take 32 bits at most.
inline long greatest_of_lanes(long x) {
  const int high = metal::simd_max(int(x >> 32));
  const uint low = metal::simd_max(int(x >> 32) == high ? uint(x) : 0u);
  return long(ulong(uint(high)) << 32 | low);
}

template <typename T>
struct Extreme {
  using State = T;
  device void* out;
  Order order;

  T empty() const { return metal::numeric_limits<T>::lowest(); }
  T join(T a, T b) const { return a > b ? a : b; }
  T add(T best, T x, uint) const { return join(best, order.key(x)); }
  T join_lanes(T best, uint) const { return greatest_of_lanes(best); }
  void store(T best, Target target) const { target.store(out, order.bits(best)); }
};

// The least or the greatest element.
template <typename T>
kernel void extreme(REDUCTION_PARAMETERS, constant Order& order [[buffer(6)]]) {
  REDUCE(T, (Extreme<T>{out, order}));
}

struct Numbering {
  long scale;        // what a position along this axis counts for
  bool has_earlier;  // whether x holds an earlier pass's winners, whose indices are to be added
  bool is_last;      // if not, the winners are kept too
};

template <typename T>
struct ExtremeIndex {
  // LLVM would pack a state of 8 bytes or fewer into one integer, and unpack it at each step.
  struct alignas(16) State {
    T key;
    ushort position;  // within the part
  };
  device void* out;
  device void* winners;
  const device long* earlier;
  long stride;
  Order order;
  Numbering numbering;

  State empty() const { return {metal::numeric_limits<T>::lowest(), 0}; }
  State join(State a, State b) const {
    const bool wins = b.key > a.key || (b.key == a.key && b.position < a.position);
    return {wins ? b.key : a.key, wins ? b.position : a.position};
  }
  State add(State best, T x, uint position) const {
    const T negative_zero = order.magnitude_bits<T>() != 0 ? empty().key : T(0);
    const T key = order.key(x == negative_zero ? T(0) : x);
    return {key > best.key ? key : best.key, key > best.key ? ushort(position) : best.position};
  }
  State join_lanes(State best, uint lane) const {
    const T key = greatest_of_lanes(best.key);
    return {key, ushort(metal::simd_min(best.key == key ? best.position + lane : ~0u))};
  }
  void store(State best, Target target) const {
    long index = (target.start + best.position) * numbering.scale;
    if (numbering.has_earlier) index += earlier[target.source + best.position * stride];
    target.store(out, index);
    if (!numbering.is_last) target.store(winners, order.bits(best.key));
  }
};

// The index of the first of those. `winners` has the strides of out, and `earlier` those of x.
template <typename T>
kernel void extreme_index(REDUCTION_PARAMETERS, constant Order& order [[buffer(6)]],
                          constant Numbering& numbering [[buffer(7)]],
                          device void* winners [[buffer(8)]],
                          const device long* earlier [[buffer(9)]]) {
  REDUCE(T, (ExtremeIndex<T>{out, winners, earlier, pass.stride, order, numbering}));
}

// Those of halved numbers, whose differences cannot overflow. The mean is `origin + offset`, where
// the origin is one of the numbers, so a large mean does not spoil the small differences from it.
struct Moments {
  float origin;
  float offset;
  float squares;  // the sum of squared differences from the mean
  float count;
};

struct Variance {
  using State = Moments;
  device void* out;
  Format format;
  float divisor;

  Moments empty() const { return {}; }
  Moments join(Moments a, Moments b) const {
    const float origin = a.count == 0.0f ? b.origin : a.origin, count = a.count + b.count;
    const float step = (b.origin - origin) + (b.offset - a.offset), move = step * (b.count / count);
    return {origin, a.offset + move, a.squares + b.squares + step * (move * a.count), count};
  }
  Moments add(Moments a, Moments b, uint) const { return join(a, b); }

  // Welford's update.
  template <typename T>
  Moments add(Moments a, T element, uint) const {
    const float x = 0.5f * float(element), count = a.count + 1.0f;
    const float origin = a.count == 0.0f ? x : a.origin;
    const float step = (x - origin) - a.offset, move = step * (1.0f / count);
    return {origin, a.offset + move, a.squares + step * (step - move), count};
  }
  Moments join_lanes(Moments a, uint) const {
    const float origin = metal::simd_broadcast_first(a.origin), count = metal::simd_sum(a.count);
    const float own = a.count == 0.0f ? 0.0f : (a.origin - origin) + a.offset;
    const float offset = metal::simd_sum(own * (a.count / metal::max(count, 1.0f)));
    const float step = own - offset;
    return {origin, offset, metal::simd_sum(a.squares + step * (step * a.count)), count};
  }
  void store(Moments a, Target target) const {
    if (format == Format::partial) {
      target.store(out, a);
    } else {
      store_float(out, target, format, 4.0f * (a.squares / divisor));
    }
  }
};

// The squared differences from the mean, summed and divided by `divisor`.
template <typename T>
kernel void variance(REDUCTION_PARAMETERS, constant Format& format [[buffer(6)]],
                     constant float& divisor [[buffer(7)]]) {
  REDUCE(T, (Variance{out, format, divisor}));
}

#define MOMENTS_TYPE(X, ...) X(Moments, moments, __VA_ARGS__)

ANYMETAL_KERNELS(float_total, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(integer_total, ANYMETAL_SIGNED_TYPES)
ANYMETAL_KERNELS(extreme, ANYMETAL_SIGNED_TYPES)
ANYMETAL_KERNELS(extreme_index, ANYMETAL_SIGNED_TYPES)
ANYMETAL_KERNELS(variance, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(variance, MOMENTS_TYPE)
