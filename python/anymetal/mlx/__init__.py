"""Lets programs written for MLX on a Mac run where MLX has no Metal.

_gpu        a device and streams that answer as a GPU's, and run on the CPU
_refusals   what that GPU refuses, as a Mac's does
_metal      `mx.metal`, the device's description, and custom kernels
_compile    an `mx.compile` that lets a function call custom kernels
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._options import Version

__all__ = ["install", "uninstall"]

_originals: list[tuple[object, str, object]] = []  # each with its owner and its name
_options: dict[str, Any] = {}  # that any call has given


def install(*, language_version: Version | None = None, architecture: str | None = None) -> None:
    """Give MLX a GPU with Metal, whose custom kernels anymetal runs.

    Call it before importing what makes kernels or calls `mx.compile`. It lasts until
    `uninstall()`, and a second call changes only the options that it gives. Where
    MLX has Metal, nothing changes.

    Args:
        language_version: For every kernel. By default 3.2, which MLX uses on macOS 15.
        architecture: What `mx.device_info()` reports. By default `$MLX_METAL_GPU_ARCH`, or else
            "applegpu_g15s", as on an M3 Max.
    """
    import importlib

    from ..compiler.versions import version_number
    from . import _compile, _gpu, _metal, _refusals

    if language_version is not None:  # a mistake shows here, and not at the first kernel
        _options["version"] = version_number(language_version, "language_version")
    if architecture is not None:
        _options["architecture"] = architecture
    version, architecture = _options.get("version"), _options.get("architecture")
    mx: Any = importlib.import_module("mlx.core")
    if mx.metal.is_available():  # also true the second time, when only the options are new
        if _originals and (version or architecture):
            _replace(_metal.replacements(mx, version, architecture))
        return

    if not mx.device_count(mx.gpu):  # MLX for CUDA has one of its own
        gpu = _gpu.Gpu(mx)
        _replace(gpu.replacements() + _refusals.replacements(mx, gpu))
    _replace(_metal.replacements(mx, version, architecture))
    _replace([(mx, "compile", _compile.compile_with_kernels(mx))])

    if "mlx_lm" in sys.modules:
        import warnings

        warnings.warn(
            "mlx_lm makes its kernels when it is imported: call anymetal.mlx.install() before that",
            RuntimeWarning,
            stacklevel=2,
        )


def uninstall() -> None:
    """Undo `install()`. Kernels, streams and compiled functions made meanwhile keep working."""
    _options.clear()
    while _originals:
        setattr(*_originals.pop())


def _replace(replacements: list[tuple[object, str, object]]) -> None:
    for owner, name, value in replacements:
        _originals.append((owner, name, vars(owner)[name]))
        setattr(owner, name, value)
