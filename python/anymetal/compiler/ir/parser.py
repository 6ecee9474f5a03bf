"""Reads the IR text that clang prints.

A library can hold thousands of kernels, so `Reader` only indexes the text, and parses a function or
a global when it is asked for it. Named struct types become literal ones, each getelementptr becomes
a chain of byte offsets, and constant expressions become instructions. So does an aggregate that
holds an address, since passes look for symbols only among operands. A vector of bits is loaded and
stored as an integer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from ..errors import ToolchainError
from .cursor import NAME, TOKEN, Cursor, TypeTable, unescape, unquote
from .function_parser import FunctionParser
from .metadata import Locations, Metadata
from .statements import StatementParser, Statements
from .types import THREADGROUP, Type
from .values import Function, Global, Module, Value

_ENTITY = re.compile(rf"\n(?:define [^@]*@({NAME})|([@%])({NAME}) = )")
_SYMBOL = re.compile(rf"@({NAME})")
_DEBUG_NODE = re.compile(r"!dbg (!\d+)[^\"]*$")
_LONGEST_HEADING = 200  # the words before a global's type

_T = TypeVar("_T")


class Heading(NamedTuple):
    """What can be known of a global without reading its initialiser."""

    space: int
    words: list[str]  # such as "external" and "constant"


def _checked(read: Callable[[Reader, str], _T]) -> Callable[[Reader, str], _T]:
    """The parser trusts the text to be well formed, which is quick. This is for when it is not."""

    def checked(reader: Reader, name: str) -> _T:
        try:
            return read(reader, name)
        except (LookupError, ValueError, ArithmeticError, StopIteration, RecursionError) as error:
            raise ToolchainError(f"cannot read the IR of '{name[:200]}': {error!r:.200}") from None

    return checked


class Reader:
    """The entities of one module."""

    def __init__(
        self, text: str, hidden: str = "\0", spaces: Mapping[int, int] | None = None
    ) -> None:
        """Locations in files under `hidden` are left out. `spaces` renumbers address spaces."""
        self._text = "\n" + text + "\n"
        end = self._text.find("\n!") % len(self._text)
        self.metadata = Metadata(self._text[end:])
        self._locations = Locations(self.metadata, hidden)
        self._functions: dict[str, int] = {}
        self._globals: dict[str, int] = {}
        self._bodies: dict[str, tuple[int, int]] = {}
        definitions: dict[str, str] = {}
        for match in _ENTITY.finditer(self._text, 0, end):
            if match[1]:
                self._functions[unquote(match[1])] = match.start() + 1
            elif match[2] == "@":
                self._globals[unquote(match[3])] = match.end()
            else:
                definitions[unquote(match[3])] = self._line(match.end())
        self._types = TypeTable(definitions, spaces or {})

    def function_names(self) -> list[str]:
        return list(self._functions)

    def global_names(self) -> list[str]:
        return list(self._globals)

    def has_function(self, name: str) -> bool:
        return name in self._functions

    def has_global(self, name: str) -> bool:
        return name in self._globals

    def named_types(self, prefix: str = "") -> list[Type]:
        names = self._types.definitions
        return [self._types.named(name) for name in names if name.startswith(prefix)]

    def module(self) -> Module:
        """Everything at once."""
        module = Module()
        module.functions = {name: self.function(name) for name in self._functions}
        module.globals = {name: self.global_variable(name) for name in self._globals}
        return module

    # Functions

    @_checked
    def function(self, name: str) -> Function:
        start = self._functions[name]
        lines = self._text[start : self._text.index("\n}", start)].split("\n")
        return self._parser().parse(name, lines)

    @_checked
    def signature(self, name: str) -> Function:
        """The function with no blocks."""
        return self._parser().signature(name, self._line(self._functions[name]))

    def statements(self, name: str) -> Statements:
        """For one who needs only a few of a function's instructions."""
        return Statements(
            StatementParser(self._types, self.metadata, self._locations),
            self._text,
            *self._body(name),
        )

    # Globals

    @_checked
    def alias_target(self, name: str) -> str | None:
        if "alias" not in self.heading(name).words:
            return None
        return unquote(_SYMBOL.findall(self._line(self._globals[name]))[-1])

    @_checked
    def heading(self, name: str) -> Heading:
        start = self._globals[name]
        return _heading(Cursor(self._types, self._text[start : start + _LONGEST_HEADING]))

    @_checked
    def global_variable(self, name: str) -> Global:
        parser = Cursor(self._types, self._line(self._globals[name]))
        space, words = _heading(parser)
        held = parser.type()
        initialiser = parser.up_to_comma()
        result = Global(name, held, space, parser.alignment() or held.align)
        result.constant = words[-1] == "constant"
        result.mentions = [unquote(token[1:]) for token in initialiser if token[0] == "@"]
        result.initialiser = " ".join(initialiser)
        return result

    @_checked
    def initial_value(self, name: str) -> Value:
        parser = self._parser()
        parser.start(self._line(self._globals[name]))
        _heading(parser)
        return parser.operand()

    def points_to_threadgroup(self, name: str) -> bool:
        """Whether a global's initialiser holds the address of a threadgroup variable."""
        mentioned = filter(self.has_global, self.references(name))
        return any(self.heading(other).space == THREADGROUP for other in mentioned)

    # Both

    def references(self, name: str) -> list[str]:
        """The symbols in a function's body or a global's initialiser, each once, in order."""
        if name in self._functions:
            found = _SYMBOL.findall(self._text, *self._body(name))
        else:
            line = self._line(self._globals[name]) if name in self._globals else ""
            tokens = TOKEN.findall(line) if "@" in line else []
            found = [token[1:] for token in tokens if token[0] == "@"]
        return list(map(unquote, dict.fromkeys(found)))

    def debug_node(self, name: str) -> str:
        """The key of the node that describes a function or a global. Empty if there is none."""
        start = self._functions.get(name) or self._globals[name]
        found = _DEBUG_NODE.search(self._text, start, self._text.index("\n", start))
        return found[1] if found else ""

    def _parser(self) -> FunctionParser:
        return FunctionParser(self._types, self.metadata, self._locations)

    def _line(self, start: int) -> str:
        return self._text[start : self._text.index("\n", start)]

    def _body(self, name: str) -> tuple[int, int]:
        if name not in self._bodies:
            start = self._text.index("\n", self._functions[name])
            self._bodies[name] = start, self._text.index("\n}", start) + 1
        return self._bodies[name]


def string_in(variable: Global) -> bytes:
    """The first text in a global's initialiser, up to its terminator."""
    texts = (token for token in TOKEN.findall(variable.initialiser) if token.startswith('c"'))
    return unescape(next(texts, 'c""')[2:-1]).partition(b"\0")[0]


def _heading(parser: Cursor) -> Heading:
    space, words = 0, [""]
    while words[-1] not in ("global", "constant", "alias"):
        words.append(parser.next())
        if words[-1] == "addrspace":
            space = parser.address_space()
    return Heading(space, words[1:])
