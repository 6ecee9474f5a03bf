"""The IR as clang wrote it: finds what the rewriter planted there, and takes it out again."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from .debug_info import DebugInfo
from .locations import SourceMap
from .tokens import Tokens

SYMBOL = r'@("[^"]*"|[-\w$.]+)'


class Definition(NamedTuple):
    header: str  # the `define` line
    body: str


class Mark(NamedTuple):
    symbol: str  # the function that holds it
    number: int
    values: list[int]
    address: str  # the global that it points to, if any


def _symbol(text: str) -> str:
    """The first symbol in `text`."""
    start = text.index("@") + 1
    if text[start] == '"':
        return text[start : text.index('"', start + 1) + 1]
    return re.split(r"[ (,)]", text[start : start + 4096], maxsplit=1)[0]


def _without_alignment(function: str) -> str:
    """A vector's operators take and return references, which clang takes to be aligned."""
    function = re.sub(r"(?m)^(  (?:\S+ = load|store) (?!atomic).*, align) \d+", r"\1 1", function)
    return re.sub(
        r" align \d+(?= dereferenceable)|(?:(?<=ptr)|(?<=\(\d\))) align \d+", "", function
    )


class Module:
    def __init__(self, ir: str, tokens: Tokens, is_packed: bool) -> None:
        """`is_packed`: the shader packs a struct."""
        self._tokens = tokens
        split = ir.find("\n!llvm.")
        self.debug = DebugInfo(ir[split:])
        self._head, *chunks = ir[:split].split("\ndefine ")
        packs_classes = is_packed and re.search(r" = type <\{.*%", self._head)
        self._chunks = [*map(_without_alignment, chunks)] if packs_classes else chunks
        self.functions: dict[str, Definition] = {}
        for chunk in chunks:
            header, _, rest = chunk.partition("\n")
            symbol = header[header.index("@") + 1 :]
            symbol = (
                symbol[: symbol.index('"', 1) + 1] if symbol[0] == '"' else symbol.partition("(")[0]
            )
            self.functions[symbol] = Definition(header, rest[: rest.index("\n}")])
        self.globals = {_symbol(line): line for line in self._head.split("\n") if line[:1] == "@"}

    def token(self, node: str) -> int:
        """The token at the place of a location, function or variable in the debug information."""
        return self._source_map.token_from(self.debug.place(node))

    @functools.cached_property
    def _source_map(self) -> SourceMap:
        return SourceMap(self._tokens, lambda _: "")

    def marks(self) -> list[Mark]:
        found = []
        for symbol, function in self.functions.items():
            start = function.body.find("@__metal_mark(")
            if start >= 0:
                line = function.body[start + 1 :].partition("\n")[0]
                number, *values = map(int, re.findall(r"i(?:32|64) (?:noundef )?(-?\d+)", line))
                found.append(Mark(symbol, number, values, _symbol(line) if "@" in line else ""))
        return found

    def annotations(self) -> list[Mark]:
        """The explicit instantiations of kernels."""
        found = []
        for entry in self.globals.get("llvm.global.annotations", "").split("} { ")[1:]:
            function, text, _, *arguments = re.findall(SYMBOL, entry)
            number = re.search(r'c"mark (\d+)\\00"', self.globals[text])
            if number:
                values = [self.globals[name].rpartition("{")[2] for name in arguments]
                limits = [int(n) for value in values for n in re.findall(r"i64 (-?\d+)", value)]
                found.append(Mark(function, int(number[1]), limits, ""))
        return found

    def reached_from(self, symbol: str) -> set[str]:
        """The functions and globals that one mentions, however indirectly, without quotes."""
        reached, work = {symbol}, [symbol]
        while work:
            name = work.pop()
            for spelled in (name, f'"{name}"'):
                function = self.functions.get(spelled)
                text = function.body if function else self.globals.get(spelled, "")
                new = {found.strip('"') for found in re.findall(SYMBOL, text)} - reached
                reached |= new
                work += new
        return reached

    def subprogram(self, symbol: str) -> str:
        """A function's node in the debug information."""
        return self.functions[symbol].header.rpartition("!dbg ")[2].partition(" ")[0]

    def cleaned(self) -> str:
        """The IR for later stages: no marks, AIR's address spaces, and only line tables."""
        head = [
            line.partition(", !dbg ")[0] if line[:1] == "@" else line
            for line in self._head.split("\n")
            if not line.endswith('section "llvm.metadata"')
        ]
        chunks = [
            chunk.partition("\n}")[2]
            if "__metal_constant_" in chunk.partition("\n")[0]
            else "\ndefine " + chunk
            for chunk in self._chunks
        ]
        ir = "\n".join(head) + "".join(chunks)
        ir = re.sub(
            r"\n(?: +#dbg_|(?:  call void \(i32, \.\.\.\) |declare [^@]*)@__metal_mark\().*",
            "",
            ir,
        )
        ir = ir.replace("addrspace(4)", "addrspace(2)")
        if ".p4" in ir:
            ir = re.sub(r"@llvm\.[\w.]+", lambda match: match[0].replace(".p4", ".p2"), ir)
        ir += self.debug.line_tables()
        return ir if ir.isascii() else ir.encode("latin-1").decode(errors="replace")
