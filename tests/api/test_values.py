"""Python numbers, lists and dicts become the bytes of the declared type."""

import struct
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

SOURCE = """
struct Inner { short a; float3 v; };
struct Outer { bool flag; Inner inner; half h[2]; };
struct Pair { int a; float b; };
union Either { int i; float f; };
kernel void by_reference(device uchar* out, constant T& value, uint i [[thread_position_in_grid]]) {
    out[i] = ((constant uchar*)&value)[i];
}
kernel void by_pointer(device uchar* out, constant T* value, uint i [[thread_position_in_grid]]) {
    out[i] = ((constant uchar*)value)[i];
}
kernel void untyped(device uchar* out, constant void* value, uint i [[thread_position_in_grid]]) {
    out[i] = ((constant uchar*)value)[i];
}
"""


@pytest.fixture
def seen(build):
    """The first `size` bytes that a kernel sees of a value."""

    def run(metal_type, value, size=1, kernel="by_reference", **options):
        out = np.zeros(size, np.uint8)
        getattr(build(SOURCE, defines={"T": metal_type}), kernel)(out, value, **options)
        return out.tobytes()

    return run


OUTER = struct.pack("<?15x h14x 3f4x 2e12x", True, -2, 1, 2, 3, 0.5, 4)


@pytest.mark.parametrize(
    ("metal_type", "value", "expected"),
    [
        ("bool", True, b"\1"),
        ("int", -(2**31), struct.pack("<i", -(2**31))),
        ("int", np.int64(7), struct.pack("<i", 7)),
        ("int", np.array(7, np.uint8), struct.pack("<i", 7)),
        ("int", [7], struct.pack("<i", 7)),
        ("ulong", 2**64 - 1, b"\xff" * 8),
        ("float", 3, struct.pack("<f", 3)),
        ("float", 2**70, struct.pack("<f", 2**70)),
        ("float", np.float64(0.1), struct.pack("<f", 0.1)),
        ("float", ml_dtypes.bfloat16(1.5), struct.pack("<f", 1.5)),
        ("float", Fraction(1, 4), struct.pack("<f", 0.25)),
        ("float", -np.inf, struct.pack("<f", -np.inf)),
        ("float2", 1 + 2j, struct.pack("<2f", 1, 2)),
        ("float2", np.complex64(1 + 2j), struct.pack("<2f", 1, 2)),
        ("uint3", (1, 2, 3), struct.pack("<3I", 1, 2, 3)),
        ("uint3", np.array([1, 2, 3], np.uint32), struct.pack("<3I", 1, 2, 3)),
        ("float2x3", [[1, 2, 3], [4, 5, 6]], struct.pack("<3f4x3f", *range(1, 7))),
        ("float2x3", range(1, 7), struct.pack("<3f4x3f", *range(1, 7))),
        ("array<short, 3>", [1, 2, np.int8(-3)], struct.pack("<3h", 1, 2, -3)),
        ("Outer", {"flag": True, "inner": {"v": [1, 2, 3], "a": -2}, "h": [0.5, 4]}, OUTER),
        ("Outer", (True, (-2, np.arange(1, 4)), [0.5, 4]), OUTER),
        ("Pair", struct.pack("<if", 1, 2), struct.pack("<if", 1, 2)),
        ("Pair", np.array([(1, 2)], "i4,f4")[0], struct.pack("<if", 1, 2)),
        ("Either", {"f": 1}, struct.pack("<f", 1)),
    ],
)
def test_a_value_takes_the_declared_layout(seen, metal_type, value, expected):
    assert seen(metal_type, value, len(expected)) == expected


