"""The quick version of loops that only read gives what the threads would, and keeps the checks."""

import subprocess
import sys

import numpy as np
import pytest

import anymetal

from .launch import ArmKernel, build_arm_runner, run_for_target, streaming_plans
from .random_loops import Program
from .test_memory import at_page_end
from .test_targets import on_x86_linux


def check_random_loops(*seeds, device="cpu", **options):
    for program in map(Program, seeds):
        kernel = anymetal.compile_shader(program.source, device=device, **options).k
        for n, skipped in [(1, 32), (18, 32), (64, 32), (37, 0), (70, 21)]:
            program.check(kernel, n, skipped)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 100), marks=pytest.mark.slow)])
def test_random_loops_are_right(device, seeds):
    check_random_loops(*seeds, device=device)


def test_without_checks_lanes_that_are_off_still_stay_inside_the_arrays():
    check_random_loops(100, bounds_check=False)


def test_the_random_loops_get_the_quick_version():
    plans = streaming_plans(Program(0).source, "k")
    assert len(plans) == 4
    assert plans[0].kept


@on_x86_linux
@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3"])
@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_random_loops_are_right_on_lower_x86_levels(target, count):
    run_for_target(target, check_random_loops, *range(200, 200 + count))


@on_x86_linux
def test_random_loops_are_right_on_neon(tmp_path):
    runner = build_arm_runner(tmp_path)
    for seed in range(300, 303):
        program = Program(seed)
        program.check(ArmKernel(program.source, "k", runner, tmp_path), 37, 5)


def matvec(before="", inside="", column="k"):
    """Each SIMD group multiplies a row of `n` blocks. A lane takes eight numbers at a time."""
    return f"""#include <metal_stdlib>
    using namespace metal;
    struct Block {{ short scale; char numbers[16]; }};
    kernel void k(device int* out, const device Block* w, device int* x, constant int& n,
                  uint row [[threadgroup_position_in_grid]],
                  uint lane [[thread_index_in_simdgroup]]) {{
      {before}
      int sum = 0;
      for (int k = lane / 2; k < n; k += 16) {{
        const device Block& block = w[row * n + k];
        int dot = 0;
        const device int* own = x + {column} * 16 + lane % 2 * 8;
        for (int j = 0; j < 8; j++) dot += block.numbers[lane % 2 * 8 + j] * own[j];
        sum += dot * block.scale;
        {inside}
      }}
      out[row] = simd_sum(sum);
    }}"""


def operands(rows, n):
    rng = np.random.default_rng(n)
    w = np.zeros((rows, n), [("scale", "i2"), ("numbers", "i1", 16)])
    w["scale"], w["numbers"] = rng.integers(-9, 9, w.shape), rng.integers(-99, 99, (rows, n, 16))
    values = (w["numbers"].astype(int) * w["scale"][..., None]).reshape(rows, -1)
    return w.view(np.uint8), rng.integers(-99, 99, 16 * n).astype(np.int32), values


def multiply(kernel, w, x, n):
    out = np.zeros(len(w), np.int32)
    kernel(out, w, x, n, groups=len(w), group_size=32)
    return out


@pytest.fixture(scope="module")
def plain():
    return anymetal.compile_shader(matvec(), device="cpu").k


@pytest.mark.parametrize("n", [3, 18, 48, 5000])
def test_a_vector_of_any_length_may_change_between_dispatches(plain, n):
    w, x, values = operands(50, n)
    w, x = at_page_end(w), at_page_end(x)
    for _ in range(2):
        np.testing.assert_array_equal(multiply(plain, w, x, n), values @ x)
        x += 1


@pytest.mark.parametrize("n", [18, 32])
def test_a_read_beyond_the_vector_or_the_matrix_is_an_error(plain, n):
    w, x, _ = operands(50, n)
    with pytest.raises(anymetal.KernelError, match=f"'x'.* index {len(x) - 1},"):
        multiply(plain, w, at_page_end(x[:-1]), n)
    with pytest.raises(anymetal.KernelError, match="'w'"):
        plain(np.zeros(51, np.int32), at_page_end(w), x, n, groups=51, group_size=32)


