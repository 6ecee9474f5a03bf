"""What is known of a kernel before its first call, checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..compiler.versions import version_number

# Whether each lets the compiler assume that there is no infinity or NaN, as `fast_math` does.
_MATH_MODES = {"safe": False, "relaxed": False, "fast": True}


class Definition(NamedTuple):
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    body: str
    header: str
    atomic_outputs: bool
    fast_math: bool
    language_version: int | None


def define(
    name: object,
    input_names: object,
    output_names: object,
    source: object,
    header: object,
    atomic_outputs: object,
    compile_options: object,
    language_version: object,
) -> Definition:
    definition = Definition(
        _text("name", name),
        _names("input_names", input_names),
        _names("output_names", output_names),
        _text("source", source),
        _text("header", header),
        bool(atomic_outputs),
        _is_fast(compile_options),
        None
        if language_version is None
        else version_number(language_version, "metal_kernel(): language_version"),
    )
    if not f"_{name}".isidentifier():
        raise ValueError(
            f"metal_kernel(): name expects letters, digits and underscores, got {name!r}"
        )
    if not definition.outputs:
        raise ValueError("metal_kernel(): output_names expects at least one name, got none")
    return definition


def _text(argument: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"metal_kernel(): {argument} expects a str, got {type(value).__name__}")
    # With one kind of line ending, we count lines as the compiler does.
    return value.replace("\r\n", "\n").replace("\r", "\n")


def _names(argument: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(
            f"metal_kernel(): {argument} expects a list of names, got {type(value).__name__}"
        )
    return tuple([_text(f"each of {argument}", name) for name in value])


def _is_fast(options: object) -> bool:
    if options is None:
        return False
    if not isinstance(options, Mapping):
        raise TypeError(
            f"metal_kernel(): compile_options expects a dict, got {type(options).__name__}"
        )
    for key in options:
        if key != "math_mode":
            raise ValueError(f"metal_kernel(): compile_options has only 'math_mode', got {key!r}")
    mode = options.get("math_mode", "safe")
    if not isinstance(mode, str) or mode not in _MATH_MODES:
        raise ValueError(
            f"metal_kernel(): math_mode expects 'safe', 'relaxed' or 'fast', got {mode!r}"
        )
    return _MATH_MODES[mode]
