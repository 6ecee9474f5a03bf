"""Finds along which axes of the grid each value of a head may differ between threadgroups.

A set of axes is a number, with bit 0 for x and bit 1 for y. A tile differs along the axes of all
that is stored in it. A branch that differs is dealt with in one of three ways:

    at an edge      one that only positions and parameters decide, around a loop: threadgroups that
                    disagree start again, one by one
    in turn         each threadgroup has its own copy of the code up to where the paths meet
    either          if that code multiplies matrices, threadgroups that agree still run it together
"""

from __future__ import annotations

from typing import NamedTuple

from ...ir import entry, products
from ...ir.cfg import Graph
from ...ir.values import Block, Instr, Symbol, Value
from .cloning import reached
from .heads import FINISH, Head, Spread, UnsuitableError, instrs_of, spread_of_threads

POSITIONS = ("threadgroup_position_in_grid", "thread_position_in_grid")


class Region(NamedTuple):
    """The code between the branch that ends a block, and the block where its paths meet."""

    blocks: list[Block]
    end: Block
    may_join: bool


class Branches:
    def __init__(self, head: Head, data: Spread) -> None:
        """`data` says what depends on the contents of arrays."""
        self.head, self.memory = head, head.memory()
        self._threads, self._data = spread_of_threads(head.function, self.memory), data
        self.graph = self._threads.graph
        self._after = _post_dominators(self.graph)
        self.edges: list[Instr] = []  # the branches at an edge that have a loop on either side
        self._known: dict[Block, tuple[Block, Region] | None] = {}

    def region(self, block: Block) -> tuple[Block, Region] | None:
        """The one around a block's branch, with its start. None for a branch at an edge."""
        if block not in self._known:
            self._known[block] = self._choose(block)
        return self._known[block]

    def is_whole(self, block: Block) -> bool:
        """Whether all threads of a threadgroup come to its branch, and take the same way."""
        return not (self._threads.decides_branch(block) or self._threads.decides_reaching(block))

    def _choose(self, block: Block) -> tuple[Block, Region] | None:
        graph, is_whole = self.graph, self.is_whole(block)
        start, end = self._enclosing(block)
        inside = sorted(reached(start.successors, end), key=graph.position.__getitem__)
        has_loop = any(graph.loop_of[b] is not graph.loop_of[start] for b in inside)
        is_edge = not (self._data.decides_branch(block) or graph.loop_of[block].parent)
        if is_whole and is_edge and (has_loop or not end):
            self.edges += [block.terminator] if end else []
            return None
        if not end:
            raise UnsuitableError("threadgroups may part for good")
        is_dear = any(map(products.is_product, instrs_of(inside)))
        return start, Region(inside, end, is_whole and start is block and is_dear)

    def _enclosing(self, block: Block) -> tuple[Block, Block | None]:
        """The nearest code around it that has one way in and one way out."""
        graph, start, end = self.graph, block, self._next(block)
        while end:
            inside = reached(start.successors, end)
            if end not in self._after[start]:
                end = self._next(end)
            elif start in inside or any(
                source is not start and source not in inside
                for member in inside
                for source in graph.predecessors[member]
            ):
                start = graph.dominator[start]
            else:
                break
        return start, end

    def _next(self, block: Block) -> Block | None:
        """The first block that every path from it passes."""
        return max(self._after[block] - {block}, key=lambda b: len(self._after[b]), default=None)


def _post_dominators(graph: Graph) -> dict[Block, frozenset[Block]]:
    after, changed = dict.fromkeys(graph.order, frozenset(graph.order)), True
    while changed:
        changed = False
        for block in reversed(graph.order):
            sets = [after[target] for target in block.successors] or [frozenset()]
            found = frozenset.intersection(*sets) | {block}
            changed |= found != after[block]
            after[block] = found
    return after


class Sharing:
    def __init__(self, branches: Branches, axes: int) -> None:
        """For threadgroups that are neighbours along these axes."""
        self.graph, function = branches.graph, branches.head.function
        self._axes: dict[Value | str, int] = {}
        self.regions: dict[Block, Region] = {}  # by start
        self.region_axes: dict[Block, int] = {}
        self._changed = True
        for argument in function.arguments:
            if (slot := entry.slot(argument)).role in POSITIONS:
                self._axes[argument] = 1 << slot.number & axes
        tiles = {
            instr: origin
            for instr, (origin,) in branches.memory.targets.items()
            if instr.op == "store"
        }
        while self._changed:
            self._changed = False
            for block in self.graph.order:
                for instr in block.instrs:
                    self._add(instr, self._of_all(instr.args))
                    if instr in tiles:
                        self._add(tiles[instr], self.of(instr))
                if self.of(block.terminator) and (found := branches.region(block)):
                    start, region = found
                    known = self.regions.setdefault(start, region)
                    # Threads that part cannot all start again if their threadgroups disagree.
                    must_take_turns = known.may_join and not branches.is_whole(block)
                    if must_take_turns or len(region.blocks) > len(known.blocks):
                        self.regions[start], self._changed = region, True
            for start, region in self.regions.items():
                self._spread_over(start, region)

    def of(self, value: Value | str) -> int:
        return self._axes.get(value.name if isinstance(value, Symbol) else value, 0)

    def _of_all(self, values: list[Value] | list[Instr]) -> int:
        axes = 0
        for value in values:
            axes |= self.of(value)
        return axes

    def _add(self, value: Value | str, axes: int) -> None:
        if axes & ~self._axes.get(value, 0):
            self._axes[value], self._changed = self._axes.get(value, 0) | axes, True

    def _spread_over(self, start: Block, region: Region) -> None:
        code, phis = instrs_of(region.blocks), region.end.phis
        if any(instr.calls(FINISH) for instr in code):
            raise UnsuitableError("threadgroups may part for good")
        axes = self.region_axes[start] = self._of_all([start.terminator, *code, *phis])
        for instr in (*code, *phis):
            if not region.may_join or instr.op == "store" or instr in phis:
                self._add(instr, 0 if instr.op in ("br", "switch") else axes)
