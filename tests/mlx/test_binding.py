"""MLX's arrays are aligned as on a Mac, where each starts a page. On Linux it is 8 bytes later."""

import mlx.core as mx
import numpy as np
import pytest

import anymetal

SOURCE = """
#define I uint i [[thread_position_in_grid]]
kernel void add(device float4* y, const device float4* x, I) { y[i] = x[i] + x[0]; }
kernel void cast(device float* y, const device float* x, I) {
    ((device float4*)y)[i] = ((const device float4*)x)[i];
}
kernel void chain(device float4* first, const device float* second, device float* out) {
    first[0] = 7;
    out[0] = second[1];
}
"""


@pytest.fixture
def x():
    return mx.arange(1024, dtype=mx.float32)


def check_add(lib, x):
    out = mx.zeros(1024) + 0
    lib.add(out, x, threads=256)
    np.testing.assert_array_equal(out, np.arange(1024) + np.arange(1024) % 4)


def test_a_fresh_array_binds_to_vectors(x, device):
    check_add(anymetal.compile_shader(SOURCE, device=device), x)


def test_the_sanitizer_finds_a_fresh_array_aligned(x):
    lib, out = anymetal.compile_shader(SOURCE, sanitize=True), np.zeros(64, np.float32)
    check_add(lib, x)
    lib.cast(out, x[4:], threads=16)
    np.testing.assert_array_equal(out, np.arange(4, 68))


@pytest.mark.parametrize("start", [1, 2, 3])
def test_a_view_at_an_odd_offset_is_misaligned(x, start):
    lib, out = anymetal.compile_shader(SOURCE, sanitize=True), np.zeros(64, np.float32)
    with pytest.raises(ValueError, match=f"aligned to 16.* {4 * start} past"):
        lib.add(out, x[start:], threads=16)
    with pytest.raises(anymetal.SanitizerError) as caught:
        lib.cast(out, x[start:], threads=16)
    assert [finding.kind for finding in caught.value.findings] == ["misaligned"]


def test_under_the_sanitizer_it_still_shares_memory_with_a_view_of_numpys(x):
    out = np.zeros(1, np.float32)
    anymetal.compile_shader(SOURCE, sanitize=True).chain(x, np.asarray(x), out, threads=1)
    assert (out[0], x[:5].tolist()) == (7, [7, 7, 7, 7, 4])


def test_a_capture_of_it_replays(x, tmp_path):
    from anymetal._cli import main

    with anymetal.capture(tmp_path / "add.capture"):
        check_add(anymetal.compile_shader(SOURCE), x)
    assert main(["replay", str(tmp_path / "add.capture"), "--sanitize"]) == 0


def test_an_array_that_moves_after_set_arg_is_refused(x):
    add, before = anymetal.compile_shader(SOURCE).add, mx.array(x)
    with add.command_block():
        add.set_arg(0, np.zeros(4, np.float32))
        add.set_arg(1, x)
        x += 1
        with pytest.raises(ValueError, match=r"'x'.*after set_arg"):
            add.dispatch(1)
    assert before[0] == 0
