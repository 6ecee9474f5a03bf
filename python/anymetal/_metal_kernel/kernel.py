"""The call of a kernel: from its arguments to a signature, a dispatch and new arrays."""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, SupportsFloat, TypeVar

from .. import _core
from .._arrays import frameworks
from .._arrays.frameworks import MLX, Framework, Shape
from .._warnings import warn_caller
from ..compiler.metal_limits import MAX_THREADS
from . import dtypes
from .definition import Definition
from .program import program_for
from .source import SCALAR, Signature, Source, declaration_for

_INT_RANGE = range(-(2**31), 2**31)

_Result = TypeVar("_Result")


class _Input(NamedTuple):
    value: Any  # what the kernel is given
    dtype: str
    declaration: str
    framework: Framework | None  # None for a number


class Kernel:
    """What `metal_kernel` returns. Any number of threads may call it at once."""

    def __init__(self, definition: Definition, ensure_row_contiguous: bool) -> None:
        self._definition = definition
        self._contiguous = ensure_row_contiguous
        self._device = os.environ.get("ANYMETAL_DEVICE")
        self._always_mlx = False  # true of those that stand in for MLX's own
        self._warned_lines: set[tuple[str | None, int | None]] = set()

    def __repr__(self) -> str:
        name, inputs, outputs = self._definition[:3]
        return f"<anymetal.metal_kernel {name}({', '.join(inputs)}) -> {', '.join(outputs)}>"

    def __call__(
        self,
        *,
        inputs: Sequence[Any],
        output_shapes: Sequence[Sequence[int]],
        output_dtypes: Sequence[Any],
        grid: Sequence[int],
        threadgroup: Sequence[int],
        template: Sequence[tuple[str, Any]] | None = None,
        init_value: float | None = None,
        verbose: bool = False,
        stream: object = None,
    ) -> list[Any]:
        """Run the kernel, and return its outputs.

        Args:
            inputs: An array or a number for each of `input_names`.
            output_shapes: A shape for each of `output_names`.
            output_dtypes: A dtype for each of `output_names`.
            grid: Threads along x, y and z.
            threadgroup: Threads of one threadgroup along x, y and z.
            template: Pairs of a name and a dtype, an int or a bool.
            init_value: What the outputs hold at the start. By default that is unspecified.
            verbose: Print the shader.
            stream: Has no effect. The call waits for its inputs and for the kernel, or on CUDA
                arrays joins their framework's current stream.
        """
        definition = self._definition
        given = self._each("inputs", inputs, definition.inputs, self._input)
        shapes = self._each("output_shapes", output_shapes, definition.outputs, _shape)
        types = self._each("output_dtypes", output_dtypes, definition.outputs, dtypes.name_of)
        threads = self._one("grid", grid, _extent)
        group = self._one("threadgroup", threadgroup, _threadgroup)
        start = None if init_value is None else self._one("init_value", init_value, _real)
        signature = Signature(
            tuple([(each.dtype, each.declaration) for each in given]),
            tuple(types),
            () if template is None else self._one("template", template, _template),
        )
        if verbose:  # before compiling, which may fail
            print(Source(definition, signature).text, flush=True)
        is_sanitized = _core.sanitizes_everything()
        settings = (self._device, is_sanitized, os.environ.get("ANYMETAL_COVERAGE"))
        program = program_for(definition, signature, is_sanitized and start is None, settings)
        for warning in program.warnings:
            if (place := (warning.filename, warning.lineno)) not in self._warned_lines:
                warn_caller(warning)
                self._warned_lines.add(place)

        framework, like = self._result_framework(given, output_dtypes[0])
        outputs = [
            framework.allocate(
                shape, dtype, None if start is None else dtypes.initial_value(start, dtype), like
            )
            for shape, dtype in zip(shapes, types, strict=True)
        ]
        arguments = []
        for each, layout in zip(given, program.source.layouts, strict=True):
            arguments.append(each.value)
            for part in layout:
                arguments.append(_layout(each, part))
        # As in MLX, a threadgroup is no larger than the grid.
        group = tuple([min(size, extent) or 1 for size, extent in zip(group, threads, strict=True)])
        program.run(arguments + outputs, threads, group)
        return framework.finish(outputs, inputs)

    def _one(self, argument: str, value: object, convert: Callable[[Any], _Result]) -> _Result:
        try:
            return convert(value)
        except (TypeError, ValueError) as error:
            raise self._about(argument, error) from None

    def _each(
        self, argument: str, values: object, names: Sequence[str], convert: Callable[[Any], _Result]
    ) -> list[_Result]:
        """Convert a list that has one item for each of `names`."""
        if not isinstance(values, list | tuple):
            raise self._about(argument, TypeError(f"expects a list, got {type(values).__name__}"))
        if len(values) != len(names):
            text = f"expects a list of {len(names)}, for {list(names)}, got one of {len(values)}"
            raise self._about(argument, ValueError(text))
        converted: list[_Result] = []
        try:
            for value in values:
                converted.append(convert(value))
        except (TypeError, ValueError) as error:
            index = len(converted)
            raise self._about(f"{argument}[{index}] ({names[index]})", error) from None
        return converted

    def _about(self, argument: str, error: Exception) -> Exception:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        return kind(f"{self._definition.name}(): {argument} {error}")

    def _input(self, value: Any) -> _Input:
        framework = frameworks.of_array(value.__class__)
        if framework is None:
            return _number(value)
        if self._always_mlx and framework is not MLX:
            framework = MLX
            value = framework.module.array(value)  # which also narrows float64, as MLX's kernels do
        dtype, shape = dtypes.name_of(value.dtype), value.shape
        declaration = declaration_for(len(shape), math.prod(shape))
        return _Input(framework.readable(value, self._contiguous), dtype, declaration, framework)

    def _result_framework(self, given: list[_Input], dtype: object) -> tuple[Framework, Any]:
        """The framework of the outputs, and an array on their device if there is one."""
        found = [(each.framework, each.value) for each in given if each.framework is not None]
        if found:
            # The first may be a host array of no dimensions, which goes with arrays of any device.
            return next((pair for pair in found if pair[0].is_on_cuda(pair[1])), found[0])
        return MLX if self._always_mlx else frameworks.of_dtype(dtype), None


