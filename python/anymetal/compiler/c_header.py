"""Reads the numbers, enums and plain structs of the header that a back end shares with its host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_POINTER_BYTES = 8
_ALIGNAS = r"(?:alignas\((\d+)\) )?"
_MEMBER = re.compile(_ALIGNAS + r"(\S[^;]*) (\w+)(?:\[(\w+)\])?;")
_STRUCT = re.compile(rf"struct {_ALIGNAS}(\w+) \{{(.*?)\}}", re.DOTALL)
_ENUM = re.compile(r"enum class (\w+) : uint32_t \{(.*?)\}", re.DOTALL)


class _Field(NamedTuple):
    offset: int
    size: int  # of one element, if it is an array


class Struct:
    def __init__(self, header: Header, members: str, alignment: int) -> None:
        self._fields: dict[str, _Field] = {}
        self.size, self.alignment = 0, alignment
        for asked, type_, name, count in _MEMBER.findall(members):
            size, natural = header.layout(type_)
            self.size += -self.size % int(asked or natural)
            self._fields[name] = _Field(self.size, size)
            self.size += size * int(header.constants.get(count, count or 1))
            self.alignment = max(self.alignment, int(asked or natural))
        self.size += -self.size % self.alignment

    def offset(self, field: str, index: int = 0) -> int:
        return self._fields[field].offset + index * self._fields[field].size

    def bits(self, field: str) -> int:
        return 8 * self._fields[field].size

    def pack(self, **values: int | bytes | Sequence[int]) -> bytes:
        """An array takes a list, and a struct its bytes. What is left out is zero."""
        data = bytearray(self.size)
        for name, value in values.items():
            offset, size = self._fields[name]
            if isinstance(value, int):
                packed = value.to_bytes(size, "little")
            elif isinstance(value, bytes):
                packed = value
            else:
                packed = b"".join(number.to_bytes(size, "little") for number in value)
            data[offset : offset + len(packed)] = packed
        return bytes(data)


class Header:
    def __init__(self, path: str) -> None:
        with open(path, encoding="ascii") as file:
            self._text = re.sub(r"//.*", "", file.read())
        self.constants: dict[str, str] = dict(
            re.findall(r"constexpr [^=]* (k\w+) = \"?(\w+)\"?;", self._text)
        )
        self._enums = {name: re.findall(r"\w+", body) for name, body in _ENUM.findall(self._text)}
        self.structs: dict[str, Struct] = {}
        for alignment, name, members in _STRUCT.findall(self._text):
            self.structs[name] = Struct(self, members, int(alignment or 1))

    def number(self, name: str) -> int:
        return int(self.constants[name])

    def enumerator(self, enum: str, name: str) -> int:
        return self._enums[enum].index(name)

    def layout(self, type_: str) -> tuple[int, int]:
        """A type's size and alignment."""
        if type_ in self.structs:
            return self.structs[type_].size, self.structs[type_].alignment
        if type_.endswith("*") or f"using {type_} = " in self._text:
            return _POINTER_BYTES, _POINTER_BYTES
        if type_ == "std::byte":
            return 1, 1
        (bits,) = re.findall(r"int(\d+)_t", "uint32_t" if type_ in self._enums else type_)
        return int(bits) // 8, int(bits) // 8
