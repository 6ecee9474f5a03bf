"""Kernels that read their function constants when they run, as precompiled ones do."""

import ctypes
import mmap
import platform
import sys

import numpy as np
import pytest

from anymetal.compiler import cpu
from anymetal.compiler.bounds import Policy
from anymetal.compiler.specialise import specialise
from anymetal.compiler.specialise.probe import probe

from .launch import dispatch_record, library_of, runs

SOURCE = """
#include <metal_stdlib>
constant bool biased [[function_constant(7)]];
constant int scale [[function_constant(2)]];
constant float2 range [[function_constant(3)]];
constant int factor = is_function_constant_defined(scale) ? scale : 10;
constant bool logged = biased && factor > 10;
kernel void k(device float* out, const device float* bias [[function_constant(biased)]],
              device float* log [[function_constant(logged)]], uint i [[thread_position_in_grid]]) {
  out[i] = i * factor;
  if (biased && i < 3) out[i] += bias[i] * range.y;
  if (logged) log[i] = 1;
}"""
BIASED, SCALE, RANGE = np.bool_(True), np.int32(20), np.float32([0, 2])


@pytest.fixture(scope="module")
def library():
    return library_of(SOURCE)


@pytest.fixture(scope="module")
def kernel_ir(library):
    return specialise(library.ir, library.reflection, "k", None, "cpu").ir


def run(ir, library, values, arrays, threads, folder):
    table = np.zeros((3, 64), np.uint8)
    for row, constant in zip(table, library.reflection["constants"], strict=True):
        if constant["name"] in values:
            data = np.frombuffer(values[constant["name"]].tobytes(), np.uint8)
            row[: len(data)], row[32] = data, 1
    shape = (threads, 1, 1)
    record = dispatch_record([a.ctypes.data for a in arrays], shape, shape, (), table.ctypes.data)
    ((groups, layout),) = runs(shape, shape)
    target = "x86-64" if platform.machine() == "x86_64" else "aarch64"
    file = folder / "kernel.so"
    system = sys.platform.replace("darwin", "macos")
    file.write_bytes(cpu.lower(ir, target, layout, system, Policy.OFF).image)
    exchange = mmap.mmap(-1, cpu.abi.EXCHANGE.size)
    entry = ctypes.CDLL(str(file)).anymetal_kernel
    entry(record, groups, None, None, ctypes.byref(ctypes.c_char.from_buffer(exchange)))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"biased": ~BIASED}, [0, 10, 20, 30]),
        ({"biased": BIASED, "scale": SCALE, "range": RANGE}, [2, 22, 42, 60]),
    ],
)
def test_one_compiled_kernel_follows_the_table(library, kernel_ir, values, expected, tmp_path):
    out, bias, log = np.ones((3, 4), np.float32)
    run(kernel_ir, library, values, [out, bias, log], 4, tmp_path)
    assert out.tolist() == expected


@pytest.mark.parametrize(
    ("values", "used", "written", "needed"),
    [
        ({"biased": ~BIASED}, [1, 0, 0], [1, 0, 0], {"biased"}),
        ({"biased": BIASED}, [1, 1, 0], [1, 0, 0], {"biased", "range"}),
        ({"biased": BIASED, "scale": SCALE}, [1, 1, 1], [1, 0, 1], {"biased", "range"}),
    ],
)
def test_the_probe_says_what_these_constants_need(
    library, kernel_ir, values, used, written, needed, tmp_path
):
    answer = np.zeros(2 * 4 + 3, np.uint8)
    run(probe(kernel_ir, 4, 3), library, values, [answer], 1, tmp_path)
    names = [constant["name"] for constant in library.reflection["constants"]]
    assert (answer[:3].tolist(), answer[4:7].tolist()) == (used, written)
    assert {name for name, flag in zip(names, answer[8:], strict=True) if flag} == needed
