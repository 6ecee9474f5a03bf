"""Blocks that run several threadgroups give what those would give one by one.

The grids are large enough for that on a GPU with 200 multiprocessors.
"""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import anymetal
from anymetal.compiler import frontend, ptx, specialise
from anymetal.compiler.bounds import Policy
from anymetal.compiler.ptx.coarsening import copies

from . import tiled
from .test_assembly import OPTIONS, TUNED, assembled, kernels_of  # noqa: F401

SOURCE = Path(__file__).with_name("coarsened.metal").read_text()
PRODUCTS = ["copied", "by_columns", "skipping", "last_after_loop", "through_memory"]
SIDE = 2048
VARIANT = TUNED._replace(group_size=(64, 1, 1), value_bytes=32, value_offsets=(-1, -1, -1, -1, 0))
FATAL = VARIANT._replace(policy=Policy.FATAL)  # reads count as used, so none is tracked
SHIFT = ptx.abi.PARAMETERS.offset("values") + 20


@functools.cache
def library(device):
    return anymetal.compile_shader(SOURCE, device=device)


@functools.cache
def ir_of(name):
    whole = _translated()
    return specialise.specialise(whole.ir, whole.reflection, name, None, "cuda").ir


@functools.cache
def _translated():
    return frontend.compile_source(SOURCE.encode(), "shader.metal", dict(OPTIONS))


def small_numbers(dtype, *shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def multiply(device, name, depth=80, spare=0, shift=0, rows=SIDE, missing=0):
    a, b = small_numbers("f2", SIDE, depth + spare), small_numbers("f2", depth, SIDE + spare)
    used = small_numbers("i1", SIDE // 32, depth // 16) > -3
    used[:32] = used[0]  # so that some neighbours agree
    c, sizes = np.zeros((SIDE, SIDE), "f4"), (rows, SIDE, depth, depth + spare, SIDE + spare, shift)
    groups = SIDE // 32 << shift, SIDE // 32 >> shift
    kernel = library(device).get_kernel_function(name)
    kernel(
        c, a.ravel()[: a.size - missing], b, used.view("u1"), sizes, groups=groups, group_size=64
    )

    a, b = a[:, :depth].astype("f4"), b[:, :SIDE].astype("f4")
    expected = (a * used.repeat(32, 0).repeat(16, 1) if name == "skipping" else a) @ b
    if name == "last_after_loop":
        expected += a[:, -16:] @ b[-16:]
    if name == "through_memory":
        expected[::16] += b[-16]
    expected[rows:] = 0
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("name", PRODUCTS)
def test_tiles_are_multiplied(device, name):
    for depth in (16, 32, 80, 144):
        multiply(device, name, depth)


@pytest.mark.parametrize(
    "case", [{"spare": 1}, {"spare": 8}, {"shift": 1}, {"rows": SIDE - 96}], ids=str
)
def test_odd_strides_shuffled_threadgroups_and_early_returns_change_nothing(device, case):
    multiply(device, "copied", **case)


def test_one_threadgroup_that_reads_outside_is_reported(device):
    if device == "metal":
        pytest.skip("an Apple GPU checks no bounds")
    for name in ("copied", "last_after_loop"):
        with pytest.raises(anymetal.KernelError, match="'a'"):
            multiply(device, name, missing=1)


@pytest.mark.parametrize(("stride", "missing"), [(384, 0), (386, 0), (385, 0), (384, 3)])
def test_rows_that_share_a_vector_are_summed(device, stride, missing):
    if device == "metal" and missing:
        pytest.skip("an Apple GPU checks no bounds")
    for groups, depth in ((4096, 384), (400, 384), (400, 70), (400, 2)):
        whole, rows = 4 * groups, 4 * groups - missing
        weights, x = small_numbers("i1", rows, stride) * np.int8(31), small_numbers("f4", depth)
        arena, sizes = np.concatenate([np.zeros(whole, "f4"), x]), (rows, 0, depth, stride, 0, 0)
        weigh = library(device).weigh
        weigh(arena[:whole], weights, arena[whole:], sizes, groups=groups, group_size=64)
        np.testing.assert_array_equal(arena[:rows], weights[:, :depth] @ x)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 400))]
)
def test_a_random_kernel_gives_what_numpy_does(device, seed):
    program = tiled.Program(seed)
    kernel = anymetal.compile_shader(program.source, device=device).f
    data = np.random.default_rng(seed).integers(0, 1 << 32, tiled.INPUT, np.uint32)
    for groups, n in (((64, 64), 3), ((62, 63), 5), ((63, 64), 0)):
        out = np.zeros((*groups[::-1], program.size), np.uint32)
        kernel(out, data, n, groups=groups, group_size=program.size)
        np.testing.assert_array_equal(out, program.expected(groups, data, n), program.source)


