"""Lets programs written for MLX on a Mac run their custom Metal kernels where MLX has no Metal."""

from __future__ import annotations

import sys

from ._metal_kernel import metal_kernel as _metal_kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._options import Version

__all__ = ["install"]


def install(*, language_version: Version | None = None) -> None:
    """Make `mlx.core.fast.metal_kernel` anymetal's. Call it before importing what makes kernels.

    For the rest of the process `mx.metal.is_available()` is true, `mx.compile` leaves functions as
    they are, and if MLX has no GPU, `mx.gpu` names the CPU. Where MLX has Metal, nothing changes.

    Args:
        language_version: For every kernel. By default 3.2, which MLX uses on macOS 15.
    """
    import functools
    import importlib

    from .compiler.versions import version_number

    if language_version is not None:  # a mistake shows here, and not at the first kernel
        language_version = version_number(language_version, "language_version")
    mx: Any = importlib.import_module("mlx.core")
    if mx.metal.is_available():  # also true the second time
        return

    @functools.wraps(_metal_kernel)
    def metal_kernel(*args: Any, **options: Any) -> object:
        kernel: Any = _metal_kernel(*args, **{"language_version": language_version, **options})
        kernel._always_mlx = True
        return kernel

    mx.fast.metal_kernel = metal_kernel
    # Programs ask these two questions before they choose a kernel over its plain version.
    mx.metal.is_available = lambda: True
    if not mx.device_count(mx.gpu):
        mx.gpu = mx.cpu
    # A kernel needs its inputs' values, and a function that is being traced has none. Falling back
    # when a trace meets a kernel is no way out: MLX leaves placeholders in the captured state.
    mx.disable_compile()

    if "mlx_lm" in sys.modules:
        import warnings

        warnings.warn(
            "mlx_lm makes its kernels when it is imported: call anymetal.mlx.install() before that",
            RuntimeWarning,
            stacklevel=2,
        )
