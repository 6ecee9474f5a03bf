"""`anymetal compile --fatal-reads`."""

import numpy as np
import pytest

import anymetal

SOURCE = """
kernel void pick(device float* out, const device float* x, constant uint& count,
                 uint i [[thread_position_in_grid]]) {
  const float next = x[i + 1];
  out[i] = i + 1 < count && x[i] > 0 ? next : 0.0f;
}
"""


@pytest.fixture(scope="module")
def paths(command, tmp_path_factory):
    source = tmp_path_factory.mktemp("reads") / "pick.metal"
    source.write_text(SOURCE)
    usual, fatal = source.with_name("usual.metallib"), source.with_name("fatal.metallib")
    command("compile", source, "-o", usual, "--target", "cpu")
    command("compile", source, "-o", fatal, "--target", "cpu", "--fatal-reads")
    return usual, fatal


def test_a_read_whose_value_is_dropped_is_an_error_only_with_the_option(paths):
    usual, fatal = (anymetal.load_metallib(path, device="cpu") for path in paths)
    x, out = np.arange(1, 41, dtype=np.float32), np.zeros(40, np.float32)
    usual.pick(out, x, 40)
    assert out.tolist() == [*range(2, 41), 0]
    with pytest.raises(anymetal.KernelError, match="is read at index 40"):
        fatal.pick(out, x, 40)
    fatal.pick(out, x, 20, threads=39)
    assert out.tolist() == [*range(2, 21), *[0] * 21]
