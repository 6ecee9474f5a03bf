"""Random loops in which lanes read a few numbers of a block each, with their results by NumPy.

Each SIMD group hashes a row of `w`, with a vector `x` that all rows share and with a table.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..fuzz.runner import fenced

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"ulong": "u8"}
ROW_BYTES = 65536
# Each is in Metal, and then on arrays of the left operand's type.
OPERATIONS = {
    "{a} + {b}": np.add,
    "{a} * {b}": np.multiply,
    "({a} & 0x3c) | ({b} & 3)": lambda a, b: a & 0x3C | b & 3,
    "({a} >> 3) - {b}": lambda a, b: (a >> 3) - b,
    "({a} << 2) ^ {b}": lambda a, b: a << 2 ^ b,
    "{a} >> ({b} & 7)": lambda a, b: a >> (b & 7),
    "{a} < {b} ? {a} + 1 : {b}": lambda a, b: np.where(a < b, a + 1, b),
    "max({a}, {b})": np.maximum,
    "{a} / 3 + {b}": lambda a, b: (a - np.fmod(a, 3)) // 3 + b,
    "int(float(char({a})) * float(ushort({b})))": lambda a, b: (
        a.astype("i1").astype("i4") * b.astype("u2")
    ),
    "int(float(uchar({a}) - 32) * float(char({b})))": lambda a, b: (
        (a.astype("u1").astype("i4") - 32) * b.astype("i1")
    ),
    "int(float(as_type<half>(ushort({a} & 0x63))) * 0x1p24f) + {b}": lambda a, b: (a & 0x63) + b,
}


class Value(NamedTuple):
    text: str
    type: str
    compute: Callable  # from the function that reads, and the iteration


def _number(rng, array, base, block, part):
    fitting = [name for name, code in TYPES.items() if not (block | part) % int(code[1])]
    name = rng.choice(fitting)
    size = int(TYPES[name][1])
    first = size * rng.randrange(max(block // size // 2, 1))
    for offset in range(first, first + size * rng.randint(2, 9), size * rng.choice([1, 1, 1, 2])):
        yield Value(
            f"*(const device {name}*)({base} + k * {block} + part * {part} + {offset})",
            name,
            lambda read, at, offset=offset: read(
                array, at["k"] * block + at["part"] * part + offset, TYPES[name]
            ),
        )


def _combined(rng, a, b, number):
    kind = rng.random()
    if kind < 0.15:
        name, most = rng.choice(list(TYPES)), rng.choice([7, 15, 31, 255])
        scale = int(TYPES[name][1])
        return Value(
            f"((const device {name}*)table)[v{number[0]} & {most}]",
            name,
            lambda read, at: read(
                "table", (a.compute(read, at).astype("u1") & most).astype(int) * scale, TYPES[name]
            ),
        )
    text, function = rng.choice(list(OPERATIONS.items()))
    name = a.type if kind < 0.7 else rng.choice(list(TYPES))

    def compute(read, at):
        operands = (value.compute(read, at).astype(TYPES[name]) for value in (a, b))
        return function(*operands).astype(TYPES[name])

    return Value(text.format(a=f"{name}(v{number[0]})", b=f"{name}(v{number[1]})"), name, compute)


class Loop:
    def __init__(self, rng):
        sharing = rng.choice([1, 2, 2, 4, 8, 16])  # lanes in a block
        self.step = 32 // sharing
        splits = [(f"lane // {sharing}", f"lane % {sharing}")] * 2
        self.first, self.part = rng.choice(
            [*splits, (f"lane % {self.step}", f"lane // {self.step}")]
        )
        self.is_uniform = rng.random() < 0.3
        self.values = []
        for array, base in [("w", "row"), ("w", "row"), ("x", "x")]:
            unit = rng.choice([1, 2, 2, 4, 4, 8])
            part = unit * rng.choice([0, 1, 2, 4])
            block = part * sharing + unit * rng.randint(not part, 5)
            self.values += _number(rng, array, base, block, part)
        for _ in range(8):
            numbers = rng.sample(range(len(self.values)), 2)
            self.values.append(_combined(rng, *(self.values[n] for n in numbers), numbers))

    def source(self, number):
        first, part = (text.replace("//", "/") for text in (self.first, self.part))
        head = f"for (int k = {first}; k < n; k += {self.step}) {{"
        if self.is_uniform:
            head = f"for (int j = 0; j < n; j += {self.step}) {{ int k = j + {first};"
        lines = [
            f"{v.type} v{i} = {v.text}; hash = hash * 31 + uint(v{i}) + uint(ulong(v{i}) >> 32);"
            for i, v in enumerate(self.values)
        ]
        body = "\n".join(lines)
        return f"""{{
          uint hash = lane, part = {part}; short last = -1; bool odd = false;
          if (lane != skipped) {head}\n{body}\nlast = k + v0; odd ^= bool(hash & 4); }}
          out[i * COUNT + {number}] = uint4(hash, last, odd, 0); }}"""

    def expected(self, read, threads, n, skipped):
        lane = np.arange(threads) % 32
        k, part = (eval(text, {"lane": lane}) for text in (self.first, self.part))
        hashes, last, odd = lane.astype("u4"), np.full(threads, -1, "i2"), np.zeros(threads, bool)
        for j in range(0, n, self.step):
            on = (lane != skipped) & (self.is_uniform | (k + j < n))
            at, new = {"k": k + j, "part": part}, hashes
            values = [value.compute(lambda *a, on=on: read(*a, on), at) for value in self.values]
            for v in values:
                new = new * 31 + v.astype("u4") + (v.astype("u8") >> 32).astype("u4")
            hashes, odd = np.where(on, new, hashes), odd ^ on & (new & 4 > 0)
            last = np.where(on, (k + j).astype("i2") + values[0].astype("i2"), last)
        return np.stack([hashes, last.astype("u4"), odd, 0 * odd], axis=1)


class Program:
    def __init__(self, seed, count=4):
        rng = random.Random(seed)
        self.loops = [Loop(rng) for _ in range(count)]
        bodies = "\n".join(loop.source(number) for number, loop in enumerate(self.loops))
        self.source = f"""#include <metal_stdlib>
            using namespace metal;
            #define COUNT {count}
            kernel void k(device uint4* out, const device uchar* w, const device uchar* x,
                          const device uchar* table, constant int& n, constant uint& skipped,
                          uint i [[thread_position_in_grid]],
                          uint group [[threadgroup_position_in_grid]],
                          uint simdgroup [[simdgroup_index_in_threadgroup]],
                          uint lane [[thread_index_in_simdgroup]]) {{
              const device uchar* row = w + (group * 2 + simdgroup) * {ROW_BYTES};
              {bodies}
            }}"""

    def check(self, kernel, n, skipped=32, threads=256):
        """Each array ends with the last byte that is read, before a page that cannot be."""
        rows = np.arange(threads) // 32 * ROW_BYTES
        sizes = {"w": rows[-1] + ROW_BYTES, "x": ROW_BYTES, "table": 2048}
        rng = np.random.default_rng(n)
        data = {name: rng.integers(0, 256, size, np.uint8) for name, size in sizes.items()}
        ends = {"w": 8, "x": 8, "table": 2048}

        def read(array, offsets, dtype, on):
            places = (offsets + rows * (array == "w"))[:, None] + np.arange(int(dtype[1]))
            ends[array] = max(ends[array], places[on].max(initial=0) + 1)
            return data[array][places].view(dtype)[:, 0]

        expected = np.stack([loop.expected(read, threads, n, skipped) for loop in self.loops], 1)
        arrays = [fenced(-(-int(ends[name]) // 8) * 8, at_end=True) for name in data]
        for array, numbers in zip(arrays, data.values(), strict=True):
            array[:] = numbers[: len(array)]
        out = np.zeros(expected.shape, np.uint32)
        kernel(out, *arrays, np.int32(n), np.uint32(skipped), threads=(threads,), group_size=(64,))
        np.testing.assert_array_equal(out, expected)
