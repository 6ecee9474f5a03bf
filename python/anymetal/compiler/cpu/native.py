"""Runs LLVM and the linker on the vector program, for a shared library."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Callable, Iterator

from .. import toolchain
from .targets import Target

_TRIPLES = {"linux": "{}-unknown-linux-gnu", "macos": "{}-apple-macosx14.0.0"}
# The code is vector code already, and 32 lanes are all the unrolling that it needs.
_CLANG = "-O2 -fno-unroll-loops -mrelocation-model pic -pic-level 2"
_LLD = "ld.lld -shared -z noexecstack --threads=1 --build-id=none -o - /dev/stdin"


class Effort(enum.Enum):
    """What LLVM may leave out, as clang's arguments."""

    FULL = ""
    # What leaves the driver's loops is live in every block, which takes quadratic time to allocate.
    NO_HOISTING = "-mllvm -opt-disable=licm -mllvm -disable-machine-licm"
    # No IR passes, and registers are allocated block by block.
    HURRY = "-O1 -disable-llvm-passes -mllvm -disable-cgp -mllvm -optimize-regalloc=0"


def _clang(action: str, target: Target, system: str, effort: Effort = Effort.FULL) -> list[str]:
    command = [*_CLANG.split(), action, "-triple", _TRIPLES[system].format(target.architecture)]
    # LLVM 22 folds a masked load into a shuffle with the same mask, which then reads lanes that are
    # off (llvm-project pull request 178888).
    options = ["-disable-peephole"] if target.mask_registers else []
    # In a function of fewer blocks, this pass would start over after each change to them.
    options.append("-cgpp-huge-func=100")
    return toolchain.llvm([*command, *effort.value.split()], options)


def assemble(ir: str, target: Target, system: str) -> str:
    return toolchain.output(_clang("-S", target, system), ir.encode()).decode()


@contextlib.contextmanager
def native_compiler(target: Target, system: str) -> Iterator[Callable[[str, Effort], bytes]]:
    """A function from IR, and the effort, to a library. It is for one call, and its tools
    load while the vectoriser runs."""

    def compile_(ir: str, effort: Effort) -> bytes:
        if effort is not Effort.FULL:
            return toolchain.output(_clang("-emit-obj", target, system, effort), ir.encode())
        return clang.output(ir.encode())

    with toolchain.Tool(_clang("-emit-obj", target, system), recurs=True) as clang:
        if system == "macos":
            yield lambda ir, effort: _link_for_macos(compile_(ir, effort), target)
        else:
            with toolchain.Tool(_LLD.split(), recurs=True) as lld:
                yield lambda ir, effort: lld.output(compile_(ir, effort))


def _link_for_macos(code: bytes, target: Target) -> bytes:
    """zig's own linker does this, and it wants files."""
    import tempfile  # slow to import, and Linux never needs it

    with tempfile.TemporaryDirectory() as folder:
        source, library = os.path.join(folder, "kernel.o"), os.path.join(folder, "kernel.dylib")
        with open(source, "wb") as file:
            file.write(code)
        triple = f"{target.architecture}-macos.14.0"
        command = f"build-lib -dynamic -fno-compiler-rt -fno-ubsan-rt -lc -target {triple}"
        places = ["--cache-dir", folder, "--global-cache-dir", folder, f"-femit-bin={library}"]
        toolchain.output([*command.split(), "-install_name", "kernel.dylib", *places, source])
        with open(library, "rb") as file:
            return file.read()
