"""The common, integer, relational, geometric, matrix and pack functions."""

import itertools

import numpy as np
import pytest

import anymetal

from .elementwise import DTYPES, Expressions, assert_identical

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TOLERANCE = {"float": 2e-6, "half": 2e-3}


def uniform(kind, *shape, low=-2, high=2):
    return np.random.default_rng(0).uniform(low, high, shape).astype(DTYPES[kind])


def assert_close(got, expected, kind):
    for call, values in got.items():
        scale = TOLERANCE[kind] * max(1, np.max(np.abs(expected[call])))
        np.testing.assert_allclose(values, expected[call], rtol=0, atol=scale, err_msg=call)


@pytest.mark.parametrize("kind", ["float", "half"])
def test_common_functions_follow_their_formulas(device, kind):
    inputs = dict(zip("xyz", uniform(kind, 3, 200, 4), strict=True))
    x, y, z = (array.astype(np.float64) for array in inputs.values())
    t = np.clip((x + 1) / 2.5, 0, 1)
    expected = {
        "clamp(x, min(y, z), max(y, z))": np.clip(x, np.minimum(y, z), np.maximum(y, z)),
        "clamp(x, -0.5f, 1.0f)": np.clip(x, -0.5, 1),
        "mix(x, y, saturate(z))": x + (y - x) * np.clip(z, 0, 1),
        "mix(x, y, 0.25f)": x + (y - x) / 4,
        "sign(x)": np.sign(x),
        "smoothstep(-1, 1.5f, x)": t * t * (3 - 2 * t),
        "step(x, y)": y >= x,
        "step(x, x)": np.ones_like(x),
    }
    assert_close(Expressions(device, f"{kind}4", expected)(**inputs), expected, kind)


def test_common_functions_give_numbers_for_nan_and_keep_signed_zeros(device):
    x = np.float32([np.nan, -0.0, 0.0, -np.inf, np.inf, -3])
    expected = {
        "sign(x)": [0, -0.0, 0, -1, 1, -1],
        "abs(saturate(x))": [0, 0, 0, 0, 1, 0],
        "clamp(x, 1.0f, 2.0f)": [1, 1, 1, 1, 2, 1],
    }
    for call, got in Expressions(device, "float", expected)(x=x).items():
        assert_identical(got, expected[call], call)


def integer_references(info):
    """The specification's formulas, on Python's unbounded integers."""
    bits, mask = info.bits, 2**info.bits - 1

    def saturated(value):
        return min(max(value, info.min), info.max)

    def extract(x, offset, count):
        field = x >> offset & (2**count - 1)
        return field - 2**count if info.min and count and field >> (count - 1) else field

    def insert(x, y, offset, count):
        hole = (2**count - 1) << offset
        return x & ~hole | y << offset & hole

    def field(z):
        offset = z & (bits - 1)
        return offset, min((z & mask) >> 3 & (bits - 1), bits - offset)

    offset = f"uint(z) & {bits - 1}"
    arguments = f"{offset}, min(uint(z) >> 3 & {(bits - 1) & mask >> 3}, {bits} - ({offset}))"
    return {
        "abs(x)": lambda x, y, z: abs(x),
        "absdiff(x, y)": lambda x, y, z: abs(x - y),
        "addsat(x, y)": lambda x, y, z: saturated(x + y),
        "subsat(x, y)": lambda x, y, z: saturated(x - y),
        "clamp(x, min(y, z), max(y, z))": lambda x, y, z: sorted([x, y, z])[1],
        "median3(x, y, z)": lambda x, y, z: sorted([x, y, z])[1],
        "min3(x, y, z)": min,
        "max3(x, y, z)": max,
        "clz(x)": lambda x, y, z: bits - (x & mask).bit_length(),
        "ctz(x)": lambda x, y, z: (x & -x).bit_length() - 1 if x else bits,
        "popcount(x)": lambda x, y, z: (x & mask).bit_count(),
        "reverse_bits(x)": lambda x, y, z: int(f"{x & mask:0{bits}b}"[::-1], 2),
        "rotate(x, y)": lambda x, y, z: x << y % bits | (x & mask) >> (bits - y % bits),
        "hadd(x, y)": lambda x, y, z: (x + y) >> 1,
        "rhadd(x, y)": lambda x, y, z: (x + y + 1) >> 1,
        "mulhi(x, y)": lambda x, y, z: x * y >> bits,
        "madhi(x, y, z)": lambda x, y, z: (x * y >> bits) + z,
        "madsat(x, y, z)": lambda x, y, z: saturated(x * y + z),
        f"extract_bits(x, {arguments})": lambda x, y, z: extract(x, *field(z)),
        f"extract_bits(x, 0, {bits})": lambda x, y, z: x,
        f"insert_bits(x, y, {arguments})": lambda x, y, z: insert(x, y, *field(z)),
        f"insert_bits(x, y, 0, {bits})": lambda x, y, z: y,
    }


