"""Reads a module's metadata: lists such as `!{!"a", i32 1}`, and records such as `!DIFile(...)`.

Debug information is a third of clang's text, so a node is parsed only when it is asked for.
"""

from __future__ import annotations

import functools
import os
import re
from typing import NamedTuple

from .cursor import NAME, unescape, unquote
from .values import Location

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ITEM = re.compile(r'(?:"[^"]*"|[^,"])+')
_LOCATION = re.compile(
    r"DILocation\(line: (\d+), column: (\d+), scope: (!\d+)(?:, inlinedAt: (!\d+))?\)"
)
_LONGEST_NOTE = 64  # lines. A longer one is only slower to find
_UNROLL_HINTS = {f"llvm.loop.unroll.{kind}" for kind in ("full", "enable", "count")}


class Node(NamedTuple):
    key: str  # "!12", or "!air.kernel"


class Address(NamedTuple):
    symbol: str


Item = Node | Address | str | int | None
Fields = dict[str, str]  # as they are spelled: a key, a number, a word, or a string in quotes


class Metadata:
    """A node is named by its key. One that is not there, such as "null", has no fields."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        first = (n for n, line in enumerate(self._lines) if line.startswith("!0 = "))
        self._first = next(first, len(self._lines))
        self._fields: dict[str, Fields] = {}

    def unused_number(self) -> int:
        """Nodes may be added from this number on."""
        return len(self._lines)

    def kind(self, key: str) -> str:
        """The name of a record, such as "DIFile". Empty for a list."""
        body = self._body(key)
        return "" if body.startswith("{") else body.partition("(")[0]

    def fields(self, key: str) -> Fields:
        if key not in self._fields:
            self._fields[key] = dict(_FIELD.findall(self._body(key)))
        return self._fields[key]

    def location(self, key: str) -> tuple[int, int, str, str]:
        """A line, a column, the key of a scope, and that of the call if the code was inlined."""
        if usual := _LOCATION.fullmatch(self._body(key)):  # there are very many, so this is quicker
            return int(usual[1]), int(usual[2]), usual[3], usual[4] or ""
        node = self.fields(key)
        line, column = int(node.get("line", 0)), int(node.get("column", 0))
        return line, column, node["scope"], node.get("inlinedAt", "")

    def string(self, key: str, field: str) -> bytes:
        return unescape(self.fields(key).get(field, '""')[1:-1])

    def is_list(self, key: str) -> bool:
        return self._body(key).startswith("{")

    def items(self, key: str) -> list[Item]:
        """Empty unless the node is a list."""
        inside = self._body(key)[1:-1] if self.is_list(key) else ""
        return [_item(item.strip()) for item in _ITEM.findall(inside)]

    def file(self, key: str) -> tuple[bytes, bytes]:
        """The folder and the name of the file that holds a location, a scope or a variable."""
        fields = self.fields(key)
        file = fields.get("file") or self.fields(fields.get("scope", "")).get("file", "")
        return self.string(file, "directory"), self.string(file, "filename")

    def asks_for_unrolling(self, loop: str) -> bool:
        hints = (self.items(item.key) for item in self.items(loop) if isinstance(item, Node))
        return any(hint and hint[0] in _UNROLL_HINTS for hint in hints)

    def _body(self, key: str) -> str:
        """What follows the `!` of a node's definition."""
        start, line = key + " = ", ""
        # LLVM prints the numbered nodes in order, one to a line, which saves indexing them.
        if key[1:].isdigit() and self._first + int(key[1:]) < len(self._lines):
            line = self._lines[self._first + int(key[1:])]
        if not line.startswith(start) and key.startswith("!"):
            line = self._at_ends.get(key) or self._anywhere.get(key, "")
        return line[len(start) :].removeprefix("distinct ")[1:] if line.startswith(start) else ""

    @functools.cached_property
    def _at_ends(self) -> dict[str, str]:
        """Named nodes come first, and a library's note last."""
        lines = self._lines[: self._first] + self._lines[-_LONGEST_NOTE:]
        return {line.partition(" ")[0]: line for line in lines}

    @functools.cached_property
    def _anywhere(self) -> dict[str, str]:
        return {line.partition(" ")[0]: line for line in self._lines}


def _item(text: str) -> Item:
    if text.startswith('!"'):
        return unescape(text[2:-1]).decode(errors="replace")
    if text.startswith("!"):
        return Node(text)
    if found := re.fullmatch(r"i\d+ (-?\d{1,20})", text):
        return int(found[1])
    found = re.search(f"@({NAME})", text)
    return Address(unquote(found[1])) if found else None


class Locations:
    """Where instructions came from. Code from files under `hidden` takes its caller's place."""

    def __init__(self, metadata: Metadata, hidden: str) -> None:
        self._metadata = metadata
        self._hidden = hidden
        self._locations: dict[str, Location | None] = {}
        self._files: dict[str, str] = {}

    def of(self, key: str) -> Location | None:
        if key not in self._locations:
            line, column, scope, caller = self._metadata.location(key)
            file = self._file(scope)
            found: Location | None = (file, line, column)
            if not line or file.startswith(self._hidden):
                found = self.of(caller) if caller else None
            self._locations[key] = found
        return self._locations[key]

    def _file(self, scope: str) -> str:
        if scope not in self._files:
            folder, name = (part.decode(errors="replace") for part in self._metadata.file(scope))
            inside = os.path.join(folder, name)
            self._files[scope] = inside if inside.startswith(self._hidden) else name
        return self._files[scope]
