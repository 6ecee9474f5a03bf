"""Calls, through libtorch's dispatcher, the operators that its C interface lacks.

AOTInductor leaves those to an executor that its own loader supplies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch

from .._private import PYTHON_OPERATORS, OpOverload, cexpr, ir
from .text import cpp_dtype, cpp_list, cpp_real, cpp_string, plain_name


def call_operator(operator: Any, arguments: Sequence[object], outputs: object) -> list[str]:
    """Statements that declare the outputs and make the call."""
    if not isinstance(operator, OpOverload) or operator.name() in PYTHON_OPERATORS:
        raise NotImplementedError(
            f"the operator {operator} is written in Python, which an exported model runs without"
        )
    # Since torch 2.14, a single result is the call's own node. The rest are absent, or are
    # arguments that the operator has written.
    results = ir.MultiOutput | ir.FallbackKernel
    made = [out.get_name() if isinstance(out, results) else None for out in _leaves(outputs)]
    name, _, overload = operator.name().partition(".")
    parts = [
        cpp_string(name),
        cpp_string(overload),
        cpp_list(map(_value, arguments)),
        cpp_list(f"&{result}" if result else "nullptr" for result in made),
    ]
    return [
        *(f"Tensor {result};" for result in made if result),
        f"callOperator({', '.join(parts)});",
    ]


def _leaves(outputs: object) -> Iterator[Any]:
    if isinstance(outputs, list | tuple):
        for item in outputs:
            yield from _leaves(item)
    else:
        yield outputs


def _value(value: Any) -> str:
    if isinstance(value, ir.ShapeAsConstantBuffer):
        value = value.expr
    match value:
        case None:
            return "Value::none()"
        case bool():
            return f"Value::boolean({str(value).lower()})"
        case int():
            return f"Value::integer({'INT64_MIN' if value == -(2**63) else value})"
        case float():
            return f"Value::real({cpp_real(value)})"
        case complex():
            return f"Value::complex({cpp_real(value.real)}, {cpp_real(value.imag)})"
        case str():
            return f"Value::text({cpp_string(value)}, {len(value.encode())})"
        case list() | tuple():
            return f"Value::list({cpp_list(map(_value, value))})"
        case torch.device():
            return f"Value::device({cpp_string(str(value))})"
        case torch.dtype():
            return f"Value::integer({cpp_dtype(value)})"
        case torch.layout():
            return f"Value::integer(aoti_torch_layout_{plain_name(value)}())"
        case torch.memory_format():
            return f"Value::integer(aoti_torch_memory_format_{plain_name(value)}())"
        case torch.SymInt() | torch.SymFloat() | torch.SymBool():
            return _value(value.node.expr)
        case sympy.Expr():
            return f"Value::{'integer' if value.is_integer else 'real'}({cexpr(value)})"
        case sympy.Basic():
            return f"Value::boolean({cexpr(value)})"
        case ir.NoneAsConstantBuffer():
            return "Value::none()"
        case ir.IRNode() if value.has_tensor_output():
            return f"Value::tensor({value.codegen_reference()})"
    raise NotImplementedError(f"export cannot pass a {type(value).__name__} to an operator")
