"""Runs the constructors of threadgroup objects once, before the kernel starts.

The front end leaves a call where each is declared. Run there by every thread, a late one would
wipe out what an early one had written since.
"""

from __future__ import annotations

from ..ir import effects, entry
from ..ir.builder import Builder
from ..ir.types import I32, VOID
from ..ir.values import Argument, Block, Const, Instr, Module, Symbol

_CONSTRUCT = "_ZN7__metal4once"  # see metal/stdlib/types/markers.h
_THREADGROUP_MEMORY, _THREADGROUP_SCOPE = Const(I32, 2), Const(I32, 1)


def construct_at_start(module: Module) -> None:
    calls: dict[str, Instr] = {}
    for function in module.functions.values():
        for block in function.blocks:
            for instr in [instr for instr in block.instrs if instr.calls(_CONSTRUCT)]:
                if isinstance(instr.args[0], Symbol):
                    calls[instr.args[0].name] = instr
                    block.instrs.remove(instr)
    if not calls:
        return
    kernel = module.functions[entry.NAME]
    index = Argument(I32, entry.Slot("thread_index_in_threadgroup", 0, -1).name)
    kernel.arguments.append(index)
    # The wrapper ends by calling the kernel as its author wrote it.
    (block,) = kernel.blocks
    block.instrs, rest = block.instrs[:-2], block.instrs[-2:]
    builder = Builder(kernel, block)
    builder.branch(builder.compare("eq", index, 0), first := Block(), everyone := Block())
    builder.start(first).instrs += calls.values()
    builder.jump(everyone)
    builder.start(everyone)
    builder.call(effects.BARRIER, VOID, _THREADGROUP_MEMORY, _THREADGROUP_SCOPE)
    everyone.instrs += rest
