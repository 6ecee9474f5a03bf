"""Float sums that are computed together each keep their order, and their own lanes."""

import numpy as np
import pytest

import anymetal

from .launch import ArmKernel, build_arm_runner, run_for_target
from .test_targets import on_x86_linux

SOURCE = """#include <metal_stdlib>
using namespace metal;
kernel void k(device float* out, const device float* x, uint lane [[thread_index_in_simdgroup]]) {
  float v[16];
  for (int n = 0; n < 16; n++) v[n] = x[32 * n + lane];
  for (int n = 0; n < 11; n++) {
    float sum = simd_sum(v[n]);
    if (lane == 0) out[n] = sum;
  }
  if (lane % 3) {
    out[11] = simd_sum(v[11]);
    if (lane < 20) out[12] = simd_sum(v[12]);
    out[13] = simd_sum(v[13]);
  }
  float first = simd_sum(v[14]);
  out[14] = simd_sum(v[14] - first);
  out[15] = simd_product(v[15]);
}"""


def neighbours_first(x, operation=np.add):
    while x.shape[-1] > 1:
        x = operation(x[..., ::2], x[..., 1::2])
    return x[..., 0]


def check(kernel=None):
    kernel = kernel or anymetal.compile_shader(SOURCE, device="cpu").k
    rng, lane, out = np.random.default_rng(0), np.arange(32), np.zeros(16, np.float32)
    x = (rng.standard_normal((16, 32)) * 4.0 ** rng.integers(-3, 4, (16, 32))).astype(np.float32)
    kernel(out, x, threads=(32,))
    x[11:14, lane % 3 == 0] = x[12, 20:] = 0
    x[14] -= neighbours_first(x[14])
    expected = [*neighbours_first(x[:15]), neighbours_first(x[15], np.multiply)]
    np.testing.assert_array_equal(out, expected)


def test_sums_add_neighbours_first(device):
    check(anymetal.compile_shader(SOURCE, device=device).k)


@on_x86_linux
@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3"])
def test_sums_add_neighbours_first_on_lower_x86_levels(target):
    run_for_target(target, check)


@on_x86_linux
def test_sums_add_neighbours_first_on_neon(tmp_path):
    check(ArmKernel(SOURCE, "k", build_arm_runner(tmp_path), tmp_path))
