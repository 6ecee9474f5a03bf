"""Unions, and constants that hold addresses, keep their contents through calls and copies."""

import numpy as np
import pytest

import anymetal

SOURCE = """
#include <metal_stdlib>
using namespace metal;
#define KERNEL(name) \\
  kernel void name(device uint4* out, const device uint* x, uint i [[thread_position_in_grid]])

struct Tagged { uchar tag; uint value; };
union Words { Tagged tagged; uint w[2]; };
struct Outer { uchar first; Words words[2]; };
struct Linked { uchar tag; constant uint* next; };
union Link { Linked linked; uint w[4]; };

Words words(uint x) { Words u; u.w[0] = x; u.w[1] = ~x; return u; }
Outer outer(uint x) { return {1, {words(x), words(3 * x)}}; }
Link link(uint x) { Link u; u.w[0] = 5; u.w[1] = x; return u; }
Words raised(uint x, uint n) {
  Words u = n ? raised(x, n - 1) : words(x);
  u.w[0] += 0x100;
  return u;
}

KERNEL(unions) {
  out[i] = uint4(words(x[i]).w[0], outer(x[i]).words[i % 2].w[i / 2 % 2], link(x[i]).w[1],
                 raised(x[i], i % 4).w[0]);
}

struct Number {
  uint n;
  uint plus(uint k) const { return n + k; }
  uint minus(uint k) const { return n - k; }
  uint times(uint k) const { return n * k; }
  uint with(uint k) const { return n | k; }
  uint within(uint k) const { return n & k; }
  uint flipped(uint k) const { return n ^ k; }
};
using Method = uint (Number::*)(uint) const;
constant Method methods[] = {&Number::plus, &Number::minus,  &Number::times,
                             &Number::with, &Number::within, &Number::flipped};

constant uint odd[] = {1, 3, 5};
constant uint even[] = {2, 4, 6};
struct Span { constant uint* start; uint length; };
Span span(uint n) {
  if (n < 2) return n ? Span{odd + 1, 2} : Span{even, 3};
  const Span inner = span(n - 2);
  return {inner.start, inner.length + 10};
}

KERNEL(addresses) {
  const Number number = {x[i]};
  const Method chosen = i % 2 ? &Number::minus : &Number::plus;
  const Span found = span(i % 8);
  out[i] = uint4((number.*chosen)(i), (number.*methods[i % 6])(i), found.start[1], found.length);
}

constant uint scale [[function_constant(0)]];
constant uint small[] = {scale, 2 * scale};
constant uint large[] = {100 * scale, 200 * scale};
constant Span spans[] = {{small, 2}, {large + 1, 1}, {odd, 3}};
constant Span* constant last_spans[] = {&spans[2], &spans[1]};
#define FOUR small, large, small + 1, even
constant uint* constant many[] = {FOUR, FOUR, FOUR, FOUR, FOUR};

KERNEL(derived) {
  constant uint* own[] = {large, small};
  out[i] = uint4(spans[i % 3].start[0], last_spans[i % 2]->start[0], own[i % 2][1], *many[i % 20]);
}
"""
X = np.random.default_rng(0).integers(0, 2**32, 60, np.uint32)
INDEX = np.arange(len(X), dtype=np.uint32)


@pytest.fixture
def run(device):
    def run(name):
        out = np.zeros((len(X), 4), np.uint32)
        library = anymetal.compile_shader(SOURCE, device=device)
        library.get_kernel_function(name, constants={"scale": 7})(out, X, threads=len(X))
        return out.T

    return run


def in_turn(*choices):
    return np.choose(INDEX % len(choices), choices)


def test_a_returned_union_keeps_the_bytes_that_one_member_has_as_padding(run):
    expected = [X, in_turn(X, 3 * X, ~X, ~(3 * X)), X, X + 0x100 * (INDEX % 4 + 1)]
    np.testing.assert_array_equal(run("unions"), expected)


def test_pointers_to_member_functions_and_constant_structs_keep_their_addresses(run):
    results = [X + INDEX, X - INDEX, X * INDEX, X | INDEX, X & INDEX, X ^ INDEX]
    lengths = in_turn(3, 2) + INDEX % 8 // 2 * 10
    expected = [in_turn(*results[:2]), in_turn(*results), in_turn(4, 5), lengths]
    np.testing.assert_array_equal(run("addresses"), expected)


def test_a_table_may_point_to_constants_that_are_derived_from_function_constants(run):
    expected = [in_turn(7, 1400, 1), in_turn(1, 1400), in_turn(1400, 14), in_turn(7, 700, 14, 2)]
    np.testing.assert_array_equal(run("derived"), expected)
