"""Grids, threadgroups and their limits."""

import numpy as np
import pytest

SOURCE = """
uint place(uint3 p, uint3 n) { return (p.z * n.y + p.y) * n.x + p.x; }

kernel void visit(device uint* out, constant uint3& n, uint3 p [[thread_position_in_grid]]) {
    out[place(p, n)] += 1 + place(p, n);
}
kernel void inputs(device packed_uint3* out, uint3 p [[thread_position_in_grid]],
                   uint3 n [[threads_per_grid]], uint3 group [[threadgroup_position_in_grid]],
                   uint3 local [[thread_position_in_threadgroup]],
                   uint3 size [[threads_per_threadgroup]], uint3 groups [[threadgroups_per_grid]]) {
    device packed_uint3* mine = out + 4 * place(p, n);
    mine[0] = group; mine[1] = local; mine[2] = size; mine[3] = groups;
}
kernel void narrow(device uint* out, ushort i [[thread_position_in_grid]]) { out[i] = i; }
[[max_total_threads_per_threadgroup(96)]]
kernel void small(device uint* out, uint i [[thread_position_in_grid]],
                  uint size [[threads_per_threadgroup]]) { out[i] = size; }
kernel void tiles(device int* out, threadgroup int* a [[threadgroup(0)]],
                  threadgroup int* b [[threadgroup(2)]], uint i [[thread_index_in_threadgroup]]) {
    threadgroup int fixed[256];
    a[i] = i; b[i] = 10 * i; fixed[i] = 100 * i;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    out[i] = a[4 - i] + b[4 - i] + fixed[4 - i];
}
"""


@pytest.fixture
def lib(build):
    return build(SOURCE)


def padded(size):
    return (*size, 1, 1)[:3]


@pytest.mark.parametrize(
    "threads",
    [(1,), (31,), (4096,), (100_003,), (33, 7), (1, 5000), (2, 999), (3, 1000), (16, 3), (20, 500),
     (1, 1, 777), (2, 3, 100), (1025, 3, 2), (8, 9, 10), (96, 1001)],
    ids=str,
)  # fmt: skip
def test_each_thread_runs_once_and_no_other_does(lib, threads):
    count = int(np.prod(threads))
    out = np.zeros(count + 2048, np.uint32)
    for _ in range(3):  # later dispatches are divided by what earlier ones cost
        lib.visit(out, padded(threads), threads=threads)
    np.testing.assert_array_equal(out[:count], 3 * np.arange(1, count + 1))
    assert not out[count:].any()


