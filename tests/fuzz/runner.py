"""Run a program on a device, and compare every byte that it could have changed with the model's."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import warnings
from collections.abc import Callable

import numpy as np

from . import tree as t
from .datatypes import Array, Scalar, Struct, Vector, leaves_of, round_up, size_of
from .model import expected
from .printer import first_number, source_of

GUARD_BYTES = 512
GUARD_VALUE = 0xA5
GPU_THREADS = 1 << 20  # enough for a back end to run several threadgroups in one


def fenced(size: int, at_end: bool) -> np.ndarray:
    """Bytes that touch an unreadable page, so that a load for an inactive lane is fatal."""
    page, inside = mmap.PAGESIZE, round_up(size, mmap.PAGESIZE)
    pages = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for start in (0, page + inside):
        protect(ctypes.c_void_p(pages.ctypes.data + start), ctypes.c_size_t(page), 0)
    start = page + (inside - size) * at_end
    return pages[start : start + size]


class Binding:
    """One buffer on the host. Those that a kernel writes lie between guard bytes."""

    def __init__(self, variable: t.Variable, index: int) -> None:
        self.variable = variable
        size, guard = size_of(variable.type), GUARD_BYTES * variable.writable
        self.whole = fenced(size + 2 * guard, at_end=index % 3 > 0)
        self.whole[:] = GUARD_VALUE
        self.bytes = self.whole[guard : guard + size]
        self.bytes[:] = variable.data
        self.guards = {"before": self.whole[:guard], "after": self.whole[guard + size :]}

    def cut(self, count: int) -> np.ndarray:
        """The argument, with only its first elements."""
        whole = self.argument()
        return whole[: len(whole) // self.variable.type.count * count]

    def argument(self) -> np.ndarray | np.generic:
        match self.variable.type:
            case Scalar(code=code):
                return self.bytes.view(code)[0]
            case Array(element=Struct()):
                return self.bytes
            case Array(element=Vector(element=leaf), count=count):
                return self.bytes.view(leaf.code).reshape(count, -1)
        return self.bytes.view(self.variable.type.element.code)

    def difference(self, answer: np.ndarray) -> str | None:
        name, type_ = self.variable.name, self.variable.type
        for side, guard in self.guards.items():
            if (guard != GUARD_VALUE).any():
                return f"a store {side} {name}"
        element = type_.element if isinstance(type_, Array) else type_
        size = size_of(element)
        # By value and not by byte: padding is open, and so is the sign of a zero from min or max.
        for offset, leaf in leaves_of(element):
            got, want = (
                np.ndarray(len(data) // size, leaf.code, data, offset, (size,))
                for data in (self.bytes, answer)
            )
            if len(wrong := np.flatnonzero(got != want)):
                first, part = wrong[0], f" at byte {offset}" * (element != leaf)
                return (
                    f"{name}[{first}]{part} is {got[first]}, not {want[first]}; "
                    f"{len(wrong)} of {len(got)} differ: {wrong[:12].tolist()}"
                )
        return None


def loaded(program: t.Program, device: str | None) -> Callable[..., None]:
    """Its first call compiles only what that dispatch needs."""
    import anymetal

    constants = {}
    for variable in t.globals_of(program):
        if variable.kind == "constant" and variable.attribute != "unset":
            value, count = first_number(variable), getattr(variable.type, "count", 0)
            constants[variable.name] = [value] * count or value
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", anymetal.CompileWarning)  # such as that of x == x
        library = anymetal.compile_shader(source_of(program), device=device)
        return library.get_kernel_function("fuzz", constants=constants)


def compiled(program: t.Program, device: str | None) -> Callable[..., None]:
    kernel = loaded(program, device)
    kernel.compile(device)
    return kernel


def run(program: t.Program, kernel: Callable[..., None], fills_gpu: bool = False) -> str | None:
    """The first difference from the model, if there is one."""
    answers = expected(program)
    bindings = [Binding(variable, index) for index, variable in enumerate(answers)]
    arguments = [binding.argument() for binding in bindings]
    if program.grid.repeatable:
        _run_on_zeros(bindings, lambda: launch(program, kernel, arguments, fills_gpu))
    launch(program, kernel, arguments, fills_gpu)
    differences = (binding.difference(answers[binding.variable]) for binding in bindings)
    return next(filter(None, differences), None)


def _run_on_zeros(bindings: list[Binding], call: Callable[[], None]) -> None:
    """Whatever a back end keeps of an array must not outlast the dispatch."""
    import anymetal

    arrays = [binding for binding in bindings if isinstance(binding.variable.type, Array)]
    for binding in arrays:
        binding.bytes[:] = 0
    with contextlib.suppress(anymetal.KernelError):  # it was not drawn for these
        call()
    for binding in arrays:
        binding.bytes[:] = binding.variable.data


def launch(
    program: t.Program, kernel: Callable[..., None], arguments: list, fills_gpu: bool = False
) -> None:
    dynamic = [variable for variable in t.globals_of(program) if variable.kind == "dynamic"]
    memory = {index: round_up(size_of(v.type), 16) for index, v in enumerate(dynamic)}
    grid = program.grid
    threads, group = grid.threads, grid.group
    if grid.repeatable and fills_gpu:
        threads, group = (*(*threads, 1)[:2], GPU_THREADS // grid.lanes), (*group, 1, 1)[:3]
    kernel(
        *arguments,
        threads=threads,
        group_size=None if grid.default_group else group,
        threadgroup_memory=memory or None,
    )