@pytest.mark.parametrize(
    ("metal_type", "value", "expected"),
    [
        ("int", 5, struct.pack("<i", 5)),
        ("int", list(range(3000)), struct.pack("<3000i", *range(3000))),
        ("float2", [1, 2, 3, 4], struct.pack("<4f", 1, 2, 3, 4)),
        ("float2", [(1, 2), (3, 4)], struct.pack("<4f", 1, 2, 3, 4)),
        ("float2", [1 + 2j, 3 + 4j], struct.pack("<4f", 1, 2, 3, 4)),
        ("Pair", (1, 2), struct.pack("<if", 1, 2)),
        ("Pair", [(1, 2), (3, 4)], struct.pack("<ifif", 1, 2, 3, 4)),
        ("Pair", [{"a": 1, "b": 2}, {"a": 3, "b": 4}], struct.pack("<ifif", 1, 2, 3, 4)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_pointer_takes_any_number_of_values(seen, metal_type, value, expected):
    assert seen(metal_type, value, len(expected), "by_pointer") == expected


@pytest.mark.parametrize(("metal_type", "dtype"), [("half", np.float16), ("float", np.float32)])
def test_floats_round_to_nearest_even(seen, metal_type, dtype):
    info = np.finfo(dtype)
    rng = np.random.default_rng(0)
    spread = rng.normal(size=2000) * 2 ** rng.uniform(info.minexp - 26, info.maxexp - 3, 2000)
    ties = 1 + float(info.eps) * np.arange(0.5, 5)
    values = np.concatenate([spread, ties, ties + 1e-15, [0.0, -0.0, float(info.max)]])
    expected = values.astype(dtype).tobytes()
    assert seen(metal_type, values.tolist(), len(expected), "by_pointer") == expected


def test_every_finite_bfloat_survives(seen):
    bits = np.arange(2**16, dtype=np.uint32)
    values = (bits << 16).view(np.float32)
    expected = bits[np.isfinite(values)].astype(np.uint16).tobytes()
    given = values[np.isfinite(values)].tolist()
    assert seen("bfloat", given, len(expected), "by_pointer") == expected


@pytest.mark.parametrize(
    ("metal_type", "value", "error", "message"),
    [
        ("int", 2**31, ValueError, "2147483647, got 2147483648"),
        ("int", 2**200, ValueError, "2147483647"),
        ("ulong", -1, ValueError, "0 to 18446744073709551615"),
        ("bool", 2, ValueError, "0 to 1"),
        ("float", 1e39, ValueError, "range"),
        ("int", 2.0, TypeError, "int, got the float 2.0"),
        ("int", np.float32(2), TypeError, "float"),
        ("int", [1, 2], TypeError, "got list"),
        ("float", 1j, TypeError, "complex"),
        ("float2", 1.0, TypeError, "list for float2"),
        ("uint3", [1, 2], ValueError, "3 items.*got 2"),
        ("Pair", {"a": 1}, TypeError, "'b' is missing"),
        ("Pair", {"a": 1, "b": 1, "bb": 1}, TypeError, "did you mean 'b'"),
        ("Pair", b"1234", ValueError, "8 bytes"),
        ("Pair", np.int32(1), ValueError, "8 bytes"),
        ("Outer", (1, (1, (1, 2, 3)), (1, 65520)), ValueError, r"value.h\[1\].*65504"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(seen, metal_type, value, error, message):
    with pytest.raises(error, match=f"'value'.*{message}"):
        seen(metal_type, value)


def test_a_tensor_of_no_dimensions_is_a_value(seen):
    import torch

    assert seen("float", torch.tensor(3), 4) == struct.pack("<f", 3)
    assert seen("uint3", torch.Size([1, 2, 3]), 12) == struct.pack("<3I", 1, 2, 3)


def test_values_of_no_declared_type_follow_pytorch(seen):
    assert seen("int", [1, 2], 16, "untyped") == struct.pack("<2q", 1, 2)
    assert seen("int", [1, 2.5], 8, "untyped") == struct.pack("<2f", 1, 2.5)
    assert seen("int", [1, 2], 4, "untyped", arg_casts="int16") == struct.pack("<2h", 1, 2)
    assert seen("int", 0.5, 2, "untyped", arg_casts={1: "fp16"}) == struct.pack("<e", 0.5)


def test_a_cast_cannot_contradict_the_declared_type(seen):
    assert seen("float", 2, 4, arg_casts="int32") == struct.pack("<f", 2)
    assert seen("int", 2, 4, arg_casts={1: "int32"}) == struct.pack("<i", 2)
    with pytest.raises(TypeError, match="arg_casts"):
        seen("float", 2, arg_casts={1: "int32"})
    with pytest.raises(ValueError, match="fp16"):
        seen("float", 2, arg_casts="fp17")


@pytest.mark.parametrize(
    ("name", "value"),
    [("half", np.float16(-0.1)), ("float", np.float32(1e-45)), ("ulong", np.uint64(2**64 - 1))],
)
def test_a_numpy_scalar_of_the_declared_type_arrives_bit_for_bit(build, name, value):
    k = build(f"kernel void k(device {name}* out, constant {name}& x) {{ *out = x; }}").k
    out = np.zeros(1, value.dtype)
    k(out, value)
    assert out.tobytes() == value.tobytes()
