"""What the debug information says of a variable: which of its bits are members, and their names.

The types of the IR cannot say that, since they hold padding as members too.
"""

from __future__ import annotations

from ...ir.metadata import Metadata, Node

_ALIASES = tuple(
    f"DW_TAG_{tag}" for tag in ("typedef", "const_type", "volatile_type", "restrict_type")
)
_MEMBERS = ("DW_TAG_member", "DW_TAG_inheritance")
# Of the standard library's classes, these hold numbers. A texture, say, must stay plain to see.
_DATA = (b"vector<", b"components<", b"matrix<", b"array<", b"simdgroup_matrix<")


class Layouts:
    """Types are named by their nodes' keys. Offsets and sizes are in bits."""

    def __init__(self, metadata: Metadata, library: str) -> None:
        self._metadata = metadata
        self._library = library.encode()
        self._bits: dict[str, int] = {}

    def bits(self, type_: str) -> int:
        """A number in which the bits that hold values are set."""
        if type_ not in self._bits:
            self._bits[type_] = self._find_bits(self._resolved(type_))
        return self._bits[type_]

    def path(self, type_: str, offset: int) -> str:
        """Such as "[2].x". It stops at a member that is the library's own."""
        type_ = self._resolved(type_)
        if self._field(type_, "tag") == "DW_TAG_array_type":
            element, size = self._field(type_, "baseType"), self._number(type_, "size")
            indices = ""
            for extent in self._elements(type_):
                size //= max(self._number(extent, "count"), 1)
                indices, offset = f"{indices}[{offset // size}]", offset % size
            return indices + self.path(element, offset)
        for member in self._members(type_):
            inside, held = offset - self._number(member, "offset"), self._field(member, "baseType")
            name = self._metadata.string(member, "name").decode(errors="replace")
            if inside >= 0 and self._member_bits(member) >> inside:
                is_array = self._field(self._resolved(held), "tag") == "DW_TAG_array_type"
                if name.startswith("__") and not is_array:
                    return ""
                own = f".{name}" if name and not name.startswith("__") else ""
                return own + self.path(held, inside)
        return ""

    def _find_bits(self, type_: str) -> int:
        size, tag = self._number(type_, "size"), self._field(type_, "tag")
        if tag == "DW_TAG_array_type":
            element = self._field(type_, "baseType")
            step = self._number(self._resolved(element), "size")
            return self.bits(element) * (((1 << size) - 1) // ((1 << step) - 1)) if step else 0
        if self._metadata.kind(type_) != "DICompositeType" or tag == "DW_TAG_enumeration_type":
            return (1 << size) - 1
        is_ours = b"/".join(filter(None, self._metadata.file(type_))).startswith(self._library)
        if is_ours and not self._metadata.string(type_, "name").startswith(_DATA):
            return 0
        found = 0
        for member in self._members(type_):
            found |= self._member_bits(member) << self._number(member, "offset")
        return found

    def _member_bits(self, member: str) -> int:
        if "DIFlagBitField" in self._field(member, "flags"):
            return (1 << self._number(member, "size")) - 1
        return self.bits(self._field(member, "baseType"))

    def _resolved(self, type_: str) -> str:
        while self._field(type_, "tag") in _ALIASES:
            type_ = self._field(type_, "baseType")
        return type_

    def _elements(self, type_: str) -> list[str]:
        items = self._metadata.items(self._field(type_, "elements"))
        return [item.key for item in items if isinstance(item, Node)]

    def _members(self, type_: str) -> list[str]:
        return [
            key
            for key in self._elements(type_)
            if self._field(key, "tag") in _MEMBERS and "Static" not in self._field(key, "flags")
        ]

    def _field(self, key: str, name: str) -> str:
        return self._metadata.fields(key).get(name, "")

    def _number(self, key: str, name: str) -> int:
        text = self._field(key, name)
        return int(text) if text.isdigit() else 0
