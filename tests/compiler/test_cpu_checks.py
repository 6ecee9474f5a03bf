"""The CPU checks many accesses at once. Each shortcut must give what checking each one would."""

import mmap
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anymetal
from anymetal import KernelError

from .test_memory import at_page_end

_FLAGS = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
LEVELS = [level for level, flag in (("v3", "avx2"), ("v4", "avx512vl")) if flag in _FLAGS]


@pytest.fixture(params=[f"x86-64-{level}" for level in LEVELS] or [""])
def build(request, monkeypatch):
    monkeypatch.setenv("ANYMETAL_CPU_TARGET", request.param)

    def kernel(parameters, body):
        head = "#include <metal_stdlib>\nusing namespace metal;\n"
        source = f"kernel void k({parameters}, uint i [[thread_position_in_grid]]) {{ {body} }}"
        return anymetal.compile_shader(head + source, device="cpu").k

    return kernel


def numbers(size, dtype=np.int32):
    """1, 2, 3 and so on, between numbers that no result may show."""
    whole = np.full(size + 512, 77, dtype)
    whole[256:-256] = np.arange(1, size + 1)
    return whole[256:-256]


ROWS = "device int* out, const device int* x, const device int2* spans"


@pytest.mark.parametrize(
    ("loop", "step"),
    [
        ("for (int k = a; k < b; k++) sum += x[k];", 1),
        ("for (int k = a; k <= b - 1; k += 3) sum += x[k];", 3),
        ("for (int k = b - 1; k >= a; k--) sum += x[k];", 1),
        ("for (const device int* p = x + a; p != x + b; p++) sum += *p;", 1),
    ],
)
def test_a_row_may_reach_each_end_of_its_array_and_no_further(build, loop, step):
    kernel = build(ROWS, f"int a = spans[i].x, b = spans[i].y, sum = 0; {loop} out[i] = sum;")
    x, out = numbers(200), np.zeros(64, np.int32)
    spans = np.array([(3 * n, 3 * n + 1 + n % 7) for n in range(64)], np.int32)
    spans[40] = 190, 200
    kernel(out, x, spans)
    assert out.tolist() == [x[a:b:step].sum() for a, b in spans]
    for span, index in [((191, 201), "200"), ((-1, 9), "-1")]:
        spans[40] = span
        with pytest.raises(KernelError, match=f"'x' .* read at index {index},"):
            kernel(out, x, spans)


def test_a_row_whose_index_wraps_is_not_judged_by_its_ends(build):
    loop = "for (int k = spans[i].x; k < spans[i].y; k++) sum += x[uchar(k)];"
    kernel = build(ROWS, f"int sum = 0; {loop} out[i] = sum;")
    spans = np.array([(n, n + 1 + n % 7) for n in range(32)], np.int32)
    spans[9] = 190, 260
    with pytest.raises(KernelError, match=r"'x' .* read at index 200,"):
        kernel(np.zeros(32, np.int32), numbers(200), spans)


@pytest.mark.parametrize(("rows", "pitch"), [(12, 32), (12, 1000), (40, 2000)])
def test_neighbours_that_are_inside_are_read_though_others_are_not(build, rows, pitch):
    """The last case has more of them than there is room to copy at once."""
    reads = "".join(
        f"int v{n} = simd_shuffle_xor(column[{n * pitch}], 1);" for n in range(rows)
    )  # a shuffle keeps a read from moving under its condition
    terms = " + ".join(f"(j + {n * pitch} < size ? v{n} * {n + 1} : 0)" for n in range(rows))
    kernel = build(
        "device int* out, const device int* x, constant uint& size",
        f"const device int* column = x + i; uint j = i ^ 1; {reads} out[i] = {terms};",
    )
    x, out = numbers((rows - 3) * pitch + 13), np.zeros(32, np.int32)
    kernel(out, x, len(x))
    padded = np.pad(x, (0, 3 * pitch + 32))
    places = (np.arange(32) ^ 1)[:, None] + np.arange(rows) * pitch
    assert out.tolist() == (padded[places] @ np.arange(1, rows + 1)).tolist()
    with pytest.raises(KernelError, match=r"'x' .* is read at"):
        kernel(out, x, len(x) + 1)


