"""What the families that follow the shape of real kernels share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import tree as t
from ..datatypes import UINT, Array, Scalar, Type, leaves_of, size_of
from ..generator import Statements
from .rich import RichGenerator

_MOST_STEPS = 60_000


class ShapedGenerator(RichGenerator):
    """Its kernel stands alone if the grid is repeatable. If not, any statements follow it."""

    def kernel(self) -> Statements:
        raise NotImplementedError

    def program(self) -> t.Program:
        s, body = self.s, self.kernel()
        if s.grid.repeatable:
            return t.Program(s.grid, (), (*s.prologue, *body), _MOST_STEPS)
        self.budget = s.randint(1, 3)
        rest, known = super().program(), len(s.prologue)
        whole = (*rest.body[:known], t.Block(tuple(body)), *rest.body[known:])
        return replace(rest, body=whole, most_steps=_MOST_STEPS)

    def source(self, element: Type, count: int, most: int) -> t.Variable:
        """An input whose floats are whole numbers of at most that magnitude."""
        s = self.s
        array = s.buffer("in", element, count, "constant" if s.chance(0.05) else "device")
        rng, rows = np.random.default_rng(s.getrandbits(32)), array.data.reshape(count, -1)
        for offset, leaf in leaves_of(element):
            if leaf.is_float:
                values = rng.integers(-most, most + 1, (count, 1)).astype(leaf.code)
                rows[:, offset : offset + size_of(leaf)] = values.view(np.uint8)
        return array

    def named(self, value: t.Expression, body: Statements) -> t.Expression:
        return t.Load(self.local(value, body))

    def array(self, count: int, first: t.Expression, body: Statements) -> t.Variable:
        array = t.Variable(self.s.name("a"), Array(first.type, count))
        body.append(t.Declare(array, None))
        body += self.repeated(count, lambda i: [t.assign(t.Element(array, i), first)])
        return array

    def repeated(
        self, count: int, body: Callable[[t.Expression], Statements], type_: Scalar = UINT
    ) -> Statements:
        """A short loop, or its rounds written out."""
        if count > 1 and self.s.chance(0.7):
            return [self.each(count, lambda i: body(t.cast(type_, i)))]
        return [x for i in range(count) for x in body(t.const(type_, i))]