def test_rows_may_go_along_y_and_vectors_along_x(device):
    source = matvec(before="uint row = at.y; x += at.x * n * 16; out += at.x * 50;")
    source = source.replace("uint row [[", "uint2 at [[")
    (plan,) = streaming_plans(source, "k")
    assert plan.kept.area.members[0].load.type.size == 4
    (w, x, values), out = operands(50, 40), np.zeros((3, 50), np.int32)
    kernel = anymetal.compile_shader(source, device=device).k
    for factors in ([1, 2, 3], [4, -1, 0]):
        vectors = np.outer(factors, x).astype(np.int32)
        kernel(out, w, vectors, 40, groups=(3, 50), group_size=32)
        np.testing.assert_array_equal(out, vectors @ values.T)


def test_the_bytes_of_a_word_do_not_reach_each_other(device):
    source = """#include <metal_stdlib>
    using namespace metal;
    kernel void k(device float* out, const device uchar* w, constant uint& n,
                  uint lane [[thread_index_in_simdgroup]]) {
      float sum = 0;
      for (uint k = lane; k < n; k += 32)
        for (int j = 0; j < 4; j++) {
          const device uchar* run = w + ulong(k) * 8;
          uchar a = run[j], b = run[4 + j], c = run[(j + 1) % 4];
          sum += (uchar(uchar(a << 3) ^ (b >> 2)) - 32) * float(j + 1);
          sum += float(char(a + b)) + float(char(a - c)) * float(uchar(b + 200));
        }
      out[lane] = sum;
    }"""
    assert streaming_plans(source, "k")
    w, out = np.random.default_rng(0).integers(0, 256, (9, 32, 8), np.uint8), np.zeros(32, "f4")
    anymetal.compile_shader(source, device=device).k(out, w, 9 * 32, threads=32)
    a, b, c = w[..., :4], w[..., 4:], w[..., [1, 2, 3, 0]]
    terms = ((a << 3 ^ b >> 2).astype(int) - 32) * np.arange(1, 5) + (a + b).view("i1")
    terms += (a - c).astype("i1").astype(int) * (b + 200)
    np.testing.assert_array_equal(out, terms.sum((0, 2)))


def test_a_long_loop_over_a_few_rows_is_unrolled_for_the_quick_version(device):
    source = """#include <metal_stdlib>
    using namespace metal;
    kernel void k(device uint* out, const device uchar* w, constant uint& n, constant uint& rows,
                  uint lane [[thread_index_in_simdgroup]]) {
      uint sums[4] = {};
      for (uint k = lane; k < n; k += 32)
        for (int row = 0; row < 4; row++) {
          const device uchar* bytes = w + ulong(row) * n * 32 + k * 32;
          uint hash = 0;
          for (int j = 0; j < 32; j++) hash = hash * 3 + (bytes[j] ^ j);
          sums[row] += hash;
        }
      for (uint row = 0; row < 4 && row < rows; row++) out[row] = simd_sum(sums[row]);
    }"""
    assert streaming_plans(source, "k")
    w, out = np.random.default_rng(0).integers(0, 256, (4, 70, 32), np.uint8), np.zeros(4, "u4")
    anymetal.compile_shader(source, device=device).k(out, w, 70, 3, threads=32)
    sums = ((w ^ np.arange(32)) * 3 ** np.arange(32)[::-1] % 2**32).sum((1, 2)) % 2**32
    np.testing.assert_array_equal(out, [*sums[:3], 0])


def test_precompiled_code_without_checks_reads_nothing_beyond_the_arrays(tmp_path):
    source, built = tmp_path / "matvec.metal", tmp_path / "matvec.metallib"
    source.write_text(matvec())
    command = ["compile", source, "-o", built, "--target", "cpu"]
    subprocess.run([sys.executable, "-m", "anymetal", *command], check=True)
    kernel = anymetal.load_metallib(built, device="cpu", bounds_check=False).k
    w, x, values = operands(50, 18)
    np.testing.assert_array_equal(multiply(kernel, at_page_end(w), at_page_end(x), 18), values @ x)


