"""The SIMD-group and quad functions, over the active lanes of each group."""

from __future__ import annotations

import numpy as np

from .arithmetic import forbid, summable
from .datatypes import Number, Scalar, scalar_of

REDUCTIONS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "all": np.logical_and,
    "any": np.logical_or,
}


def call(name: str, type_: Number, args: list[np.ndarray], mask: np.ndarray) -> np.ndarray:
    family, op = name.split("_", 1)
    width, element = 32 if family == "simd" else 4, scalar_of(type_)
    active = mask.reshape(-1, width)
    if op in ("ballot", "active_threads_mask"):
        votes = active & args[0].reshape(active.shape) if args else active
        return np.repeat((votes << np.arange(width)).sum(1), width).astype(element.code)
    first = np.repeat(active.argmax(1), width)
    if op == "is_first":
        return np.arange(len(mask)) % width == first
    if op == "broadcast_first":
        return read_lane(args[0], first, mask, width)
    if op in REDUCTIONS or op.startswith("prefix"):
        return _combine(op, element, args[0], mask, width)
    operand = args[-1].astype(np.int64)
    forbid(operand >= width, mask, "no such lane")
    if op != "shuffle":
        forbid(operand != read_lane(operand, first, mask, width), mask, "lanes disagree")
    return _shuffle(op, args, operand, mask, width)


def rounded_sum(value: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Neighbours first, then neighbouring pairs, and so on."""
    sums = np.where(mask, value, 0).astype(value.dtype)
    for _ in range(5):
        sums = sums[::2] + sums[1::2]
    return np.repeat(sums, 32)


def read_lane(value: np.ndarray, lane: np.ndarray, mask: np.ndarray, width: int) -> np.ndarray:
    source = np.arange(len(mask)) // width * width + lane % width
    result = value[source]
    result[~mask[source]] = 0
    return result


def _shuffle(
    op: str, args: list[np.ndarray], operand: np.ndarray, mask: np.ndarray, width: int
) -> np.ndarray:
    lane = np.arange(len(mask)) % width
    if op in ("shuffle", "broadcast"):
        source = operand
    elif op == "shuffle_xor":
        source = lane ^ operand
    else:
        source = lane - operand if op.endswith("up") else lane + operand
    result = read_lane(args[0], source, mask, width)
    if "rotate" not in op:
        outside = (source < 0) | (source >= width)
        filling = read_lane(args[1], source, mask, width) if "fill" in op else args[0]
        result[outside] = filling[outside]
    return result


def _combine(
    op: str, element: Scalar, value: np.ndarray, mask: np.ndarray, width: int
) -> np.ndarray:
    name = op.rsplit("_", 1)[-1]
    identity = _identity(name, element)
    lanes = value.copy()
    lanes[~mask] = identity
    groups = lanes.reshape(-1, width, *value.shape[1:])
    if element.is_float and name == "sum":
        total = np.repeat(abs(groups).sum(1, dtype=float), width, axis=0)
        summable(lanes.astype(float), total, element, mask)
    running = REDUCTIONS[name].accumulate(groups, axis=1, dtype=value.dtype)
    if "exclusive" in op:
        running = np.roll(running, 1, axis=1)
        running[:, 0] = identity
    elif "inclusive" not in op:
        running = np.repeat(running[:, -1:], width, axis=1)
    return running.reshape(value.shape)


def _identity(name: str, element: Scalar) -> float:
    if name == "min":
        return np.inf if element.is_float else element.highest
    if name == "max":
        return -np.inf if element.is_float else element.lowest
    return element.wrap(-1) if name == "and" else int(name in ("product", "all"))
