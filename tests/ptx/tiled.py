"""Random kernels that compute in loops and threadgroup memory, and write only at their end.

Each piece of source comes with a NumPy function that runs it for all threads of the grid at once.
"""

import random

import numpy as np

INPUT = 1 << 12
VARIABLES = 4
U = np.uint32


class Threads:
    """Arrays are indexed by the threadgroup's y and x, and by the thread."""

    def __init__(self, groups, size, data, n):
        gy, gx, t = np.meshgrid(*map(np.arange, (*groups[::-1], size)), indexing="ij")
        self.values = {"gx": gx, "gy": gy, "t": t, "lane": t % 32, "n": np.full_like(t, n)}
        self.values = {name: value.astype(U) for name, value in self.values.items()}
        self.values |= {f"v{number}": np.full(t.shape, number, U) for number in range(VARIABLES)}
        self.data, self.shared = data, np.zeros((*t.shape[:2], 8 * size), U)
        self.active = np.ones(t.shape, bool)


class Program:
    """An expression or a statement is a pair of its source and its model."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.size = self.random.choice([32, 64, 96, 128])
        self.counters, self.filled = [], []
        body = [*self.block(1, True), self.loop(2, True), *self.block(1, True)]
        self.head = self.sequence(body)
        self.result = self.binary(
            self.expression(2), self.from_tile() if self.filled else self.leaf()
        )
        self.source = f"""#include <metal_stdlib>
            using namespace metal;
            #define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup)
            kernel void f(device uint* out, const device uint* data, constant uint& n,
                          uint2 g [[threadgroup_position_in_grid]],
                          uint2 all [[threadgroups_per_grid]],
                          uint t [[thread_index_in_threadgroup]],
                          uint lane [[thread_index_in_simdgroup]]) {{
              threadgroup uint s[{8 * self.size}];
              uint gx = g.x, gy = g.y, v0 = 0, v1 = 1, v2 = 2, v3 = 3;
              {self.head[0]}
              uint total = v0 + 3 * v1 + 5 * v2 + 7 * v3;
              out[(gy * all.x + gx) * {self.size} + t] = total ^ {self.result[0]};
            }}"""

    def expected(self, groups, data, n):
        threads = Threads(groups, self.size, data, n)
        self.head[1](threads)
        total = sum(U(2 * i + 1) * threads.values[f"v{i}"] for i in range(VARIABLES))
        return total ^ self.result[1](threads)

    def name(self, *choices):
        name = self.random.choice(choices)
        return name, lambda threads: threads.values[name]

    def number(self, number):
        return f"{number}u", lambda threads: np.full(threads.active.shape, number, U)

    def binary(self, left, right, operators="+*^-"):
        sign = self.random.choice(operators)
        apply = {"+": np.add, "*": np.multiply, "^": np.bitwise_xor, "-": np.subtract}
        apply |= {"%": np.remainder, "<": np.less, "&": np.bitwise_and}
        return f"({left[0]} {sign} {right[0]})", lambda t: apply[sign](left[1](t), right[1](t))

    def load(self, index):
        return f"data[{index[0]}]", lambda threads: threads.data[index[1](threads)]

    def stepping(self, own):
        """An index that is inside `data`."""
        group = self.binary(
            self.name("gx", "gy", "n"), self.number(self.random.choice([4, 12])), "*"
        )
        index = self.binary(group, own, "+")
        if self.counters:
            step = self.binary(
                self.name(*self.counters), self.number(self.random.choice([4, 64])), "*"
            )
            index = self.binary(index, step, "+")
        return index

    def from_tile(self):
        start, count = self.random.choice(self.filled)
        index = self.binary(
            self.name("t", "lane"), self.number(self.random.choice([1, 2, 33])), "*"
        )
        index = self.binary(index, self.name("t", "t", "gx", *self.counters), "+")
        if self.random.random() < 0.6:
            index = self.binary(self.name("t", "lane"), self.number(self.random.randrange(32)), "^")
        index = self.binary(self.binary(index, self.number(count), "%"), self.number(start), "+")
        return f"s[{index[0]}]", lambda t: np.take_along_axis(t.shared, index[1](t).astype(int), 2)

    def leaf(self):
        kind = self.random.randrange(6)
        if kind == 0:
            return self.load(self.stepping(self.name("t", "lane")))
        if kind == 1:
            return self.load(self.binary(self.name("v0", "v1", "t"), self.number(INPUT - 1), "&"))
        if kind < 4 and self.filled:
            return self.from_tile()
        return self.name("gx", "gy", "t", "n", "v0", "v1", "v2", "v3", *self.counters)

    def expression(self, depth):
        return self.binary(self.leaf(), self.expression(depth - 1)) if depth else self.leaf()

    def sequence(self, statements):
        return "\n".join(s for s, _ in statements), lambda t: [run(t) for _, run in statements]

    def block(self, depth, is_whole):
        kinds = [self.assignment, self.assignment, self.simd_sum] + [self.fill] * 2 * is_whole
        kinds += [self.branch, self.branch, self.loop] * (depth > 0)
        return [
            self.random.choice(kinds)(depth, is_whole) for _ in range(self.random.randint(1, 3))
        ]

    def assign(self, value):
        name, _ = variable = self.name("v0", "v1", "v2", "v3")
        source, model = self.binary(variable, value, "+^")

        def run(threads):
            threads.values[name] = np.where(threads.active, model(threads), threads.values[name])

        return f"{name} = {source};", run

    def assignment(self, *_):
        return self.assign(self.expression(self.random.randrange(3)))

    def simd_sum(self, *_):
        source, model = self.expression(1)

        def total(threads):
            lanes = (model(threads) * threads.active).reshape(-1, 32)
            return lanes.sum(1, U).repeat(32).reshape(threads.active.shape)

        return self.assign((f"simd_sum({source})", total))

    def fill(self, *_):
        """Each thread writes one number to a tile, or copies four."""
        start, each = self.random.choice([0, 4 * self.size]), self.random.choice([1, 4])
        values = []
        own = self.binary(self.name("t"), self.number(each), "*")
        index = self.stepping(own)
        for offset in range(each):
            copied = self.load((f"{index[0]} + {offset}ul", lambda t, o=offset: index[1](t) + U(o)))
            values.append(
                copied if each > 1 else self.binary(copied, self.name("t", "gx", "gy", "v0"))
            )
        self.filled = [*self.filled, (start, each * self.size)]

        def run(threads):
            for offset, (_, model) in enumerate(values):
                place = threads.shared[..., start + offset : start + each * self.size : each]
                place[...] = np.where(threads.active, model(threads), place)

        stores = (
            f"s[{start + offset} + {each} * t] = {v};" for offset, (v, _) in enumerate(values)
        )
        return f"BARRIER; {' '.join(stores)} BARRIER;", run

    def nested(self, depth, is_whole):
        """Tiles that it fills may not be there afterwards."""
        filled, body = list(self.filled), self.sequence(self.block(depth - 1, is_whole))
        self.filled = filled
        return body

    def branch(self, depth, is_whole):
        subject = self.name("gx", "gy", "n", "t", "lane", "v0", *self.counters)
        stays_whole = is_whole and subject[0] not in ("t", "lane", "v0")
        if self.random.random() < 0.3:
            subject = self.load(self.binary(subject, self.number(63), "&"))
        if self.random.random() < 0.6:
            subject = self.binary(subject, self.number(self.random.choice([2, 5, 16])), "%")
        test = self.binary(subject, self.number(self.random.choice([1, 3, 11])), "<")
        arms = [self.nested(depth, stays_whole) for _ in range(self.random.randint(1, 2))]

        def run(threads):
            before, taken = threads.active, test[1](threads)
            for (_, arm), mask in zip(arms, (taken, ~taken), strict=False):
                threads.active = before & mask
                arm(threads)
            threads.active = before

        return f"if {test[0]} " + " else ".join(f"{{ {source} }}" for source, _ in arms), run

    def loop(self, depth, is_whole):
        counter, first = f"k{len(self.counters)}", self.number(0)
        if self.random.random() < 0.25:
            first, is_whole = self.binary(self.name("t", "lane", "gx"), self.number(3), "%"), False
        self.counters.append(counter)
        source, body = self.nested(depth, is_whole)
        self.counters.pop()

        def run(threads):
            before, threads.values[counter] = threads.active, first[1](threads)
            while (active := before & (threads.values[counter] < threads.values["n"])).any():
                threads.active = active
                body(threads)
                threads.values[counter] = threads.values[counter] + active.astype(U)
            threads.active = before

        return f"for (uint {counter} = {first[0]}; {counter} < n; {counter}++) {{ {source} }}", run
