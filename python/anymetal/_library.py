"""Libraries: sets of kernels, which are their attributes."""

from __future__ import annotations

from . import _core
from ._function import MetalShaderFunction
from ._install import announce_interpreter
from ._options import make_source
from ._warnings import warn_caller, warnings_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, TypeVar

    from ._options import Path, Version

    Kind = TypeVar("Kind", bound="MetalShaderLibrary")


class MetalShaderLibrary:
    """A set of kernels. It belongs to no device, and any number of threads may use it at once."""

    __module__ = "anymetal"

    # A slot, so that the instance's dict holds only kernels, whatever their names.
    __slots__ = ("__dict__", "__weakref__", "_anymetal_core")

    def __init__(self, core: _core.Library) -> None:
        self._anymetal_core = core

    @property
    def function_names(self) -> list[str]:
        """The kernels' names, including those given by [[host_name]]."""
        return self._anymetal_core.function_names

    def get_kernel_function(
        self, name: str, constants: Mapping[Any, object] | None = None
    ) -> MetalShaderFunction:
        """The kernel of that name, with function constants set by name or by index."""
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name is a str, got {type(name).__name__}")
        if constants is not None and not hasattr(constants, "items"):
            raise TypeError(f"constants expects a dict, got {type(constants).__name__}")
        keyed = {_constant_key(key): value for key, value in (constants or {}).items()}
        return MetalShaderFunction(self._anymetal_core, name, keyed)

    def __getattr__(self, name: str) -> MetalShaderFunction:
        if name == "_anymetal_core":
            raise AttributeError(name)
        try:
            function = self.get_kernel_function(name)
        except ValueError as error:
            raise AttributeError(str(error)) from None
        self.__dict__[name] = function  # the next look-up does not come here
        return function

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.function_names})

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (type(self), self._anymetal_core.state, self._anymetal_core.checks)

    def __repr__(self) -> str:
        names = self.function_names
        shown = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        return f"<anymetal.{type(self).__name__}: {shown or 'no kernels'}>"


class DynamicMetalShaderLibrary(MetalShaderLibrary):
    """A library made from Metal source. It takes what `compile_shader` takes."""

    __module__ = "anymetal"

    def __init__(
        self,
        source: Path,
        *,
        device: str | None = None,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[Path] | Path | None = None,
        fast_math: bool = False,
        language_version: Version | None = None,
        check: bool = True,
        bounds_check: bool = True,
        sanitize: bool = False,
    ) -> None:
        prepared = make_source(source, device, defines, include_dirs, fast_math, language_version)
        super().__init__(compile_quietly(prepared, check, bounds_check, sanitize))
        for warning in warnings_of(self._anymetal_core):
            warn_caller(warning)


def compile_quietly(
    source: _core.Source, check: bool = True, bounds_check: bool = True, sanitize: bool = False
) -> _core.Library:
    """For callers that show the library's warnings in a way of their own."""
    announce_interpreter()
    return _core.Library(source, _core.Checks(bool(check), bool(bounds_check), bool(sanitize)))


def compile_shader(
    source: Path,
    *,
    device: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[Path] | Path | None = None,
    fast_math: bool = False,
    language_version: Version | None = None,
    check: bool = True,
    bounds_check: bool = True,
    sanitize: bool = False,
) -> DynamicMetalShaderLibrary:
    """Compile Metal source text, or the file at a Path, to a library of kernels.

    Args:
        device: Where kernels run. By default ANYMETAL_DEVICE, else where their arrays are.
        defines: Macros, by name.
        include_dirs: Searched after the file's own folder, or for text the current one.
        fast_math: Trade accuracy for speed, as Metal does by default.
        language_version: Such as "4.1" or (4, 1). By default 3.2, or 3.1 on the GPU of macOS 14.
        check: Refuse calls whose arguments do not suit the kernel's parameters.
        bounds_check: On the CPU, stop a kernel that writes outside the memory it was given.
        sanitize: Run on the CPU, and raise SanitizerError for races and other silent bugs.

    Raises:
        CompileError: The source has an error, or something that Apple's compiler refuses.

    Warns:
        CompileWarning: For each line that the compiler warns about.
    """
    return DynamicMetalShaderLibrary(
        source,
        device=device,
        defines=defines,
        include_dirs=include_dirs,
        fast_math=fast_math,
        language_version=language_version,
        check=check,
        bounds_check=bounds_check,
        sanitize=sanitize,
    )


def _constant_key(key: object) -> str | int:
    if isinstance(key, str):
        return key
    if not hasattr(key, "__index__"):
        raise TypeError(f"a function constant has a name or an index, got {type(key).__name__}")
    index: int = key.__index__()
    if not 0 <= index <= 65535:
        raise ValueError(f"a function constant's index is 0 to 65535, got {index}")
    return index


def _unpickle(
    kind: type[MetalShaderLibrary], state: tuple[object, ...], checks: _core.Checks
) -> MetalShaderLibrary:
    return around(_core.Library.from_state(state, checks), kind)


def around(core: _core.Library, kind: type[Kind]) -> Kind:
    """A library of that class for one that is compiled already."""
    library = kind.__new__(kind)
    MetalShaderLibrary.__init__(library, core)
    return library