@pytest.mark.parametrize(
    "kind", ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]
)
def test_integer_functions_agree_with_unbounded_arithmetic(device, kind):
    dtype = DTYPES[kind]
    info = np.iinfo(dtype)
    random = np.random.default_rng(0)
    edges = {0, 1, 2, info.max, info.max - 1, info.max // 2 + 1, info.min, max(info.min, -1)}
    anything = random.integers(info.min, info.max, (600, 3), dtype, endpoint=True)
    anything[300:] >>= random.integers(0, info.bits, (300, 3)).astype(dtype)
    triples = [*itertools.product(edges, repeat=3), *anything.tolist()]
    x, y, z = np.array(triples, dtype).T
    references = integer_references(info)
    for call, got in Expressions(device, kind, references)(x=x, y=y, z=z).items():
        wrapped = [references[call](*triple) % 2**info.bits for triple in triples]
        assert_identical(got, np.array(wrapped, np.uint64), call)


def test_integer_functions_work_on_vectors(device):
    x, y = np.random.default_rng(0).integers(-(2**23), 2**23, (2, 100, 3), np.int32)
    expected = {
        "mul24(x, y)": x * y,
        "mad24(x, y, x)": x * y + x,
        "absdiff(x, y)": abs(x - y),
        "max(x, 0)": np.maximum(x, 0),
        "extract_bits(x, 8, 8)": (x >> 8).astype(np.int8),
        "insert_bits(x, y, 4, 8)": x & ~0xFF0 | (y & 0xFF) << 4,
    }
    for call, got in Expressions(device, "int3", expected)(x=x, y=y).items():
        assert_identical(got, expected[call], call)


@pytest.mark.parametrize("kind", ["float", "half", "bfloat"])
def test_relational_functions_classify_every_kind_of_value(device, kind):
    smallest_normal = 2.0 ** (-14 if kind == "half" else -126)
    values = [0, -0.0, 1, -2, np.inf, -np.inf, np.nan, smallest_normal, smallest_normal / 2]
    x = np.array(list(itertools.product(values, repeat=2)))
    y = x[:, ::-1]
    nan = np.isnan(x)
    expected = {
        "isfinite(x)": np.isfinite(x),
        "isinf(x)": np.isinf(x),
        "isnan(x)": nan,
        "signbit(x)": np.signbit(x),
        "isordered(x, x.yx)": ~(nan | np.isnan(y)),
        "isunordered(x, x.yx)": nan | np.isnan(y),
        "isnormal(x)": np.isfinite(x) & (abs(x) >= smallest_normal),
        "isnan(x.y)": nan[:, 1:],
        "all(isnan(x))": nan.all(axis=1, keepdims=True),
        "any(isnan(x))": nan.any(axis=1, keepdims=True),
    }
    got = Expressions(device, "uchar2", expected)(x=x.astype(DTYPES[kind]))
    for call, values in got.items():
        assert_identical(values, expected[call], call)


def test_select_takes_its_second_argument_where_the_condition_holds(device):
    x, y = uniform("float", 2, 50, 4)
    expected = {
        "select(x, y, x < y)": np.maximum(x, y),
        "select(x, 0, x < 0)": np.maximum(x, 0),
        "select(x, y, x.x < 0)": np.where(x[:, :1] < 0, y, x),
        "select(1, 2, x.x < 0)": np.where(x[:, :1] < 0, 2, 1),
        "select(int4(1), int4(2), x < 0)": np.where(x < 0, 2, 1),
    }
    for call, got in Expressions(device, "float4", expected)(x=x, y=y).items():
        assert_identical(got, expected[call], call)


@pytest.mark.parametrize(("kind", "width"), [("float", 2), ("float", 3), ("float", 4), ("half", 3)])
def test_geometric_functions_agree_with_numpy(device, kind, width):
    x, y, n = uniform(kind, 3, 200, width)
    n = (n / np.linalg.norm(n, axis=1, keepdims=True)).astype(n.dtype)
    inputs = {"x": x, "y": y, "n": n}
    x, y, n = (array.astype(np.float64) for array in inputs.values())

    def dot(a, b):
        return np.sum(a * b, axis=1, keepdims=True) * np.ones(width)

    k = 1 - 4 * (1 - dot(n, x) ** 2)
    expected = {
        "dot(x, y)": dot(x, y),
        "length(x)": np.sqrt(dot(x, x)),
        f"fast::length(float{width}(x))": np.sqrt(dot(x, x)),
        "length_squared(x)": dot(x, x),
        "distance(x, y)": np.sqrt(dot(x - y, x - y)),
        "distance_squared(x, y)": dot(x - y, x - y),
        "normalize(x)": x / np.sqrt(dot(x, x)),
        "faceforward(n, x, y)": np.where(dot(x, y) < 0, n, -n),
        "reflect(x, n)": x - 2 * dot(n, x) * n,
        "refract(x, n, 2)": np.where(k < 0, 0, 2 * x - (2 * dot(n, x) + np.sqrt(k)) * n),
    }
    if width == 3:
        expected["cross(x, y)"] = np.cross(x, y)
    assert_close(Expressions(device, f"{kind}{width}", expected)(**inputs), expected, kind)


def test_matrix_functions_agree_with_numpy(device):
    columns = uniform("float", 4, 50, 4)
    m = columns.transpose(1, 2, 0).astype(np.float64)
    expected = {
        "determinant(float2x2(a.xy, b.xy))": np.linalg.det(m[:, :2, :2]),
        "determinant(float3x3(a.xyz, b.xyz, c.xyz))": np.linalg.det(m[:, :3, :3]),
        "determinant(float4x4(a, b, c, d))": np.linalg.det(m),
    }
    for row, column in itertools.product(range(3), range(2)):
        expected[f"transpose(float2x3(a.xyz, b.xyz))[{row}][{column}]"] = m[:, row, column]
    got = Expressions(device, "float", expected)(**dict(zip("abcd", columns, strict=True)))
    assert_close(got, expected, "float")


FORMATS = {
    "unorm4x8": (8, 8, 8, 8),
    "snorm4x8": (8, 8, 8, 8),
    "unorm2x16": (16, 16),
    "snorm2x16": (16, 16),
    "unorm10a2": (10, 10, 10, 2),
    "unorm565": (5, 6, 5),
}


@pytest.mark.parametrize("kind", ["float", "half"])
def test_packing_clamps_and_rounds_to_nearest(device, kind):
    x = uniform(kind, 2000, 4, low=-1.2, high=1.2)
    x[:4] = np.array([[np.nan], [np.inf], [-np.inf], [0.5]])
    linear = np.nan_to_num(x.astype(np.float32))

    def packed(values, widths, signed):
        word = offset = 0
        for k, bits in enumerate(widths):
            level = np.rint(np.clip(values[:, k], -signed, 1) * (2 ** (bits - signed) - 1))
            word |= (level.astype(np.int64) & (2**bits - 1)) << offset
            offset += bits
        return word

    expected = {
        f"pack_{kind}_to_{name}(x.{'xyzw'[: len(widths)]})": packed(linear, widths, name[0] == "s")
        for name, widths in FORMATS.items()
    }
    curved = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    curved[:, 3] = linear[:, 3]
    expected[f"pack_{kind}_to_srgb_unorm4x8(x)"] = packed(curved, (8, 8, 8, 8), False)
    for call, got in Expressions(device, "uint", expected)(x=x).items():
        assert_identical(got, expected[call], call)


@pytest.mark.parametrize("kind", ["float", "half"])
def test_unpacking_spreads_levels_over_the_unit_range(device, kind):
    word = np.random.default_rng(0).integers(0, 2**32, 2000, np.uint32)
    word[:3] = 0, 0xFFFFFFFF, 0x80008080

    def unpacked(widths, signed):
        values, offset = np.zeros((len(word), 4)), 0
        for k, bits in enumerate(widths):
            level = word.astype(np.int64) >> offset & (2**bits - 1)
            level -= signed * (level >> (bits - 1) << bits)
            values[:, k] = np.maximum(level / (2 ** (bits - signed) - 1), -1)
            offset += bits
        return values

    expected = {
        f"{kind}4(unpack_{name}_to_{kind}(word){', 0' * (4 - len(widths))})": unpacked(
            widths, name[0] == "s"
        )
        for name, widths in FORMATS.items()
    }
    srgb = unpacked((8, 8, 8, 8), False)
    colour = srgb[:, :3]
    srgb[:, :3] = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)
    expected[f"unpack_unorm4x8_srgb_to_{kind}(word)"] = srgb
    assert_close(Expressions(device, f"{kind}4", expected)(word=word), expected, kind)


def test_precise_lengths_neither_overflow_nor_underflow(device):
    source = """using namespace metal;
        kernel void k(device float4* out, const device float3* v,
                      uint i [[thread_position_in_grid]]) {
          out[i] = float4(precise::length(v[i]), precise::distance(v[i], float3(0)),
                          precise::normalize(v[i]).xz);
        }"""
    vectors = np.outer(10.0 ** np.arange(-36, 38), [3, -4, 12, 0]).astype(np.float32)
    out, exact = np.zeros_like(vectors), vectors.astype(np.float64)
    lengths = np.linalg.norm(exact, axis=1)
    expected = np.stack([lengths, lengths, exact[:, 0] / lengths, exact[:, 2] / lengths], axis=1)
    for fast_math in (False, True):
        anymetal.compile_shader(source, device=device, fast_math=fast_math).k(
            out, vectors, threads=74
        )
        np.testing.assert_allclose(out, expected, rtol=1e-6)
