"""Brings all 32 lanes of a warp to each barrier and SIMD function, also those that are inactive.

CUDA leaves open when lanes that have parted meet again, and its warp functions must be told who
takes part. Here everybody does. Each such call gets one more argument: whether this lane is active.

    if (c) { a(); x = simd_sum(x); }   ->   if (any(c)) { if (c) a(); x = simd_sum(x, c); }

Blocks are written in topological order, each inside the code of its dominator. Taking an edge sets
the target's flag, which says that this thread is active there. A loop repeats while any lane takes
its back edge. Code with no such call keeps its own branches, and so does a kernel whose warps are
whole at every call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from ..ir import cfg, edit, effects
from ..ir.builder import Builder
from ..ir.cfg import Graph, Loop
from ..ir.types import I1, VOID
from ..ir.values import DIVISIONS, FALSE, TRUE, Block, Function, Instr, Undef, Value
from ..passes.divergence import Divergence
from ..passes.loops import dominated_in_bodies
from .warp import COLLECTIVES, any_lane


def _loops_around(block: Block, graph: Graph) -> Iterator[Loop]:
    loop = graph.loop_of[block]
    while loop.parent:
        yield loop
        loop = loop.parent


def _is_parted(block: Block, graph: Graph, divergence: Divergence) -> bool:
    """Whether only some lanes may come to a block, or to the loop that it is the header of."""
    loops = list(_loops_around(block, graph))
    return bool(divergence.parted_by[block]) or any(
        divergence.parted_by[loop.header] or (loop in divergence.loops and block is not loop.header)
        for loop in loops
    )


def is_partial(block: Block, graph: Graph, divergence: Divergence) -> bool:
    """Whether it may run with only some of a warp's lanes."""
    return graph.loop_of[block] in divergence.loops or _is_parted(block, graph, divergence)


def converge(function: Function, graph: Graph, divergence: Divergence) -> None:
    """Needs normalised loops, and leaves no `leave`."""
    calls = [(b, i) for b in function.blocks for i in b.instrs if i.calls(COLLECTIVES)]
    if any(is_partial(block, graph, divergence) for block, _ in calls):
        _Converger(function, graph, divergence, {block for block, _ in calls}).run()
        cfg.tidy(function)
    else:
        edit.rewrite(function, lambda _, instr: instr.args[0] if instr.op == "leave" else None)
        for _, instr in calls:
            instr.args.append(TRUE)


