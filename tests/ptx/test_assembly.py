"""NVIDIA's assembler accepts our PTX, and the PTX has the instructions that make it quick."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest

from anymetal.compiler import frontend, ptx, specialise
from anymetal.compiler.bounds import Policy
from anymetal.compiler.errors import ToolchainError
from anymetal.compiler.textures.known import Known

from ..compiler import test_aggregates, test_pure_calls
from ..fuzz.__main__ import program_of
from ..fuzz.families import FIRST_FAMILY_SEED
from ..fuzz.generator import generate
from ..fuzz.printer import source_of
from ..language import test_calls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's wheel is for Linux")

ROOT = Path(__file__).parents[2]
OPTIONS = {"defines": {}, "include_dirs": [], "fast_math": False, "language_version": 320}
PORTABLE = ptx.Variant()
TUNED = ptx.Variant(
    portable=False,
    apart=True,
    aligned=True,
    group_size=(32, 4, 1),
    small=True,
    from_start=True,
    whole=True,
)
UNCHECKED = TUNED._replace(policy=Policy.OFF)
RGBA8 = 8 | 8 << 6 | 8 << 12 | 8 << 18 | 1 << 24 | 0x3210 << 32  # as textures/abi.h spells it
TWO_IMAGES = TUNED._replace(group_size=(), textures=Known(formats=[RGBA8] * 2))


def kernels_of(source, **options):
    library = frontend.compile_source(source.encode(), "shader.metal", OPTIONS | options)
    for kernel in library.reflection["kernels"]:
        yield specialise.specialise(library.ir, library.reflection, kernel["name"], None, "cuda").ir


@pytest.fixture
def assembled(tmp_path):
    wheel = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    ptxas = wheel.locate_file("nvidia/cuda_nvcc/bin/ptxas")

    def assemble(ir, variant=TUNED, capability=90):
        code = ptx.lower(ir, capability, variant)
        (tmp_path / "kernel.ptx").write_text(code.ptx)
        command = [ptxas, "-O1", f"-arch=sm_{capability}", "kernel.ptx", "-o", "kernel.cubin"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return code

    return assemble


@pytest.fixture
def text(assembled):
    def lower(parameters, body, variant=UNCHECKED, capability=90, **options):
        source = f"""#include <metal_stdlib>
            using namespace metal;
            kernel void f({parameters}, uint i [[thread_position_in_grid]]) {{ {body} }}"""
        return assembled(next(kernels_of(source, **options)), variant, capability).ptx

    return lower


def test_recursion_and_function_pointers_assemble_without_calls(assembled):
    for ir in kernels_of(test_calls.HEAD + test_calls.TOGETHER + test_calls.POINTERS):
        assert "call" not in assembled(ir).ptx


def test_unions_and_tables_of_addresses_assemble(assembled):
    for ir in kernels_of(test_aggregates.SOURCE):
        assembled(ir)


def test_a_large_pure_function_stays_a_call(assembled):
    assert "call.uni" in assembled(next(kernels_of(test_pure_calls.SOURCE))).ptx


def test_the_yardstick_assembles(assembled):
    irs = list(kernels_of((ROOT / "bench/yardstick.metal").read_text()))
    assert len(irs) == 9
    for ir in irs:
        assembled(ir)
        assembled(ir, PORTABLE, 75)


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 300))]
)
def test_a_random_kernel_assembles(assembled, seed):
    (ir,) = kernels_of(source_of(generate(seed)))
    assembled(ir, (TUNED, PORTABLE)[seed % 2], (75, 80, 90)[seed % 3])


@pytest.mark.parametrize("seed", range(FIRST_FAMILY_SEED, FIRST_FAMILY_SEED + 10, 3))
def test_a_random_kernel_of_each_family_assembles(assembled, seed):
    (ir,) = kernels_of(source_of(program_of(seed, strays=False)))
    assembled(ir, PORTABLE)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 100))]
)
def test_a_random_kernel_that_strays_assembles(assembled, seed):
    (ir,) = kernels_of(source_of(program_of(seed, strays=True)))
    policy = (Policy.CHECK, Policy.TRACK, Policy.REHEARSE)[seed % 3]
    assembled(ir, (TUNED, PORTABLE)[seed % 2]._replace(policy=policy))


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("metal/kernels/*.metal")), ids=lambda p: p.stem)
def test_the_built_in_kernels_assemble(assembled, path):
    for ir in kernels_of(path.read_text(), include_dirs=[str(path.parent)]):
        assembled(ir, PORTABLE, 75)


def test_a_gpu_before_turing_is_refused():
    (ir,) = kernels_of("kernel void f(device int* x) { *x = 1; }")
    with pytest.raises(ToolchainError, match=r"capability 7\.0, and anymetal needs 7\.5"):
        ptx.lower(ir, 70, PORTABLE)


@pytest.mark.parametrize(
    ("factor", "capability", "instruction"),
    [
        ("half", 75, ".f16.f16."),
        ("bfloat", 80, ".bf16.bf16."),
        ("bfloat", 75, ""),
        ("float", 90, ""),
    ],
)
def test_only_narrow_matrices_use_tensor_cores(text, factor, capability, instruction):
    code = text(
        f"device float* out, const device {factor}* x",
        f"""simdgroup_{factor}8x8 a[2], b;
            simdgroup_load(b, x + 128);
            for (int n = 0; n < 2; n++) simdgroup_load(a[n], x + 64 * n);
            simdgroup_float8x8 c[2];
            for (int n = 0; n < 2; n++) simdgroup_multiply(c[n], a[n], b);
            for (int n = 0; n < 2; n++) simdgroup_store(c[n], out + 64 * n);""",
        capability=capability,
    )
    products = re.findall(r"mma\.sync\S*", code)
    assert len(products) == bool(instruction), "two products with one right factor are one"
    assert all(instruction in product for product in products)


@pytest.mark.parametrize(("stride", "loads"), [(24, ["x4", "x4.trans"]), (20, [])])
def test_aligned_rows_of_threadgroup_memory_come_by_ldmatrix(text, stride, loads):
    code = text(
        "device float* out, const device half* x, uint t [[thread_index_in_threadgroup]]",
        f"""threadgroup half tile[64 * {stride}];
            tile[t] = x[t];
            threadgroup_barrier(mem_flags::mem_threadgroup);
            const threadgroup half* own = tile + t / 32 * 16 * {stride};
            simdgroup_half8x8 m[2][2];
            for (int n = 0; n < 4; n++)
              simdgroup_load(m[n / 2][n % 2], own, {stride}, ulong2(n % 2, n / 2) * 8);
            simdgroup_float8x8 c[4];
            for (int n = 0; n < 4; n++) {{
              simdgroup_multiply(c[n], m[n / 2][0], m[0][n % 2]);
              simdgroup_multiply_accumulate(c[n], m[n / 2][1], m[1][n % 2], c[n]);
            }}
            for (int n = 0; n < 4; n++) simdgroup_store(c[n], out + 64 * n);""",
    )
    assert re.findall(r"ldmatrix\S*m8n8\.(\S*)\.shared", code) == loads
    assert re.findall(r"mma\.sync\.aligned\.(\w+)", code) == ["m16n8k16"] * 2
    assert ("movmatrix" in code) == (not loads)


def test_only_arrays_that_are_apart_use_the_read_only_cache(text):
    kernel = "device float* out, constant float* x", "out[i] = x[i];"
    assert "ld.global.nc" in text(*kernel)
    assert "ld.global.nc" not in text(*kernel, UNCHECKED._replace(apart=False))


def test_an_array_beside_two_that_overlap_keeps_the_read_only_cache(text):
    kernel = "device float* out, constant float* x, constant short* w", "out[i] = x[i] * w[i];"
    loads = re.findall(r"ld\.global\S*", text(*kernel, UNCHECKED._replace(overlapping=0b011)))
    assert {(".nc" in load, load.endswith("16")) for load in loads} == {
        (True, True),
        (False, False),
    }


def test_a_streaming_kernel_loads_for_several_threads_before_it_stores(text):
    code = text("device float* x, constant uint& n", "if (i < n) x[i] = precise::tanh(x[i]);")
    assert re.search(r"(ld\.global\.b32[^$]*?){4}", code)


def test_a_row_with_a_stride_from_the_host_is_loaded_whole_if_it_is_aligned(text):
    code = text(
        "device float* out, const device half* x, constant ulong& stride",
        "float sum = 0; for (int k = 0; k < 8; k++) sum += x[i * stride + k]; out[i] = sum;",
    )
    assert "ld.global.nc.v4.b32" in code
    assert "ld.global.nc.b16" in code


def test_a_vector_is_tested_only_where_its_alignment_is_open(text):
    proved = text("device float4* x", "x[i] *= 2;")
    cast = text("device float* x, constant uint& n", "*(device float4*)(x + n * i) *= 2;")
    for kind in ("ld", "st"):
        assert all(f"{kind}.global.v" in code for code in (proved, cast))
    assert ["global.b32" in code for code in (proved, cast)] == [False, True]


def test_an_array_that_a_long_loop_walks_stays_in_registers(text):
    code = text(
        "device float* x, constant uint& n",
        """float sums[80] = {};
           for (uint k = 0; k < n; k++) for (int j = 0; j < 80; j++) sums[j] += x[k + j];
           for (int j = 0; j < 80; j++) x[i * 80 + j] = sums[j];""",
    )
    assert ".local" not in code


@pytest.mark.parametrize(
    ("body", "overlapped"), [("sum += x[at[k]];", 24), ("out[k] = sum += at[k];", 0)]
)
def test_a_ragged_loop_that_only_reads_overlaps_its_rounds(text, body, overlapped):
    code = text(
        "device float* out, const device uint* at, const device half* x",
        f"float sum = 0; for (uint k = at[i]; k < at[i + 1]; k++) {body} out[i] = sum;",
    )
    assert code.count("@p ld.global.nc") == overlapped


def test_a_ragged_loop_loads_no_more_at_once_than_is_aligned(text):
    code = text(
        "device uint* out, const device uint* at, const device uchar* x",
        """struct __attribute__((packed)) Entry { uchar kind; uint weight; };
           uint sum = 0;
           for (uint k = at[i]; k < at[i + 1]; k++) sum += ((const device Entry*)x)[k].weight;
           out[i] = sum;""",
    )
    assert len(re.findall(r"ld\.global\S*32", code)) == 2  # both from `at`


@pytest.mark.parametrize("number", ["x[i] + 0.25f", "0.25f - (x[i] & 15)"])
def test_fast_maths_keeps_a_constant_that_is_added_to_a_converted_integer(text, number):
    code = text("device float* out, const device uchar* x", f"out[i] = {number};", fast_math=True)
    assert "0f3E800000" in code
    assert "cvt.rn.f32" not in code


def test_factors_that_lie_far_apart_are_loaded_from_where_they_are(text):
    """As in a coarsened tile, which may have more than 64 KB."""
    code = text(
        "device float* out, threadgroup half* tile",
        """simdgroup_half8x8 a, b;
           simdgroup_float8x8 c(0);
           simdgroup_load(a, tile);
           simdgroup_load(b, tile + 40000);
           simdgroup_multiply_accumulate(c, a, b, c);
           simdgroup_store(c, out);""",
    )
    assert re.findall(r"ldmatrix.*\[%\w+\+?(.*)\]", code) == ["", "80000"]


def test_shorts_are_negated_with_instructions_that_wrap(text):
    code = text("device short* x", "x[i] = short(-x[i]) >> 3; x[i + 99] = abs(x[i + 99]);")
    assert not re.search(r"(neg|abs)\.s16", code)


def test_atomics_are_single_instructions(text):
    code = text(
        "device atomic_float* sum, device atomic_int* top",
        """atomic_fetch_sub_explicit(sum, i, memory_order_relaxed);
           atomic_fetch_max_explicit(top, i, memory_order_relaxed);""",
    )
    assert len(re.findall(r"\b(?:atom|red)\.", code)) == 2
    assert ".cas" not in code


def test_division_is_rounded_correctly_unless_maths_is_fast(text):
    kernel = "device float* x", "x[i] = 3 / x[i];"
    assert "div.rn.f32" in text(*kernel)
    assert "div.rn.f32" not in text(*kernel, fast_math=True)


def blocks_with(code, instruction):
    """The stretches of PTX without a label or a branch that have this instruction."""
    return [block for block in re.split(r"\$L__\w+:|\bbra\b", code) if instruction in block]


@pytest.mark.parametrize(
    ("body", "loads"),
    [
        ("out[i] = x[i] + x[i + n] + x[i + 2 * n];", 3),
        ("out[i] = x[at[i]] + x[at[i + n]] + x[at[i + 2 * n]];", 3),
        ("float sum = 0; for (uint k = 0; k < n; k++) sum += x[k * n + i]; out[i] = sum;", 4),
        ("float sum = 0; for (uint k = 0; k < n; k++) sum += x[at[k] + i]; out[i] = sum;", 8),
        ("float sum = 0; for (uint k = 0; k < n; k++) sum += x[at[k] * n]; if (sum) *out = 1;", 8),
    ],
)
def test_checked_loads_are_still_in_flight_together(text, body, loads):
    parameters = "device float* out, const device float* x, const device uint* at, constant uint& n"
    blocks = blocks_with(text(parameters, body, TUNED), "ld.global.nc.b32")
    assert max(block.count("ld.global.nc.b32") for block in blocks) >= loads


def test_checked_accesses_are_still_wide(text):
    code = text("device float4* out, const device float4* x", "out[i] = 2 * x[i];", TUNED)
    assert ("ld.global.nc.v" in code, "st.global.v" in code) == (True, True)


def test_a_loop_that_scatters_is_still_unrolled(text):
    parameters = "device float* out, const device uint* at, constant uint& n"
    code = text(parameters, "for (uint k = 0; k < n; k++) out[at[k * n + i]] = k;", TUNED)
    assert code.count("ld.global.nc.b32") > 4


def test_threadgroup_memory_of_a_known_length_needs_no_checks(text):
    kernel = "threadgroup int* s, uint t [[thread_index_in_threadgroup]]", "s[t] = s[127 - t] + 1;"
    codes = (text(*kernel, TUNED._replace(threadgroup_lengths=[size])) for size in (512, 496))
    assert ["_param_1" in code for code in codes] == [False, True]


def test_a_reference_is_checked_only_if_it_may_be_short(text):
    kernel = "device float& out, constant float& x", "out = x;"
    assert "_param_1" not in text(*kernel, TUNED)
    assert "_param_1" in text(*kernel, TUNED._replace(whole=False))


def test_texels_move_whole_and_a_filter_runs_several_threads_in_one(assembled):
    for ir in kernels_of((ROOT / "bench/images.metal").read_text()):
        code = assembled(ir, TWO_IMAGES)
        assert code.batch == 4
        assert "ld.global.nc.b32" in code.ptx
        assert not re.search(r"(ld|st)\.\S*8\s", code.ptx)
        assembled(ir, PORTABLE)


def test_a_filter_whose_loop_ends_in_the_middle_runs_several_threads_in_one(assembled):
    (ir,) = kernels_of(
        """using namespace metal;
        kernel void f(texture2d<float> source, texture2d<float, access::write> result,
                      constant uint& n, uint2 at [[thread_position_in_grid]]) {
          float4 sum = 0;
          for (uint k = 0;; k++) {
            sum += source.read(at + uint2(k, 0));
            if (k == n) break;
            if (k & 1) sum *= source.read(at + uint2(0, k));
          }
          result.write(sum, at);
        }"""
    )
    assert assembled(ir, TWO_IMAGES).batch > 1


def test_simd_groups_that_share_a_product_stage_it_in_memory_that_does_not_count(assembled):
    source = (ROOT / "bench/matmul2d.metal").read_bytes().replace(b"groups<4>", b"groups<2>")
    options = OPTIONS | {"defines": {"TILE": 32, "TRANSPOSED": 0}, "language_version": 400}
    library = frontend.compile_source(source, "shader.metal", options)
    kernel = specialise.specialise(library.ir, library.reflection, "multiply", None, "cuda")
    code = assembled(kernel.ir, UNCHECKED._replace(group_size=(64, 1, 1)))
    assert "ldmatrix" in code.ptx
    assert "ld.shared" not in code.ptx
    assert code.shared_bytes > kernel.facts["threadgroup_bytes"] == 0


def test_sixteen_bytes_that_are_not_aligned_come_from_two_vectors(text):
    body = "for (uint k = 0; k < 16; k++) out[16 * i + k] = ~(x + 17 * i)[k];"
    code = text("device uchar* out, const device uchar* x", body)
    assert set(re.findall(r"ld\.global\S*", code)) == {"ld.global.nc.v4.b32"}


def test_shadows_of_private_vectors_are_aligned_as_their_accesses_claim(text):
    code = text(
        "device uint4* out, const device uint* x",
        """uint few[5];
        uint4 wide[3];
        for (uint k = 0; k < 5; k++) few[k] = x[i + k];
        for (uint k = 0; k < 3; k++) wide[k] = uint4(k) + uint4(few[(i + k) % 5], 1, 2, 3);
        if (i % 2) out[i] = wide[i % 3] + few[i % 5];""",
        TUNED._replace(policy=Policy.TRACK),
    )
    offsets = re.findall(r"local\.v4\.b32[^;]*\[%\w+\+(\d+)\]", code)
    assert offsets
    assert not any(int(offset) % 16 for offset in offsets)


def test_an_integer_sum_cannot_become_a_predicated_instruction(text):
    code = text("device uint* x, constant uint& n", "if (n % 2) x[i] = simd_sum(x[i]);")
    assert code.count("bar.warp.sync -1; redux") == code.count("redux") == 1


def test_a_signed_byte_of_a_word_is_extracted_by_permuting():
    mended = ptx.native.mend("\tbfe.s32 \t%r2, %r1, 8, 8;\tbfe.s32 \t%r3, %r1, 4, 8;")
    assert mended == "\tprmt.b32 %r2, %r1, 0, 0x9991;\tbfe.s32 \t%r3, %r1, 4, 8;"


@pytest.mark.parametrize(
    ("address", "bits"),
    [
        ("(device const half2*)x + i", {"32"}),
        ("(device const half2*)(x + stride * i)", {"16"}),
        ("(device const half2*)((device const char*)x + stride * i) + i", {"16"}),
        ("(device const uchar4*)((device const char*)x + i)", {"8"}),
        ("(device const float2*)((device const float*)x + i)", {"32"}),
    ],
)
def test_a_copy_of_a_small_vector_counts_only_on_its_elements_alignment(assembled, address, bits):
    vector = re.search(r"const (\w+)", address)[1]
    (ir,) = kernels_of(f"""kernel void k(device {vector}* out, device const half* x,
        constant ulong& stride, uint i [[thread_position_in_grid]]) {{ out[i] = *({address}); }}""")
    text = assembled(ir, UNCHECKED._replace(value_offsets=(-1, -1, 0))).ptx
    assert set(re.findall(r"ld\.global\S*\.[bu](\d+)\s", text)) == bits
