"""Narrow integers are loaded in words, and converted by addition, to exactly the same floats."""

import numpy as np
import pytest

import anymetal

# Each is converted for b and c, two neighbouring bytes, s, a ushort, and w, a uint.
NUMBERS = {
    "b": lambda b, c, s, w: b,
    "char(b)": lambda b, c, s, w: b.astype("i1"),
    "uint(int(char(b)))": lambda b, c, s, w: b.astype("i1").astype("u4"),
    "b & 15": lambda b, c, s, w: b & 15,
    "char(b << 3)": lambda b, c, s, w: (b << 3).astype("i1"),
    "char((b >> 4) | ((c & 3) << 4)) - 32": lambda b, c, s, w: (b >> 4 | (c & 3) << 4) - 32,
    "char(b ^ 0x5A)": lambda b, c, s, w: (b ^ 0x5A).astype("i1"),
    "char((b & 127) + 100)": lambda b, c, s, w: ((b & 127) + 100).astype("i1"),
    "s": lambda b, c, s, w: s,
    "short(s)": lambda b, c, s, w: s.astype("i2"),
    "s & 0xF000": lambda b, c, s, w: s & 0xF000,
    "short(s & 0x8001)": lambda b, c, s, w: (s & 0x8001).astype("i2"),
    "w & 0x7FFFFF": lambda b, c, s, w: w & 0x7FFFFF,
    "w & 0xFFFFFF": lambda b, c, s, w: w & 0xFFFFFF,
    "int(w & 0x3FFFFF) - 0x3FFFFF": lambda b, c, s, w: (w & 0x3FFFFF) - 0x3FFFFF,
    "int(w | 0x80000000)": lambda b, c, s, w: (w | 0x80000000).astype("i4"),
}


def test_small_integers_become_the_same_floats(device):
    stores = (f"out[{n} * 65536 + at] = float({text});" for n, text in enumerate(NUMBERS))
    convert = anymetal.compile_shader(
        f"""kernel void convert(device float* out, const device uchar4* bytes,
                                const device ushort4* shorts, const device uint4* words,
                                uint i [[thread_position_in_grid]]) {{
              const uchar4 low = bytes[i], high = bytes[i + 1];
              const ushort4 pairs = shorts[i];
              _Pragma("clang loop unroll(full)") for (uint k = 0; k < 4; k++) {{
                const uint at = 4 * i + k, w = words[i][k];
                const uchar b = low[k], c = high[k];
                const ushort s = pairs[k];
                {"".join(stores)}
              }}
            }}""",
        device=device,
    ).convert
    rng = np.random.default_rng(0)
    b, s = rng.integers(0, 256, 65540, "u1"), np.arange(65536, dtype="u2")
    w, out = rng.integers(0, 1 << 32, 65536, "u4"), np.zeros((len(NUMBERS), 65536), "f4")
    convert(out, b, s, w, threads=65536 // 4)
    for got, (text, model) in zip(out, NUMBERS.items(), strict=True):
        expected = model(*(x.astype("i8") for x in (b[:-4], b[4:], s, w))).astype("f4")
        np.testing.assert_array_equal(got.view("u4"), expected.view("u4"), text)


@pytest.mark.parametrize(("element", "count"), [("ushort", 8), ("uchar", 16), ("uchar", 4)])
def test_blocks_with_a_scale_in_front_are_read_at_every_even_address(device, element, count):
    """The last ends where the array does."""
    unpack = anymetal.compile_shader(
        f"""struct Block {{ ushort scale; {element} numbers[{count}]; }};
            kernel void unpack(device uint* out, const device Block* blocks,
                               uint i [[thread_position_in_grid]]) {{
              uint sum = blocks[i].scale;
              for (int k = 0; k < {count}; k++) sum = 3 * sum + blocks[i].numbers[k];
              out[i] = sum;
            }}""",
        device=device,
    ).unpack
    kind = np.dtype([("scale", "u2"), ("numbers", {"ushort": "u2", "uchar": "u1"}[element], count)])
    data, out = (
        np.random.default_rng(1).integers(0, 256, 99 * kind.itemsize, "u1"),
        np.zeros(99, "u4"),
    )
    unpack(out, data, threads=99)
    expected = data.view(kind)["scale"].astype("u4")
    for numbers in data.view(kind)["numbers"].T:
        expected = 3 * expected + numbers
    np.testing.assert_array_equal(out, expected)
