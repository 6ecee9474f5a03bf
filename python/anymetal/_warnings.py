"""Gives the compiler's warnings as Python's."""

from __future__ import annotations

import sys

from ._errors import CompileWarning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import _core


def warnings_of(library: _core.Library) -> list[CompileWarning]:
    return [CompileWarning(*fields) for fields in library.warnings]


def warn_caller(warning: Warning) -> None:
    """Warn at the line that called into anymetal, however many of our frames lie between."""
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "anymetal":
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)
