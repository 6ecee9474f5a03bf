"""Finds the built-in kernels."""

from __future__ import annotations

import os
import sys

from .._arrays.dtypes import ITEM_BYTES
from .._arrays.frameworks import of_array
from .._precompiled import builtin_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._arrays.view import View
    from .._function import MetalShaderFunction

_DLPACK_HOST = 1


def kernel(name: str, dtype: str = "") -> MetalShaderFunction:
    """The instance of a kernel template that ANYMETAL_KERNELS made for this dtype."""
    function: MetalShaderFunction = getattr(builtin_library(), f"{name}_{dtype}" if dtype else name)
    return function


def same_size(dtype: str) -> str:
    """The dtype of the kernel that serves this one where it takes untyped arrays."""
    return f"int{8 * ITEM_BYTES[dtype]}"


def runs_on_cpu(view: View) -> bool:
    """Whether kernels on this array do. Only their speed may depend on the answer."""
    if named := os.environ.get("ANYMETAL_DEVICE"):
        return named == "cpu"
    if sys.platform == "darwin":
        return False
    array = view.array
    if framework := of_array(array.__class__):
        return not framework.is_on_cuda(array)
    return not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] == _DLPACK_HOST
