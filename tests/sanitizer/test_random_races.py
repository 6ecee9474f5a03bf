"""Random accesses of all sizes, judged by a model that compares every pair of them.

The sanitizer keeps few accesses of each cell, and packs them. It must still pass each program that
has no race, and find the one access that is then added, with a thread that it truly races with.
"""

import collections
from typing import NamedTuple

import numpy as np
import pytest

import anymetal

BYTES, GROUP, STEPS = 2560, 96, 14
TYPES = {"uchar": 1, "ushort": 2, "uint": 4, "ulong": 8}
# What each kind of step does: its code, its size, whether it writes and whether it is atomic.
KINDS = [
    *((f"sum += *(SPACE {name}*)at", size, False, False) for name, size in TYPES.items()),
    *((f"*(SPACE {name}*)at = value", size, True, False) for name, size in TYPES.items()),
    ("sum += *at, *at = value", 1, True, False),
    ("sum += *(SPACE uint*)at, *(SPACE uint*)at = value", 4, True, False),
    ("sum += atomic_load_explicit((SPACE atomic_uint*)at, memory_order_relaxed)", 4, False, True),
    ("atomic_fetch_or_explicit((SPACE atomic_uint*)at, 0, memory_order_relaxed)", 4, True, True),
]
BARRIER, FULL_BARRIER = len(KINDS), len(KINDS) + 1
HEAD = f"""#include <metal_stdlib>
using namespace metal;
kernel void k(device uchar* device_memory, device ulong* sums, constant int* kinds,
              const device int* offsets, uint i [[thread_position_in_grid]],
              uint threads [[threads_per_grid]]) {{
  alignas(8) threadgroup uchar threadgroup_memory[{BYTES}];
  for (uint k = i % {GROUP}; k < {BYTES // 4}; k += {GROUP})
    ((threadgroup uint*)threadgroup_memory)[k] = 0;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  ulong sum = 0;
  for (uint step = 0; step < {STEPS}; step++) {{
    int kind = kinds[step], offset = offsets[step * threads + i];
    ulong value = (1 + step * 16 + i / 32) * 0x0101010101010101;
    SPACE uchar* at = SPACE_memory + offset;
    if (kind == {BARRIER}) threadgroup_barrier(mem_flags::mem_none);
    if (kind == {FULL_BARRIER}) threadgroup_barrier(mem_flags::mem_SPACE);
"""
FIRST_LINE = HEAD.count("\n") + 1
SOURCE = "".join(
    [
        HEAD,
        *(f"if (kind == {n} && offset >= 0) {code};\n" for n, (code, *_) in enumerate(KINDS)),
        "}\nsums[i] = sum;\n}",
    ]
)


class Access(NamedTuple):
    step: int
    thread: int
    kind: int
    offset: int

    @property
    def places(self):
        return range(self.offset, self.offset + KINDS[self.kind][1])


def is_race(a, b, kinds, space):
    first, second = sorted([a, b])
    (*_, writes, is_atomic), (*_, other_writes, both) = KINDS[first.kind], KINDS[second.kind]
    if not (writes or other_writes) or (is_atomic and both) or a.thread // 32 == b.thread // 32:
        return False
    if a.thread // GROUP != b.thread // GROUP:
        return space == "device"
    between = kinds[first.step : second.step]
    return FULL_BARRIER not in between and (writes or BARRIER not in between)


def random_offsets(rng, kind, threads, earlier):
    _, size, _, is_atomic = KINDS[kind]
    i = np.arange(threads)
    patterns = [i, i, i[::-1], 3 * i, i // 4, i % 16 + i // 16 * 40, rng.permutation(threads)]
    patterns += [2 * i, 4 * i, i % 8 + i // 8 * 24, 2 * (i % 16) + i // 16 * 64]
    start = rng.integers(BYTES // 8) * rng.choice([3, 8, 8, 128, 128])
    start += size * rng.integers(2) * (start % 128 == 0)
    offsets = (start + size * patterns[rng.integers(len(patterns))]) % BYTES
    offsets = np.minimum(offsets, BYTES - 8)
    if earlier is not None and rng.random() < 0.4:
        offsets = np.roll(earlier, rng.choice([0, 0, 1, 32]))
    offsets = offsets & ~3 if is_atomic else offsets
    return np.where(rng.random(threads) < rng.choice([1, 1, 0.5, 0.05]), offsets, -1)


def random_program(rng, threads, space):
    """One without races, and the accesses that were left out for that, each with its rivals."""
    allowed = [*rng.choice(len(KINDS), rng.integers(2, 6)), BARRIER, FULL_BARRIER]
    kinds, offsets = rng.choice(allowed, STEPS).tolist(), np.full((STEPS, threads), -1, np.int32)
    wanted, earlier = [], None
    for step, kind in enumerate(kinds):
        if kind < BARRIER:
            earlier = random_offsets(rng, kind, threads, earlier)
            wanted.append([Access(step, t, kind, o) for t, o in enumerate(earlier) if o >= 0])
    by_place, left_out = collections.defaultdict(list), []

    def rivals(access):
        near = {other for place in access.places for other in by_place[place]}
        return [other for other in near if is_race(access, other, kinds, space)]

    for access in (access for n in rng.permutation(len(wanted)) for access in wanted[n]):
        if rivals(access):
            left_out.append(access)
            continue
        offsets[access.step, access.thread] = access.offset
        for place in access.places:
            by_place[place].append(access)
    chosen = [left_out[n] for n in rng.permutation(len(left_out))[:12]]
    return np.array(kinds, np.int32), offsets, [(access, rivals(access)) for access in chosen]


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 600), marks=pytest.mark.slow)])
@pytest.mark.parametrize(("space", "groups"), [("device", 1), ("device", 4), ("threadgroup", 2)])
def test_the_verdict_is_that_of_comparing_all_pairs(space, groups, seeds):
    kernel = anymetal.compile_shader(SOURCE.replace("SPACE", space), sanitize=True).k
    threads, races = groups * GROUP, 0

    def run(kinds, offsets):
        memory, sums = np.zeros(BYTES // 8, "u8").view("u1"), np.zeros(threads, "u8")
        kernel(memory, sums, kinds, offsets, threads=threads, group_size=GROUP)

    for seed in seeds:
        kinds, offsets, left_out = random_program(np.random.default_rng(seed), threads, space)
        run(kinds, offsets)
        for access, rivals in left_out:
            racing = offsets.copy()
            racing[access.step, access.thread] = access.offset
            with pytest.raises(anymetal.SanitizerError) as caught:
                run(kinds, racing)
            pairs = [{(a.thread, FIRST_LINE + a.kind) for a in (access, rival)} for rival in rivals]
            for finding in caught.value.findings:
                named = {(one.thread[0], one.line) for one in (finding, finding.other)}
                assert (finding.kind, named in pairs) == ("race", True), (seed, caught.value)
                assert finding.offset in access.places
            races += 1
    assert races > 3 * len(seeds)
