"""Changes to a graph before Inductor lowers it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._private import CORE_DECOMPOSITIONS, OpOverload, select_decomp_table, tree_leaves
from .dtypes import NUMBERS
from .lowerings import native_operator, own_lowering

aten = torch.ops.aten
# These take a function, so torch has no kernel of its own to leave them to.
_WITHOUT_KERNELS = ("flex_attention", "flex_attention_backward", "associative_scan")
_LEFT_TO_TORCH = [aten.special_airy_ai.default]
if torch.__version__ >= "2.16":  # torch compares it as a version
    # These come from torch's header, in which log_gamma() and gamma() call each other. There our
    # front end cannot prove that the calls end.
    _LEFT_TO_TORCH += [aten.igamma.default, aten.igammac.default]


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Inductor's, and ours for what it would lower to a wrong result, or leave to torch."""
    ours: dict[Any, Callable[..., Any]] = {
        aten.argmax.default: functools.partial(_flat_position, torch.argmax),
        aten.argmin.default: functools.partial(_flat_position, torch.argmin),
        aten.index_add.default: CORE_DECOMPOSITIONS[aten.index_add.default],
        aten.index_reduce.default: _index_reduce,
        aten.scatter.reduce: _scatter,
        aten.scatter.value_reduce: _scatter,
        aten.scatter_reduce.two: _scatter_reduce,
        aten.take.default: lambda x, index: aten.index(x.reshape(-1), [index]),
        aten.var_mean.correction: _moments_of_nothing,
    }
    return {**select_decomp_table(), **ours}


def _flat_position(
    find: Callable[..., Tensor],
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
) -> Any:
    """Inductor walks several axes in the order of memory, and would count positions in it too."""
    if dim is not None or x.dim() < 2:
        return NotImplemented
    return find(x.reshape(-1), 0).reshape([1] * x.dim() if keepdim else [])


def _moments_of_nothing(
    x: Tensor, dim: list[int] | None = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    """Inductor's mean of no elements is 0 here, and not NaN."""
    if not isinstance(count := x.numel(), int) or count > 0 or x.is_complex():
        return NotImplemented
    return x.mean(dim, keepdim), x.mean(dim, keepdim)


def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    shape = [-1 if axis == dim % source.dim() else 1 for axis in range(source.dim())]
    places = index.reshape(shape).expand(source.shape).long()
    return x.scatter_reduce(dim, places, source, reduce, include_self=include_self)


def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float, *, reduce: str) -> Tensor:
    if not isinstance(source, Tensor):
        source = x.new_full(index.shape, source)
    return x.scatter_reduce(dim, index, source, {"add": "sum", "multiply": "prod"}[reduce])


def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    """Leaves only what one atomic operation for each element does."""
    if x.dtype not in NUMBERS or (include_self and reduce != "mean"):
        return NotImplemented
    if not include_self:
        x = x.scatter(dim, index, _identity(reduce, x.dtype))
    if reduce != "mean":
        return x.scatter_reduce(dim, index, source, reduce)
    ones = torch.ones_like(index, dtype=torch.int32)
    counts = torch.full_like(x, include_self, dtype=torch.int32).scatter_add(dim, index, ones)
    rounding = None if x.is_floating_point() else "floor"
    totals = x.scatter_add(dim, index, source)
    return torch.div(totals, counts.clamp(min=1), rounding_mode=rounding).to(x.dtype)


def _identity(reduce: str, dtype: torch.dtype) -> float:
    if reduce not in ("amin", "amax"):
        return int(reduce == "prod")
    if dtype.is_floating_point:
        return math.inf if reduce == "amin" else -math.inf
    if dtype == torch.bool:
        return reduce == "amin"
    return int(torch.iinfo(dtype).max if reduce == "amin" else torch.iinfo(dtype).min)


def choose_lowerings(graph: torch.fx.Graph) -> None:
    """Leave to torch's own kernels what Metal cannot compute, and take from them what it can."""
    for node in graph.nodes:
        if (name := getattr(node.target, "__name__", None)) in _WITHOUT_KERNELS:
            raise NotImplementedError(
                f"anymetal cannot compile {name}, for which Inductor has only Triton and C++: "
                f"compile it with another back end, in a function under torch.compiler.disable"
            )
        if not isinstance(node.target, OpOverload):
            continue
        if _needs_torch(node):
            node.meta["should_fallback"] = True
            node.target = native_operator(node) or node.target
        elif lower := own_lowering(node):
            node.target = lower


def _dtypes(*nodes: torch.fx.Node) -> set[torch.dtype]:
    values = tree_leaves([node.meta.get("val") for node in nodes])
    return {value.dtype for value in values if isinstance(value, Tensor)}


def _needs_torch(node: Any) -> bool:
    if not _dtypes(node) or node.target.is_view:
        return False
    dtypes = _dtypes(node, *node.all_input_nodes)
    if node.target in (aten.copy_.default, aten.clone.default) and len(dtypes) == 1:
        return False
    # Inductor already leaves complex numbers to torch.
    lacking = any(dtype not in NUMBERS and not dtype.is_complex for dtype in dtypes)
    return lacking or node.target in _LEFT_TO_TORCH
