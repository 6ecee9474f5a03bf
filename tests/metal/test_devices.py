"""Which devices a Mac offers, and what its GPU can do."""

import subprocess
import sys

import pytest

# From here on, this is a Python in which the extra `cpu` was not installed.
REMOVE_ZIGLANG = """
sys.path[:] = [p for p in sys.path if not os.path.exists(os.path.join(p, "ziglang"))]
anymetal._install.announce_interpreter()
"""


def test_metal_is_the_default_device_where_there_is_one(on_mac):
    on_mac("assert anymetal.devices() == ['metal', 'cpu']")
    on_mac("assert anymetal.devices() == ['cpu']", machine="none-15")


@pytest.mark.parametrize(
    "change",
    [
        REMOVE_ZIGLANG,
        "os.environ['ANYMETAL_ZIG'] = '/nowhere'",
        "os.environ['ANYMETAL_COMPILER'] = '/nowhere'",
        "os.environ.update(ANYMETAL_COMPILER='false', ANYMETAL_CACHE_DIR='empty')",
    ],
    ids=["no extra", "no zig", "no compiler", "broken compiler"],
)
def test_the_cpu_is_not_listed_without_its_compiler(on_mac, change):
    on_mac(f"{change}\nassert anymetal.devices() == ['metal']")


def test_without_the_extra_the_cpu_runs_precompiled_code_and_says_what_source_needs(
    on_mac, tmp_path
):
    (tmp_path / "k.metal").write_text("kernel void k(device int* x) { *x = 7; }")
    subprocess.run(
        [sys.executable, "-m", "anymetal", "compile", "k.metal"], cwd=tmp_path, check=True
    )
    script = """
x = np.zeros(1, np.int32)
anymetal.load_metallib("k.metallib", device="cpu").k(x)
assert x[0] == 7
with pytest.raises(anymetal.CompileError, match="'cpu' extra"):
    anymetal.compile_shader("kernel void never_cached() {}", device="cpu")
"""
    on_mac(REMOVE_ZIGLANG + script)


@pytest.mark.parametrize(
    ("machine", "refused"),
    [("apple-15", ""), ("mac2-15", "matrix"), ("virtual-15", "matrix sum brief")],
)
def test_a_kernel_beyond_the_gpus_family_fails_with_what_the_gpu_lacks(on_mac, machine, refused):
    script = f"""
        lib = anymetal.compile_shader('''#include <metal_stdlib>
            using namespace metal;
            kernel void matrix(device float* x) {{
                simdgroup_float8x8 a;
                simdgroup_load(a, x); simdgroup_multiply(a, a, a); simdgroup_store(a, x);
            }}
            kernel void sum(device float* x, uint i [[thread_position_in_grid]]) {{
                x[i] = simd_sum(x[i]);
            }}
            kernel void brief(device bfloat* x) {{ x[0] = x[1] * x[2]; }}''')
        for name in lib.function_names:
            if name in {refused.split()}:
                with pytest.raises(anymetal.CompileError, match="GPU lacks SIMD-group matrices"):
                    lib.get_kernel_function(name)
            else:
                lib.get_kernel_function(name)
    """
    on_mac(script, machine=machine)
