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
