"""Operators that Inductor leaves to torch's kernels, because Triton or C++ lacks something.

Inductor's own table of lowerings serves the whole process, so it is never changed: a node of the
graph gets one of these as its target instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .._private import V, ir, lowering, ops
from .dtypes import HALVES, NUMBERS
from .operations import METAL
from .reductions import ATOMICS

aten = torch.ops.aten
_POWERS = (aten.pow.Tensor_Tensor, aten.pow.Scalar)
_QUOTIENTS = (aten.div.Tensor_mode, aten.div.Scalar_mode)
_PUTS = (aten.index_put.default, aten._unsafe_index_put.default)
# Inductor has no atomic sum of these. It has one of the second, which gives the same result.
_SUMMED_AS = {torch.int64: torch.uint64, torch.bool: torch.int32}


def own_lowering(node: Any) -> Callable[..., Any] | None:
    dtype = getattr(node.meta.get("val"), "dtype", None)
    if dtype not in NUMBERS or not (lower := _choose(node, dtype)):
        return None
    return _as_target(node, lower)


def native_operator(node: Any) -> Callable[..., Any] | None:
    """In place of a primitive, which is written in Python: slow, and absent from an export."""
    prims, result = torch.ops.prims, node.meta["val"]
    if node.target is prims.rev.default:
        return _as_target(node, lowering.fallback_handler(aten.flip.default, False))
    if node.target in (prims.convert_element_type.default, prims.device_put.default):
        copy = lowering.fallback_handler(aten._to_copy.default, False)
        return _as_target(node, lambda x, *_: copy(x, dtype=result.dtype, device=result.device))
    return None


def _as_target(node: Any, lower: Callable[..., Any]) -> Callable[..., Any]:
    def lowered(*args: Any, **keywords: Any) -> Any:
        return lower(*args)

    lowered.__name__ = node.target.overloadpacket.__name__
    lowered._inductor_lowering_function = True  # type: ignore[attr-defined]
    # Since torch 2.14, Inductor runs this on fake tensors to learn the shape of the result.
    lowered._inductor_lowering_output_metadata_fn = node.target  # type: ignore[attr-defined]
    return lowered


def _choose(node: Any, dtype: torch.dtype) -> Callable[..., Any] | None:
    target = node.target
    if target is aten.gcd.default:
        return _pointwise("inductor::greatest_common_divisor", dtype)
    if target in _POWERS and not dtype.is_floating_point and dtype != torch.bool:
        return _pointwise("inductor::integer_power", dtype)
    if target is aten.nextafter.default and dtype in HALVES:
        return _pointwise(f"inductor::next_after<{NUMBERS[dtype]}>", dtype)
    is_floored = target in _QUOTIENTS and node.kwargs.get("rounding_mode") == "floor"
    if is_floored and dtype.is_floating_point:
        # floor(a / b) is one too many where the division rounds up, as in 1 // 0.1.
        return _pointwise("floor_divide", dtype)
    if torch.are_deterministic_algorithms_enabled():
        return None
    if target is aten.scatter_add.default and dtype in _SUMMED_AS:
        return _scatter
    if target is aten.scatter_reduce.two and node.kwargs.get("include_self", True):
        # Metal's atomics have 32 bits, and only a sum can be made of two.
        is_possible = node.args[4] in ATOMICS and (node.args[4] == "sum" or dtype.itemsize <= 4)
        return _scatter if is_possible else None
    if target in _PUTS and dtype in _SUMMED_AS and node.args[3:] == (True,):
        device = node.meta["val"].device
        indices = [index.meta["val"] for index in node.args[1] if index is not None]
        if all(i.dtype in (torch.int32, torch.int64) and i.device == device for i in indices):
            return _accumulate
    return None


def _pointwise(function: str, dtype: torch.dtype) -> Callable[..., Any]:
    def compute(a: Any, b: Any) -> Any:
        form = f"anymetal::{function}({{}}, {{}})"
        return ops.inline_asm_elementwise(a, b, asm=form, constraints=METAL, dtype=dtype)

    promoting = lowering.register_lowering([], broadcast=True, lowering_dict={})
    lower: Callable[..., Any] = promoting(lowering.make_pointwise(compute))
    return lower


def _accumulate(x: Any, indices: list[Any], values: Any, accumulate: bool) -> Any:
    dtype = x.get_dtype()
    x, values = (lowering.to_dtype(each, _SUMMED_AS[dtype]) for each in (x, values))
    return lowering.to_dtype(lowering.index_put(x, indices, values, accumulate), dtype)


def _scatter(x: Any, dim: int, index: Any, source: Any, reduce: str = "sum") -> Any:
    shape = x.get_size()
    x, index, source = (t if t.get_size() else lowering.view(t, [1]) for t in (x, index, source))
    result = lowering.clone(x)
    if index.get_numel() != 0:
        result.realize()
        axis, load_index = dim % len(x.get_size()), index.make_loader()

        def place(position: list[Any]) -> list[Any]:
            found = ops.indirect_indexing(load_index(position), x.get_size()[axis], wrap_neg=False)
            return [*position[:axis], found, *position[axis + 1 :]]

        stores = ir.Scatter(
            device=x.get_device(),
            dtype=x.get_dtype(),
            inner_fn=source.make_loader(),
            ranges=index.get_size(),
            output_indexer=place,
            scatter_mode=ATOMICS[reduce],
        )
        layout = ir.MutationLayoutSHOULDREMOVE(result)
        buffer = ir.ComputedBuffer(name=None, layout=layout, data=stores)
        buffer.name = V.graph.register_buffer(buffer)
        V.graph.register_operation(buffer)
    return result if shape else lowering.view(result, [])
