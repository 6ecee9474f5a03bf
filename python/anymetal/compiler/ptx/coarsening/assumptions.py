"""Replaces a head's bounds checks by assumptions, which report nothing.

A thread notes that one has failed, and goes on with an address that is inside. At the next vote the
threadgroups then start again with the usual code, which gives the verdict. An address that steps
evenly is tested once, and the vote comes before its loop.
"""

from __future__ import annotations

from collections.abc import Hashable

from ...ir import cfg, edit, effects, entry
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.cfg import Graph, Loop
from ...ir.types import I64, VOID
from ...ir.values import DIVISIONS, Argument, Block, Const, Instr, Value
from ..checks.loops import isolate, test_rounds
from ..checks.spans import Region, Span, Spans
from ..memory import Memory
from .cloning import join_straight_blocks
from .heads import FINISH, Head, Spread, is_parameter, spread_of_threads
from .tables import Tables

ASSUME = "anymetal.head.assume"  # (condition)
VOTE = "anymetal.head.vote"  # all threads pass it, unless an assumption has failed in one


class Assumptions:
    def __init__(self, head: Head) -> None:
        self._head, self._function = head, head.function
        self._least: dict[Argument | str, int] = {}  # the bytes that each origin must have
        self.kept_inside: set[Instr] = set()  # the accesses that are so on any path

    def trust_parameters(self) -> None:
        """Loads each once, at the start, if it lies in the parameters or had a check."""
        memory, start = self._head.memory(), Builder(self._function)
        loaded: dict[Hashable, Value] = {}

        def rule(_: Builder, instr: Instr) -> Value | None:
            if not is_parameter(instr, memory):
                return None
            root, _terms, offset = split_pointer(instr.args[0])
            assert isinstance(root, Argument)
            if instr.check:
                self._need(instr, offset + instr.type.size)
            elif (
                not memory.is_buffer(root)
                or self._head.variant.value_offset(entry.slot(root).number) is None
            ):
                return None
            if (root, offset, instr.type) not in loaded:
                loaded[root, offset, instr.type] = start.load(
                    instr.type, start.gep(root, offset), instr.number
                )
            return loaded[root, offset, instr.type]

        edit.rewrite(self._function, rule)
        self._function.blocks[0].instrs[:0] = start.block.instrs

    def trust_tables(self, tables: Tables) -> None:
        """Drops the checks of threadgroup memory that every thread passes."""
        for instr, (origin,) in self._head.memory().targets.items():
            if instr.check and tables.inside(instr, self._head.shared_size(origin)):
                instr.check = None

    def replace_checks(self) -> None:
        function = self._function
        graph = cfg.tidy(function)
        isolate(function, graph, [loop for loop in graph.loops if not loop.children])
        memory = self._head.memory()
        threads, spans = spread_of_threads(function, memory), Spans(self._head.module)
        for loop in threads.graph.loops:
            if not loop.children:
                self._test_in_front(loop, threads, memory, spans)
        must_vote = False
        for block in function.blocks:
            must_vote |= self._keep_inside(block, spans)
        for block in function.blocks:
            if must_vote and len(block.instrs) > 1 and block.instrs[-2].calls(FINISH):
                block.instrs.insert(-2, Builder(function).call(VOTE, VOID))
        self._test_sizes()
        join_straight_blocks(function)

    def _need(self, access: Instr, size: int) -> None:
        assert access.check
        origin = access.check.origin
        assert not isinstance(origin, int)
        self._least[origin] = max(self._least.get(origin, 0), size)

    def _test_sizes(self) -> None:
        builder = Builder(self._function)
        for origin, size in self._least.items():
            after = Region.of(self._head.module, origin).after
            builder.call(ASSUME, VOID, builder.compare("sge", after, size))
        if self._least:
            builder.call(VOTE, VOID)
        self._function.blocks[0].instrs[:0] = builder.block.instrs

    def _test_in_front(self, loop: Loop, threads: Spread, memory: Memory, spans: Spans) -> None:
        graph = threads.graph
        (front,) = (b for b in graph.predecessors[loop.header] if b not in loop.blocks)
        chain = _chain_to_whole_block(front, graph, threads, memory)
        if not chain:
            return
        guard, *below = chain
        tested, holds = test_rounds(self._function, graph, loop, memory, spans)
        for block in below:
            guard.instrs[-1:-1], block.instrs = block.instrs[:-1], block.instrs[-1:]
        builder, branch = Builder(self._function, guard), guard.instrs.pop()
        if below:
            skips = (
                builder.invert(branch.args[0]) if branch.blocks[0] is below[0] else branch.args[0]
            )
            holds = builder.select(skips, Const(holds.type, 1), holds)
        if tested:
            builder.call(ASSUME, VOID, holds)
            builder.call(VOTE, VOID)
        guard.instrs.append(branch)
        for access in tested:
            access.check = None

    def _keep_inside(self, block: Block, spans: Spans) -> bool:
        """Returns whether it had any checks left."""
        found = spans.of(instr for instr in block.instrs if instr.check)
        leaders = {next(iter(span.accesses)): span for span in found}
        builder, (*body, branch) = Builder(self._function, block), block.instrs
        finish = [body.pop()] if body and body[-1].calls(FINISH) else []
        places: dict[Instr, tuple[Value, int]] = {}
        tests, block.instrs = list[Value](), []
        for instr in body:
            if instr.calls(VOTE):
                _assume(builder, tests)
            if span := leaders.get(instr):
                self._need(instr, span.aligned_start + span.end - span.start)
                tests.append(_fits(builder, span))
                lowest = builder.gep(span.pointer, span.start)
                instead = builder.gep(span.region.pointer, span.aligned_start)
                safe = builder.select(tests[-1], lowest, instead)
                places |= {access: (safe, at - span.start) for access, at in span.accesses.items()}
            if instr in places:
                instr.args[0], instr.check = builder.gep(*places[instr]), None
                self.kept_inside.add(instr)
            builder.add(instr)
        _assume(builder, tests)
        block.instrs += [*finish, branch]
        return bool(found)


def _assume(builder: Builder, tests: list[Value]) -> None:
    while tests:
        builder.call(ASSUME, VOID, tests.pop())


def _fits(builder: Builder, span: Span) -> Value:
    """Its memory is known to be as long as it is."""
    highest = builder.binary("sub", span.region.after, Const(I64, span.end - span.start))
    return builder.compare("ule", span.first_byte(builder, span.pointer), highest)


def _chain_to_whole_block(
    front: Block, graph: Graph, threads: Spread, memory: Memory
) -> list[Block]:
    """A block that all threads reach, and those from there to `front`, if their code can move."""
    chain = [front]
    while threads.decides_reaching(chain[0]):
        can_move = all(
            (effects.is_pure(i) and (i.op not in DIVISIONS or isinstance(i.args[1], Const)))
            or is_parameter(i, memory)
            for i in chain[0].instrs[:-1]
        )
        if not can_move or len(chain[0].successors) > 1 or len(graph.predecessors[chain[0]]) > 1:
            return []
        chain.insert(0, graph.predecessors[chain[0]][0])
    is_branch = chain[0].terminator.op == "br" and len(chain[0].successors) == 2
    return chain if len(chain) == 1 or is_branch else []
