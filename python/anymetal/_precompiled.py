"""Libraries that were compiled ahead of time."""

from __future__ import annotations

import errno
import os
import stat

from . import _core
from ._install import announce_interpreter
from ._library import MetalShaderLibrary, around
from ._options import device_name
from ._warnings import warn_caller, warnings_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._options import Path

    PathOrBytes = Path | bytes | bytearray | memoryview


class PrecompiledMetalShaderLibrary(MetalShaderLibrary):
    """A library from a metallib. It takes what `load_metallib` takes."""

    __module__ = "anymetal"

    def __init__(
        self,
        path_or_bytes: PathOrBytes,
        *,
        device: str | None = None,
        check: bool = True,
        bounds_check: bool = True,
        sanitize: bool = False,
    ) -> None:
        announce_interpreter()  # the file may hold source
        checks = _core.Checks(bool(check), bool(bounds_check), bool(sanitize))
        super().__init__(_core.Library(_bytes_of(path_or_bytes), device_name(device), checks))
        for warning in warnings_of(self._anymetal_core):
            warn_caller(warning)


def load_metallib(
    path_or_bytes: PathOrBytes,
    *,
    device: str | None = None,
    check: bool = True,
    bounds_check: bool = True,
    sanitize: bool = False,
) -> PrecompiledMetalShaderLibrary:
    """Load a library that `anymetal compile` or Apple's compiler made.

    A metallib is code: load only one that you would trust as a shared library.

    Args:
        device: Where kernels run. By default ANYMETAL_DEVICE, else where the library can.
        check: Refuse calls whose arguments do not suit the kernel's parameters.
        bounds_check: On the CPU, stop a kernel that writes outside the memory it was given.
        sanitize: Run on the CPU, and raise SanitizerError for races and other silent bugs.

    Raises:
        RuntimeError: It is no metallib, or is cut short, damaged or from a newer anymetal.

    Warns:
        CompileWarning: If it holds source, for each line that the compiler warns about.
    """
    return PrecompiledMetalShaderLibrary(
        path_or_bytes, device=device, check=check, bounds_check=bounds_check, sanitize=sanitize
    )


_builtin: dict[None, PrecompiledMetalShaderLibrary] = {}


def builtin_library() -> PrecompiledMetalShaderLibrary:
    """The kernels behind `anymetal.ops`, which were compiled when the package was built."""
    if not _builtin:
        core = _core.Library(_core.LibraryBytes.builtin(), "", _core.Checks(True, True, False))
        library = around(core, PrecompiledMetalShaderLibrary)
        _builtin.setdefault(None, library)  # of two threads, both get the first one's
    return _builtin[None]


def _bytes_of(given: PathOrBytes) -> _core.LibraryBytes:
    if isinstance(given, str | os.PathLike):
        # Python's own errors for a file that is not there.
        if stat.S_ISDIR(os.stat(given).st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(given))
        return _core.LibraryBytes.from_file(os.fsencode(given))
    try:
        data = given if isinstance(given, bytes) else memoryview(given).tobytes()
    except TypeError:
        raise TypeError(f"a metallib is a path or bytes, got {type(given).__name__}") from None
    return _core.LibraryBytes.from_bytes(data)
