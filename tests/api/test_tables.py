"""A list of arrays binds as a table of their addresses."""

import numpy as np
import pytest

import anymetal

SOURCE = """
struct Inputs { array<device float*, 600> rows; };
struct Two { const device int* from; device int* to; };
kernel void total(device float* out, constant Inputs& inputs, uint i [[thread_position_in_grid]]) {
    for (int r = 0; r < 600 && inputs.rows[r]; ++r) out[i] += inputs.rows[r][i];
}
kernel void move(constant Two* pairs, uint2 p [[thread_position_in_grid]]) {
    pairs[p.y].to[p.x] = pairs[p.y].from[p.x];
}
kernel void peek(device int* out, constant ulong* addresses) {
    *out = *(device int*)addresses[1];
}
"""


@pytest.fixture
def lib(build):
    return build(SOURCE)


@pytest.mark.parametrize("count", [0, 1, 64, 600])
def test_a_kernel_reads_more_arrays_than_it_has_bindings(lib, count):
    rows = [np.arange(r, r + 40, dtype=np.float32)[3:] for r in range(count)]
    out = np.zeros(37, np.float32)
    lib.total(out, rows)
    np.testing.assert_array_equal(out, sum(rows))


def test_a_kernel_writes_through_a_table_in_order_with_other_dispatches(lib):
    a, b, c = (np.full(9, n, np.int32) for n in range(3))
    with lib.move.command_block():
        for pair in [(c, b), (b, a)]:
            lib.move.set_arg(0, pair)
            lib.move.dispatch(8)
    assert a.tolist() == [2] * 8 + [0]


def test_integers_may_hold_the_addresses(lib):
    out = np.zeros(1, np.int32)
    lib.peek(out, [out, np.array([7], np.int32)])
    assert out[0] == 7


def test_a_wrong_table_is_refused(lib):
    out, x = np.zeros(4, np.float32), np.ones(8, np.float32)
    with pytest.raises(ValueError, match="at most 600 arrays, got 601"):
        lib.total(out, [x] * 601)
    with pytest.raises(TypeError, match=r"inputs\[1\].*got float"):
        lib.total(out, [x, 1.0])
    with pytest.raises(ValueError, match=r"inputs\[0\].*contiguous"):
        lib.total(out, [x[::2]])
    lib.total(out, [anymetal.strided(x[::2]), None, x])
    assert out.tolist() == [1] * 4


def test_each_array_must_have_the_dtype_of_its_pointer(build):
    source = """struct Node { device atomic_uint* n; constant half* h; device void* any;
                              const device Node* next; };
        kernel void k(constant Node* nodes) {
            atomic_fetch_add_explicit(nodes[1].n, uint(*nodes[1].h), memory_order_relaxed); }"""
    n, h, wide = np.zeros(1, np.int32), np.full(1, 3, np.float16), np.zeros(1)
    kernel, right = build(source).k, [n, h, wide, None]
    with pytest.raises(TypeError, match=r"nodes\[0\] expects an array of uint32, got float64"):
        kernel([wide, h], threads=1)
    with pytest.raises(TypeError, match=r"nodes\[5\] expects an array of float16, got int32"):
        kernel([*right, n, n], threads=1)
    kernel([*right, wide.view(np.uint32), h], threads=1)
    build(source, check=False).k([*right, wide, h], threads=1)
    assert wide.view(np.uint32).tolist() == [6, 0]


def test_rows_of_three_need_packed_vectors(build):
    kernel = build("""struct T { const device float3* p; };
        kernel void k(device float* out, constant T& t) { *out = t.p[1].x; }""").k
    with pytest.raises(TypeError, match="packed_float3"):
        kernel(np.zeros(1, np.float32), [np.zeros((4, 3), np.float32)])
