"""Inlines and simplifies a kernel with LLVM, without changing what threads in lock step see.

LLVM reasons about one thread. It would drop a store that only another lane reads, or move a load
past another lane's store. So here it gets no alias analysis and moves no access across a branch.
Memory is optimised after vectorising, when all lanes are in plain sight.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import toolchain
from ..ir import effects, entry
from ..ir.parser import Reader
from ..ir.printer import print_module
from ..ir.types import THREADGROUP
from ..ir.values import Module
from .calls.graph import CallGraph

_LLVM_OPTIONS = (
    "-disable-basic-aa",
    "-disable-licm-promotion",
    "-instcombine-code-sinking=false",
    "-sink-common-insts=false",
    "-hoist-common-insts=false",
    # Which loop a block belongs to decides which lanes run it together.
    "-keep-loops=true",
    "-simplifycfg-max-small-block-size=-1",
    "-switch-to-lookup=false",  # a table would be a gather
    # Short loops are unrolled whole, which turns small arrays into values and shows neighbouring
    # accesses. Any other unrolling only makes code that is 32 lanes wide larger.
    "-unroll-max-count=1",
    "-unroll-runtime=false",
    "-unroll-allow-partial=false",
    "-unroll-allow-peeling=false",
    "-replexitval=never",
)
_CLANG = f"-triple {toolchain.IR_TRIPLE} -O1 -funroll-loops -emit-llvm"

# A tail call that became a loop would change which lanes run together, and could never overflow.
_ATTRIBUTES = 'convergent nounwind null_pointer_is_valid "no-builtins" "disable-tail-calls"="true"'


class Unrolling(NamedTuple):
    """Up to what size, in LLVM's units of about an instruction, a loop is unrolled whole."""

    size: int
    size_with_pragma: int
    rounds: int
    rounds_with_break: int = 8  # under a pragma

    @property
    def options(self) -> tuple[str, ...]:
        return (
            f"-unroll-threshold={self.size}",
            f"-pragma-unroll-threshold={self.size_with_pragma}",
            f"-unroll-max-upperbound={self.rounds_with_break}",
            f"-unroll-full-max-count={self.rounds}",
        )


LITTLE, USUAL, MUCH = Unrolling(400, 400, 32), Unrolling(400, 2000, 32), Unrolling(1500, 16000, 256)
WHOLE = Unrolling(40000, 40000, 128, 128)  # for a function that is compiled only once


def has_private_arrays(module: Module) -> bool:
    return any(instr.op == "alloca" for instr in module.functions[entry.NAME].instrs())


def optimise(module: Module, unrolling: Unrolling = USUAL) -> Module:
    options = (*_LLVM_OPTIONS, *unrolling.options)
    command = toolchain.llvm(_CLANG.split(), options)
    recursive = CallGraph(module).recursive if len(module.functions) > 1 else set()
    for name, function in module.functions.items():
        stays = function.exported or name in recursive or name.startswith(effects.PURE)
        inline = "noinline" if stays else "alwaysinline"
        function.attributes = f"{inline} {_ATTRIBUTES}"
    for variable in module.globals.values():
        if variable.space == THREADGROUP:  # other threads use it, unseen
            variable.initialiser, variable.constant = "", False
    with toolchain.Tool(command, recurs=True) as llvm:
        result = Reader(llvm.output(print_module(module).encode()).decode()).module()
    for name, function in result.functions.items():
        function.exported = name in module.functions and module.functions[name].exported
    return result
