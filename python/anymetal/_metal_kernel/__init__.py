"""MLX's custom kernels. The modules beside this one load when the first kernel is made."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from .._options import Version
    from .kernel import Kernel


def metal_kernel(
    name: str,
    input_names: Sequence[str],
    output_names: Sequence[str],
    source: str,
    header: str = "",
    ensure_row_contiguous: bool = True,
    atomic_outputs: bool = False,
    compile_options: Mapping[str, str] | None = None,
    *,
    language_version: Version | None = None,
) -> Kernel:
    """Make a kernel from the body of a Metal function, as `mlx.core.fast.metal_kernel` does.

    The result is called with MLX, NumPy, torch, CuPy or JAX arrays, and returns a list of the
    same kind:

    >>> twice = metal_kernel("twice", ["x"], ["y"], '''
    ...     y[thread_position_in_grid.x] = 2 * x[thread_position_in_grid.x];''')
    >>> (y,) = twice(inputs=[x], output_shapes=[x.shape], output_dtypes=[x.dtype],
    ...              grid=(x.size, 1, 1), threadgroup=(256, 1, 1))

    Args:
        name: What errors and profiles call the kernel.
        input_names: What the body calls its inputs.
        output_names: What the body calls its outputs.
        source: The body. The signature is written for it, at each call with new types.
        header: Code that goes before the function.
        ensure_row_contiguous: Copy an input that has any other layout.
        atomic_outputs: Declare the outputs as `device atomic<T>*`.
        compile_options: May set "math_mode" to "safe" (the default), "relaxed" or "fast".
        language_version: As for `compile_shader`. MLX has no such argument: it takes the newest
            version that its Mac has.
    """
    from .definition import define
    from .kernel import Kernel

    definition = define(
        name,
        input_names,
        output_names,
        source,
        header,
        atomic_outputs,
        compile_options,
        language_version,
    )
    return Kernel(definition, bool(ensure_row_contiguous))
