"""Memory of a worker that all its SIMD groups share. It follows their frames."""

from __future__ import annotations

from ...ir.types import I32, I64, PTR, round_up
from ...ir.values import Const, Value, zero
from .. import abi
from ..frame.driver import Driver


class Scratch:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._size = driver, 0
        self._start = driver.once.emit("gep", PTR, driver.scratch, zero(I64))
        self._start.number = 1

    def reserve(self, size: int) -> Value:
        address = self._driver.once.gep(self._start, self._size)
        self._size += round_up(size, abi.ALIGNMENT)
        return address

    def clear_at_first(self, start: Value, words: int) -> None:
        """They are zeros when a worker joins a dispatch, and last from one run to the next."""
        once = self._driver.once
        flag = once.load(I32, once.gep(self._driver.exchange, abi.EXCHANGE.offset("continues")))
        kept = once.splat(once.binary("sub", zero(I32), flag), words)
        once.store(start, once.binary("and", once.load(kept.type, start), kept))

    def place_after(self, frame_bytes: int) -> int:
        """Returns the size of both."""
        if not self._size:
            return frame_bytes
        start = round_up(frame_bytes, abi.ALIGNMENT)
        self._start.args[1] = Const(I64, start)
        return start + self._size
