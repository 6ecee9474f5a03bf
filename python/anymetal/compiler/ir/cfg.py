"""The shape of a function's control flow: order, dominators and loops."""

from __future__ import annotations

import functools

from .values import Block, Function


class Loop:
    """A natural loop. The function's body is the root: a loop without a back edge."""

    def __init__(self, header: Block, blocks: set[Block], latches: list[Block]) -> None:
        self.header = header
        self.blocks = blocks  # those of inner loops too
        self.latches = latches
        self.parent: Loop | None = None
        self.children: list[Loop] = []
        self.exits: list[tuple[Block, Block]] = []  # edges from inside to outside


class Graph:
    """A snapshot, valid until an edge changes. Blocks that nothing leads to are not in it."""

    def __init__(self, function: Function) -> None:
        self.entry = function.blocks[0]
        self.order = _reverse_postorder(self.entry)
        self.position = {block: i for i, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self.dominator = self._dominators()
        self.root = Loop(self.entry, set(self.order), [])
        self.loop_of = dict.fromkeys(self.order, self.root)  # the innermost
        self.loops: list[Loop] = []  # outer ones first
        self.irreducible: list[
            tuple[Block, Block]
        ] = []  # edges that close a cycle with two entries
        self._find_loops()

    def dominates(self, above: Block, block: Block) -> bool:
        first, size = self._subtrees[above]
        return 0 <= self._subtrees[block][0] - first < size

    @functools.cached_property
    def _subtrees(self) -> dict[Block, tuple[int, int]]:
        """Where each block is in a walk of the dominator tree, and how many it dominates."""
        sizes = dict.fromkeys(self.order, 1)
        for block in self.order[:0:-1]:
            sizes[self.dominator[block]] += sizes[block]
        found, free = {self.entry: (0, sizes[self.entry])}, {self.entry: 1}
        for block in self.order[1:]:
            first = free[self.dominator[block]]
            free[self.dominator[block]] += sizes[block]
            found[block], free[block] = (first, sizes[block]), first + 1
        return found

    def blocks_of(self, loop: Loop) -> list[Block]:
        return sorted(loop.blocks, key=self.position.__getitem__)

    def _dominators(self) -> dict[Block, Block]:
        """Cooper, Harvey and Kennedy's iteration."""
        dominator, position, changed = {self.entry: self.entry}, self.position, True
        while changed:
            changed = False
            for block in self.order[1:]:
                common, *others = [p for p in self.predecessors[block] if p in dominator]
                for predecessor in others:
                    other = predecessor
                    while common is not other:
                        if position[common] > position[other]:
                            common = dominator[common]
                        else:
                            other = dominator[other]
                if dominator.get(block) is not common:
                    dominator[block], changed = common, True
        return dominator

    def _find_loops(self) -> None:
        for header in self.order:
            latches = []
            for source in self.predecessors[header]:
                if self.position[source] < self.position[header]:
                    continue
                if self.dominates(header, source):
                    latches.append(source)
                else:
                    self.irreducible.append((source, header))
            if latches:
                self._add_loop(header, latches)

    def _add_loop(self, header: Block, latches: list[Block]) -> None:
        blocks, work = {header}, list(latches)
        while work:
            block = work.pop()
            if block not in blocks:
                blocks.add(block)
                work += self.predecessors[block]
        loop = Loop(header, blocks, latches)
        loop.parent = self.loop_of[header]
        loop.parent.children.append(loop)
        self.loops.append(loop)
        for block in self.blocks_of(loop):
            self.loop_of[block] = loop
            loop.exits += [(block, target) for target in block.successors if target not in blocks]


def _reverse_postorder(entry: Block) -> list[Block]:
    """A branch's first target comes first, as in the source."""
    order, seen, stack = [], {entry}, [(entry, entry.successors)]
    while stack:
        block, successors = stack[-1]
        if not successors:
            order.append(block)
            stack.pop()
        elif (successor := successors.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successor.successors))
    return order[::-1]


def tidy(function: Function) -> Graph:
    """Drop blocks that cannot run, and put definitions before their uses."""
    graph = Graph(function)
    if len(graph.order) < len(function.blocks):
        for block in graph.order:
            for phi in block.phis:
                kept = [i for i, source in enumerate(phi.blocks) if source in graph.position]
                phi.args, phi.blocks = [phi.args[i] for i in kept], [phi.blocks[i] for i in kept]
    function.blocks = list(graph.order)
    return graph
