"""Generators that each go deep into one kind of program. The seed chooses among them.

rich        any program, with nested structs, casts, bfloat, matrices and function constants
blocks      a quantised matrix times a vector
tiles       a matrix product through threadgroup memory
pointwise   kernels that cannot observe their threadgroup, on longer grids

A back end may treat the last three specially, so they also come slightly out of shape.
"""

from __future__ import annotations

from ..generator import Generator
from .blocks import BlockGenerator
from .pointwise import PointwiseGenerator
from .rich import RichGenerator
from .tiles import TileGenerator

FIRST_FAMILY_SEED = 2_000_000
_FAMILIES = (*[RichGenerator] * 3, *[BlockGenerator] * 3, *[TileGenerator] * 3, PointwiseGenerator)


def family_of(seed: int) -> type[Generator]:
    return _FAMILIES[seed % len(_FAMILIES)]
