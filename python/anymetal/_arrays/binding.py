"""What csrc/python/arrays asks of Python while it binds an array."""

from __future__ import annotations

import sys

from .frameworks import CUPY, JAX, MLX, Framework, of_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_on_metal: set[Framework] = set()  # those whose MTLBuffers have been bound


def prepare_for_metal(array: Any) -> int:
    """Returns the array's offset in its storage, in bytes, if DLPack may leave that out."""
    if framework := of_array(array.__class__):
        _on_metal.add(framework)
        return framework.prepare_for_metal(array)
    return 0


def wait_for_metal() -> None:
    for framework in list(_on_metal):
        framework.wait_for_metal()


def cuda_order(array: Any, ordinal: int) -> tuple[int | None, bool, bool]:
    """Its framework's current stream, if any, whether it is JAX's, and whether it is CuPy's.

    This serves arrays whose type has no exchange table of DLPack's.
    """
    framework = of_array(array.__class__)
    stream = framework.cuda_stream(ordinal) if framework else None
    return stream, isinstance(array, JAX.loaded_class(JAX.array_class)), framework is CUPY


def evaluate_mlx_array(array: Any) -> str:
    """Returns why it has no values, if it has none."""
    try:
        MLX.evaluate(array)
    except ValueError as error:
        return str(error)
    return ""


def fresh_mlx_array() -> Any:
    """An array that starts where MLX's allocator starts them all. Making it evaluates nothing."""
    return MLX.module.array([0] * 1024)


def refuse_tracing(name: str) -> None:
    """Raise if torch.jit.trace is recording, and would leave out what `name` does."""
    torch = sys.modules["torch"]
    if not torch._C._is_tracing():
        return
    # A trace records an autograd.Function as a whole. This tells that one's `forward` is running.
    if not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
        return
    raise ValueError(
        f"{name}(): torch.jit.trace cannot record a kernel, so the trace would skip it: "
        "call it in an operator, such as one from anymetal.torch.custom_op"
    )


def is_in_operator() -> bool:
    """Whether torch is running an operator's implementation, which it does below autograd."""
    torch = sys.modules["torch"]
    autograd = torch._C.DispatchKey.AutogradFunctionality
    below = torch._C._dispatch_tls_is_dispatch_key_excluded(autograd)
    return bool(below) and not torch.is_inference_mode_enabled()
