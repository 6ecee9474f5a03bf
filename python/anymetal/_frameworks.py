"""What we ask of the frameworks that own arrays, and how our work is ordered with theirs.

On Metal, Python can reach the command queue of neither torch nor MLX, so their work is waited for
before ours is encoded, and ours has ended when the call returns. On CUDA ours joins their stream.
No framework is imported here.
"""

import sys
from collections.abc import Callable
from typing import Any

# How to wait for each framework whose arrays have been bound.
_waits: dict[str, Callable[[], object]] = {}


def adopt(array: Any) -> int:
    """Take note of an array that is about to be bound, and return its offset in its storage.

    That is in bytes, and 0 unless it is torch's. The MTLBuffer always comes from DLPack, because a
    later torch may make the data pointer of an MPS storage the buffer's contents.
    """
    torch, mlx = sys.modules.get("torch"), sys.modules.get("mlx.core")
    if torch is not None and isinstance(array, torch.Tensor):
        _waits["torch"] = torch.mps.synchronize
        return int(array.storage_offset() * array.element_size())
    if mlx is not None and isinstance(array, mlx.array):
        _waits["mlx"] = mlx.synchronize
        mlx.eval(array)
    return 0


def cuda_order(array: Any, ordinal: int) -> tuple[int | None, bool]:
    """The current stream of the array's framework, if it has one, and whether it is read-only.

    This serves arrays whose type has no exchange table of DLPack's.
    """
    cupy, torch, jax = map(sys.modules.get, ("cupy", "torch", "jax"))
    if cupy is not None and isinstance(array, cupy.ndarray):
        return cupy.cuda.get_current_stream(ordinal).ptr, False
    if torch is not None and isinstance(array, torch.Tensor):
        return torch.cuda.current_stream(ordinal).cuda_stream, False
    return None, jax is not None and isinstance(array, jax.Array)


def wait() -> None:
    """Wait for work that may still read or write the arrays."""
    for synchronize in list(_waits.values()):
        synchronize()


def fresh_mlx_array() -> Any:
    """An array that starts where MLX's allocator starts them all. Making it evaluates nothing."""
    return sys.modules["mlx.core"].array([0] * 1024)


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


def needs_gradient(tensor: Any) -> bool:
    """Whether autograd would record an operation on a torch tensor now, in either direction."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        return True
    forward = sys.modules["torch.autograd.forward_ad"]
    return forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None
