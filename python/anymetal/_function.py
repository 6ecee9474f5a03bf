"""A kernel that can be called. The call itself is in csrc/python/call.cpp."""

from __future__ import annotations

from . import _core
from ._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    Result = TypeVar("Result")


class Parameter(Record):
    """A kernel's parameter that the host binds."""

    __module__ = "anymetal"

    access: str | None = None  # of a texture: "sample", "read", "write" or "read_write"

    def __init__(
        self,
        name: str,
        address_space: str,
        index: int,
        type: str,  # noqa: A002
        size: int,
        alignment: int,
        access: str | None = None,
    ) -> None:
        self.name = name
        # "device", "constant" or "threadgroup", or else "texture" or "sampler"
        self.address_space = address_space
        self.index = index  # among those of its kind, as in [[buffer(0)]] or [[texture(0)]]
        self.type = type  # its own, or what it points or refers to, as Metal spells it
        self.size = size  # of that type, in bytes
        self.alignment = alignment
        if access is not None:
            self.access = access


class _CommandBlock:
    def __init__(self, function: MetalShaderFunction) -> None:
        self._function = function

    def __enter__(self) -> MetalShaderFunction:
        _core.enter_block()
        return self._function

    def __exit__(self, *exception: object) -> None:
        _core.leave_block()


class MetalShaderFunction(_core.Function):
    """One kernel, with its function constants set. Any number of threads may use it at once.

    fn(*args, threads, group_size, groups, threadgroup_memory, arg_casts, error_buf_idx)

    Argument i binds buffer index i, and None skips one; parameter names work as keywords. Unless
    `threads` or `groups` is given, one thread runs for each element of the first array.

    If the kernel has textures or samplers, arguments follow its declaration, and one thread runs
    for each texel of the first texture that it may write.
    """

    __module__ = "anymetal"

    def __init__(self, library: _core.Library, name: str, constants: Mapping[Any, object]) -> None:
        self._recipe = (library, name, dict(constants))
        self._initialise(*self._recipe)

    @property
    def parameters(self) -> list[Parameter]:
        """Those that the host binds, in the order of their declaration."""
        return [Parameter(*fields) for fields in self._parameters()]

    def command_block(self) -> _CommandBlock:
        """A context for `set_arg` and `dispatch`, of this function and others. Leaving it waits."""
        return _CommandBlock(self)

    def run_command_block(self, body: Callable[[], Result]) -> Result:
        """Call `body` inside a command block."""
        with self.command_block():
            return body()

    def __reduce__(self) -> tuple[object, ...]:
        library, name, constants = self._recipe
        return _unpickle, (library.state, library.checks, name, constants)

    def __repr__(self) -> str:
        parameters = ", ".join(map(_spelled, self.parameters))
        return f"<anymetal.MetalShaderFunction {self.name}({parameters})>"


def _spelled(parameter: Parameter) -> str:
    is_handle = parameter.address_space in ("texture", "sampler")
    return f"{parameter.name}: {'' if is_handle else parameter.address_space + ' '}{parameter.type}"


def _unpickle(
    state: tuple[object, ...], checks: _core.Checks, name: str, constants: Mapping[Any, object]
) -> MetalShaderFunction:
    return MetalShaderFunction(_core.Library.from_state(state, checks), name, constants)


def strided(array: object) -> object:
    """Pass an array that is not contiguous to a kernel that handles its strides itself.

    The kernel's pointer leads to the array's first element.
    """
    return array if isinstance(array, _core.Strided) else _core.Strided(array)