class _Converger:
    """Flags, phis and leaves live in variables, which LLVM makes values again."""

    def __init__(
        self, function: Function, graph: Graph, divergence: Divergence, collective: set[Block]
    ) -> None:
        self.function = function
        self.graph = graph
        self.divergence = divergence
        self.collective = collective
        self.children = dominated_in_bodies(graph)
        self.builder = Builder(function)
        self.setup = Builder(function, Block())
        self.variables: dict[Block | Instr, Instr] = {}
        self.replacements: dict[Value, Value] = {}
        self.waiting: list[Block | None] = []  # targets that have not had their turn; None returns
        self.phis = {block: block.phis for block in graph.order}
        self.leaves: dict[Block, list[Instr]] = {}
        self.blocks_under = functools.cache(self._blocks_under)
        for instr in function.instrs():
            if instr.op == "leave":
                self.leaves.setdefault(instr.blocks[0], []).append(instr)

    def run(self) -> None:
        entry, builder = self.graph.entry, self.builder
        self.setup.block.instrs = [instr for instr in entry.instrs if instr.op == "alloca"]
        entry.instrs = [instr for instr in entry.instrs if instr.op != "alloca"]
        self.function.blocks = [self.setup.block]
        first = builder.start(Block())
        self._subtree(self.graph.root, entry, TRUE)
        builder.emit("ret", VOID)
        self.setup.jump(first)
        edit.replace(self.function, self.replacements)

    # Variables

    def _variable(self, key: Block | Instr) -> Instr:
        if key not in self.variables:
            self.variables[key] = self.setup.alloca(I1 if isinstance(key, Block) else key.type)
            if isinstance(key, Block):
                self.setup.store(self.variables[key], FALSE)
        return self.variables[key]

    def _read(self, key: Block | Instr) -> Value:
        variable = self._variable(key)
        return self.builder.load(variable.held, variable, variable.number)

    def _write(self, key: Block | Instr, value: Value, only_if: Value = TRUE) -> None:
        variable = self._variable(key)
        if only_if is not TRUE:
            value = self.builder.select(only_if, value, self._read(key))
        self.builder.store(variable, value, variable.number)

    def _take_flag(self, block: Block) -> Value:
        flag = self._read(block)
        self._write(block, FALSE)
        return flag

    def _forget(self, instrs: list[Instr]) -> None:
        """Otherwise each would seem to be needed in the next round of the loops around."""
        for instr in instrs:
            self._write(instr, Undef(instr.type))

    def _value(self, value: Value) -> Value:
        return self._read(value) if isinstance(value, Instr) and value.op == "leave" else value

    # Structure

    def _blocks_under(self, loop: Loop, node: Block) -> frozenset[Block]:
        inner = self.graph.loop_of[node]
        blocks = frozenset([node] if inner is loop else inner.blocks)
        return blocks.union(
            *(self.blocks_under(loop, c) for c in self.children.get((loop, node), ()))
        )

    def _subtree(self, loop: Loop, node: Block, active: Value) -> None:
        """Write `node` and all that it dominates in the body of `loop`, for the whole warp."""
        start, inner = len(self.waiting), self.graph.loop_of[node]
        if inner is loop:
            self._block(node, active)
        elif self.collective.isdisjoint(inner.blocks):
            self._forget(self.leaves.get(node, []))
            self._guard(active, lambda: self._keep(node, frozenset(inner.blocks)))
        else:
            self._loop(inner, active)
        for child in self.children.get((loop, node), ()):
            certain = all(target is child for target in self.waiting[start:])
            self.waiting[start:] = [t for t in self.waiting[start:] if t is not child]
            flag = self._take_flag(child)
            self._child(loop, child, active if certain else flag, certain)
            self._forget(self.phis[child])

    def _child(self, loop: Loop, child: Block, flag: Value, certain: bool) -> None:
        blocks = self.blocks_under(loop, child)
        if self.collective.isdisjoint(blocks):
            self._guard(flag, lambda: self._keep(child, blocks))
        elif certain:
            self._subtree(loop, child, flag)
        elif _is_parted(child, self.graph, self.divergence):
            self._guard(any_lane(self.builder, flag), lambda: self._subtree(loop, child, flag))
        else:
            self._guard(flag, lambda: self._subtree(loop, child, TRUE))

    def _guard(self, condition: Value, write: Callable[[], None]) -> None:
        builder, inside, after = self.builder, Block(), Block()
        builder.branch(condition, inside, after)
        builder.start(inside)
        write()
        builder.jump(after)
        builder.start(after)

    def _loop(self, loop: Loop, active: Value) -> None:
        builder, header, start = self.builder, loop.header, len(self.waiting)
        self._forget(self.leaves.get(header, []))
        self._write(header, active)
        top, after = Block(), Block()
        builder.jump(top)
        builder.start(top)
        flag = self._take_flag(header)
        if loop in self.divergence.loops:
            active = flag
        self._subtree(loop, header, active)
        again = self._read(header)
        builder.branch(again if active is TRUE else any_lane(builder, again), top, after)
        builder.start(after)
        self._write(header, FALSE)
        targets: list[Block | None] = [target for _, target in loop.exits]
        self.waiting[start:] = targets or [None]

    # Blocks that the whole warp runs

    def _block(self, block: Block, active: Value) -> None:
        builder = self.builder
        own: list[Instr] = []
        for phi in self.phis[block]:
            self.replacements[phi] = self._read(phi)
        for instr in block.instrs[len(self.phis[block]) : -1]:
            if instr.calls(COLLECTIVES) or instr.op == "leave":
                self._run_if(active, own)
                own = []
            if instr.op == "leave":
                by_lane = self._leaves_by_lane(block, instr.blocks[0])
                self._write(instr, self._value(instr.args[0]), active if by_lane else TRUE)
                continue
            instr.args = list(map(self._value, instr.args))
            if instr.calls(COLLECTIVES):
                instr.args.append(active)
                builder.add(instr)
            else:
                own.append(instr)
        self._run_if(active, own)

        for target, condition in self._conditions(block.terminator).items():
            left = [loop for loop in _loops_around(block, self.graph) if target not in loop.blocks]
            by_lane = target in self.divergence.joins or not self.divergence.loops.isdisjoint(left)
            self._pass_values(block, target, active if by_lane else TRUE)
            taken = builder.select(active, condition, FALSE)
            self._write(target, builder.binary("or", self._read(target), taken))
        self.waiting += block.successors or [None]

    def _leaves_by_lane(self, block: Block, header: Block) -> bool:
        inside = self.graph.loop_of[header].blocks
        loops = _loops_around(block, self.graph)
        return any(loop in self.divergence.loops and loop.header in inside for loop in loops)

    def _pass_values(self, source: Block, target: Block, only_if: Value = TRUE) -> None:
        """A thread that does not take this edge gets its values from the one that it does take."""
        for phi in self.phis[target]:
            self._write(phi, self._value(phi.incoming(source)), only_if)

    def _run_if(self, active: Value, instrs: list[Instr]) -> None:
        """What only computes does no harm in an inactive lane."""
        builder = self.builder
        risky = [n for n, i in enumerate(instrs) if i.op in DIVISIONS or not effects.is_pure(i)]
        if active is TRUE or not risky:
            builder.block.instrs += instrs
            return
        builder.block.instrs += instrs[: risky[0]]
        outside, inside, after = builder.block, Block(), Block()
        builder.branch(active, inside, after)
        builder.start(inside)
        twins: dict[Value, Value] = {}
        for instr in instrs[risky[0] : risky[-1] + 1]:
            twins[instr] = builder.add(
                instr.copy(instr.type, [twins.get(a, a) for a in instr.args])
            )
        builder.jump(after)
        builder.start(after)
        for old, twin in twins.items():
            if twin.type is not VOID:
                self.replacements[old] = builder.phi((twin, inside), (Undef(twin.type), outside))
        builder.block.instrs += instrs[risky[-1] + 1 :]

    def _conditions(self, branch: Instr) -> dict[Block, Value]:
        builder = self.builder
        if len(set(branch.blocks)) <= 1:
            return dict.fromkeys(branch.blocks, TRUE)
        value = self._value(branch.args[0])
        if branch.op == "br":
            return dict(zip(branch.blocks, (value, builder.invert(value)), strict=True))
        conditions: dict[Block, Value] = dict.fromkeys(branch.blocks, FALSE)
        for case, target in zip(branch.indices, branch.blocks[1:], strict=True):
            equal = builder.compare("eq", value, case)
            conditions[target] = builder.binary("or", conditions[target], equal)
        others = [c for target, c in conditions.items() if target is not branch.blocks[0]]
        matched = functools.reduce(functools.partial(builder.binary, "or"), others)
        return conditions | {branch.blocks[0]: builder.invert(matched)}

    # Blocks that each thread runs by itself

    def _keep(self, node: Block, blocks: frozenset[Block]) -> None:
        """Write `blocks`, which `node` dominates, with their own branches."""
        builder, inner, end = self.builder, blocks - {node}, Block()
        builder.jump(node)
        for block in sorted(blocks, key=self.graph.position.__getitem__):
            *instrs, branch = block.instrs
            block.instrs = [] if block is node else list(self.phis[block])
            builder.start(block)
            for phi in self.phis[block] if block is node else ():
                self.replacements[phi] = self._read(phi)
            for instr in instrs[len(self.phis[block]) :]:
                instr.args = list(map(self._value, instr.args))
                if instr.op == "leave":
                    self._write(instr, instr.args[0])
                else:
                    builder.add(instr)
            self._keep_branch(block, branch, inner, end)
            exits = {t: Block() for t in branch.blocks if t not in blocks}
            branch.blocks = [exits.get(target, target) for target in branch.blocks]
            for target, exit_ in exits.items():
                builder.start(exit_)
                self._write(target, TRUE)
                builder.jump(end)
            self.waiting += exits if branch.blocks else [None]
        builder.start(end)

    def _keep_branch(
        self, block: Block, branch: Instr, inner: frozenset[Block], end: Block
    ) -> None:
        for target in dict.fromkeys(branch.blocks):
            if target not in inner:
                self._pass_values(block, target)
                continue
            for phi in self.phis[target]:
                position = phi.blocks.index(block)
                phi.args[position] = self._value(phi.args[position])
        if branch.blocks:
            branch.args = list(map(self._value, branch.args))
            self.builder.add(branch)
        else:
            self.builder.jump(end)
