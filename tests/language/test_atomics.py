"""Atomic functions, barriers and fences, with many threads on few words."""

import numpy as np
import pytest

import anymetal

from .elementwise import DTYPES

THREADS, GROUP_SIZE, BINS = 20_000, 200, 7

OPERATIONS = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def run(device, parameters, body, *arrays, threads=THREADS, **options):
    source = f"""
    #include <metal_stdlib>
    using namespace metal;
    constexpr constant auto relaxed = memory_order_relaxed;
    kernel void k({parameters}, uint i [[thread_position_in_grid]],
                  uint local [[thread_position_in_threadgroup]],
                  uint group [[threadgroup_position_in_grid]]) {{ {body} }}"""
    library = anymetal.compile_shader(source, device=device, **options)
    library.k(*arrays, threads=threads, group_size=GROUP_SIZE)


@pytest.mark.parametrize("space", ["device", "threadgroup"])
@pytest.mark.parametrize("kind", ["int", "uint", "float"])
def test_no_update_is_lost(device, kind, space):
    version = "4.1" if (kind, space) == ("float", "threadgroup") else None
    if device == "metal" and version == "4.1":
        pytest.skip("needs macOS 27")
    random = np.random.default_rng(0)
    dtype = DTYPES[kind]
    names = ["add", "sub"] if kind == "float" else list(OPERATIONS)
    groups = THREADS // GROUP_SIZE if space == "threadgroup" else 1
    limit = 100 if kind == "float" else 2**64
    x = random.integers(0, limit, (len(names), THREADS), np.uint64).astype(dtype)
    if kind != "float":
        # One bit at a time, and rarely, or the results would be all zeros and all ones.
        one_bit = (random.random(THREADS) < 0.01) << (x[0].astype(np.uint64) % 31).astype(int)
        x[names.index("or")], x[names.index("and")] = one_bit, ~one_bit
    bins = random.integers(0, limit, (groups, len(names), BINS), np.uint64).astype(dtype)
    slot = random.integers(0, BINS + 1, THREADS, np.uint32)  # the last one takes no part

    expected = bins.copy()
    taking_part = np.flatnonzero(slot < BINS)
    where = (taking_part // GROUP_SIZE % groups, slot[taking_part])
    for k, name in enumerate(names):
        OPERATIONS[name].at(expected[:, k], where, x[k, taking_part])

    words = len(names) * BINS
    updates = "".join(
        f"atomic_fetch_{name}_explicit(&bins[{k * BINS} + slot[i]], x[{k * THREADS} + i], relaxed);"
        for k, name in enumerate(names)
    )
    body = f"if (slot[i] < {BINS}) {{ {updates} }}"
    if space == "device":
        body = f"device atomic<{kind}>* bins = out; {body}"
    else:
        body = f"""
          threadgroup atomic<{kind}> bins[{words}];
          out += group * {words} + local;
          if (local < {words})
            atomic_store_explicit(bins + local, atomic_load_explicit(out, relaxed), relaxed);
          threadgroup_barrier(mem_flags::mem_threadgroup);
          {body}
          threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
          if (local < {words})
            atomic_store_explicit(out, atomic_load_explicit(bins + local, relaxed), relaxed);"""
    parameters = f"device atomic<{kind}>* out, const device {kind}* x, const device uint* slot"
    run(device, parameters, body, bins, x, slot, language_version=version)
    np.testing.assert_array_equal(bins, expected)


def test_each_thread_sees_a_different_earlier_value(device):
    words, seen = np.zeros(3, np.uint32), np.zeros((3, THREADS), np.uint32)
    body = f"""
      seen[i] = atomic_fetch_add_explicit(words, 1, relaxed);
      seen[{THREADS} + i] = atomic_exchange_explicit(words + 1, i + 1, relaxed);
      threadgroup atomic_uint tickets;
      if (local == 0) atomic_store_explicit(&tickets, 0, relaxed);
      threadgroup_barrier(mem_flags::mem_threadgroup);
      seen[{2 * THREADS} + i] = atomic_fetch_add_explicit(&tickets, 1, relaxed);"""
    run(device, "volatile device atomic_uint* words, device uint* seen", body, words, seen)
    np.testing.assert_array_equal(np.sort(seen[0]), np.arange(THREADS))
    np.testing.assert_array_equal(np.sort([*seen[1], words[1]]), np.arange(THREADS + 1))
    assert np.all(np.sort(seen[2].reshape(-1, GROUP_SIZE)) == np.arange(GROUP_SIZE))


@pytest.mark.parametrize("kind", ["int", "float"])
def test_a_compare_and_exchange_loop_applies_every_update(device, kind):
    total = np.zeros(2, DTYPES[kind])
    body = f"""
      {kind} old = -1;
      while (!atomic_compare_exchange_weak_explicit(total + i % 2, &old, old + 3, relaxed, relaxed))
        ;"""
    run(device, f"device atomic_{kind}* total", body, total)
    assert total.tolist() == [3 * THREADS / 2] * 2


def test_one_thread_wins_an_atomic_bool(device):
    flags, won = np.zeros(2, np.uint32), np.zeros(THREADS, np.uint8)
    body = """
      static_assert(sizeof(atomic_bool) == 4, "");
      won[i] = !atomic_exchange_explicit(flags + 1, true, relaxed);"""
    run(device, "device atomic_bool* flags, device uchar* won", body, flags, won)
    assert won.sum() == 1
    assert flags.tolist() == [0, 1]


def test_64_bit_minimum_and_maximum_compare_the_whole_word(device):
    x = np.random.default_rng(0).integers(0, 2**64, THREADS, np.uint64)
    extremes = np.array([2**64 - 1, 0], np.uint64)
    body = """
      atomic_min_explicit(extremes, x[i], relaxed);
      atomic_max_explicit(extremes + 1, x[i], relaxed);"""
    run(device, "device atomic_ulong* extremes, const device ulong* x", body, extremes, x)
    assert extremes.tolist() == [x.min(), x.max()]


def test_a_fence_shows_the_last_threadgroup_what_the_others_wrote(device):
    groups = THREADS // GROUP_SIZE
    state, parts = np.zeros(2, np.uint32), np.zeros(groups, np.uint32)
    body = f"""
      if (local != 0) return;
      atomic_store_explicit(parts + group, group + 1, relaxed);
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_device);
      if (atomic_fetch_add_explicit(state, 1, relaxed) != {groups - 1}) return;
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
      uint sum = 0;
      for (uint g = 0; g < {groups}; ++g) sum += atomic_load_explicit(parts + g, relaxed);
      atomic_store_explicit(state + 1, sum, relaxed);"""
    parameters = "device atomic_uint* state, device atomic_uint* parts"
    run(device, parameters, body, state, parts, language_version="3.2")
    assert state.tolist() == [groups, groups * (groups + 1) // 2]
