"""Each instruction set gives the model's answers, and the code links for macOS."""

import platform
import struct
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from anymetal.compiler import cpu

from ..fuzz import runner
from ..fuzz.generator import generate
from ..fuzz.printer import source_of
from ..fuzz.sandbox import Sandbox
from .launch import NEEDED_FLAG, ROWS, ArmKernel, build_arm_runner, specialised

on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux"
)

MATHS = """
#include <metal_stdlib>
using namespace metal;
kernel void maths(device float4* out, device half* halves, device bfloat* brains,
                  const device float* x, uint i [[thread_position_in_grid]]) {
  out[i] = float4(exp(x[i]), sin(x[i]), floor(x[i]), simd_sum(x[i]));
  halves[i] = half(x[i]) * 3.0h;
  brains[i] = bfloat(x[i]);
}"""


@on_x86_linux
@pytest.mark.parametrize("target", NEEDED_FLAG)
def test_random_kernels_are_right_on_each_x86_level(target, monkeypatch):
    if NEEDED_FLAG[target] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {target}")
    monkeypatch.setenv("ANYMETAL_CPU_TARGET", target)
    with Sandbox("cpu") as sandbox:
        outcomes = {seed: sandbox.attempt(seed) for seed in range(200, 210)}
    assert {seed: o.detail for seed, o in outcomes.items() if o.kind != "right"} == {}


@pytest.fixture(scope="module")
def arm_runner(tmp_path_factory):
    return build_arm_runner(tmp_path_factory.mktemp("arm"))


@on_x86_linux
@pytest.mark.parametrize(
    "seeds", [range(300, 310), pytest.param(range(310, 700), marks=pytest.mark.slow)]
)
def test_random_kernels_are_right_on_neon(seeds, arm_runner, tmp_path):
    for seed in seeds:
        program = generate(seed)
        kernel = ArmKernel(source_of(program), "fuzz", arm_runner, tmp_path)
        assert runner.run(program, kernel) is None, f"seed {seed}"


@on_x86_linux
def test_maths_and_narrow_floats_are_right_on_neon(arm_runner, tmp_path):
    x = np.linspace(-20, 20, 256, dtype=np.float32)
    out = np.zeros((256, 4), np.float32)
    halves, brains = np.zeros(256, np.float16), np.zeros(256, ml_dtypes.bfloat16)
    ArmKernel(MATHS, "maths", arm_runner, tmp_path)(out, halves, brains, x, threads=(256,))
    exact = x.astype(np.float64)
    sums = np.repeat(exact.reshape(-1, 32).sum(1), 32)
    expected = np.stack([np.exp(exact), np.sin(exact), np.floor(exact), sums], axis=1)
    np.testing.assert_allclose(out, expected, rtol=5e-7)
    np.testing.assert_array_equal(halves, x.astype(np.float16) * np.float16(3))
    np.testing.assert_array_equal(brains, x.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize(
    ("target", "processor"), [("aarch64", 0x100000C), ("x86-64-v3", 0x1000007)]
)
def test_a_kernel_links_as_a_macos_library(target, processor):
    image = cpu.lower(specialised(MATHS, "maths").ir, target, ROWS, "macos").image
    magic, cpu_type, _, file_type = struct.unpack_from("<4I", image)
    assert (magic, cpu_type, file_type) == (0xFEEDFACF, processor, 6)  # MH_MAGIC_64, MH_DYLIB
    assert b"_anymetal_kernel" in image


@pytest.mark.parametrize(
    ("target", "register"),
    [("x86-64", "%xmm"), ("x86-64-v3", "%ymm"), ("x86-64-v4", "%zmm"), ("aarch64", ".4s")],
)
def test_arithmetic_uses_the_widest_registers(target, register):
    source = "kernel void k(device float* x, uint i [[thread_position_in_grid]]) { x[i] /= 3; }"
    lines = cpu.assembly(specialised(source, "k").ir, target, ROWS, "linux").splitlines()
    divisions = [line for line in lines if "divp" in line or "divs" in line or "fdiv" in line]
    assert divisions
    assert all(register in line and "divss" not in line for line in divisions)
