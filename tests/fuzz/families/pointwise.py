"""Kernels that cannot observe their threadgroup, so that a back end may give them any width."""

from __future__ import annotations

from .. import tree as t
from ..datatypes import UINT, Number
from ..effects import guarded
from ..expressions import read
from ..generator import Statements
from ..grid import Grid
from ..symbols import Local, Scope
from .rich import RichSymbols
from .shaped import ShapedGenerator


class _Symbols(RichSymbols):
    def dispatch(self) -> tuple[bool, Grid]:
        length = self.choice(
            [self.randint(1, 130), self.randint(130, 3000), 64 * self.randint(1, 40)]
        )
        if self.chance(0.25):
            width = self.choice([3, 16, 48, 64, 100])
            threads, group = (width, length // width + 1), self.choice([(16, 16), (32, 2), (64, 1)])
        else:
            threads, group = (length,), (self.choice([32, 64, 100, 256, 1024]),)
        return True, Grid(threads, group, self.chance(0.5), repeatable=self.chance(0.7))


class PointwiseGenerator(ShapedGenerator):
    symbols = _Symbols

    def kernel(self) -> Statements:
        s, scope = self.s, Scope(converged=False, jumps=())
        body: Statements = []
        count = s.threads - (s.randrange(s.threads // 4 + 1) if s.chance(0.4) else 0)
        each = s.choice([1, 1, 1, 2, 4])  # the elements of a thread

        def element() -> Number:
            return s.number_type() if each == 1 else s.scalar()

        indices = [s.id * each + k if each > 1 else s.id for k in range(each)]
        outs = [s.buffer("out", element(), count * each) for _ in range(s.randint(1, 2))]
        inputs = [s.buffer("in", element(), count * each) for _ in range(s.randint(1, 3))]
        if not s.grid.repeatable:
            inputs.append(outs[0])
        for array in inputs:
            for index in indices:
                at = index if array.writable or s.chance(0.85) else self.neighbour(index, array)
                scope = scope.having(Local(self.local(read(t.Element(array, at)), body), "varying"))
        for _ in range(s.randint(0, 2)):
            change = self.effects.assignment(scope)
            body += guarded(self.e.condition(scope) if s.chance(0.6) else None, change)
        for out in outs:
            values = [self.e.value(scope, out.type.element, 3 if each == 1 else 1) for _ in indices]
            stores = [t.assign(t.Element(out, i), x) for i, x in zip(indices, values, strict=True)]
            body += guarded(self.e.condition(scope) if s.chance(0.2) else None, stores)
        needs_guard = count < s.threads or s.chance(0.3)
        return guarded(s.id < s.number(UINT, count, 0.1) if needs_guard else None, body)

    def neighbour(self, index: t.Expression, array: t.Variable) -> t.Expression:
        s, last = self.s, array.type.count - 1
        options = [t.builtin("min", index + 1, t.const(UINT, last)), t.const(UINT, last) - index]
        return s.choice([*options, index // s.number(UINT, 5), index % s.number(UINT, 48)])
