"""Outside its loops, a large kernel calls functions for the accesses that go lane by lane."""

import numpy as np
import pytest

import anymetal
from anymetal.compiler import cpu
from anymetal.compiler.cpu.native import Effort

from . import launch
from .test_memory import at_page_end
from .test_targets import on_x86_linux

STEPS, ROWS = 11, 70
# Each step has an unsigned, a signed and a 64-bit index, and moves single values and runs.
STEP = """
  wide[at[i] + ROWS * STEP] = x[back + ROWS * (STEP + 1)] * scale;
  narrow[far + ROWS * STEP] = bytes[at[i] + ROWS * STEP] + STEP;
"""
SOURCE = """
  kernel void k(device int4* wide, device short* narrow, const device int4* x,
                const device uchar* bytes, const device uint* at, constant int& rounds,
                uint i [[thread_position_in_grid]]) {
    int scale = 0;
    for (int k = 0; k < rounds; k++) scale ^= k;
    int back = int(at[i]) - ROWS;
    long far = long(at[i]) * rounds / 3;
    BODY
  }"""


def source(steps=STEPS, around="{}"):
    body = "".join(STEP.replace("STEP", str(step)) for step in range(steps))
    return SOURCE.replace("BODY", around.format(body)).replace("ROWS", str(ROWS))


def lowered(text):
    ir = launch.specialised(text, "k").ir
    return cpu._run_passes(ir, cpu.TARGETS["x86-64-v4"], launch.ROWS, cpu.Policy.CHECK)


def copiers(text):
    names = lowered(text).module.functions
    return [name for name in names if name.startswith(("anymetal.gather", "anymetal.scatter"))]


def arguments():
    rng, size = np.random.default_rng(0), STEPS * ROWS
    given = rng.integers(0, 99, (size, 4), np.int32), rng.integers(0, 256, size, np.uint8)
    results = np.zeros((size, 4), np.int32), np.zeros(size, np.int16)
    return [*map(at_page_end, (*results, *given)), rng.permutation(ROWS).astype(np.uint32)]


def check(wide, narrow, x, bytes_, at, threads):
    written = np.isin(np.arange(len(x)) % ROWS, at[:threads])
    np.testing.assert_array_equal(wide, written[:, None] * x * 3)
    np.testing.assert_array_equal(narrow, written * (bytes_ + np.arange(len(x)) // ROWS))


def test_accesses_of_one_shape_share_a_function():
    assert len(copiers(source())) == 4


def test_accesses_in_a_loop_or_in_a_small_kernel_stay_in_place():
    assert not copiers(source(around="for (int r = 0; r < rounds; r++) {{ {} }}"))
    assert not copiers(source(steps=2))


@pytest.mark.parametrize("threads", [64, 45])
def test_they_move_the_lanes_that_are_active(threads):
    args = arguments()
    anymetal.compile_shader(source(), device="cpu").k(*args, 3, threads=threads)
    check(*args, threads)


@pytest.mark.parametrize(("position", "name"), [*enumerate(["wide", "narrow", "x", "bytes"])])
def test_one_lane_just_outside_is_an_error(position, name):
    args = arguments()
    args[4] = np.arange(ROWS, dtype=np.uint32)[::-1].copy()
    args[position] = at_page_end(args[position][:-1])
    with pytest.raises(anymetal.KernelError, match=f"'{name}'"):
        anymetal.compile_shader(source(), device="cpu").k(*args, 3, threads=64)


@on_x86_linux
def test_they_are_right_on_neon(tmp_path):
    args = arguments()
    kernel = launch.ArmKernel(source(), "k", launch.build_arm_runner(tmp_path), tmp_path)
    kernel(*args, np.int32(3), threads=(45,))
    check(*args, 45)


@pytest.mark.parametrize(
    ("around", "effort"),
    [("{}", Effort.NO_HOISTING), ("for (uint r = 0; r < n; r++) {{ {} }}", Effort.FULL)],
)
def test_only_code_with_many_branches_and_no_loop_is_spared_hoisting(around, effort):
    body = "".join(f"if (x[i] > {k}) x[i + {k} * n] = {k};" for k in range(200))
    parameters = "device int* x, constant uint& n, uint i [[thread_position_in_grid]]"
    assert lowered(f"kernel void k({parameters}) {{ {around.format(body)} }}").effort() is effort