@pytest.mark.parametrize("index", ["i", "at[i]", "at[0] + 31"])
def test_a_word_that_runs_over_the_end_has_the_bytes_that_are_inside(build, index):
    kernel = build(
        "device uint* out, const device uchar* x, const device uint* at, constant uint& keep",
        f"out[i] = ((const device uint*)x)[{index}] & keep;",
    )
    x, out, at = numbers(126, np.uint8), np.zeros(32, np.uint32), np.arange(32, dtype=np.uint32)
    kernel(out, x, at, 0xFFFF)
    assert out[31] == 125 + (126 << 8)
    with pytest.raises(KernelError, match=r"'x' .* is read at"):
        kernel(out, x, at, 0xFFFFFF)


@pytest.mark.parametrize("index_type", ["char", "short", "int", "long"])
def test_a_gather_may_count_backwards_from_the_middle_of_an_array(build, index_type):
    kernel = build(
        f"device int* out, const device int* x, const device {index_type}* at, constant int& mid",
        "const device int* from = x + mid; out[i] = from[at[i]];",
    )
    dtype = {"char": np.int8, "short": np.int16, "int": np.int32, "long": np.int64}[index_type]
    x, out, at = numbers(100), np.zeros(40, np.int32), np.linspace(-60, 39, 40).astype(dtype)
    kernel(out, x, at, 60)
    assert out.tolist() == x[60 + at].tolist()
    for middle, index in [(59, -1), (61, 100)]:
        with pytest.raises(KernelError, match=f"'x' .* read at index {index},"):
            kernel(out, x, at, middle)


def test_a_write_is_checked_if_the_read_of_its_place_may_not_have_run(build):
    kernel = build(
        "device int* out, device int* x, constant uint& readers",
        "if (i < readers) out[i] = x[i]; simdgroup_barrier(mem_flags::mem_device); x[i] = 5;",
    )
    x = numbers(40)
    with pytest.raises(KernelError, match=r"'x' .* written at index 40,"):
        kernel(np.zeros(64, np.int32), x, 40)
    assert (x.base[296:] == 77).all()


@pytest.mark.parametrize("use", ["d", "i < 99 + n ? d : 0"])
def test_a_read_that_is_used_is_an_error_though_a_later_one_of_its_place_is_dropped(build, use):
    kernel = build(
        "device int2* out, const device int* x, constant uint& n",
        f"""const device int* p = x + i;
            int d = 1;
            if (i & 1) d = *p * 3;
            int m = *p;
            out[i] = int2({use}, i < n ? m : 0);""",
    )
    out = np.zeros((21, 2), np.int32)
    kernel(out, numbers(20), 20, threads=21)
    np.testing.assert_array_equal(out[-2:], [[60, 20], [1, 0]])
    with pytest.raises(KernelError, match=r"'x'.* index 21,"):
        kernel(np.zeros((22, 2), np.int32), numbers(20), 20, threads=22)


def test_a_read_is_checked_before_a_product_reads_its_place_again(build):
    kernel = build(
        "device float* out, const device float* x, const device uint* at",
        """const device float* p = x + at[i];
           float first = *p;
           simdgroup_barrier(mem_flags::mem_device);
           simdgroup_float8x8 a, c;
           a.thread_elements()[0] = a.thread_elements()[1] = *p;
           simdgroup_multiply(c, a, simdgroup_float8x8(2));
           out[i] = first + c.thread_elements()[0];""",
    )
    out, at = np.zeros(32, np.float32), np.arange(32, dtype=np.uint32)
    x = numbers(32, np.float32)
    kernel(out, x, at)
    np.testing.assert_array_equal(out, 3 * x)
    with pytest.raises(KernelError, match=f"'x'.* read at index {2**27},"):
        kernel(out, x, at << 27)


