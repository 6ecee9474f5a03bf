"""Checks the options of compile_shader, and spells them as the core takes them."""

from __future__ import annotations

import os

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    Path = str | os.PathLike[str]
    Version = str | float | tuple[int, int]

_DEFAULT_VERSION = 0  # the device chooses


def make_source(
    source: Path,
    device: str | None,
    defines: Mapping[str, object] | None,
    include_dirs: Iterable[Path] | Path | None,
    fast_math: bool,
    language_version: Version | None,
) -> _core.Source:
    device = device_name(device)
    text, path = _read(source)
    return _core.Source(
        text,
        path,
        device,
        _defines(defines),
        _folders(include_dirs),
        bool(fast_math),
        _version(language_version),
    )


def device_name(device: str | None) -> str:
    if not isinstance(device, str | None):
        raise TypeError(f"device expects a name such as 'cpu', got {type(device).__name__}")
    return device or ""


def _read(source: object) -> tuple[bytes, bytes | None]:
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            return file.read(), os.fsencode(source)
    if not isinstance(source, str):
        raise TypeError(f"source expects a str or a Path, got {type(source).__name__}")
    if source.endswith(".metal") and "\n" not in source and os.path.isfile(source):
        with open(source, "rb") as file:  # no shader ends like that
            return file.read(), os.fsencode(source)
    return source.encode(errors="surrogateescape"), None


def _defines(defines: Mapping[str, object] | None) -> dict[str, str]:
    if defines is None:
        return {}
    if not hasattr(defines, "items"):
        raise TypeError(f"defines expects a dict, got {type(defines).__name__}")
    spelled = {}
    for name, value in defines.items():
        if not isinstance(name, str):
            raise TypeError(f"defines expects names as its keys, got {type(name).__name__}")
        # As with -DNAME, a macro with no value is 1.
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        spelled[name] = text
    return spelled


def _folders(include_dirs: Iterable[Path] | Path | None) -> list[bytes]:
    if include_dirs is None:
        return []
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
    return [os.fsencode(folder) for folder in folders]


def _version(version: Version | None) -> int:
    if version is None:
        return _DEFAULT_VERSION
    from .compiler.versions import version_number

    return version_number(version, "language_version")