@pytest.mark.parametrize(
    ("threads", "group"),
    [((1000,), (64,)), ((10,), (256,)), ((2500,), None), ((3, 2), None), ((64, 64), (16, 16)),
     ((37, 17), (16, 16)), ((2, 2100), (1, 1024)), ((70, 5), (32, 2)), ((9, 7, 5), (4, 3, 2)),
     ((8, 11, 5), (8, 8, 2)), ((300, 300), (7, 5)), ((256, 129), (16, 2))],
    ids=str,
)  # fmt: skip
def test_threadgroups_at_the_edge_are_smaller(lib, threads, group):
    n = np.array(padded(threads))
    size = np.array(padded(group or (min(threads[0], 1024),)))
    out = np.zeros((*n[::-1], 4, 3), np.uint32)
    lib.inputs(out, threads=threads, group_size=group)
    p = np.stack(np.indices(n[::-1])[::-1], axis=-1)
    expected = [p // size, p % size, np.minimum(size, n - p // size * size), p * 0 - (-n // size)]
    np.testing.assert_array_equal(out, np.stack(expected, axis=-2))


def test_groups_counts_whole_threadgroups(lib):
    out = np.zeros(100, np.uint32)
    lib.small(out, groups=np.int64(3), group_size=[20])
    assert out.tolist() == [20] * 60 + [0] * 40


def test_a_kernel_may_lower_its_own_limit(lib):
    assert lib.small.max_threads_per_threadgroup == 96
    out = np.zeros(100, np.uint32)
    lib.small(out)
    assert out.tolist() == [96] * 96 + [4] * 4
    with pytest.raises(ValueError, match="96"):
        lib.small(out, group_size=97)


@pytest.mark.parametrize(
    "size", [{"threads": 0}, {"threads": (5, 0)}, {"groups": 0, "group_size": 8}]
)
def test_a_grid_of_no_threads_does_nothing(lib, size):
    out = np.zeros(8, np.uint32)
    lib.small(out, **size)
    lib.small(out[:0])
    assert not out.any()


@pytest.mark.parametrize(
    ("size", "error", "message"),
    [
        ({"group_size": 1025}, ValueError, "1024"),
        ({"threads": (4, 4, 4), "group_size": (16, 16, 5)}, ValueError, "1024"),
        ({"group_size": (2**32, 2**32)}, ValueError, "1024"),
        ({"group_size": 0}, ValueError, "1 to 1024"),
        ({"threads": -1}, ValueError, "threads"),
        ({"threads": 2**32}, ValueError, "4294967295"),
        ({"threads": 2**80}, ValueError, "4294967295"),
        ({"groups": 2**23, "group_size": 512}, ValueError, "4294967295"),
        ({"threads": (2**31,) * 3}, ValueError, "in all"),
        ({"threads": ()}, ValueError, "1 to 3"),
        ({"threads": (1, 1, 1, 1)}, ValueError, "1 to 3"),
        ({"threads": 4, "groups": 1}, ValueError, "not both"),
        ({"groups": 1}, ValueError, "group size"),
        ({"threads": 4.0}, TypeError, "threads.*float"),
        ({"threads": "4"}, TypeError, "threads.*str"),
        ({"threadgroup_memory": 16}, TypeError, "extra"),
    ],
    ids=str,
)
def test_a_wrong_size_is_refused(lib, size, error, message):
    out = np.zeros(4, np.uint32)
    with pytest.raises(error, match=message):
        lib.visit(out, (4, 1, 1), **size)
    assert not out.any()


def test_a_grid_must_fit_its_index_type(lib):
    out = np.zeros(65537, np.uint32)
    with pytest.raises(ValueError, match=r"'i'.*65536"):
        lib.narrow(out)
    lib.narrow(out[:-1])
    assert out[65535] == 65535


@pytest.mark.parametrize("memory", [20, {0: 20, 2: 31000}, {"a": 20, "b": 20}], ids=str)
def test_static_and_dynamic_threadgroup_memory_do_not_overlap(lib, memory):
    out = np.zeros(5, np.int32)
    lib.tiles(out, threadgroup_memory=memory)
    assert out.tolist() == [444, 333, 222, 111, 0]


def test_threadgroup_memory_has_one_limit_for_both_kinds(lib):
    out = np.zeros(5, np.int32)
    assert lib.tiles.static_thread_group_memory_length == 1024
    lib.tiles(out, threadgroup_memory={0: 32, 2: 32768 - 1024 - 32})
    with pytest.raises(ValueError, match="32768"):
        lib.tiles(out, threadgroup_memory={0: 32, 2: 32768 - 1024 - 31})
    with pytest.raises(TypeError, match=r"'b'.*missing"):
        lib.tiles(out, threadgroup_memory={0: 32})
    with pytest.raises(TypeError, match=r"index 1 is extra"):
        lib.tiles(out, threadgroup_memory={0: 32, 1: 32, 2: 32})


def test_a_call_sees_nothing_of_the_one_before_or_of_one_inside_it(build):
    k = build("""kernel void k(device int* out, constant int& n, threadgroup int* room) {
      room[0] = n;
      out[0] = room[0];
    }""").k
    first, second = np.zeros(1, np.int32), np.zeros(1, np.int32)

    class Calling:
        def __index__(self):
            k(second, 5, threadgroup_memory=16)
            return 7

    k(first, Calling(), threadgroup_memory=16)
    assert (first[0], second[0]) == (7, 5)
    for _ in range(2):  # after a call that ran, and after one that was refused
        with pytest.raises(TypeError, match=r"'n'.* is missing"):
            k(first, threadgroup_memory=16)
        with pytest.raises(TypeError, match=r"'room'.* is missing"):
            k(first, 1)
