"""Lets a kernel note which of its lines and branches run.

They are found in the IR as clang wrote it, so what the optimiser merges or deletes still counts.
Each block gets a call of `effects.REACHED` with its number, and each branch one with the number of
the arm that it takes. Last of all, such a call becomes a store to that byte of the run time's
block, where csrc/backends/cpu/sanitizer/reports/reached.h finds it.
"""

from __future__ import annotations

import collections
import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from .. import toolchain
from ..frontend.locations import packed_files, read_source
from ..frontend.text import as_path, decode_source, encode
from ..ir import effects
from ..ir.builder import Builder
from ..ir.cfg import Graph
from ..ir.library import LibraryReader
from ..ir.types import I1, I8, I32, THREADGROUP, VOID
from ..ir.values import Block, Const, Function, Instr, Module, Value
from ..records import Reflection
from .host import Host

# A file and a line. An arm of a branch also has a column, and its number among the arms there.
Place = tuple[str, int] | tuple[str, int, int, int]

_UNNAMED = ("<source>", "program_source")  # our name for a string, and Metal's
# Those that compute constants, and those that the front end adds.
_NOT_THE_USERS = re.compile(r"__cxx_global_var_init|_GLOBAL__|__metal_constant_")
_STRAY_BYTE = re.compile("[\0\udc80-\udcff]")


def _lines(block: Block) -> list[Place]:
    """The jump at the end of a statement has the line of a brace, which counts only if alone."""
    *body, last = block.instrs
    places = [instr.location for instr in body if instr.location]
    if last.location and last.op != "unreachable" and (last.args or not places):
        places.append(last.location)
    return list(dict.fromkeys(place[:2] for place in places))


def _arm_count(instr: Instr) -> int:
    if instr.op == "switch":
        return len(instr.blocks)
    chooses = instr.op in ("br", "select") and instr.args and instr.args[0].type is I1
    return 2 if chooses else 0


def _probes(function: Function) -> Iterator[tuple[Block | Instr, list[list[Place]]]]:
    """Each block with its lines, and each branch with the place of each arm."""
    if _NOT_THE_USERS.search(function.name):
        return
    reached = set(Graph(function).order)
    arms = collections.Counter[tuple[str, int, int]]()
    for block in (block for block in function.blocks if block in reached):
        if lines := _lines(block):
            yield block, [lines]
        for instr in block.instrs:
            if (place := instr.location) and (count := _arm_count(instr)):
                yield instr, [[(*place, arms[place] + arm)] for arm in range(count)]
                arms[place] += count


def _arm_taken(builder: Builder, branch: Instr, first: int) -> Value:
    if branch.op != "switch":
        return builder.select(branch.args[0], Const(I32, first), first + 1)
    number: Value = Const(I32, first)
    for arm, case in enumerate(branch.indices, first + 1):
        matches = builder.compare("eq", branch.args[0], Const(branch.args[0].type, case))
        number = builder.select(matches, Const(I32, arm), number)
    return number


class Coverage:
    def __init__(self) -> None:
        self._places: list[list[Place]] = []  # for each number
        self._offset = 0

    def mark(self, module: Module) -> None:
        for function in module.functions.values():
            numbers: dict[Block | Instr, int] = {}
            for probed, places in _probes(function):
                numbers[probed] = len(self._places)
                self._places += places
            for block in function.blocks if numbers else ():
                builder = Builder(function, Block())
                is_marked = block not in numbers
                for instr in block.instrs:
                    if not is_marked and instr.op not in ("phi", "alloca"):
                        builder.call(effects.REACHED, VOID, Const(I32, numbers[block]))
                        is_marked = True
                    if instr in numbers:
                        arm = _arm_taken(builder, instr, numbers[instr])
                        builder.call(effects.REACHED, VOID, arm)
                    builder.block.instrs.append(instr)
                block.instrs = builder.block.instrs

    def connect(self, function: Function, host: Host) -> None:
        if not self._places:
            return
        self._offset = host.reserve(len(self._places))
        for block in function.blocks:
            builder = Builder(function, Block())
            for instr in block.instrs:
                if instr.calls(effects.REACHED):
                    flag = builder.gep(builder.gep(host.block, self._offset), instr.args[0])
                    builder.store(flag, Const(I8, 1)).space = THREADGROUP
                else:
                    builder.block.instrs.append(instr)
            block.instrs = builder.block.instrs

    def tables(self) -> dict[str, Any]:
        return {"reached_offset": self._offset, "reached_places": self._places}


def survey(ir: str, reflection: Reflection, source: bytes, name: str) -> dict[str, Any]:
    """The places in all of a library's functions, and the files that they lie in."""
    hidden = toolchain.metal_dir()
    reader = LibraryReader(ir, hidden)
    places: set[Place] = set()
    for symbol in reader.function_names():
        node = reader.debug_node(symbol)
        if node and not os.fsdecode(os.path.join(*reader.metadata.file(node))).startswith(hidden):
            for _, lists in _probes(reader.function(symbol)):
                places.update(*lists)
    text = decode_source(source)
    texts = {name: text, **packed_files(text)}
    kernel = next((kernel["name"] for kernel in reflection["kernels"]), "shader")
    stored = {file: read_source(as_path(file)) for file in {place[0] for place in places}}
    files = {file: _describe(file, texts.get(file), stored[file], kernel) for file in stored}
    return {
        "places": sorted(places),
        "files": {file: at for file, at in files.items() if at},
        # As in the front end's record, these tell whether a cached answer still holds.
        "included": {
            file: hashlib.sha256(data).hexdigest()
            for file, data in stored.items()
            if data is not None
        },
        "absent": [file for file, data in stored.items() if data is None],
    }


def _came_from(text: str, stored: str) -> bool:
    """Packing a file drops some directives, adds others, and spells stray bytes in octal."""
    spelled = _STRAY_BYTE.sub(lambda stray: f"\\{encode(stray[0])[0]:03o}", stored)
    lines = itertools.zip_longest(*(each.split("\n") for each in (text, stored, spelled)))
    return all(not ours or ours.startswith("#") or ours in theirs for ours, *theirs in lines)


def _describe(name: str, text: str | None, stored: bytes | None, kernel: str) -> dict[str, str]:
    """Its path and version. Text that is in no file is given too, with a name for one."""
    on_disk = None if stored is None else decode_source(stored)
    is_on_disk = on_disk is not None and _came_from(text or "", on_disk)
    if (text := on_disk if is_on_disk else text) is None:
        return {}
    version = hashlib.sha256(encode(text)).hexdigest()[:8]
    if is_on_disk:
        return {"path": os.path.abspath(name), "version": version}
    stem = kernel if name in _UNNAMED else os.path.splitext(os.path.basename(name))[0]
    stem = "_".join(re.findall(r"\w+", stem, re.ASCII))[:80]
    return {"path": f"{stem}-{version}.metal", "version": version, "text": text}
