"""A point that a kernel must not reach is an error, and not the silent end of a thread."""

import numpy as np
import pytest

import anymetal

SOURCE = """
int sign(int x) {
  if (x > 0) return 1;
  if (x < 0) return -1;
}
kernel void traps(device int* out, uint i [[thread_position_in_grid]]) {
  if (out[i] == 0) __builtin_trap();
  out[i] = 1;
}
kernel void promises(device int* out, uint i [[thread_position_in_grid]]) {
  if (out[i] == 0) __builtin_unreachable();
  out[i] = 1;
}
kernel void forgets(device int* out, uint i [[thread_position_in_grid]]) { out[i] = sign(out[i]); }
"""
CAUSES = {
    "traps": r"<source>:7: __builtin_trap\(\) was called",
    "promises": r"<source>:11: .*__builtin_unreachable\(\) was reached",
    "forgets": r"<source>:[45]: a missing return",
}


@pytest.mark.filterwarnings("ignore:.*does not return a value:anymetal.CompileWarning")
@pytest.mark.parametrize("sanitize", [False, True])
@pytest.mark.parametrize("name", CAUSES)
def test_the_error_names_the_line_and_the_thread_and_the_others_run(device, name, sanitize):
    if device == "metal" or (sanitize and device != "cpu"):
        pytest.skip("an Apple GPU reports no trap, and the sanitizer runs on the CPU")
    library = anymetal.compile_shader(SOURCE, device=device, sanitize=sanitize)
    kernel, out = library.get_kernel_function(name), np.full(100, 5, np.int32)
    out[77] = 0
    with pytest.raises(anymetal.KernelError, match=rf"{CAUSES[name]}.* in thread \(77, 0, 0\)$"):
        kernel(out)
    out[77] = 1
    kernel(out)
    assert (out == 1).all()
