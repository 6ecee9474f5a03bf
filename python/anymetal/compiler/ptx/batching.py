"""Runs several threads of a streaming kernel in one CUDA thread, with all of their loads first.

One element to a thread keeps too few loads in flight to use the memory's bandwidth.

    if (i < n) out[i] = f(x[i]);   ->   if (i0 < n && i1 < n) {
                                          a = x[i0]; b = x[i1]; out[i0] = f(a); out[i1] = f(b);
                                        } else {
                                          each thread in turn
                                        }

The head of the kernel, up to its last early load, changes nothing. So whenever one of the threads
would return there, or needs the slow version of some code, all can start again the slow way.
In a kernel that filters texels, the head may have loops and branches that all those threads take
alike. They then also share the loop's own work, and whatever follows from their row.
"""

from __future__ import annotations

from collections.abc import Callable

from ..ir import cfg, edit, effects
from ..ir.builder import Builder
from ..ir.cfg import Graph
from ..ir.types import I32, VOID
from ..ir.values import Block, Const, Function, Instr, Value
from .checks import SLOW, VERSIONS
from .inputs import Turn
from .memory import Memory

_BYTES_IN_FLIGHT = 32  # for each CUDA thread
_MAX_BATCH, _MAX_BATCH_WITH_LOOPS = 8, 4
_MAX_INSTRUCTIONS, _MAX_INSTRUCTIONS_WITH_LOOPS = 1000, 1600
_LEAST_BLOCKS = 4  # on a multiprocessor, which leaves each thread 64 registers


def batch_threads(
    function: Function, turn: Turn, memory: Memory, varying: set[Value], allowed: bool
) -> int:
    """Gives `turn` its values, and returns how many threads run in one."""
    count = 1
    if allowed:
        graph = cfg.tidy(function)
        texels = {
            i: found for i, found in memory.targets.items() if any(map(memory.is_texels, found))
        }
        own = _following_from(function, turn.number)
        head = _head(graph, lambda condition: bool(texels) and condition not in own)
        head = head or _head(graph, lambda _: False)
        if head:
            loads = [i for block in head for i in block.instrs if i.op == "load" and i in varying]
            # The texels that one thread filters are also those of its neighbours.
            loaded = {texels.get(load, load): load.type.size for load in loads}
            count = _count(function, bool(graph.loops), sum(loaded.values()))
        if count > 1:
            _Batcher(function, turn, own, count).run(graph, head)
            # Left to itself, the assembler would spill to keep to 32 registers.
            function.attributes += f' "nvvm.minctasm"="{_LEAST_BLOCKS}"' if texels else ""
    edit.replace(function, {turn.number: Const(I32, 0), turn.total: Const(I32, count)})
    return count


def _following_from(function: Function, value: Value) -> set[Value]:
    users, found = edit.users(function), {value}
    work = [value]
    while work:
        new = [user for user in users.get(work.pop(), ()) if user not in found]
        found.update(new)
        work += new
    return found


def _onward(block: Block) -> list[Block]:
    """Where a thread goes on, unless it returns or needs a slow version."""
    if VERSIONS in block.terminator.flags:
        return block.terminator.blocks[:1]
    return [target for target in block.successors if target.instrs[0].op != "ret"]


def _reached(graph: Graph, start: Block, successors: Callable[[Block], list[Block]]) -> list[Block]:
    found, work = {start}, [start]
    while work:
        new = [block for block in successors(work.pop()) if block not in found]
        found.update(new)
        work += new
    return [block for block in graph.order if block in found]


def _head(graph: Graph, is_shared: Callable[[Value], bool]) -> list[Block]:
    """The blocks that a thread runs first. They all lead to the last, after which there is no loop.

    Empty if there are no such blocks.
    """

    def within(block: Block) -> list[Block]:
        branch, onward = block.terminator, _onward(block)
        if branch.op != "br" or any(map(effects.writes, block.instrs)):
            return []
        return onward if len(onward) < 2 or is_shared(branch.args[0]) else []

    head = _reached(graph, graph.entry, within)
    ends = [block for block in head if not within(block)]
    if len(ends) != 1:
        return []
    rest = _reached(graph, ends[0], lambda block: block.successors)
    has_loop = any(graph.loop_of[block].parent for block in rest)
    is_one_line = all(len(within(block)) < 2 for block in head)
    if has_loop or (graph.loops and is_one_line):
        return []
    # In the graph's order, what follows a `break` may come before the rest of its loop.
    return [block for block in head if within(block)] + ends


def _count(function: Function, has_loops: bool, loaded_bytes: int) -> int:
    instrs = [instr for block in function.blocks if block.name != SLOW for instr in block.instrs]
    if any(instr.op in ("alloca", "atomicrmw", "cmpxchg") for instr in instrs):
        return 1
    most = min(
        _BYTES_IN_FLIGHT // max(loaded_bytes, I32.size),
        _MAX_BATCH_WITH_LOOPS if has_loops else _MAX_BATCH,
        (_MAX_INSTRUCTIONS_WITH_LOOPS if has_loops else _MAX_INSTRUCTIONS) // len(instrs),
    )
    return 1 << max(most, 1).bit_length() - 1