def _is_numpy(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), kind, ()))


def _number(value: Any) -> _Input:
    if isinstance(value, int | float | complex):
        dtype = dtypes.of_number(value)
    elif _is_numpy(value, "generic"):
        dtype, value = dtypes.name_of(value.dtype), value.item()
    else:
        raise TypeError(
            "expects a number, or an array of MLX, NumPy, torch, CuPy or JAX, "
            f"got {type(value).__name__}"
        )
    if dtype == "float32":
        value = dtypes.as_float32(value)
    elif dtype == "complex64":
        value = (dtypes.as_float32(value.real), dtypes.as_float32(value.imag))
    return _Input(value, dtype, SCALAR, None)


def _layout(array: _Input, part: str) -> object:
    if part == "strides":
        description = _core.describe(array.value, "metal_kernel", "an input")
        assert description is not None
        return description[2]
    return tuple(array.value.shape) if part == "shape" else len(array.value.shape)


def _shape(value: Any) -> Shape:
    try:
        sizes = tuple(map(operator.index, value))
    except TypeError:
        raise TypeError(f"expects a tuple of integers, got {value!r}") from None
    if sizes and min(sizes) < 0:
        raise ValueError(f"expects no negative size, got {sizes}")
    return sizes


def _extent(value: object) -> Shape:
    sizes = _shape(value)
    if len(sizes) != 3:
        raise TypeError(f"expects three sizes, got {sizes}")
    return sizes


def _threadgroup(value: object) -> Shape:
    sizes = _extent(value)
    if not 1 <= (threads := math.prod(sizes)) <= MAX_THREADS:
        raise ValueError(f"expects 1 to {MAX_THREADS} threads, got {threads}")
    return sizes


def _real(value: object) -> float:
    if not isinstance(value, SupportsFloat):
        raise TypeError(f"expects a real number, got {type(value).__name__}")
    return float(value)


def _template(pairs: object) -> tuple[tuple[str, str, str], ...]:
    if not isinstance(pairs, list | tuple):
        raise TypeError(f"expects a list of (name, value), got {type(pairs).__name__}")
    return tuple(map(_template_parameter, pairs))


def _template_parameter(pair: object) -> tuple[str, str, str]:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], str):
        raise TypeError(f"expects a list of (name, value), got the item {pair!r}")
    name, value = pair
    if not isinstance(value, int):
        try:
            return "typename", name, dtypes.METAL_NAMES[dtypes.name_of(value)]
        except TypeError:
            if not _is_numpy(value, "integer") and not _is_numpy(value, "bool_"):
                raise TypeError(
                    f"expects an int, a bool or a dtype of Metal for {name}, got {value!r}"
                ) from None
        value = value.item()
    if isinstance(value, bool):
        return "bool", name, "true" if value else "false"
    if int(value) not in _INT_RANGE:
        raise ValueError(f"expects {_INT_RANGE[0]} to {_INT_RANGE[-1]} for {name}, got {value}")
    return "int", name, str(int(value))
