"""Cuts a kernel in two: a head, which writes to no buffer, and a tail.

The head ends in a call of `FINISH`, whose arguments the tail takes over. Any other way out of it
means that the threadgroup must start again with the kernel's usual code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from ...ir import cfg, edit, effects, entry
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.cfg import Graph
from ...ir.origins import UNKNOWN, Origin
from ...ir.types import THREADGROUP, VOID
from ...ir.values import ACCESSES, Argument, Block, Function, Instr, Module, Value
from ...passes.divergence import Divergence
from ...passes.loops import normalise_loops
from ..converge import is_partial
from ..memory import Memory, is_ordered
from ..variant import Variant
from .cloning import clone, jump_to, reached, rename_source

FINISH = "anymetal.head.finish"
_THREAD_INPUTS = ("thread_position", "thread_index", "simdgroup_index", "quadgroup_index")


class UnsuitableError(Exception):
    """The kernel keeps its usual code. The text says why, for whoever tunes the compiler."""


class Spread:
    """What depends on some instructions, by its arguments or by the path that leads to it."""

    def __init__(self, function: Function, is_source: Callable[[Instr], bool]) -> None:
        self.graph = normalise_loops(function)
        sources = [i for i in function.instrs() if i.calls(effects.SIMD_CALLS) or is_source(i)]
        self._divergence = Divergence(function, self.graph, sources)
        edit.rewrite(function, lambda _, instr: instr.args[0] if instr.op == "leave" else None)

    @property
    def decides_a_loop(self) -> bool:
        return bool(self._divergence.loops)

    def decides_branch(self, block: Block) -> bool:
        return block.terminator in self._divergence.varying

    def decides_reaching(self, block: Block) -> bool:
        return is_partial(block, self.graph, self._divergence)


def spread_of_threads(function: Function, memory: Memory) -> Spread:
    """What may differ between the threads of one threadgroup."""
    inputs = {a for a in function.arguments if entry.slot(a).role.startswith(_THREAD_INPUTS)}

    def is_source(instr: Instr) -> bool:
        targets = memory.targets.get(instr, ())
        is_own = any(memory.is_shared(t) or memory.is_private(t) for t in targets)
        return is_own or not inputs.isdisjoint(instr.args)

    return Spread(function, is_source)


def is_parameter(instr: Instr, memory: Memory) -> bool:
    """Whether it reads a fixed place that nothing changes."""
    if instr not in memory.targets or not memory.is_invariant(instr):
        return False
    root, terms, offset = split_pointer(instr.args[0])
    return isinstance(root, Argument) and not terms and offset >= 0


class Head:
    """`module` holds the head as its kernel. The tail's arguments are those of `FINISH`."""

    def __init__(self, whole: Module, variant: Variant) -> None:
        kernel = whole.functions[entry.NAME]
        self.variant, self.module = variant, Module()
        self.function = function = Function(entry.NAME, VOID, list(kernel.arguments))
        self.module.functions[entry.NAME], self.module.globals = function, dict(whole.globals)
        function.blocks = list(clone(kernel.blocks, {}).values())
        _drop_idle_reads(function, self.memory())
        memory = self.memory()
        threads = spread_of_threads(function, memory)
        _refuse_the_unusual(function, memory, threads)
        self.tail = Function("tail", VOID, [])
        self._cut(_last_whole_block(function, memory, threads), threads.graph, memory)
        self.tail_accesses = [
            instr.op
            for instr in self._tail_instrs
            if any(map(memory.is_shared, memory.targets.get(instr, ())))
        ]  # of threadgroup memory
        for instr in function.instrs():
            is_private = any(map(memory.is_private, memory.targets.get(instr, ())))
            if is_private or instr.calls(effects.PURE):
                raise UnsuitableError("its head has a private array or a call")

    def memory(self) -> Memory:
        return Memory(self.module, self.function, self.variant)

    def shared_size(self, origin: Origin) -> int:
        """Of a threadgroup variable or parameter. 0 for other memory, or if it is not known."""
        if isinstance(origin, str):
            variable = self.module.globals[origin]
            return variable.held.size if variable.space == THREADGROUP else 0
        slot = entry.slot(origin) if isinstance(origin, Argument) else None
        lengths = self.variant.threadgroup_lengths
        return lengths[slot.number] if slot and slot.role == "threadgroup" and lengths else 0

    def _cut(self, last: Block, graph: Graph, memory: Memory) -> None:
        is_write = functools.partial(_writes_buffer, memory)
        at = next((n for n, i in enumerate(last.instrs) if is_write(i)), len(last.instrs) - 1)
        first = Block()
        first.instrs, last.instrs = last.instrs[at:], last.instrs[:at]
        rename_source(first.successors, last, first)
        later = sorted(reached(first.successors), key=graph.position.__getitem__)
        self._tail_instrs = [instr for block in (first, *later) for instr in block.instrs]
        if any(not graph.dominates(last, b) and len(b.instrs) > 1 for b in later):
            raise UnsuitableError("its tail has several entries")

        start, handed = Builder(self.tail, Block()), list[Value]()

        @functools.cache
        def from_head(value: Value) -> Value:
            """What can be computed again holds no register meanwhile."""
            if not isinstance(value, Instr):
                return value
            if effects.is_pure(value) or value.op == "alloca" or is_parameter(value, memory):
                return start.add(value.copy(value.type, list(map(from_head, value.args))))
            if not value.type.is_scalar or value.type.kind == "pointer":
                raise UnsuitableError("its tail goes on with a pointer")
            handed.append(value)
            self.tail.arguments.append(Argument(value.type, f"handed.{len(handed)}"))
            return self.tail.arguments[-1]

        copies = clone([first, *later], {}, from_head)
        start.block.instrs.append(jump_to(copies[first]))
        self.tail.blocks = [start.block, *copies.values()]
        builder = Builder(self.function, last)
        builder.call(FINISH, VOID, *handed)
        builder.emit("ret", VOID)
        cfg.tidy(self.function)
        edit.remove_dead_code(self.function)


