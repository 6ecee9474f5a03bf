"""How PTX reaches the driver: registers, variants, the cache and libraries."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anymetal

from .models import SOURCE, add, kernel
from .stand_in_arrays import Tensor


@pytest.fixture(scope="module")
def precompiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "kernels.metallib"
    command = [sys.executable, "-m", "anymetal", "compile", "--target", "cuda", "-j1", "-o", path]
    subprocess.run([*command, SOURCE], check=True)
    return path


def test_only_a_group_that_does_not_fit_pays_with_registers(driver, precompiled):
    driver.registers = 168
    in_group, x = anymetal.load_metallib(precompiled).in_group, Tensor(driver, [0] * 2048)
    for size in [32, 384, 385, 512, 640, 1000, 1024, 384]:
        in_group(x, group_size=size)
    registers = [launch.module.registers for launch in driver.launches]
    assert registers == [168, 168, 128, 128, 96, 64, 64, 168]
    assert [module.limit for module in driver.modules] == [None, 128, 96, 64]


def test_a_grid_beyond_cudas_limits_takes_several_launches(driver):
    kernel(driver, "in_group")(Tensor(driver, [0]), groups=(1, 70_000, 2), group_size=(1, 1, 128))
    assert [(launch.origin, launch.grid) for launch in driver.launches] == [
        ((0, 0, 0), (1, 65535, 2)),
        ((0, 65535, 0), (1, 4465, 2)),
    ]


def test_code_is_made_once_and_a_kernel_has_only_so_many_forms(driver):
    x = Tensor(driver, [0])
    for _ in range(2):
        in_group = kernel(driver, "in_group")
        for size in range(1, 13):
            in_group(x, groups=1, group_size=size)
        os.environ["ANYMETAL_ZIG"] = "/nowhere"
    assert 2 <= len(driver.modules) <= 9
    assert len({launch.module.ptx for launch in driver.launches[8:12]}) == 1


def test_a_loop_may_take_more_registers_if_its_dispatch_leaves_them_unused(driver):
    counts, x = kernel(driver, "counts"), Tensor(driver, [0])
    for threads in (51_200, 51_201, 1):
        counts(x, threads=threads)
    assert [".minnctapersm 1\n{" in launch.module.ptx for launch in driver.launches] == [1, 0, 1]
    assert len(driver.modules) == 2


WEIGHED = """
kernel void weigh(device float* out, const device float4* w, const device float4* x,
                  constant uint& stride, constant uint& n, uint g [[threadgroup_position_in_grid]],
                  uint t [[thread_index_in_threadgroup]]) {
  const device float4* row = (const device float4*)((const device char*)w + ulong(g) * stride);
  float4 sum = 0;
  for (uint k = t; k < n; k += 256) sum += row[k] * x[k];
  out[256 * g + t] = sum.x + sum.y + sum.z + sum.w;
}"""


def blocks_for(driver, groups, stride):
    weigh = anymetal.compile_shader(WEIGHED, device="cuda").weigh
    out, w, x = (np.zeros(4, np.float32) for _ in range(3))
    weigh(out, w, x, stride, 0, groups=groups, group_size=256)
    return driver.launches[-1].grid[0]


def test_a_block_runs_two_threadgroups_if_they_pair_up_are_many_and_have_round_strides(driver):
    cases = [(4096, 64), (4097, 64), (8, 64), (4096, 68)]
    assert [blocks_for(driver, *case) for case in cases] == [2048, 4097, 8, 4096]


def test_a_coarsened_kernel_that_spills_is_not_used(driver):
    driver.spilled = lambda ptx: 500
    assert blocks_for(driver, 4096, 64) == 4096


def test_a_coarsened_kernel_that_cannot_be_compiled_is_not_used(driver, tmp_path):
    os.environ["ANYMETAL_CACHE_DIR"] = tmp_path
    weigh, x = anymetal.compile_shader(WEIGHED, device="cuda").weigh, np.zeros((3, 4), np.float32)
    weigh(*x, 64, 0, groups=8, group_size=256)
    os.environ["ANYMETAL_COMPILER"] = "/nowhere"
    weigh(*x, 64, 0, groups=4096, group_size=256)
    assert driver.launches[-1].grid[0] == 4096


def test_code_without_checks_is_told_the_lengths_of_threadgroup_memory(driver):
    source = """kernel void f(device int* x, threadgroup int* s [[threadgroup(2)]]) {
      s[x[0]] = 1;
      x[1] = s[x[2]];
    }"""
    unchecked = anymetal.compile_shader(source, device="cuda", bounds_check=False)
    unchecked.f(np.zeros(3, np.int32), threads=1, threadgroup_memory=48)
    assert driver.launches[-1].threadgroup_length(2) == 48


def test_lengths_of_threadgroup_memory_take_two_variants_at_most(driver):
    mirror, x = kernel(driver, "mirror"), Tensor(driver, [0] * 4)
    for size in (16, 32, 48, 64, 16):
        mirror(x, threadgroup_memory=size)
    assert [driver.modules.index(launch.module) for launch in driver.launches] == [0, 1, 1, 1, 0]


def test_a_precompiled_library_needs_no_compiler(driver, precompiled):
    os.environ["ANYMETAL_COMPILER"] = "/nowhere"
    driver.kernel, driver.architectures = add, [75]
    library, x, y = anymetal.load_metallib(precompiled), np.zeros(3, np.int32), Tensor(driver, [1])
    library.add(x, 2)
    library.add(y, 2)
    anymetal.synchronize()
    assert (x.tolist(), y.values[0]) == ([2] * 3, 3)
    assert ".target sm_75" in driver.modules[0].ptx
    with pytest.raises(RuntimeError, match="no code for the device 'cpu'"):
        anymetal.load_metallib(precompiled, device="cpu").add(x, 2)


def test_a_precompiled_kernel_finds_its_constants_and_what_follows_from_them(driver, precompiled):
    def probe(launch):
        value, is_set = driver.memory(launch.constants, 33)[[0, 32]]
        # Which parameters are used, which are written, and which constants are needed.
        launch.array(0, np.uint8, 7)[:] = [1, value and is_set, 1, 1, 0, 0, 1]

    def function(**constants):
        driver.kernel = probe
        made = anymetal.load_metallib(precompiled).get_kernel_function(
            "optional", constants=constants
        )
        made.compile()
        driver.kernel = lambda launch: None
        return made

    x = Tensor(driver, [0])
    function(doubles=False)(x)
    with pytest.raises(TypeError, match=r"'y'.*missing"):
        function(doubles=True)(x)
    function(doubles=True)(x, x)
    assert driver.memory(driver.launches[-1].constants, 1)[0] == 1
    with pytest.raises(anymetal.CompileError, match=r"'doubles'.*no value"):
        function()


def test_many_values_of_a_constant_take_bounded_memory(driver):
    seen, x = [], Tensor(driver, [0] * 30)
    library = anymetal.load_metallib(SOURCE.parents[1] / "metallib/version1.metallib")

    def kernel(launch):
        if launch.threads == (1, 1, 1):  # the probe
            launch.array(0, np.uint8, 12)[:] = [1, 1, 1, 0, 1, 1, 0, 0, 0, 1, 1, 1]
        seen.append(driver.memory(launch.constants + 64, 1, np.int32)[0])

    def launch(factor):
        function = library.get_kernel_function("row_sums", {"weighted": False, "factor": factor})
        function(x, x, (5, (0, 0)), groups=(2, 3), group_size=5, threadgroup_memory=20)

    def allocations_after(factors):
        for factor in factors:
            launch(factor)
        anymetal.synchronize()
        return len(driver.allocations)

    driver.kernel = kernel
    assert allocations_after(range(1100)) == allocations_after(range(1100, 1200))
    assert (sorted(seen), len(driver.modules)) == (sorted([*range(1200)] * 2), 2)

    # A late value that is used often becomes as quick as the first.
    allocations_after([5000] * 100)
    copies = len(driver.copies)
    allocations_after([5000] * 2)
    assert (seen[-2:], len(driver.copies)) == ([5000, 5000], copies)


@pytest.mark.parametrize("has_compiler", [False, True])
def test_a_library_of_format_version_1_runs_and_is_checked_if_it_can_be_lowered_again(
    driver, tmp_path, has_compiler
):
    def probe(launch):  # as in the test above, for five parameters and two constants
        launch.array(0, np.uint8, 12)[:] = [1, 1, 1, 0, 1, 1, 0, 0, 0, 1, 1, 1]

    if not has_compiler:
        os.environ.update(ANYMETAL_COMPILER="/nowhere", ANYMETAL_CACHE_DIR=tmp_path)
    driver.kernel = probe
    library = anymetal.load_metallib(SOURCE.parents[1] / "metallib/version1.metallib")
    row_sums = library.get_kernel_function("row_sums", {"weighted": False, "factor": 3})
    row_sums.compile("cuda")
    driver.kernel = lambda launch: None
    out, x = Tensor(driver, [0] * 6), Tensor(driver, [0] * 30)
    row_sums(out, x, (5, (0, 0)), groups=(2, 3), group_size=5, threadgroup_memory=20)
    launch = driver.launches[-1]
    assert f".target sm_{90 if has_compiler else 75}" in launch.module.ptx
    assert ("_param_1" in launch.module.ptx) == has_compiler
    assert (launch.grid, driver.memory(launch.constants, 65)[64]) == ((2, 3, 1), 3)


def test_a_library_for_the_cpu_alone_says_how_to_add_cuda(driver, tmp_path):
    source, path = Path(tmp_path, "k.metal"), Path(tmp_path, "k.metallib")
    source.write_text("kernel void k() {}")
    subprocess.run([sys.executable, "-m", "anymetal", "compile", source, "-o", path], check=True)
    library = anymetal.load_metallib(path)
    function = getattr(library, library.function_names[0])
    with pytest.raises(RuntimeError, match=r"no code for the device 'cuda'.*--target"):
        function.compile("cuda")


def test_overlap_is_judged_on_what_each_binding_can_reach(driver):
    def reads_through_the_read_only_cache(to, source, offset=0):
        with copy.command_block():
            copy.set_arg(0, to)
            copy.set_arg(1, source, offset=offset)
            copy.dispatch(8)
        return ".nc" in driver.launches[-1].module.ptx

    copy, arena = kernel(driver, "copy", device="cuda"), np.zeros(32, np.int32)
    assert reads_through_the_read_only_cache(arena[:8], arena[8:16])
    assert reads_through_the_read_only_cache(arena[:8], arena[8:], offset=32)
    assert not reads_through_the_read_only_cache(arena[:8], arena[7:15])
    # An array with an offset also reaches what lies before that.
    assert not reads_through_the_read_only_cache(arena[:8], arena, offset=32)
