from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict, overload

_Extent: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Key: TypeAlias = SupportsIndex | str
_Sizes: TypeAlias = SupportsIndex | Mapping[Any, SupportsIndex]
_Triple: TypeAlias = tuple[int, int, int]
# How many are close and different, the largest difference, and the first: where, now and then.
_Comparison: TypeAlias = tuple[int, int, float, int, float, float]

version: str

class Source:
    def __init__(
        self,
        text: bytes,
        path: bytes | None,
        device: str,
        defines: dict[str, str],
        include_dirs: list[bytes],
        fast_math: bool,
        language_version: int,
        /,
    ) -> None: ...

class LibraryBytes:
    @staticmethod
    def from_file(path: bytes, /) -> LibraryBytes: ...
    @staticmethod
    def from_bytes(data: bytes, /) -> LibraryBytes: ...
    @staticmethod
    def builtin() -> LibraryBytes: ...

# What open_metallib() gives. These two are not in the module.
class OurMetallib(TypedDict):
    format: Literal["anymetal"]
    size: int
    version: int
    directory: bytes
    holds_source: bool
    part: Callable[[int, int, int], bytes]

class ApplesMetallib(TypedDict):
    format: Literal["apple"]
    size: int
    kernels: list[str]
    bitcode: Callable[[str], bytes]

class Checks:
    def __init__(self, arguments: bool, bounds: bool, sanitize: bool, /) -> None: ...

class Library:
    @overload
    def __init__(self, source: Source, checks: Checks, /) -> None: ...
    @overload
    def __init__(self, data: LibraryBytes, device: str, checks: Checks, /) -> None: ...
    @staticmethod
    def from_state(state: tuple[object, ...], checks: Checks, /) -> Library: ...
    @property
    def state(self) -> tuple[object, ...]: ...
    @property
    def checks(self) -> Checks: ...
    @property
    def function_names(self) -> list[str]: ...
    @property
    def warnings(self) -> list[tuple[Any, ...]]: ...
    @property
    def remarks(self) -> str: ...

class Function:
    _tells_torch: bool
    def _initialise(self, library: Library, name: str, constants: dict[Any, object], /) -> None: ...
    def __call__(
        self,
        /,
        *args: object,
        threads: _Extent | None = None,
        group_size: _Extent | None = None,
        groups: _Extent | None = None,
        threadgroup_memory: _Sizes | None = None,
        arg_casts: str | Mapping[Any, str] | None = None,
        error_buf_idx: _Key | None = None,
        **named: object,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def max_threads_per_threadgroup(self) -> int: ...
    @property
    def thread_execution_width(self) -> int: ...
    @property
    def static_thread_group_memory_length(self) -> int: ...
    def compile(self, device: str | None = None) -> None: ...
    def start_encoding(self) -> None: ...
    def set_arg(self, index: _Key, value: object, offset: SupportsIndex = 0) -> None: ...
    def set_texture(self, index: _Key, texture: object) -> None: ...
    def set_sampler(self, index: _Key, sampler: object) -> None: ...
    def set_threadgroup_memory(self, index: _Key, size: SupportsIndex) -> None: ...
    def set_error_buffer_index(self, index: _Key) -> None: ...
    def dispatch(
        self,
        threads: _Extent | None = None,
        group_size: _Extent | None = None,
        *,
        groups: _Extent | None = None,
        threadgroup_memory: _Sizes | None = None,
    ) -> None: ...
    def _parameters(self) -> list[tuple[str, str, int, str, int, int, str | None]]: ...
    @property
    def _takes_textures(self) -> bool: ...

class Strided:
    def __init__(self, array: object, /) -> None: ...
    @property
    def array(self) -> object: ...

class SamplerState:
    """Its choices are Metal's numbers."""

    def __init__(
        self,
        min_filter: int,
        mag_filter: int,
        mip_filter: int,
        address: Sequence[int],
        normalized: bool,
        border_color: int,
        compare: int,
        max_anisotropy: int,
        lod_min: float,
        lod_max: float,
        /,
    ) -> None: ...

class Profile:
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def take_records(self) -> list[tuple[str, str, _Triple, float, _Triple, float, int]]: ...

class Replay:
    def __init__(self, library: Library, kernel: str, constants: dict[int, bytes], /) -> None: ...
    def run(
        self,
        buffers: dict[int, object],
        textures: dict[int, object],
        samplers: dict[int, object],
        error_index: int | None,
        threadgroup_memory: dict[int, int],
        threads: Sequence[int],
        group_size: Sequence[int],
        /,
    ) -> None: ...
    def compare(
        self,
        index: int,
        in_table: bool,
        got: memoryview,
        expected: memoryview,
        offset: int,
        relative: float | None,
        absolute: float | None,
        /,
    ) -> _Comparison: ...
    @staticmethod
    def compare_texels(
        format: str,  # noqa: A002
        got: memoryview,
        expected: memoryview,
        relative: float | None,
        absolute: float | None,
        /,
    ) -> _Comparison: ...
    def name_at(self, is_texture: bool, index: int, /) -> tuple[str, int | None]: ...

def open_metallib(path: bytes, /) -> OurMetallib | ApplesMetallib: ...
def compile_all(functions: list[Function], /) -> None: ...
def describe(
    array: object, function: str, argument: str, /
) -> tuple[str, tuple[int, ...], tuple[int, ...], int, bool] | None:
    """Its dtype, shape, strides in elements, address, and whether it is read-only.

    None if it is no array. Errors start with the two names.
    """

def dtypes() -> list[tuple[str, str, int, str]]:
    """Of each of Metal's scalars: NumPy's name, Metal's, its size, and its letter in `struct`."""

def pixel_formats() -> dict[str, tuple[int, str]]:
    """By name, the number of channels and their dtype."""

def check_texture(array: object, format: str | None, /) -> str | None:  # noqa: A002
    """Raises unless the array can hold that format. Returns the format as we spell it."""

def enter_block() -> None: ...
def leave_block() -> None: ...
def devices() -> list[str]: ...
def synchronize() -> None: ...
def start_capture(path: bytes, /) -> None: ...
def stop_capture(failed: bool, /) -> None: ...
def start_gpu_trace(path: bytes, /) -> None: ...
def stop_gpu_trace() -> None: ...
def set_interpreter(executable: bytes, package: bytes, search_path: list[bytes], /) -> None: ...
def cache_summary() -> tuple[str, int, int, int]: ...
def probe_cache() -> str: ...
def describe_device(name: str, /) -> list[tuple[str, str]]: ...
def sanitizes_everything() -> bool: ...
def coverage_summary(path: bytes, /) -> tuple[str, float]: ...
def clear_cache() -> None: ...