def shapes_of(code):
    return [(offer["x"], offer["y"]) for offer in code.coarsenings]


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_are_coarsened_with_the_same_checks(assembled, name):  # noqa: F811
    usual = ptx.lower(ir_of(name), 90, VARIANT)
    assert ((4, 1) if name == "skipping" else (2, 2)) in shapes_of(usual)
    zero_bits = usual.coarsenings[0]["zero_bits"]
    assert [SHIFT, 0xFFFFFFFF] in zero_bits
    assert [SHIFT - 8, 7] in zero_bits, "the stride of A is a multiple of 16 bytes"
    code = assembled(ir_of(name), VARIANT._replace(coarsening=(2, 2)))
    assert code.bounds == usual.bounds
    assert ("cp.async.cg" in code.ptx) == (name != "skipping")


def test_a_block_of_four_loads_two_tiles_of_each_factor(assembled):  # noqa: F811
    code = assembled(ir_of("by_columns"), VARIANT._replace(coarsening=(2, 2)), 75)
    assert "cp.async" not in code.ptx
    loop = max(re.split(r"\$L__BB\w+:", code.ptx), key=lambda part: part.count("mma.sync"))
    steps = re.findall(r"shared\.v|global\.nc\.v|mma", loop)
    assert steps[:9] == ["shared.v"] * 4 + ["global.nc.v"] * 4 + ["mma"], "the next round's loads"


def test_with_few_warps_each_own_row_is_prefetched_and_the_shared_vector_is_not(assembled):  # noqa: F811
    variant = VARIANT._replace(value_offsets=(-1, -1, -1, 0))
    assert any(offer["most_warps"] for offer in ptx.lower(ir_of("weigh"), 90, variant).coarsenings)
    for has_few_warps in (False, True):
        code = assembled(
            ir_of("weigh"), variant._replace(coarsening=(1, 1), has_few_warps=has_few_warps)
        )
        assert code.ptx.count("prefetch") == 2 * has_few_warps


def test_threadgroups_that_may_take_different_loops_need_whole_tiles():
    (ir,) = kernels_of(
        """kernel void f(device float* out, const device float* x, constant int& n [[buffer(4)]],
                         uint g [[threadgroup_position_in_grid]],
                         uint t [[thread_index_in_threadgroup]]) {
          float sum = 0;
          if (n - 64 * int(g) >= 64) {
            for (int k = 0; k < n; k++) sum += x[k + t] * x[2 * k] * x[3 * k] * g;
          } else {
            for (int k = 0; k < n; k++) sum -= x[k + t] * x[5 * k] * x[7 * k] * g;
          }
          out[g * 64 + t] = sum;
        }"""
    )
    offer = next(each for each in ptx.lower(ir, 90, VARIANT).coarsenings if each["x"] == 2)
    assert offer["zero_bits"] == [[ptx.abi.PARAMETERS.offset("values"), 63]]


LOOP = "for (uint k = 0; k < {}; k++) sum += x[k * 64 + t] * x[k] * x[k + 9] * (g + 1);"


@pytest.mark.parametrize(
    ("body", "is_offered"),
    [
        (LOOP.format("n"), True),
        ("out[t] = 0;" + LOOP.format("n"), False),
        (LOOP.format("x[t + n]"), False),
        (LOOP.format("g"), False),
        (LOOP.format("n") + "atomic_fetch_add_explicit(count, 1, memory_order_relaxed);", False),
        (LOOP.format("n") + "if (t < n) threadgroup_barrier(mem_flags::mem_device);", False),
    ],
    ids=["plain", "writes first", "data ends it", "own rounds", "atomic", "partial barrier"],
)
def test_only_a_head_that_can_start_again_is_shared(body, is_offered):
    (ir,) = kernels_of(
        f"""#include <metal_stdlib>
        using namespace metal;
        kernel void f(device float* out, const device float* x, device atomic_uint* count,
                      constant uint& n [[buffer(4)]], uint g [[threadgroup_position_in_grid]],
                      uint t [[thread_index_in_threadgroup]]) {{
          float sum = 0; {body} out[g * 64 + t] = sum;
        }}"""
    )
    assert ((2, 1) in shapes_of(ptx.lower(ir, 90, VARIANT))) == is_offered


