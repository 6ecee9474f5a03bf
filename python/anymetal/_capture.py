"""Saves launches: for `anymetal replay`, or on a Mac for Xcode's Metal debugger."""

from __future__ import annotations

import os

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from ._options import Path


class _Capture:
    def __init__(self, path: Path) -> None:
        self._path = os.fsencode(os.path.abspath(path))
        if b"\0" in self._path:
            raise ValueError("the path of a capture has a null character")
        self._for_xcode = self._path.endswith(b".gputrace") and "metal" in _core.devices()

    def __enter__(self) -> None:
        if self._for_xcode:
            _core.start_gpu_trace(self._path)
            return
        from .compiler import files

        files.check_record(os.fsdecode(self._path), files.CAPTURE)
        _core.start_capture(self._path)

    def __exit__(self, kind: object, *_: object) -> None:
        if self._for_xcode:
            _core.stop_gpu_trace()
        else:
            _core.stop_capture(kind is not None)


def capture(path: Path) -> AbstractContextManager[None]:
    """Use as `with anymetal.capture("bug.capture"):` to save the launches of all threads.

    The file holds each one's shader, inputs and results, and `anymetal replay` runs them again.
    If the block fails before its first launch, an older capture stays as it was.

    On a Mac, a name that ends in .gputrace gives a trace that Xcode opens instead. That needs
    MTL_CAPTURE_ENABLED=1 in the environment that Python starts with.

    Raises:
        RuntimeError: The file cannot be written, or a capture is running already.
        ValueError: The file exists, and is no capture.
    """
    return _Capture(path)
