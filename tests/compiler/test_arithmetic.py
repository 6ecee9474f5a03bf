"""Operations that the back end builds from others, at the edges of their ranges."""

import itertools

import ml_dtypes
import numpy as np
import pytest

INTEGERS = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"}
INTEGERS |= {"int": "i4", "uint": "u4", "long": "i8", "ulong": "u8"}


def edges(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    near = [info.min, -(2**31), -7, -1, 0, 3, 49, 2**24, 2**31, info.max // 3, info.max]
    found = {n + d for n in near for d in (-1, 0, 1)}
    found |= set(rng.integers(info.min, info.max, 12, dtype, endpoint=True).tolist())
    return sorted(n for n in found if info.min <= n <= info.max)


def wrapped(numbers, dtype):
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize(("name", "dtype"), INTEGERS.items())
def test_division_rounds_toward_zero_and_never_traps(kernel, name, dtype):
    values = edges(dtype)
    body = f"""
      {name} x = v[i % n], y = v[i / n];
      out[i] = {name}2(x / y, x % y);
      for (uint k = 0; k < n; k++) shared[k * n + i % n] = {name}2(x / v[k], x % v[k]);"""
    parameters = (
        f"device {name}2* out, device {name}2* shared, constant {name}* v, constant uint& n"
    )
    out, shared = np.zeros((2, len(values) ** 2, 2), dtype)
    kernel(parameters, body)(out, shared, np.array(values, dtype), len(values), threads=len(out))
    pairs = [(a, b) for b, a in itertools.product(values, values)]
    defined = np.array([b != 0 for _, b in pairs])
    quotients = wrapped([quotient(a, b) for a, b in pairs if b], dtype)
    remainders = wrapped([a - quotient(a, b) * b for a, b in pairs if b], dtype)
    for result in (out, shared):
        np.testing.assert_array_equal(result[defined], np.stack([quotients, remainders], axis=1))


def test_a_float_saturates_when_it_becomes_an_integer(kernel):
    powers = [
        2.0**e + d for e in (7, 8, 15, 16, 31, 32, 63, 64) for d in (-1.5, 0, 2.0 ** (e - 23))
    ]
    x = np.array([0.9, 1e30, np.inf, np.nan, *powers], np.float32)
    x = np.concatenate([x, -x, np.nextafter(x, np.float32(0))])
    parameters = ", ".join(f"device {name}* {name}s" for name in INTEGERS)
    body = "".join(f"{name}s[i] = {name}(x[i]);" for name in INTEGERS)
    outs = [np.zeros(len(x), dtype) for dtype in INTEGERS.values()]
    kernel(parameters + ", const device float* x", body)(*outs, x)
    for out in outs:
        info = np.iinfo(out.dtype)
        expected = [int(min(max(v, info.min), info.max)) if v == v else 0 for v in x.tolist()]
        assert out.tolist() == expected


def test_a_shift_count_is_taken_modulo_the_width(kernel):
    out = np.zeros((100, 3), np.uint64)
    body = "out[3*i] = 0x80000001u << i; out[3*i+1] = 0x80000001u >> i; out[3*i+2] = 5ul << i;"
    kernel("device ulong* out", body)(out, threads=100)
    n = 0x80000001
    assert out.tolist() == [
        [(n << i % 32) % 2**32, n >> i % 32, (5 << i % 64) % 2**64] for i in range(100)
    ]


def test_a_test_of_a_shift_count_sees_all_its_bits(kernel):
    counts, out = [0, 31, 63, 64, 2**32, 2**32 + 1, 2**63], np.zeros((7, 3), np.uint64)
    body = """
      const ulong n = counts[i], x = n | 0x81;
      out[3 * i] = n < 64 ? x << n : 0;
      out[3 * i + 1] = n >= 64 ? 0 : x >> n;
      out[3 * i + 2] = n < 32 ? uint(x) << n : 0;"""
    shift = kernel("device ulong* out, const device ulong* counts", body)
    shift(out, np.array(counts, np.uint64), threads=7)
    left = [((n | 0x81) << min(n, 64)) % 2**64 for n in counts]
    assert out.T.tolist() == [left, [(n | 0x81) >> n for n in counts], [x % 2**32 for x in left]]


@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("bfloat", ml_dtypes.bfloat16)])
def test_narrow_floats_convert_and_compute_as_numpy_does(kernel, name, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    other = np.random.default_rng(0).permutation(every)
    wide, out = np.zeros(1 << 16, np.float32), np.zeros((4, 1 << 16), dtype)
    body = f"""
      wide[i] = float(a[i]);
      out[i] = {name}(between[i]);
      out[i + 65536] = a[i] + b[i];
      out[i + 131072] = a[i] * b[i];
      out[i + 196608] = -a[i] / b[i];"""
    parameters = f"device float* wide, device {name}* out, const device {name}* a, "
    parameters += f"const device {name}* b, const device float* between"
    with np.errstate(all="ignore"):
        halfway = (every.astype(np.float64) + np.roll(every, 1).astype(np.float64)) / 2
        between = (halfway * (1 + 1e-7 * (np.arange(1 << 16) % 3 - 1))).astype(np.float32)
        kernel(parameters, body)(wide, out, every, other, between)
        expected = np.stack([between.astype(dtype), every + other, every * other, -every / other])
        np.testing.assert_array_equal(wide, every.astype(np.float32))
        np.testing.assert_array_equal(out.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("size", [3, 5, 6, 7])
def test_bit_fields_may_fill_any_number_of_bytes(kernel, size):
    low, high = 4 * size - 1, 4 * size + 1
    run = kernel(
        "device long2* out, device Pair* pairs",
        "out[i] = long2(pairs[i].low, pairs[i].high); pairs[i].high = i;",
        f"struct __attribute__((packed)) Pair {{ ulong low : {low}; long high : {high}; }};",
    )
    pairs, out = np.random.default_rng(0).integers(0, 256, (40, size), "u1"), np.zeros((40, 2), int)
    before = [int.from_bytes(pair.tobytes(), "little", signed=True) for pair in pairs]
    run(out, pairs, threads=40)
    assert out.tolist() == [[bits % 2**low, bits >> low] for bits in before]
    after = [int.from_bytes(pair.tobytes(), "little") for pair in pairs]
    assert after == [bits % 2**low | i << low for i, bits in enumerate(before)]