CONDITIONAL_STORE = """#include <metal_stdlib>
using namespace metal;
kernel void f(device float* out, const device float* x, constant uint& n [[buffer(4)]],
              uint g [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup float tile[128];
  tile[t] = tile[t + 64] = 0;
  float sum = 0;
  for (uint k = 0; k < n; k++) {
    float number = x[k * 64 + t];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (number > 2.5f) tile[t + k] = number;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    sum += tile[t] * x[k] * x[k + 9] * (g % 4);
  }
  out[g * 64 + t] = sum;
}"""


def test_a_checked_store_stays_under_its_condition(assembled):  # noqa: F811
    (ir,) = kernels_of(CONDITIONAL_STORE)
    code = assembled(ir, VARIANT._replace(coarsening=(2, 1)))
    rounds = re.findall(r"0f40200000(.*?)st\.shared", code.ptx, re.DOTALL)
    assert rounds
    assert all("@" in between for between in rounds)


def test_a_tile_keeps_what_no_thread_stores_over(device):
    x, out = small_numbers("f4", 20, 64), np.zeros((8192, 64), "f4")
    kernel = anymetal.compile_shader(CONDITIONAL_STORE.replace(" [[buffer(4)]]", ""), device=device)
    kernel.f(out, x, len(x), groups=len(out), group_size=64)
    tile, total = np.zeros(128), np.zeros(64)
    for k, row in enumerate(x):
        np.copyto(tile[k : k + 64], row, where=row > 2.5)
        total += tile[:64] * x.flat[k] * x.flat[k + 9]
    np.testing.assert_array_equal(out, np.outer(np.arange(len(out)) % 4, total))


def kernel_with(body, parameters=""):
    (ir,) = kernels_of(
        f"""#include <metal_stdlib>
        using namespace metal;
        #define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup)
        kernel void f(device float* out, const device float* x, const device uint* m,
                      constant uint& n [[buffer(4)]], uint g [[threadgroup_position_in_grid]],
                      uint t [[thread_index_in_threadgroup]],
                      uint simd [[simdgroup_index_in_threadgroup]] {parameters}) {{
          float sum = 0; {body}
        }}"""
    )
    return ir


def coarsened_twice(body, **changes):
    return ptx.lower(kernel_with(body), 90, FATAL._replace(coarsening=(2, 1), **changes)).ptx


def test_variables_of_odd_sizes_are_aligned_for_wide_loads():
    code = coarsened_twice(
        """threadgroup float p[25], q[25];
        if (t < 25) p[t] = x[t], q[t] = x[t + 99];
        for (uint k = 0; k < n; k++) { BARRIER; sum += x[k * 64 + t] * g * p[t % 8] * q[t % 8]; }
        out[g * 64 + t] = sum;
        BARRIER;
        out[t] = p[0] + p[1] + p[2] + p[3] + q[0] + q[1] + q[2] + q[3];"""
    )
    offsets = {int(n) for n in re.findall(r"ld\.shared\.v4.*memory\+(\d+)\]", code)}
    assert len(offsets) == 2
    assert not any(offset % 16 for offset in offsets)


def test_a_store_after_a_stray_read_of_the_same_place_stays_inside():
    code = coarsened_twice(
        """threadgroup float tile[128];
        tile[t] = tile[t + 64] = 0;
        for (uint k = 0; k < n; k++) {
          BARRIER; tile[m[k * 64 + t]] += 7.5f; BARRIER;
          sum += x[k * 64 + t] * g * tile[t];
        }
        out[g * 64 + t] = sum;"""
    )
    updates = re.findall(r"ld.*shared.*(\[.*\]);\n.*0f40F00000;\n.*st.*shared.*(\[.*\]),", code)
    read, written = updates[0]
    assert read == written


@pytest.mark.parametrize("operator", ["&&", "||"])
def test_threadgroups_are_compared_only_where_all_their_threads_agree(monkeypatch, operator):
    """Otherwise some warps would start again, and wait for the others at a barrier."""
    compared = []
    monkeypatch.setattr(copies, "choose_version", lambda *args: compared.append(args))
    coarsened_twice(
        f"""simdgroup_float8x8 c(0), a;
        for (uint k = 0; k < n; k++) {{
          simdgroup_load(a, x + k * 64, 8);
          if (m[g * n + k] {operator} m[(g * n + k) * 2 + simd + 9999]) {{
            simdgroup_multiply_accumulate(c, a, a, c);
          }} else {{
            sum += simd_sum(sum) * x[k + t];
          }}
        }}
        simdgroup_store(c, out + (g * 2 + simd) * 128, 8);
        out[g * 256 + 64 + t] = sum;"""
    )
    assert not compared


