"""Kernels with answers that Python works out. They run on the device that ANYMETAL_DEVICE names."""

from __future__ import annotations

import importlib
import math
import struct
from array import array
from collections.abc import Callable, Iterable

from .. import MetalShaderLibrary, compile_shader, metal_kernel

# Each is a library of its own, so that one that a GPU cannot compile leaves the others alone.
SHADERS = {
    "affine": """#include <metal_stdlib>
        using namespace metal;
        kernel void affine(device float* out, const device float* x, constant float& a,
                           uint i [[thread_position_in_grid]]) { out[i] = a * x[i] + float(i); }""",
    "maths": """#include <metal_stdlib>
        using namespace metal;
        kernel void maths(device float4* out, const device float* x,
                          uint i [[thread_position_in_grid]]) {
          out[i] = float4(exp(x[i]), sin(x[i]), tanh(20 * x[i]), float(half(x[i])));
        }""",
    "reverse": """#include <metal_stdlib>
        using namespace metal;
        kernel void reverse(device int* x, uint i [[thread_position_in_grid]],
                            uint t [[thread_index_in_threadgroup]]) {
          threadgroup int tile[64];
          tile[t] = x[i];
          threadgroup_barrier(mem_flags::mem_threadgroup);
          x[i] = tile[63 - t];
        }""",
    "count": """#include <metal_stdlib>
        using namespace metal;
        kernel void count(device atomic_uint* bins, uint i [[thread_position_in_grid]]) {
          atomic_fetch_add_explicit(&bins[i % 7], i, memory_order_relaxed);
        }""",
    "sizes": """#include <metal_stdlib>
        using namespace metal;
        kernel void sizes(device uint* out, uint i [[thread_position_in_grid]],
                          uint size [[threads_per_threadgroup]]) { out[i] = size; }""",
    "lanes": """#include <metal_stdlib>
        using namespace metal;
        kernel void lanes(device int* x, uint i [[thread_position_in_grid]]) {
          x[i] = simd_sum(x[i]) + 1000 * simd_shuffle_xor(x[i], ushort(1));
        }""",
    "square": """#include <metal_stdlib>
        using namespace metal;
        kernel void square(device float* out, const device float* x) {
          simdgroup_float8x8 a, product;
          simdgroup_load(a, x);
          simdgroup_multiply(product, a, a);
          simdgroup_store(product, out);
        }""",
    "halve": """#include <metal_stdlib>
        using namespace metal;
        kernel void halve(device float* x, uint i [[thread_position_in_grid]]) {
        #if __METAL_VERSION__ >= 310
          x[i] = float(bfloat(x[i]) * bfloat(0.5f));
        #endif
        }""",
}


class NotApplicableError(Exception):
    """The check has nothing to look at here."""


class WrongResultError(Exception):
    pass


def compare(got: Iterable[float], expected: Iterable[float], tolerance: float = 0) -> None:
    for index, (value, right) in enumerate(zip(got, expected, strict=True)):
        if not math.isclose(value, right, rel_tol=tolerance, abs_tol=tolerance / 10):
            raise WrongResultError(f"wrong result: element {index} is {value}, and must be {right}")


def _library(name: str) -> MetalShaderLibrary:
    return compile_shader(SHADERS[name])


def _arithmetic() -> None:
    x = array("f", range(-2048, 2048))
    out = array("f", [0]) * len(x)
    _library("affine").affine(out, x, 2.5, group_size=64)
    compare(out, [2.5 * value + i for i, value in enumerate(x)])


def _maths() -> None:
    x = array("f", [n / 7 for n in range(-32, 32)])
    out = array("f", [0]) * (4 * len(x))
    _library("maths").maths(out, x, threads=len(x), group_size=32)
    compare(out[0::4], map(math.exp, x), 1e-5)
    compare(out[1::4], map(math.sin, x), 1e-5)
    compare(out[2::4], [math.tanh(20 * value) for value in x], 1e-5)  # NaN, if maths were fast
    compare(out[3::4], struct.unpack("64e", struct.pack("64e", *x)), 1e-3)


def _barriers() -> None:
    x = array("i", range(256))
    _library("reverse").reverse(x, group_size=64)
    compare(x, [i ^ 63 for i in range(256)])


def _atomics() -> None:
    bins = array("I", [0] * 7)
    _library("count").count(bins, threads=4096, group_size=64)
    compare(bins, [sum(range(first, 4096, 7)) for first in range(7)])


def _partial_groups() -> None:
    out = array("I", [0] * 100)
    _library("sizes").sizes(out, group_size=64)
    compare(out, [64] * 64 + [36] * 36)


def _simd_functions() -> None:
    kernel = _library("lanes").lanes
    width = kernel.thread_execution_width
    x = array("i", range(width))
    kernel(x, group_size=width)
    compare(x, [sum(range(width)) + 1000 * (i ^ 1) for i in range(width)])


def _matrices() -> None:
    x, out = array("f", range(64)), array("f", [0] * 64)
    _library("square").square(out, x, threads=32, group_size=32)
    cells = [divmod(cell, 8) for cell in range(64)]
    compare(out, [sum(x[8 * r + k] * x[8 * k + c] for k in range(8)) for r, c in cells])


def _bfloat() -> None:
    x = array("f", range(-32, 32))
    _library("halve").halve(x, group_size=32)
    compare(x, [n / 2 for n in range(-32, 32)])


def _metal_kernel() -> None:
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        raise NotApplicableError("needs NumPy") from None
    body = "uint i = thread_position_in_grid.x; y[i] = 2 * x[i];"
    (y,) = metal_kernel("twice", ["x"], ["y"], body)(
        inputs=[numpy.arange(64, dtype="float32")],
        output_shapes=[(64,)],
        output_dtypes=[numpy.float32],
        grid=(64, 1, 1),
        threadgroup=(32, 1, 1),
    )
    compare(y.tolist(), range(0, 128, 2))


def _ops() -> None:
    from .. import ops

    x, out = array("f", range(1024)), array("f", [0] * 1024)
    ops.add(x, x, out=out)
    compare(out, range(0, 2048, 2))


# One that is named as a feature which the GPU lacks is skipped. The last may take longest: without
# Xcode, the built-in kernels are compiled at first use.
KERNELS: dict[str, Callable[[], None]] = {
    "arithmetic": _arithmetic,
    "maths": _maths,
    "barriers": _barriers,
    "atomics": _atomics,
    "partial threadgroups": _partial_groups,
    "SIMD-group functions": _simd_functions,
    "SIMD-group matrices": _matrices,
    "bfloat": _bfloat,
    "metal_kernel": _metal_kernel,
    "ops": _ops,
}
