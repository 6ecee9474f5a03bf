"""Large functions that only compute stay calls. Expected values come from Python's integers."""

import functools

import numpy as np

import anymetal

from . import launch

MODULUS = 2**255 - 19

SOURCE = """
#include <metal_stdlib>
using namespace metal;
struct Big { uint w[8]; };
constant Big P = {{0xffffffed, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, 0x7fffffff}};

// a * b / 2^256 modulo P. The result may be one of the factors.
void multiply(thread Big& r, thread const Big& a, thread const Big& b) {
  uint t[17] = {};
  for (int i = 0; i < 8; i++) {
    ulong sum = 0;
    for (int j = 0; j < 8; j++) t[i + j] = sum = ulong(a.w[i]) * b.w[j] + t[i + j] + (sum >> 32);
    t[i + 8] = sum >> 32;
  }
  for (int i = 0; i < 8; i++) {
    const uint m = t[i] * 0x286bca1b;
    ulong sum = 0;
    for (int j = 0; j < 8; j++) t[i + j] = sum = ulong(m) * P.w[j] + t[i + j] + (sum >> 32);
    for (int j = i + 8; j < 17; j++) {
      t[j] = sum = t[j] + (sum >> 32);
      if (sum >> 32 == 0) break;
    }
  }
  Big less;
  long borrow = 0;
  for (int i = 0; i < 8; i++) less.w[i] = borrow = long(t[i + 8]) - P.w[i] + (borrow >> 32);
  for (int i = 0; i < 8; i++) r.w[i] = borrow < 0 ? t[i + 8] : less.w[i];
}
#define TWICE(statement) statement statement
#define EIGHT_TIMES(statement) TWICE(TWICE(TWICE(statement)))

kernel void powers(device Big* out, device const Big* x, constant Big& shared, constant uint& n,
                   uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  Big a = x[i], c = shared;
  EIGHT_TIMES(multiply(c, c, c);)
  for (uint round = 0; round < i % 3; round++) { TWICE(multiply(a, a, a);) }
  if (i % 5) multiply(a, c, a);
  Big b;
  multiply(b, a, c);
  threadgroup Big tile[64];
  tile[t] = b;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  multiply(a, a, b);
  b = tile[t ^ 33];
  multiply(a, a, b);
  if (i < n) out[i] = a;
}

// It reads the two words of `a` again after it has written to `r`, which is the same variable.
void stir(thread uint2& r, thread const uint2& a) {
  for (int i = 0; i < 30; i++) { r.x = a.x * 3 + (a.y >> 1); r.y = a.y * 5 ^ a.x; }
}
struct Mixed { half2 h; bool flag; uchar byte; float f; };
Mixed step(Mixed m, thread short& count) {
  for (int i = 0; i < 24; i++) {
    m.h = m.h.yx + half2(m.flag, 0);
    m.flag ^= m.byte >> i % 8 & 1;
    switch (m.byte % 3) { case 0: m.f += 1; break; case 1: m.byte += 7; count++;
                          default: m.byte++; }
  }
  return m;
}
kernel void types(device uint* out, uint i [[thread_position_in_grid]]) {
  uint2 u = uint2(i, 1);
  EIGHT_TIMES(stir(u, u);)
  Mixed m = {half2(i % 4, 1), i % 2 == 0, uchar(i), float(i)};
  short count = i;
  EIGHT_TIMES(m = step(m, count);)
  const uint results[] = {u.x, u.y, uint(m.h.x), uint(m.h.y), m.flag, m.byte, uint(m.f),
                          uint(count)};
  for (int k = 0; k < 8; k++) out[8 * i + k] = results[k];
}

void convolve(thread uint* r, device const uint* b, int n) {
  uint t[16] = {};
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) t[(i + j) % 16] += r[i] * b[j];
  for (int i = 0; i < n; i++) r[i] = t[i];
}
kernel void words(device uint* out, device const uint* x, uint i [[thread_position_in_grid]]) {
  uint r[16] = {1};
  EIGHT_TIMES(TWICE(convolve(r, x + 16 * i, 16);))
  for (int k = 0; k < 16; k++) out[16 * i + k] = r[k];
}

uint mix_if(uint x, bool is_valid) {
  for (int i = 0; i < 60; i++) x = x * x + (x >> 3);
  return is_valid ? x : 7;
}
kernel void drops(device uint* out, device const uint* x, constant uint& n,
                  uint i [[thread_position_in_grid]]) {
  uint sum = 0, at = i;
  EIGHT_TIMES(TWICE(sum += mix_if(x[at], at < n); at++;))
  out[i] = sum;
}

struct Three { uint a, b, c; };
void churn(thread Three& t) {
  for (int i = 0; i < 20; i++) t = {t.a * t.a + (t.c >> 3), t.b * 5 ^ t.a, t.c + t.b};
}
kernel void apart(device uint* out, uint i [[thread_position_in_grid]]) {
  Three many = {i, 0, 1}, t[2] = {{i, 1, 1}, {i, 2, 1}};
  EIGHT_TIMES(TWICE(TWICE(churn(many);)))
  churn(t[0]);
  churn(t[1]);
  simdgroup_float8x8 left, product;
  left.thread_elements()[0] = t[0].a % 64;
  left.thread_elements()[1] = t[1].a % 64;
  simdgroup_multiply(product, left, simdgroup_float8x8(1));
  out[i] = product.thread_elements()[0];
  for (int k = 0; k < 2; k++) out[32 * k + 32 + i] = t[k].b + t[k].c;
  out[96 + i] = many.a;
}
"""