def test_a_row_reads_no_choice_of_an_array_for_iterations_that_never_come(build):
    kernel = build(
        "device int* out, const device int* rows, const device int* x, const device int* y,"
        "const device int* flags, constant uint& n",
        """int sum = 0;
           for (uint k = 0; k < n; k++) sum += (flags[k] ? x : y)[k] * rows[i * n + k];
           out[i] = sum;""",
    )
    for n in (1, 3, 8, 11):
        out, rows, x = np.zeros(32, np.int32), numbers(32 * n), numbers(n)
        kernel(out, rows, x, -x, x % 2, n)
        np.testing.assert_array_equal(out, rows.reshape(32, n) @ np.where(x % 2, x, -x))


def test_neighbours_in_a_chosen_array_may_be_read_on_both_sides_of_a_branch(build):
    kernel = build(
        "device int* out, const device int* x, const device int* y, const device int* z,"
        "constant uint& first",
        """const device int *p = (first ? x : y) + 2 * ulong(i), *q = z + i;
           int high = p[1], factor = 1;
           if (i & 1) factor = *q * 3;
           int other = *q;
           out[i] = high * factor + other * p[0];""",
    )
    out, x, y, z = np.zeros(32, np.int32), numbers(64), numbers(63), numbers(32)
    kernel(out, x, y, z, 1)
    np.testing.assert_array_equal(out, x[1::2] * np.where(z % 2, 1, z * 3) + z * x[::2])
    with pytest.raises(KernelError, match=r"'y'.* index 63,"):
        kernel(out, x, y, z, 0)


def test_precompiled_code_without_checks_reads_beside_a_constant_slice_only_if_asked(tmp_path):
    source, built = tmp_path / "k.metal", tmp_path / "k.metallib"
    source.write_text("""kernel void k(device int* out, constant int* x, constant uint& far) {
      *out = x[0];
      if (far == 1) out[1] = x[1023];
      if (far == 2) out[2] = x[1500];
      if (far == 3) out[3] = x[-2000];
    }""")
    command = ["compile", source, "-o", built, "--target", "cpu"]
    subprocess.run([sys.executable, "-m", "anymetal", *command], check=True)
    kernel = anymetal.load_metallib(built, device="cpu", bounds_check=False).k
    out, page = np.zeros(4, np.int32), at_page_end(np.arange(mmap.PAGESIZE // 4, dtype=np.int32))
    for x in (page[:1], page[-1023:], page[-1:]):
        kernel(out, x, 0, threads=1)
        assert out.tolist() == [x[0], 0, 0, 0]
    with pytest.raises(KernelError):
        kernel(out, page[-1023:], 1, threads=1)
    whole = np.arange(4000, dtype=np.int32)
    for far in (1, 2, 3):
        kernel(out, whole[2001:2002], far, threads=1)
    assert out.tolist() == [2001, 3024, 3501, 1]


def test_the_mask_survives_a_call_of_the_host(monkeypatch):
    """Here LLVM keeps the mask in the register that passes it, for the SSE2 code."""
    monkeypatch.setenv("ANYMETAL_CPU_TARGET", "x86-64" if LEVELS else "")
    source = """
    kernel void k(device uint* out, constant ushort* x, constant uint& step,
                  uint3 at [[thread_position_in_grid]], uint i [[thread_index_in_threadgroup]]) {
      long index = long(i * step) - 4;
      uchar value = uchar(x[index]);
      out[at.z] = uint(index >= 0 ? value : uchar(255));
    }"""
    kernel, out = anymetal.compile_shader(source, device="cpu").k, np.zeros(2, np.uint32)
    kernel(out, numbers(40, np.uint16), 1, threads=(3, 3, 2), group_size=(3, 3, 2))
    assert out.tolist() == [5, 14]
