"""Tells the run time about barriers and fences, and about threads that go past a barrier.

A thread *skips* a barrier where its path joins the one that comes from the barrier, and where it
leaves a loop around it, or takes the `else` to it. One that returns skips nothing:

    if (i >= n) { out[i] = 0; return; }   // no skip
    if (i < 32) barrier();                // a skip on the other edge
    out[i] = 1;

A skip is wrong if others waited there, and the thread then writes memory, or comes to another
barrier or skip. Only the run time knows that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from ..ir import cfg, edit, effects
from ..ir.builder import Builder
from ..ir.cfg import Graph, Loop
from ..ir.types import I8, I32, VOID
from ..ir.values import Block, Const, Function, Instr, Module, Value, zero
from .host import VALUE, Event, Host

T = TypeVar("T")

_ALTERNATIVE = f"{effects.HOST_CALL}.alternative"
_WORK = (Event.STORE, Event.ATOMIC_STORE, Event.ATOMIC_UPDATE)
_STRONGEST_FENCE = [Const(I32, n) for n in (7, 5, 2)]  # all memories, seq_cst, the device


def mark_alternatives(module: Module) -> None:
    """Mark each `else` that has no barrier where its `if` has one, and that does not return.

    Only clang's unoptimised output tells it from an early return: its last jump has no line.
    """
    callers: dict[str, list[str]] = {}
    for name, function in module.functions.items():
        for instr in function.instrs():
            if instr.op == "call":
                callers.setdefault(instr.name, []).append(name)
    waiting = _closure([effects.BARRIER], lambda name: callers.get(name, []))

    def waits(arm: list[Block]) -> bool:
        return any(i.op == "call" and i.name in waiting for block in arm for i in block.instrs)

    for function in (module.functions[name] for name in waiting - {effects.BARRIER}):
        graph = Graph(function)
        for start in (block for block in graph.order if block.name.startswith("if.else")):
            then, otherwise = (
                [block for block in graph.order if graph.dominates(first, block)]
                for first in (_then_of(graph, start), start)
            )
            ends = [b for b in otherwise if not set(b.successors) <= set(otherwise)]
            returns = not ends or any(block.terminator.location for block in ends)
            if waits(then) and not waits(otherwise) and not returns:
                builder = Builder(function, Block())
                builder.call(_ALTERNATIVE, VOID)
                start.instrs[:0] = builder.block.instrs


def _then_of(graph: Graph, otherwise: Block) -> Block:
    arms = (arm for test in graph.predecessors[otherwise] for arm in test.successors)
    return next((arm for arm in arms if arm.name.startswith("if.then")), otherwise)


def report_barriers(function: Function, host: Host) -> None:
    arrivals: list[Instr] = []

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr.calls(effects.BARRIER):
            arrivals.append(host.call(builder, Event.ARRIVE, {VALUE: instr.args[0]}))
            builder.add(instr.copy(instr.type, instr.args))
            return host.call(builder, Event.RESUME)
        if instr.calls(effects.FENCE) or instr.op == "fence":
            flags, order, scope = (builder.resize(a, I8) for a in instr.args or _STRONGEST_FENCE)
            settings = builder.join_bits([flags, order, scope, zero(I8)])
            builder.add(instr.copy(instr.type, instr.args))
            return host.call(builder, Event.FENCE, {VALUE: settings})
        return None

    edit.rewrite(function, rule)
    if arrivals:
        _report_skips(function, arrivals, host)
    for block in function.blocks:
        block.instrs = [instr for instr in block.instrs if not instr.calls(_ALTERNATIVE)]


def _report_skips(function: Function, arrivals: list[Instr], host: Host) -> None:
    graph, homes = cfg.tidy(function), edit.homes(function)
    working = {
        block
        for block in graph.order
        for instr in block.instrs
        if (site := host.site_of(instr)) and site["event"] in _WORK
    }
    arrivals = [arrival for arrival in arrivals if arrival in homes]
    skipped: dict[tuple[Block, Block], list[Instr]] = {}
    for arrival in arrivals:
        for edge in _skipping_edges(graph, homes[arrival]):
            skipped.setdefault(edge, []).append(arrival)
    goes_on = _closure(working | {source for source, _ in skipped}, graph.predecessors.__getitem__)

    def report(block: Block, barriers: list[Instr]) -> None:
        builder = Builder(function, Block())
        if barriers:
            host.site(host.call(builder, Event.SKIP))["links"] = list(map(host.number_of, barriers))
        block.instrs[len(block.phis) : len(block.phis)] = builder.block.instrs

    for block in graph.order:
        if any(instr.calls(_ALTERNATIVE) for instr in block.instrs):
            in_line = _later(graph, [block]) | _earlier(graph, block)
            report(block, [arrival for arrival in arrivals if homes[arrival] not in in_line])
    for (source, target), barriers in skipped.items():
        if target in goes_on:
            report(edit.funnel(function, [source], target), barriers)
    cfg.tidy(function)


def _skipping_edges(graph: Graph, barrier: Block) -> list[tuple[Block, Block]]:
    around: list[Loop] = []
    loop = graph.loop_of[barrier]
    while loop.parent:
        around.append(loop)
        loop = loop.parent
    exits = [edge for loop in around for edge in loop.exits]
    after = _later(graph, [barrier, *(target for _, target in exits)])
    joins = [
        (source, block)
        for block in graph.order
        if block in after and block is not barrier
        for source in graph.predecessors[block]
        if source not in after and graph.position[source] < graph.position[block]
    ]
    # The rounds of a recursion's loop are not the source's, and differ between SIMD groups.
    rounds = [
        loop for loop in around if any(i.calls(effects.NEXT_TURN) for i in loop.header.instrs)
    ]
    return [
        edge
        for edge in dict.fromkeys(exits + joins)
        if not any(graph.loop_of[edge[0]] is loop for loop in rounds)
    ]


def _later(graph: Graph, start: list[Block]) -> set[Block]:
    """Those blocks, and the ones that they lead to without going round a loop."""
    position = graph.position
    return _closure(start, lambda at: [b for b in at.successors if position[b] > position[at]])


def _earlier(graph: Graph, start: Block) -> set[Block]:
    position, before = graph.position, graph.predecessors
    return _closure([start], lambda at: [b for b in before[at] if position[b] < position[at]])


def _closure(start: Iterable[T], step: Callable[[T], list[T]]) -> set[T]:
    found = set(start)
    work = list(found)
    while work:
        new = [item for item in step(work.pop()) if item not in found]
        found.update(new)
        work += new
    return found
