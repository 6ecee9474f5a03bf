"""Guesses, before anything is optimised, which functions would make a kernel too large inline.

A size counts arithmetic only, since the optimiser removes most of clang's loads and stores.
"""

from __future__ import annotations

import collections
from collections.abc import Collection
from typing import NamedTuple

from ...ir import effects
from ...ir.cfg import Graph, Loop
from ...ir.types import DEVICE, THREADGROUP
from ...ir.values import ACCESSES, BINARY, Const, Function, Instr, Module
from ..optimise import USUAL, WHOLE
from ..traps import TRAP
from .graph import CallGraph

# A call costs about as much to run as ten instructions. Only a kernel that would otherwise take
# tens of seconds to compile pays that for small functions.
_LEAST, _LEAST_IF_HUGE, _HUGE = 100, 6, 20_000
_MOST = 12_000
_MANY_COPIES, _MUCH, _LEAST_IF_READING = 6, 8000, 350
_WORTH_SAVING = 800
_CHEAPER = 4  # how many times as fast an instruction compiles in a pure function
_USUAL_ROUNDS = 8
_ARITHMETIC = BINARY | {"icmp", "fcmp", "select"}
_HARMLESS = ("llvm.", effects.OPAQUE_TRUE, TRAP, *effects.MARKS)


class _Size(NamedTuple):
    inline: int  # with the loops that the optimiser usually leaves
    whole: int  # with none
    may_be_pure: bool
    reads: bool  # from a buffer or from threadgroup memory
    is_thin: bool  # it is little more than a few calls of one function


class Sizes:
    def __init__(self, module: Module) -> None:
        self._module, self._graph = module, CallGraph(module)
        self._sizes: dict[str, _Size] = {}
        self._calls: dict[str, collections.Counter[str]] = {}
        for name in self._graph.order:
            self._sizes[name] = self._measure(module.functions[name])

    def choose(self, allowed: Collection[str]) -> list[str]:
        """The functions that had better stay calls. None of them is counted inside another.

        Outer ones are preferred, since the optimiser can then fold constants into their callees.
        """
        total = sum(self._sizes[n].inline for n, f in self._module.functions.items() if f.exported)
        least = _LEAST_IF_HUGE if total > _HUGE else _LEAST
        copies = collections.Counter(n for n, f in self._module.functions.items() if f.exported)
        savings: dict[str, int] = {}
        for name in reversed(self._graph.order):
            size = self._sizes[name]
            fits = size.may_be_pure and least <= size.whole <= _MOST and not size.is_thin
            saving = copies[name] * size.inline - size.whole // _CHEAPER
            if fits and name in allowed and _is_repeated(size, copies[name]) and saving > 0:
                savings[name] = saving
            else:
                for callee, count in self._calls[name].items():
                    copies[callee] += copies[name] * count
        return list(savings) if sum(savings.values()) >= _WORTH_SAVING else []

    def _measure(self, function: Function) -> _Size:
        calls = self._calls[function.name] = collections.Counter()
        may_be_pure, reads = function.name not in self._graph.recursive, False
        by_block = {}
        for block in function.blocks:
            inline = whole = 0
            for instr in block.instrs:
                if instr.op in _ARITHMETIC or instr.calls("llvm."):
                    inline, whole = inline + 1, whole + 1
                elif instr.op in ACCESSES and instr.args[0].type.space in (DEVICE, THREADGROUP):
                    may_be_pure, reads = may_be_pure and instr.op == "load", True
                elif instr.type.space in (DEVICE, THREADGROUP) and instr.op != "call":
                    reads = True  # perhaps through a plain reference
                elif instr.op == "call" and (callee := self._sizes.get(instr.name)):
                    inline, whole = inline + callee.inline, whole + callee.whole
                    may_be_pure, reads = may_be_pure and callee.may_be_pure, reads or callee.reads
                    calls[instr.name] += 1
                elif instr.op == "call":
                    may_be_pure &= instr.calls(_HARMLESS)
            by_block[block] = inline, whole

        def of_loop(graph: Graph, loop: Loop) -> tuple[int, int]:
            parts = [by_block[block] for block in loop.blocks if graph.loop_of[block] is loop]
            inline, whole = map(
                sum, zip(*parts, *(of_loop(graph, c) for c in loop.children), strict=True)
            )
            rounds = _rounds(loop) if loop.parent else 1
            return inline * rounds if inline * rounds <= USUAL.size else inline, whole * rounds

        if may_be_pure and len(function.blocks) > 1:
            graph = Graph(function)
            inline, whole = of_loop(graph, graph.root)
        else:
            inline, whole = map(sum, zip(*by_block.values(), strict=True))
        parts = (
            self._sizes[n].whole * calls[n] for n in calls if 4 * self._sizes[n].whole >= whole
        )
        return _Size(inline, whole, may_be_pure, reads, 4 * max(parts, default=0) >= 3 * whole)


def _is_repeated(size: _Size, copies: int) -> bool:
    """A few copies compile soon enough. Code that unpacks loads is best left beside them."""
    if size.reads and size.whole < _LEAST_IF_READING:
        return False
    return copies >= _MANY_COPIES or (copies > 1 and copies * size.inline >= _MUCH)


def _rounds(loop: Loop) -> int:
    """The constant that a counter is compared with."""
    tests = (test for source, _ in loop.exits for test in source.terminator.args)
    limits = [
        abs(arg.signed)
        for test in tests
        if isinstance(test, Instr) and test.op == "icmp"
        for arg in test.args
        if isinstance(arg, Const) and abs(arg.signed) > 1
    ]
    rounds = min(limits, default=_USUAL_ROUNDS)
    return rounds if rounds <= WHOLE.rounds else _MOST + 1
