"""Gives the warnings of the compiler and of kernels as Python's."""

from __future__ import annotations

import sys

from ._errors import CompileWarning, KernelWarning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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


def give_kernel_warnings(noted: list[tuple[Any, ...]]) -> None:
    """What a call or a wait ends with, if the core has warned. `noted` has each one's fields."""
    import linecache

    warning = KernelWarning(*noted[0])
    if warning.filename and warning.lineno and not warning.text:
        linecache.checkcache(warning.filename)
        warning.text = linecache.getline(warning.filename, warning.lineno).rstrip("\n")
    try:
        warn_caller(warning)
    finally:  # the core will not give the others again, so they are not dropped if this one raises
        if noted[1:]:
            give_kernel_warnings(noted[1:])
