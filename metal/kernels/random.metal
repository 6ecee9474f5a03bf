// Fills contiguous arrays with random numbers. Each element depends only on its position, the seed
// and the stream, so any grid gives the same result.
#include <anymetal/random.h>
#include <anymetal/types.h>

// Rounding can reach `high`. Those few go to `low`, which rounding has left as many short.
template <typename T>
inline T between(float low, float high, float fraction) {
  const T x = T(low + (high - low) * fraction);
  return float(x) < high ? x : T(low);
}

// Normal numbers with mean `a` and standard deviation `b`, or else uniform ones in [a, b), where
// `a` and `b` are first rounded to T. A thread makes four at a time.
template <typename T>
[[kernel, max_total_threads_per_threadgroup(256)]] void fill_real(
    device T* out [[buffer(0)]], constant ulong& count [[buffer(1)]],
    constant ulong& seed [[buffer(2)]], constant ulong& stream [[buffer(3)]],
    constant float& a [[buffer(4)]], constant float& b [[buffer(5)]],
    constant bool& normal [[buffer(6)]], uint position [[thread_position_in_grid]],
    uint grid [[threads_per_grid]]) {
  for (ulong block = position; 4 * block < count; block += grid) {
    T x[4];
    if (normal) {
      const float4 z = anymetal::random_normal(seed, block, stream);
      for (int k = 0; k < 4; ++k) x[k] = T(a + b * z[k]);
    } else {
      const float4 u = anymetal::random_uniform(seed, block, stream);
      for (int k = 0; k < 4; ++k) x[k] = between<T>(float(T(a)), float(T(b)), u[k]);
    }
    if (4 * block + 4 <= count) {
      for (int k = 0; k < 4; ++k) out[4 * block + k] = x[k];
    } else {
      for (int k = 0; k < 3; ++k) {
        if (4 * block + k < count) out[4 * block + k] = x[k];
      }
    }
  }
}

// Integers from `low` on, of which there are `choices`. The sum wraps, so either sign works.
template <typename T>
[[kernel, max_total_threads_per_threadgroup(256)]] void fill_integers(
    device T* out [[buffer(0)]], constant ulong& count [[buffer(1)]],
    constant ulong& seed [[buffer(2)]], constant ulong& stream [[buffer(3)]],
    constant ulong& low [[buffer(4)]], constant ulong& choices [[buffer(5)]],
    uint position [[thread_position_in_grid]], uint grid [[threads_per_grid]]) {
  for (ulong i = position; i < count; i += grid) {
    out[i] = T(low + anymetal::random_integer(choices, seed, i, stream));
  }
}

ANYMETAL_KERNELS(fill_real, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(fill_integers, ANYMETAL_SIGNED_TYPES)
