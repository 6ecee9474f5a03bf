"""Moves a column of the debug information, which counts in the rewritten text, back to the source.

Only the sanitizer reports columns, so it pays for preprocessing the shader again.
"""

from __future__ import annotations

import functools
import os

from ..errors import ShaderError
from ..records import Options
from .diagnostics import Reporter
from .drawing import without_drawing
from .locations import Place, SourceMap
from .preprocess import preprocess
from .rewrite import rewrite
from .text import decode_source
from .tokens import TokenError, Tokens


class Columns:
    def __init__(self, source: bytes, name: str, options: Options) -> None:
        self._shader = source, name, options
        self._known: dict[Place, int] = {}

    def of(self, file: str, line: int, column: int) -> int:
        place = Place(file, line, column)
        if place not in self._known:
            self._known[place] = self._find(place) if line else column
        return self._known[place]

    def _find(self, place: Place) -> int:
        source_map, file = self._map, os.path.normpath(place.file)
        if source_map is None:
            return place.column
        # A macro's argument may stand on a later line. Then the start of this one will do.
        for column in (place.column, 1):
            found = source_map.of_token(source_map.token_from(place._replace(column=column)))
            if (os.path.normpath(found.file), found.line) == (file, place.line):
                return found.column
        return place.column

    @functools.cached_property
    def _map(self) -> SourceMap | None:
        """None if a file that it includes has gone or changed since it was compiled."""
        source, name, options = self._shader
        text = decode_source(source)
        reporter = Reporter(name, text, options["language_version"])
        try:
            tokens, _ = without_drawing(
                Tokens(preprocess(text, name, options, reporter).text), False
            )
            rewrite(tokens)
        except (ShaderError, TokenError):
            return None
        return reporter.source_map(tokens)
