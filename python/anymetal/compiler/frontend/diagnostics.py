"""Turns clang's messages about our rewritten text into messages about the user's files."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..errors import ShaderError, ToolchainError
from . import clang, spelling
from .advice import with_advice
from .dialect import standard
from .dialect.verdict import Finding
from .locations import Place, SourceMap, packed_files, read_source
from .text import as_path, column_in_characters, decode_source, printable
from .tokens import TokenError, Tokens

_MAX_MESSAGES = 20
_MAX_NOTES = 6


class _Message(NamedTuple):
    place: Place | None  # None if it is not in the user's files
    severity: str
    text: str


def _parse(output: str) -> list[list[_Message]]:
    """Each error or warning, followed by its notes."""
    groups: list[list[_Message]] = []
    pattern = r"(?m)^(?:(.+?):(\d+):(\d+):(?:\{\S+\}:)? )?(?:fatal )?(error|warning|note): (.*)"
    for file, line, column, severity, text in re.findall(pattern, output):
        place = Place(as_path(file), int(line), int(column)) if file else None
        if severity != "note" or not groups:
            groups.append([])
        groups[-1].append(_Message(place, severity, text))
    return groups


def _most_severe(groups: list[list[_Message]], keep_all: bool) -> list[list[_Message]]:
    """The first errors, or if there are none, the first warnings: each once, not per instance."""
    errors = [group for group in groups if group[0].severity == "error"]
    distinct: dict[_Message, list[_Message]] = {}
    for group in groups if keep_all or not errors else errors:
        distinct.setdefault(group[0], group)
    return list(distinct.values())[:_MAX_MESSAGES]


class Reporter:
    """Raises errors, and gathers `warnings`."""

    def __init__(self, name: str, text: str, version: int, only_warns: bool = False) -> None:
        """With `only_warns`, errors are called warnings, and raised only if clang failed."""
        self.warnings = ""
        self._name = name
        self._texts = {name: text, **packed_files(text)}
        self._version = version
        self._only_warns = only_warns

    def source_map(self, tokens: Tokens) -> SourceMap:
        return SourceMap(tokens, self._text)

    def from_preprocessor(self, output: str, failed: bool) -> None:
        if not output and not failed:
            return

        def placed(message: _Message) -> _Message:
            place = message.place
            ours = ("<", clang.stdlib_dir() + os.sep)
            if place is None or (place.file != self._name and place.file.startswith(ours)):
                return message._replace(place=None)
            column = column_in_characters(self._source_line(place), place.column)
            return message._replace(place=place._replace(column=column))

        self._report([[placed(m) for m in group] for group in _parse(output)], failed, output)

    def from_compiler(self, output: str, failed: bool, tokens: Tokens, head_lines: int) -> None:
        """The shader starts after `head_lines` lines of clang's input."""
        groups = []
        for first, *notes in _parse(output):
            if first.severity == "error":
                groups.append([first, *notes])
            elif judged := standard.judged(first.text, self._version):
                groups.append([_Message(first.place, *judged), *notes])
        groups = _most_severe(groups, self._only_warns)
        if not groups and not failed:
            return
        source_map = self.source_map(tokens)

        def placed(message: _Message) -> _Message:
            place = message.place
            if place is None or place.file != "<stdin>" or place.line <= head_lines:
                return message._replace(place=None)
            return message._replace(
                place=source_map.of_output(place.line - head_lines, place.column)
            )

        self._report([[placed(m) for m in group[:60]] for group in groups], failed, output)

    def from_rules(self, tokens: Tokens, findings: list[Finding]) -> None:
        self._report(_most_severe(self._placed(tokens, findings), self._only_warns), False, "")

    def remarks(self, tokens: Tokens, findings: list[Finding]) -> str:
        return self._render([message for [message] in self._placed(tokens, findings)])

    def _placed(self, tokens: Tokens, findings: list[Finding]) -> list[list[_Message]]:
        if not findings:
            return []
        source_map = self.source_map(tokens)
        findings = sorted(findings, key=lambda finding: finding.severity)[:_MAX_MESSAGES]
        return [[_Message(source_map.of_token(f.token), f.severity, f.message)] for f in findings]

    def at_token(self, tokens: Tokens, error: TokenError) -> ShaderError:
        place = self.source_map(tokens).of_token(error.index)
        return self._error([_Message(place, "error", error.message)])

    def _report(self, groups: list[list[_Message]], failed: bool, output: str) -> None:
        messages: list[_Message] = []
        for first, *notes in groups:
            notes = [note for note in notes if note.place and not spelling.is_noise(note.text)]
            if first.place is None and notes:
                # It arose inside the standard library: blame the line that used it.
                uses = [note for note in notes if "requested here" in note.text] or notes
                first = first._replace(place=uses[0].place)
                notes.remove(uses[0])
            if first.place is None and (first.severity != "error" or messages):
                continue
            if first not in messages:
                messages += [first, *notes[:_MAX_NOTES]]
        messages = [self._reworded(message) for message in messages]
        has_errors = any(message.severity == "error" for message in messages)
        if failed and not has_errors:
            raise ToolchainError(f"clang failed:\n{printable(output)[:4000]}")
        if failed or (has_errors and not self._only_warns):
            raise self._error(messages)
        self.warnings += self._render(messages)

    def _reworded(self, message: _Message) -> _Message:
        text = message.text
        if message.place and text == "expected namespace name":
            line, column = self._source_line(message.place), message.place.column
            name = re.split(r"\W", line[column - 1 :])[0]
            text = spelling.unsupported_feature(name) or text
        text = spelling.in_metal_terms(text)
        if message.severity == "error":
            text = with_advice(text, self._version)
        return message._replace(text=text)

    def _error(self, messages: list[_Message]) -> ShaderError:
        place = next(message.place for message in messages if message.severity == "error")
        if place is None:
            return ShaderError(self._render(messages), self._name)
        return ShaderError(self._render(messages), *place, printable(self._source_line(place)))

    def _render(self, messages: list[_Message]) -> str:
        parts = []
        for place, severity, text in messages:
            if severity == "error" and self._only_warns:
                severity = "warning"
            if place is None:
                parts.append(f"{self._name}: {severity}: {printable(text)}\n")
                continue
            line, column = self._source_line(place), place.column
            parts.append(f"{place.file}:{place.line}:{column}: {severity}: {printable(text)}\n")
            if line.strip():
                start = max(0, column - 120) if len(line) > 240 else 0
                indent = "".join(c if c == "\t" else " " for c in line[start : column - 1])
                parts.append(f"{printable(line[start : start + 240])}\n{indent}^\n")
        return "".join(parts)

    def _source_line(self, place: Place) -> str:
        lines = self._text(place.file).split("\n")
        return lines[place.line - 1] if 0 < place.line <= len(lines) else ""

    def _text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = decode_source(read_source(path) or b"")
        return self._texts[path]