class _Batcher:
    def __init__(self, function: Function, turn: Turn, own: set[Value], count: int) -> None:
        """`own` is what differs between the threads of a batch."""
        self.function = function
        self.turn = turn
        self.own = own
        self.builder = Builder(function)
        self.copies: list[dict[Value, Value]] = [
            {turn.number: Const(I32, number)} for number in range(count)
        ]

    def run(self, graph: Graph, head: list[Block]) -> None:
        builder, slow = self.builder, Block()
        self.function.blocks = []
        last = head[-1].instrs[:-1]
        cut = next(
            (number for number, instr in enumerate(last) if effects.writes(instr)), len(last)
        )
        self._run_together(head, cut, slow)
        rest = _reached(graph, head[-1], lambda block: block.successors)
        for values in self.copies:
            self._copy(rest, cut, values)
        builder.emit("ret", VOID)
        self._one_by_one(graph.order, slow)
        cfg.tidy(self.function)

    def _run_together(self, head: list[Block], cut: int, slow: Block) -> None:
        builder, starts, ends = self.builder, {block: Block() for block in head}, {}
        for block in head[:-1]:
            builder.start(starts[block])
            self._interleave(block.instrs[:-1])
            branch, onward = block.terminator, _onward(block)
            if len(onward) == 1:
                self._go_on_together(branch, onward[0], slow)
                builder.jump(starts[onward[0]])
            else:
                condition = self.copies[0].get(branch.args[0], branch.args[0])
                builder.add(branch.copy(VOID, [condition])).blocks = [
                    starts[b] for b in branch.blocks
                ]
            ends[block] = builder.block
        builder.start(starts[head[-1]])
        self._interleave(head[-1].instrs[:cut])
        for block in head:
            for phi in block.phis:
                sources = [b for b in phi.blocks if b in ends and block in _onward(b)]
                for values in self.copies:
                    twin = values[phi]
                    assert isinstance(twin, Instr)
                    twin.args = [values.get(arg, arg) for arg in map(phi.incoming, sources)]
                    twin.blocks = [ends[source] for source in sources]

    def _interleave(self, instrs: list[Instr]) -> None:
        for instr in instrs:
            for values in self.copies:
                if instr in self.own or values is self.copies[0]:
                    args = [values.get(arg, arg) for arg in instr.args]
                    values[instr] = self.builder.add(instr.copy(instr.type, args))
                else:
                    values[instr] = self.copies[0][instr]

    def _go_on_together(self, branch: Instr, target: Block, slow: Block) -> None:
        builder = self.builder
        for values in self.copies if len(set(branch.blocks)) > 1 else ():
            condition = values.get(branch.args[0], branch.args[0])
            if branch.blocks[0] is not target:
                condition = builder.invert(condition)
            builder.branch(condition, following := Block(), slow).flags = ("likely",)
            builder.start(following)

    def _copy(self, blocks: list[Block], skipped: int, values: dict[Value, Value]) -> None:
        """Write `blocks`, less the first instructions. A return goes on."""
        builder, end = self.builder, Block()
        twins = {block: Block() for block in blocks}
        phis = []
        builder.jump(twins[blocks[0]])
        for block in blocks:
            builder.start(twins[block])
            for instr in block.instrs[skipped if block is blocks[0] else 0 :]:
                if instr.op == "ret":
                    builder.jump(end)
                    continue
                args, targets = instr.args, instr.blocks
                if instr.op == "phi":
                    targets = [source for source in targets if source in twins]
                    args = list(map(instr.incoming, targets))
                twin = builder.add(instr.copy(instr.type, [values.get(a, a) for a in args]))
                twin.blocks, values[instr] = [twins[other] for other in targets], twin
                phis += [twin] if instr.op == "phi" else []
        for phi in phis:  # what comes round a loop had no copy yet
            phi.args = [values.get(arg, arg) for arg in phi.args]
        builder.start(end)

    def _one_by_one(self, blocks: list[Block], start: Block) -> None:
        builder, top, latch, end = self.builder, Block(), Block(), Block()
        builder.start(start)
        builder.jump(top)
        builder.start(top)
        number = builder.phi((Const(I32, 0), start))
        self._copy(blocks, 0, {self.turn.number: number})
        builder.jump(latch)
        builder.start(latch)
        number.add_incoming(builder.binary("add", number, 1), latch)
        more = builder.compare("ult", number.args[1], len(self.copies))
        builder.branch(more, top, end).flags = ("rolled",)
        builder.start(end)
        builder.emit("ret", VOID)
