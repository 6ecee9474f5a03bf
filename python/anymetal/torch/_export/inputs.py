"""The statements that hold a model's inputs to all that was assumed about them.

Kernels index without checks, so any other input would give a wrong result or end the program.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import sympy
import torch

from .._private import cexpr, ir
from .text import cpp_device, cpp_dtype, cpp_list, cpp_string, plain_name

_GUARD = "run.require"


def without_guards(code: str) -> list[str]:
    """Its lines, less the conditions on sizes. Those change when a program is saved and loaded."""
    return [line for line in code.splitlines() if not line.lstrip().startswith(f"{_GUARD}(")]


class Inputs:
    def __init__(self, graph: Any, names: list[str]) -> None:
        """The rest of the graph's inputs are weights."""
        self._graph = graph
        self._inputs = list(zip(names, graph.graph_inputs_original.items(), strict=False))
        # Messages speak of a dynamic size as the first dimension that has it.
        self._labels: dict[sympy.Symbol, sympy.Symbol] = {}
        for name, (_, tensor) in self._inputs:
            for axis, size in enumerate(tensor.get_size()):
                if isinstance(size, sympy.Symbol):
                    self._labels.setdefault(size, sympy.Symbol(f"{name}.size({axis})"))

    def declarations(self) -> Iterator[str]:
        for position, (name, (variable, tensor)) in enumerate(self._inputs):
            kind = f"{cpp_dtype(tensor.get_dtype())}, {cpp_device(tensor.get_device())}"
            yield (
                f"Tensor {variable} = "
                f"run.input({position}, {cpp_string(name)}, {kind}, {len(tensor.get_size())});"
            )

    def checks(self) -> Iterator[str]:
        """To follow the definitions of the size symbols."""
        for position, (_, (_, tensor)) in enumerate(self._inputs):
            yield f"run.checkSizes({position}, {_numbers(tensor.get_size())});"
        for condition, text in dict(self._conditions()).items():
            yield f"{_GUARD}({condition}, {cpp_string(text)});"
        for position, (_, (variable, tensor)) in enumerate(self._inputs):
            layout = f"{_numbers(tensor.get_size())}, {_numbers(tensor.get_stride())}"
            written = str(variable in self._graph.mutated_inputs).lower()
            yield f"run.conform({position}, {variable}, {layout}, {written});"

    def descriptions(self) -> list[str]:
        return [f"{name}, {self.describe(tensor)}" for name, (_, tensor) in self._inputs]

    def describe(self, value: Any) -> str:
        if isinstance(value, ir.NoneAsConstantBuffer):
            return "an undefined tensor"
        if isinstance(value, ir.ShapeAsConstantBuffer):
            return "a number, as a tensor"
        sizes = ", ".join(self._spell(size) for size in value.get_size())
        return f"{plain_name(value.get_dtype())} [{sizes}] on {value.get_device()}"

    def _spell(self, expression: Any) -> str:
        return str(sympy.sympify(expression).xreplace(self._labels))

    def _conditions(self) -> Iterator[tuple[str, str]]:
        """The declared ranges, and what tracing and Inductor took from the example's sizes."""
        shapes = self._graph.sizevars.shape_env
        sizes = [size for _, (_, tensor) in self._inputs for size in tensor.get_size()]
        symbols = sorted(sympy.Tuple(*sizes).free_symbols, key=str)
        for symbol in symbols:
            bounds, label = shapes.var_to_range[symbol], self._spell(symbol)
            # torch.export traces for sizes from 2 on, and lets its programs take 0 and 1 as well.
            least = bounds.lower if bounds.lower > 2 else 0
            if least > 0 or symbol not in self._labels:
                yield f"{symbol} >= {least}", f"{label} >= {least}"
            if isinstance(bounds.upper, sympy.Integer) and bounds.upper < 2**63:
                yield f"{symbol} <= {bounds.upper}", f"{label} <= {bounds.upper}"
        for guard in shapes.guards:
            condition = guard.expr.xreplace(shapes.replacements)
            if not condition.free_symbols or not condition.free_symbols <= set(symbols):
                continue
            text = cexpr(condition)
            if not (isinstance(condition, sympy.Le | sympy.Lt) and condition.rhs.is_Integer):
                raised = {
                    s: sympy.Symbol(f"std::max<int64_t>({s}, 2)", integer=True) for s in symbols
                }
                text = f"({text}) || ({cexpr(condition.xreplace(raised))})"
            yield text, self._spell(condition)


def _numbers(expressions: Iterable[Any]) -> str:
    return cpp_list(map(size_expression, expressions))


def size_expression(size: Any) -> str:
    size = sympy.sympify(size.node.expr if isinstance(size, torch.SymInt) else size)
    return str(size) if size.is_Integer or size.is_Symbol else f"int64_t({cexpr(size)})"
