"""Finds where a token of the preprocessed, rewritten text stands in the user's files.

This is slow, and runs only when there is something to report.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from .. import limits
from .text import as_path, column_in_characters, unescape
from .tokens import Tokens


class Place(NamedTuple):
    file: str
    line: int
    column: int  # from 1. In bytes as clang gives it, and in characters once it is placed in a file


def line_marker(path: str) -> str:
    """The directive that says that the next line is the first of `path`."""
    escaped = (
        chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:03o}" for c in os.fsencode(path)
    )
    return f'# 1 "{"".join(escaped)}"\n'


def marker_path(quoted: str) -> str:
    """The path that a line marker names."""
    return as_path(unescape(quoted))


def read_source(path: str) -> bytes | None:
    """None unless it is an ordinary file: a shader may name a pipe, or a device that never ends."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limits.SOURCE_BYTES:
                raise limits.too_much_source(path, "this file")
            return file.read()
    except OSError:
        return None


def packed_files(text: str) -> dict[str, str]:
    """The files in a text that has its includes in place, as a metallib of source has.

    They need not be on this machine, and a file here with such a name may be another one.
    """
    if not re.match(r'(?:#.*\n)*?#line 1 "', text):
        return {}
    lines = text.split("\n")
    files: dict[str, dict[int, str]] = {}
    current: dict[int, str] = {}
    number = 1
    for line in lines:
        if directive := re.fullmatch(
            r'#line (\d{1,9}) "((?:[^\\]|\\["\\]|\\[0-3][0-7]{2})*)"', line
        ):
            current, number = files.setdefault(marker_path(directive[2]), {}), int(directive[1])
        elif number <= len(lines):  # beyond that, the shader has a #line of its own
            current[number] = line
            number += 1
    return {
        path: "\n".join(own.get(number + 1, "") for number in range(max(own, default=0)))
        for path, own in files.items()
    }


class Layout:
    """The line and column of each token, in the text as written or as rewritten."""

    def __init__(self, gaps: list[str], words: list[str]) -> None:
        self.words = words
        self.lines = "".join(map(str.__add__, gaps, words)).split("\n")
        self._ends = list(itertools.accumulate(map(lambda g, w: len(g) + len(w), gaps, words)))
        self._line_starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    def position(self, index: int) -> tuple[int, int]:
        offset = self._ends[index] - len(self.words[index])
        line = bisect.bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def token_at(self, line: int, column: int) -> int:
        """The token at a position, or else the next one."""
        offset = self._line_starts[min(line, len(self.lines)) - 1] + column - 1
        return min(bisect.bisect_right(self._ends, offset), len(self.words) - 1)

    def from_clang(self, line: int, column: int) -> tuple[int, int]:
        """A position whose column counts bytes, as one that counts characters."""
        return line, column_in_characters(self.lines[min(line, len(self.lines)) - 1], column)

    def on_lines(self, first: int, last: int) -> range:
        stop = self.token_at(last + 1, 1) if last < len(self.lines) else len(self.words)
        return range(self.token_at(first, 1), stop)


@functools.lru_cache(maxsize=64)
def _matching(ours: tuple[str, ...], theirs: tuple[str, ...]) -> list[int]:
    """For each of our words, the number of theirs that it is, or that it has replaced."""
    import difflib

    if ours == theirs:
        return list(range(len(ours)))
    if len(ours) >= 2000:
        return [0] * len(ours)
    matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
    return [
        other + n * (tag == "equal")
        for tag, start, stop, other, _ in matcher.get_opcodes()
        for n in range(stop - start)
    ]


class SourceMap:
    def __init__(self, tokens: Tokens, read: Callable[[str], str]) -> None:
        self._tokens = tokens
        self._read = read
        self._written = Layout(tokens.gaps, tokens.text)
        self._rewritten = Layout(tokens.gaps, tokens.output)
        self._files: dict[str, Layout] = {}
        # The file and line that each line of the preprocessed text came from.
        self._origins: list[tuple[str, int]] = []
        file, line = "", 1
        for text in self._written.lines:
            marker = re.match(r'# (\d+) "(.*)"', text) if text[:2] == "# " else None
            self._origins.append((file, 0 if marker else line))
            file, line = (marker_path(marker[2]), int(marker[1])) if marker else (file, line + 1)

    def line_of(self, index: int) -> int:
        """A token's line in its own file."""
        return self._origins[self._written.position(index)[0] - 1][1]

    def token_from(self, place: Place) -> int:
        """The token that debug information means."""
        number = self._line_numbers.get((os.path.normpath(place.file), place.line))
        if number is None:
            return 0
        return self._rewritten.token_at(*self._rewritten.from_clang(number, place.column))

    @functools.cached_property
    def _line_numbers(self) -> dict[tuple[str, int], int]:
        paths = {file: os.path.normpath(file) for file in {file for file, _ in self._origins}}
        numbered = reversed(list(enumerate(self._origins, 1)))
        return {(paths[file], line): number for number, (file, line) in numbered}

    def of_output(self, line: int, column: int) -> Place:
        """The place that clang means by a position in the rewritten text."""
        tokens = self._tokens
        line, column = self._rewritten.from_clang(line, column)
        index = min(self._rewritten.token_at(line, column), tokens.end)
        if self._rewritten.position(index) <= (line, column) and index < tokens.end:
            return self.of_token(self._copied_from(index, column))
        text = self._written.lines[min(line, len(self._origins)) - 1]
        if index == 0 or text.lstrip().startswith("#"):
            return Place(*self._origins[min(line, len(self._origins)) - 1], column)
        # "expected ';'" points just past a token.
        file, line, column = self.of_token(index - 1)
        lines = self._file(file).lines
        word = tokens.text[index - 1]
        is_there = line <= len(lines) and lines[line - 1].startswith(word, column - 1)
        return Place(file, line, column + len(word) * is_there)

    def _copied_from(self, index: int, column: int) -> int:
        """An attribute's arguments are erased and written again in a later token's place."""
        text, output = self._tokens.text, self._tokens.output
        word = re.match(r"\w*", output[index][column - self._rewritten.position(index)[1] :])
        if word and word[0] != text[index]:
            for i in range(index, max(0, index - 2000), -1):
                if output[i] == " " and text[i] == word[0]:
                    return i
        return index

    def of_token(self, index: int) -> Place:
        """A token that a macro made is placed at the macro's name."""
        number, column = self._written.position(index)
        file, line = self._origins[number - 1]
        here = self._written.on_lines(number, number)
        source = self._file(file)
        if line > len(source.lines):
            return Place(file, line, column)
        # A macro's arguments may run over several lines, which all expand on the first.
        last, depth = line, 0
        while True:
            words = [source.words[i] for i in source.on_lines(last, last)]
            depth += words.count("(") - words.count(")")
            is_blank = not "".join(self._written.lines[number : number + last - line + 1]).strip()
            if depth <= 0 or last >= len(source.lines) or not is_blank:
                break
            last += 1
        there = source.on_lines(line, last)
        if not there or index not in here:
            return Place(file, line, column)
        ours = self._tokens.text[here.start : here.stop]
        theirs = source.words[there.start : there.stop]
        found = _matching(tuple(ours), tuple(theirs))[index - here.start]
        return Place(file, *source.position(there[min(found, len(there) - 1)]))

    def _file(self, path: str) -> Layout:
        if path not in self._files:
            tokens = Tokens(self._read(path))
            self._files[path] = Layout(tokens.gaps, tokens.text)
        return self._files[path]
