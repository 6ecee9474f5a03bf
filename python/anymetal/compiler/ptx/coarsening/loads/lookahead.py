"""Computes, in a loop of one block, what a later round will have for its counters and addresses."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from ....ir import cfg, edit, effects
from ....ir.builder import Builder
from ....ir.values import Block, Function, Instr, Value

Copy = Callable[[Value], Value]


class Lookahead:
    def __init__(self, function: Function, block: Block, fronts: list[Block]) -> None:
        self.function, self.block, self._fronts = function, block, fronts
        self.inside: set[Value] = set(block.instrs)
        # What follows from the loop's counters alone.
        self._counted: set[Value] = {i for i in block.instrs if i.op == "phi" or effects.is_pure(i)}
        while wrong := [
            instr
            for instr in block.instrs
            if instr in self._counted and not all(map(self.is_counted, instr.args))
        ]:
            self._counted.difference_update(wrong)

    def is_counted(self, value: Value) -> bool:
        return value in self._counted or value not in self.inside

    @functools.cached_property
    def front(self) -> Block:
        """A new block that leads into the loop."""
        hints = [source.terminator.flags for source in self._fronts]
        front = edit.funnel(self.function, self._fronts, self.block)
        for source, flags in zip(self._fronts, hints, strict=True):
            source.terminator.flags = flags
        front.terminator.flags = ()
        return front

    def goes_on(self, builder: Builder, copy: Copy) -> Value:
        branch = self.block.terminator
        condition = copy(branch.args[0])
        return condition if branch.blocks[0] is self.block else builder.invert(condition)

    def copier(
        self,
        builder: Builder,
        of_phi: Callable[[Instr], Value],
        outer: Copy = lambda value: value,
    ) -> Copy:
        """Computes values of the round in which the phis have those of `of_phi`."""

        @functools.cache
        def copy(value: Value) -> Value:
            if not isinstance(value, Instr) or value not in self.inside:
                return outer(value)
            if value.op == "phi":
                return of_phi(value)
            return builder.add(value.copy(value.type, list(map(copy, value.args))))

        return copy

    def next_round(self, builder: Builder, copy: Copy) -> Copy:
        return self.copier(builder, lambda phi: copy(phi.incoming(self.block)))

    def sources(self, values: list[Value]) -> list[Instr]:
        """What they are computed from inside the loop, in any round."""
        seen, work = set[Value](), list(values)
        while work:
            value = work.pop()
            if isinstance(value, Instr) and value in self.inside and value not in seen:
                seen.add(value)
                work += value.args
        return [instr for instr in self.block.instrs if instr in seen]


def counted_loops(function: Function) -> Iterator[Lookahead]:
    graph = cfg.tidy(function)
    for block in [loop.header for loop in graph.loops if len(loop.blocks) == 1]:
        if block.terminator.op == "br" and len(block.successors) == 2:
            fronts = [b for b in function.blocks if block in b.successors and b is not block]
            loop = Lookahead(function, block, fronts)
            if loop.is_counted(block.terminator.args[0]):
                yield loop