def _drop_idle_reads(function: Function, memory: Memory) -> None:
    """Kernels read a volatile variable of their own to hold back Apple's compiler."""
    used = {arg for instr in function.instrs() for arg in instr.args}
    idle = {
        instr
        for instr, targets in memory.targets.items()
        if instr.op == "load" and instr not in used and all(map(memory.is_private, targets))
    }
    for block in function.blocks:
        block.instrs = [instr for instr in block.instrs if instr not in idle]


def _writes_buffer(memory: Memory, instr: Instr) -> bool:
    targets = memory.targets.get(instr, ())
    is_local = all(memory.is_shared(target) or memory.is_private(target) for target in targets)
    return effects.changes_first_argument(instr) and not is_local


def _refuse_the_unusual(function: Function, memory: Memory, threads: Spread) -> None:
    """Threadgroups take turns here, so none may wait for another, or skip a barrier in part."""
    for block in function.blocks:
        for instr in block.instrs:
            targets = memory.targets.get(instr)
            if instr.op in ACCESSES and (
                is_ordered(instr) or not targets or len(targets) > 1 or UNKNOWN in targets
            ):
                raise UnsuitableError("it has an atomic, or a pointer of unknown origin")
            if instr.calls(effects.BARRIER) and threads.decides_reaching(block):
                raise UnsuitableError("only some threads may reach a barrier")
            is_known = instr.calls(("llvm.", effects.BARRIER, effects.SIMD_BARRIER))
            is_other = instr.op == "call" and effects.must_stay(instr) and not is_known
            if is_other or instr.op == "unreachable" or (instr.check and instr.check.inside):
                raise UnsuitableError("it reports, waits or tracks")


def _last_whole_block(function: Function, memory: Memory, threads: Spread) -> Block:
    """The last that all threads pass together, and once, on the way to every write."""
    graph = threads.graph
    writing = _blocks_with(function, functools.partial(_writes_buffer, memory))
    if not writing:
        raise UnsuitableError("it writes nothing")
    last = writing[0]
    while (
        threads.decides_reaching(last)
        or graph.loop_of[last].parent
        or not all(graph.dominates(last, block) for block in writing)
    ):
        last = graph.dominator[last]
    return last


def _blocks_with(function: Function, holds: Callable[[Instr], bool]) -> list[Block]:
    return [block for block in function.blocks if any(map(holds, block.instrs))]


def instrs_of(blocks: Iterable[Block]) -> list[Instr]:
    return [instr for block in blocks for instr in block.instrs]