@pytest.mark.parametrize(
    ("address", "is_flat"),
    [
        ("(const device float*)m + at", True),
        ("(const device float*)((const device char*)m + at)", False),
        ("(threadgroup float*)tile + t", True),
        ("(threadgroup float*)(bytes + t)", False),
    ],
)
def test_a_load_leaves_its_condition_only_if_it_is_aligned_in_every_thread(address, is_flat):
    code = coarsened_twice(
        f"""threadgroup uint tile[64];
        threadgroup char* bytes = (threadgroup char*)tile;
        for (uint k = 0; k < n; k++) {{
          const uint at = m[k * 64 + t];
          BARRIER; tile[t] = at; BARRIER;
          float number = 7.5f;
          if ((at | t) % 4 == 0) number = *({address});
          sum += number * x[k] * g * tile[t ^ 1];
        }}
        out[g * 64 + t] = sum;"""
    )
    assert bool(re.search("selp.f32.*0f40F00000", code)) == is_flat


def test_the_host_tests_a_stride_that_aligns_a_conditional_load():
    ir = kernel_with(
        """for (uint k = 0; k < 99; k++) {
          float number = 7.5f;
          if (m[k] > t) number = *(const device float*)((const device char*)x + ulong(k) * n);
          sum += number * g;
        }
        out[g * 64 + t] = sum;"""
    )
    offers = ptx.lower(ir, 90, FATAL).coarsenings
    assert offers
    assert all([ptx.abi.PARAMETERS.offset("values"), 3] in offer["zero_bits"] for offer in offers)


@pytest.mark.parametrize("coarsening", [(), (2, 1)])
def test_a_stray_address_is_replaced_by_one_at_which_all_the_fields_are_aligned(coarsening):
    ir = kernel_with(
        """struct Row { half a, b; float c; };
        for (uint k = 0; k < n; k++) {
          const device Row& row = ((const device Row*)x)[((const device ulong*)m)[k * 64 + t]];
          sum += row.b * row.c * g;
        }
        out[g * 64 + t] = sum;"""
    )
    code = ptx.lower(ir, 90, FATAL._replace(coarsening=coarsening)).ptx
    loads = re.search(r"selp.b64.*?ld.global.nc.b16.*?(\+\d+)?\];.*?(\+\d+)?\];", code, re.DOTALL)
    assert loads.groups() == ("+2", "+4")


def test_a_stray_offset_in_bytes_is_not_replaced_by_the_last_which_may_be_odd():
    def is_clamped(element):
        ir = kernel_with(
            f"""for (uint k = 0; k < n; k++) {{
              sum += *(const device float*)((const device {element}*)x + m[k * 64 + t]);
            }}
            out[g * 64 + t] = sum;"""
        )
        return "min.u32" in ptx.lower(ir, 90, FATAL).ptx

    assert (is_clamped("float"), is_clamped("char")) == (True, False)


COPYING = """threadgroup float tile[512];
    threadgroup half4 pairs[64];
    tile[256 + t] = 5;
    for (uint k = 0; k < n; k++) {{
      BARRIER;
      for (int i = 0; i < 4; i++) tile[4 * t + i] = x[k * 16ul + t % 4 * 4 + i];
      BARRIER;
      pairs[t] = *(threadgroup half4*)(tile + 4 * t + {});
      BARRIER;
      sum += pairs[t ^ 1].x * g;
    }}
    out[g * 64 + t] = sum;"""


def test_a_tile_is_no_ring_if_a_load_reaches_into_a_vector_that_was_not_copied():
    assert "cp.async" in coarsened_twice(COPYING.format(2))
    assert "cp.async" not in coarsened_twice(COPYING.format(3))


def test_a_list_in_the_parameters_is_not_copied_asynchronously():
    listed = {"value_bytes": 1024, "value_offsets": (-1, 16, -1, -1, 0)}
    assert "cp.async" not in coarsened_twice(COPYING.format(2), **listed)


@pytest.mark.parametrize("lengths", [(), (256,)])
def test_a_tile_is_copied_back_no_further_than_its_parameter_reaches(assembled, lengths):  # noqa: F811
    """Its tile has 256 bytes, and the dispatch need give only 32."""
    ir = kernel_with(
        """for (uint k = 0; k < n; k++) {
          BARRIER; if (t < 8) given[t] = x[k * 8 + t]; BARRIER;
          sum += given[t % 8] * x[k * 64 + t] * g;
        }
        out[g * 128 + t] = sum;
        out[g * 128 + 64 + t] = given[m[t]];""",
        ", threadgroup float* given",
    )
    variant = VARIANT._replace(policy=Policy.OFF, threadgroup_lengths=lengths, coarsening=(2, 1))
    length = f"param_1+{ptx.abi.BOUNDS.offset('threadgroupLengths')}]"
    assert (length in assembled(ir, variant).ptx) == (not lengths)