@functools.cache
def library(device):
    return anymetal.compile_shader(SOURCE, device=device)


def multiply(a, b):
    return a * b * pow(2, -256, MODULUS) % MODULUS


def words(numbers):
    return np.frombuffer(b"".join(n.to_bytes(32, "little") for n in numbers), np.uint32).copy()


def powers(x, c):
    for _ in range(8):
        c = multiply(c, c)
    x = list(x)
    for i in range(len(x)):
        for _ in range(2 * (i % 3)):
            x[i] = multiply(x[i], x[i])
        x[i] = multiply(c, x[i]) if i % 5 else x[i]
    b = [multiply(a, c) for a in x]
    return [multiply(multiply(a, b[i]), b[i ^ 33]) for i, a in enumerate(x)]


NUMBERS = [pow(7, 1000 + i, MODULUS) for i in range(128)]


def test_a_kernel_holds_one_copy_of_a_large_function():
    for kernel, copies in (("powers", 1), ("types", 1), ("words", 1), ("drops", 0)):
        assert launch.specialised(SOURCE, kernel).ir.count("define ") == 1 + copies, kernel


def test_calls_are_right_in_branches_loops_and_across_a_barrier(device):
    out = words([0] * 128)
    library(device).powers(out, words(NUMBERS), words([12345]), 128, threads=128, group_size=64)
    np.testing.assert_array_equal(out, words(powers(NUMBERS, 12345)))


def test_arguments_of_any_type_and_references_to_one_variable(device):
    out = np.zeros((45, 8), np.uint32)
    library(device).types(out, threads=45)
    for i, row in enumerate(out.tolist()):
        x, y, h, flag, byte, f, count = i, 1, (i % 4, 1), i % 2 == 0, i, i, i
        for _ in range(8 * 30):
            x = (x * 3 + (y >> 1)) % 2**32
            y = (y * 5 ^ x) % 2**32
        for k in range(8 * 24):
            h, flag = (h[1] + flag, h[0]), flag ^ byte >> k % 8 & 1
            f, count = f + (byte % 3 == 0), count + (byte % 3 == 1)
            byte = (byte + [0, 8, 1][byte % 3]) % 256
        assert row == [x, y, *h, flag, byte, f, count]


def test_a_helper_may_read_a_buffer_and_take_its_length_as_an_argument(device):
    x = np.random.default_rng(0).integers(0, 2**32, (40, 16), np.uint32)
    out, expected = np.zeros_like(x), x
    library(device).words(out, x, threads=40)
    for _ in range(15):
        expected = sum(expected[:, [k]] * np.roll(x, k, 1) for k in range(16))
    np.testing.assert_array_equal(out, expected)


def test_results_that_are_used_far_apart_outlast_the_next_call(device):
    assert launch.specialised(SOURCE, "apart").ir.count("define ") == 2
    out = np.zeros((4, 32), np.uint32)
    library(device).apart(out, threads=32)
    a, b, c = np.arange(32, dtype="u4"), np.uint32([[1], [2]]), np.uint32([1])
    for _ in range(20):
        a, b, c = a * a + (c >> 3), b * 5 ^ a, c + b
    np.testing.assert_array_equal(out[:3], [a[0] % 64, *b + c])
