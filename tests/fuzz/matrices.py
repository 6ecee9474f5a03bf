"""floatNxM and simdgroup_matrix on all lanes at once. Sums must be exact in any order."""

from __future__ import annotations

import numpy as np

from .arithmetic import exact, forbid, summable
from .datatypes import Matrix, Scalar, Type, Vector, size_of

# Where a thread's first element of an 8 x 8 matrix lies. Its second is in the next column.
_LANE = np.arange(32)
_ROW = (_LANE // 4 & 4) + _LANE // 2 % 4
_COLUMN = (_LANE // 4 & 2) * 2 + _LANE % 2 * 2


def operate(
    op: str, type_: Type, args: list[tuple[Type, np.ndarray]], mask: np.ndarray
) -> np.ndarray:
    """`type_` is that of the result."""
    element = type_.element.element if isinstance(type_, Matrix) else type_.element
    values = [_numbers(*arg) for arg in args]
    if op == "columns":
        result = np.stack(values, axis=2)
    elif op == "transpose":
        result = values[0].swapaxes(1, 2)
    elif op != "*":
        result = values[0] + values[1] if op == "+" else values[0] - values[1]
    elif any(isinstance(own, Scalar) for own, _ in args):
        result = np.multiply(*(x if x.ndim > 1 else x[:, None, None] for x in values))
    else:
        left, right = values
        left = left[:, None, :] if isinstance(args[0][0], Vector) else left
        right = right[:, :, None] if isinstance(args[1][0], Vector) else right
        result = _product(left, right, 0, element, mask)
    result = exact(result, element, mask)
    if isinstance(type_, Vector):
        return result.reshape(len(mask), -1)
    columns = np.zeros((len(mask), type_.count, _padded(type_)), element.code)
    columns[..., : type_.element.count] = result.swapaxes(1, 2)
    return columns.reshape(len(mask), -1).view(np.uint8)


def _padded(matrix: Matrix) -> int:
    return size_of(matrix.element) // size_of(matrix.element.element)


def _numbers(type_: Type, value: np.ndarray) -> np.ndarray:
    """A matrix comes as its bytes, and becomes lanes by rows by columns."""
    if isinstance(type_, Matrix):
        numbers = np.ascontiguousarray(value).view(type_.element.element.code)
        columns = numbers.reshape(len(value), type_.count, _padded(type_))
        value = columns[..., : type_.element.count].swapaxes(1, 2)
    return value.astype(float)


def _product(
    left: np.ndarray, right: np.ndarray, addend: np.ndarray | int, element: Scalar, mask: np.ndarray
) -> np.ndarray:
    terms = left[:, :, None, :] * right.swapaxes(1, 2)[:, None, :, :]
    magnitude = abs(terms).sum(-1) + abs(addend)
    summable(terms, magnitude, element, mask)
    summable(np.zeros_like(magnitude) + addend, magnitude, element, mask)
    return terms.sum(-1) + addend


def _whole_groups(mask: np.ndarray) -> np.ndarray:
    groups = mask.reshape(-1, 32)
    forbid(~groups.all(1), groups.any(1), "an 8 x 8 operation that lacks lanes")
    return groups[:, 0]


def tile_addresses(
    element: Scalar, transposed: bool, mask: np.ndarray, *operands: np.ndarray
) -> list[np.ndarray]:
    """Those of each lane's two elements, from a pointer, a stride and perhaps an origin."""
    active = _whole_groups(mask)
    wide = [operand.astype(np.int64) for operand in operands]
    for groups in (operand.reshape(-1, 32) for operand in wide):
        forbid(groups != groups[:, :1], active, "lanes disagree")
    pointer, stride, x, y = [*wide, 0, 0][:4]
    row, column = (np.tile(places, len(active)) for places in (_ROW, _COLUMN))
    cells = [(column + k, row) if transposed else (row, column + k) for k in (0, 1)]
    return [
        pointer + ((y + down) * stride + x + across) * size_of(element) for down, across in cells
    ]


def tile_product(tiles: list[np.ndarray], element: Scalar, mask: np.ndarray) -> np.ndarray:
    """Of two factors, and perhaps an addend."""
    active, wholes = _whole_groups(mask), []
    for tile in tiles:
        wholes.append(np.zeros((len(active), 8, 8)))
        for k in (0, 1):
            wholes[-1][:, _ROW, _COLUMN + k] = tile[:, k].reshape(-1, 32).astype(float)
    left, right, addend = [*wholes, 0][:3]
    result = exact(_product(left, right, addend, element, active), element, active)
    return np.column_stack([result[:, _ROW, _COLUMN + k].ravel() for k in (0, 1)])