def test_rows_of_different_lengths_share_a_vector(device):
    w, x, values = operands(40, 40)
    source = matvec().replace("k < n;", "k < int(row);")
    assert streaming_plans(source, "k")[0].kept
    kernel = anymetal.compile_shader(source, device=device).k
    expected = [values[row, : 16 * row] @ x[: 16 * row] for row in range(40)]
    np.testing.assert_array_equal(multiply(kernel, w, x, 40), expected)
    if device == "cpu":
        with pytest.raises(anymetal.KernelError, match="'x'"):
            multiply(kernel, w, x[: 16 * 38], 40)


def test_an_index_may_wrap_in_the_middle_of_the_loop(device):
    w, x, values = operands(9, 300)
    source = matvec(column="uchar(k + 7)")
    assert streaming_plans(source, "k")
    out = multiply(anymetal.compile_shader(source, device=device).k, w, x, 300)
    np.testing.assert_array_equal(
        out, values @ x.reshape(-1, 16)[(np.arange(300) + 7) % 256].ravel()
    )


def test_a_vector_that_is_written_first_is_read_anew(device):
    again = """for (int pass = 0; pass < n / 6; pass++) {
        x[lane] += 1;
        threadgroup_barrier(mem_flags::mem_device);"""
    source = matvec(before=again).replace(
        "out[row] = simd_sum(sum);", "out[pass] = simd_sum(sum); }"
    )
    assert [plan.kept for plan in streaming_plans(source, "k")] == [None]
    (w, x, values), out = operands(1, 18), np.zeros(3, np.int32)
    expected = [values[0] @ (x + (np.arange(len(x)) < 32) * count) for count in (1, 2, 3)]
    anymetal.compile_shader(source, device=device).k(out, w, x, 18, groups=1, group_size=32)
    np.testing.assert_array_equal(out, expected)


def test_a_vector_is_read_anew_after_a_flag_that_another_simd_group_may_have_set():
    polls = """threadgroup atomic_int flag;
        if (atomic_fetch_add_explicit(&flag, 1, memory_order_relaxed) == 99) return;"""
    assert [plan.kept for plan in streaming_plans(matvec(before=polls), "k")] == [None]


@pytest.mark.parametrize(
    "inside", ["x[k] = sum;", "sum = simd_shuffle_xor(sum, 1);", "if (sum > 99) break;"]
)
def test_a_loop_whose_lanes_or_length_depend_on_its_results_has_no_quick_version(inside):
    assert not streaming_plans(matvec(inside=inside), "k")


def test_with_fast_maths_a_fraction_that_is_added_to_a_byte_is_not_lost(device):
    source = """#include <metal_stdlib>
    using namespace metal;
    kernel void k(device float4* out, const device uchar* w, constant uint& n,
                  uint lane [[thread_index_in_simdgroup]]) {
      float4 most = -999;
      for (uint k = lane; k < n; k += 32) {
        const device uchar* run = w + ulong(k) * 8;
        most = max(most, float4(char(run[0]) + 0.25f, float(char(run[2])) + float(char(run[4])),
                                0.25f - (run[5] - 32), float(run[6] - 100) - 0.125f));
      }
      out[lane] = most;
    }"""
    assert streaming_plans(source, "k")
    w, out = np.random.default_rng(0).integers(0, 256, (3, 32, 8), "u1"), np.zeros((32, 4), "f4")
    anymetal.compile_shader(source, device=device, fast_math=True).k(out, w, 96, threads=32)
    signed, unsigned = w.view("i1").T.astype(float), w.T.astype(float)
    terms = [signed[0] + 0.25, signed[2] + signed[4], 32.25 - unsigned[5], unsigned[6] - 100.125]
    np.testing.assert_array_equal(out.T, np.max(terms, axis=2))
