"""The memory of results and temporaries.

The C library reuses freed blocks of up to 32 MB, but maps each larger one afresh. Linux then takes
longer to clear its pages than most operations take to fill them. It also keeps freed pages for the
core that freed them, so the other cores get long unused ones, which a virtual machine may first
have to ask its host for. So the blocks of the last few large NumPy arrays are used again.
"""

from __future__ import annotations

import collections
import contextlib
import math
import mmap
import sys

from .._arrays import view as views
from .._arrays.dtypes import ITEM_BYTES
from .._arrays.frameworks import NUMPY, of_array
from ._kernels import runs_on_cpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from .._arrays.frameworks import Shape
    from .._arrays.view import View

_LEAST, _MOST = 31 << 20, 256 << 20  # bytes
_HUGE_PAGE = 2 << 20


class _Block:
    """The base of an array and of its views. When they have all gone, its pages are spare."""

    __slots__ = ("__array_interface__", "_pages")

    # A block may outlive this module's globals, as Python exits.
    spare: ClassVar[collections.deque[mmap.mmap]] = collections.deque(maxlen=2)
    _may_be_taken = getattr(mmap, "MADV_FREE", None)  # by Linux, if memory runs short

    def __init__(self, pages: mmap.mmap, size: int) -> None:
        self._pages = pages
        self.__array_interface__ = NUMPY.module.frombuffer(pages, "u1", size).__array_interface__

    def __del__(self) -> None:
        if self._may_be_taken is not None:
            try:
                self._pages.madvise(self._may_be_taken)
            except OSError:
                return
            self.spare.append(self._pages)


def allocate(like: View, shape: Shape, dtype: str) -> View:
    """A contiguous array of the same framework as `like`, and on its device."""
    size = math.prod(shape) * ITEM_BYTES[dtype]
    is_large = _LEAST <= size <= _MOST and sys.platform == "linux"
    if is_large and of_array(like.array.__class__) is NUMPY and runs_on_cpu(like):
        with contextlib.suppress(OSError):  # NumPy may still find memory, or else raises its error
            kind = NUMPY.allocate((0,), dtype, None, None).dtype
            array = NUMPY.module.asarray(_Block(_pages(size), size)).view(kind).reshape(shape)
            return views.View(array, dtype, shape, views.contiguous_strides(shape))
    return views.allocate(like, shape, dtype)


def _pages(size: int) -> mmap.mmap:
    length = -(-size // _HUGE_PAGE) * _HUGE_PAGE
    try:
        pages = _Block.spare.pop()
    except IndexError:
        pages = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # not every kernel has them
                pages.madvise(mmap.MADV_HUGEPAGE)
    else:
        pages.resize(length)
    return pages
