"""Speeds up the loads of a coarsened kernel's loops.

async_copies   fills tiles by `cp.async`, several rounds ahead
swizzling      lays those tiles out
pipelining     starts other loads a round early
staggering     spreads wide loads over the banks
lookahead      computes a later round's addresses
other_threads  computes another thread's
"""

from .async_copies import copy_asynchronously
from .pipelining import pipeline_loops
from .staggering import stagger_loads
from .swizzling import swizzle_rings

__all__ = ["copy_asynchronously", "pipeline_loops", "stagger_loads", "swizzle_rings"]
