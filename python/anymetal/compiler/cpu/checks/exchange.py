"""Hands an access that has failed its quick test to the host, which goes through it exactly.

Each such place in the kernel is a few stores to the abi::Exchange and one call. What is constant
about it is an abi::Access in a table. The call goes through a function that saves every register,
so the code around it is allocated as if there were none.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

from ...ir import types
from ...ir.builder import Builder
from ...ir.effects import moved_type
from ...ir.types import I8, I32, I64, PTR, VOID
from ...ir.values import Argument, Block, Const, Function, Global, Symbol, Value, zero
from .. import abi
from ..frame.driver import Driver
from ..lanes import Indices, Lanes
from ..targets import Target
from .neighbours import Neighbours
from .regions import Region

CALL_HOST = "anymetal.call_host"
_TABLE = "anymetal.accesses"
_CHOSEN_FIELDS = ("pointer", "before", "after", "reported")
_SPINS_PER_CALL = 256
_ZERO_BYTES = 16  # at the start of the table


class Action(enum.IntEnum):
    """abi::Action."""

    REPORT = abi.enumerator("Action", "kReport")
    VERIFY = abi.enumerator("Action", "kVerify")
    STOP = abi.enumerator("Action", "kStop")
    STAGE = abi.enumerator("Action", "kStage")
    SPINNING = abi.enumerator("Action", "kSpinning")
    MOVE_BY_ADDRESS = abi.enumerator("Action", "kMoveByAddress")
    MOVE_BY_SIGNED = abi.enumerator("Action", "kMoveBySigned")
    MOVE_BY_UNSIGNED = abi.enumerator("Action", "kMoveByUnsigned")


class Exchange:
    def __init__(self, driver: Driver, lanes: Lanes) -> None:
        self._driver, self._lanes, self._builder = driver, lanes, lanes.builder
        self._table = bytearray(_ZERO_BYTES)
        self._lane_tables: dict[bytes, int] = {}
        self.has_spins = False

    @property
    def zeros(self) -> Value:
        """The address of enough zeros for any scalar."""
        return Symbol(PTR, _TABLE)

    def staging(self, offset: int) -> Value:
        return self._builder.gep(self._driver.exchange, abi.EXCHANGE.offset("staging", offset))

    def report(self, site: int, offset: Value, size: Value) -> None:
        for number, value in enumerate((offset, size)):
            self._set("indices", value, number)
        access = abi.ACCESS.pack(action=Action.REPORT, scalars=1) + abi.SCALAR.pack(site=site)
        self._call(access, Const(I32, 1), zero(PTR))

    def count_spin(self) -> None:
        """Now and then the host hears of it, and starts the threadgroups that may be awaited."""
        builder, self.has_spins = self._builder, True
        counter = builder.gep(self._driver.exchange, abi.EXCHANGE.offset("spins"))
        count = builder.binary("add", builder.load(I32, counter, I32.size), 1)
        builder.store(counter, count, I32.size)

        def tell() -> list[Value]:
            self._call(abi.ACCESS.pack(action=Action.SPINNING), Const(I32, 1), zero(PTR))
            return []

        is_early = builder.compare("ne", builder.binary("and", count, _SPINS_PER_CALL - 1), 0)
        self._lanes.either(is_early, list, tell)

    def visit_windows(
        self,
        action: Action,
        accesses: Neighbours,
        region: Region,
        starts: Sequence[Value],
        lanes: bytes,
        active: Value,
        staging: Value | None = None,
    ) -> None:
        """`lanes` has an abi::Lane for each, up to the last that may be active."""
        for number, start in enumerate(starts):
            self._set("starts", start, number)
        self._set_chosen(region)
        if lanes not in self._lane_tables:
            self._lane_tables[lanes] = self._append(lanes)
        back = len(self._table) - self._lane_tables[lanes]
        self._call(_describe(action, accesses, region, lanes=back), active, staging or zero(PTR))

    def move(
        self,
        accesses: Neighbours,
        region: Region,
        base: Value,
        indices: Indices | None,
        active: Value,
        data: Value,
        callee: str = CALL_HOST,
        more: Sequence[Value] = (),
    ) -> None:
        """Copy between each lane's place and `data`. With no indices, `base` has all addresses.

        Another `callee`, which `keeping_registers` has made, gets `more` arguments.
        """
        action = Action.MOVE_BY_ADDRESS
        if indices:
            action = Action.MOVE_BY_SIGNED if indices.signed else Action.MOVE_BY_UNSIGNED
            self._set("starts", base)
        self._set("indices", indices.vector if indices else base)
        self._set_chosen(region)
        scale = indices.scale if indices else 0
        self._call(_describe(action, accesses, region, scale=scale), active, data, callee, more)

    def finish(self) -> dict[str, Global]:
        """What the new code refers to."""
        if len(self._table) == _ZERO_BYTES:
            return {}
        self._driver.publish_group()
        self._lanes.helpers[CALL_HOST] = _caller(self._lanes.target)
        table = Global(_TABLE, types.array(I8, len(self._table)), 0, _ZERO_BYTES)
        table.initialiser, table.constant = 'c"\\' + self._table.hex("\\") + '"', True
        return {_TABLE: table}

    def _append(self, data: bytes) -> int:
        start = len(self._table)
        self._table += data + bytes(-len(data) % I32.size)
        return start

    def _set(self, field: str, value: Value, index: int = 0) -> None:
        place = self._builder.gep(self._driver.exchange, abi.EXCHANGE.offset(field, index))
        self._builder.store(place, value, min(value.type.size, 64))

    def _set_chosen(self, region: Region) -> None:
        for field, value in zip(_CHOSEN_FIELDS, region.chosen, strict=False):
            offset = abi.EXCHANGE.offset("chosen") + abi.CHOSEN.offset(field)
            self._builder.store(self._builder.gep(self._driver.exchange, offset), value, PTR.size)

    def _call(
        self,
        access: bytes,
        active: Value,
        data: Value,
        callee: str = CALL_HOST,
        more: Sequence[Value] = (),
    ) -> None:
        described = self._builder.gep(Symbol(PTR, _TABLE), self._append(access))
        lanes = self._builder.resize(active, I64)
        self._builder.call(callee, VOID, self._driver.exchange, described, lanes, data, *more)


def _describe(action: Action, accesses: Neighbours, region: Region, **more: int) -> bytes:
    """An abi::Access and its scalars."""
    scalars = [
        abi.SCALAR.pack(site=member.check.site, offset=offset, bytes=moved_type(member).size)
        for member, offset in accesses.offsets.items()
        if member.check
    ]
    kind, place, size, whole_words, *_ = region
    access = abi.ACCESS.pack(
        action=action,
        region=abi.REGION.pack(kind=kind, place=place, bytes=size, wholeWords=whole_words),
        writes=accesses.first.op != "load",
        bytes=accesses.size,
        scalars=len(scalars),
        **more,
    )
    return access + b"".join(scalars)


def keeping_registers(name: str, target: Target, more: Sequence[Argument] = ()) -> Function:
    """A function with no body yet, which is called as the host is, and saves what it uses."""
    kept = "captures(none)"
    arguments = [
        Argument(PTR, "exchange", kept),
        Argument(PTR, "access", kept),
        # With an argument in half a register, LLVM 22 takes the whole register to be preserved.
        Argument(I64, "lanes"),
        Argument(PTR, "data", kept),
    ]
    function = Function(name, VOID, [*arguments, *more])
    function.attributes = f"noinline nounwind {target.attributes}"
    if target.architecture == "x86_64":
        # LLVM would clear the vector registers' upper halves after it has restored them.
        function.attributes += ' "no_caller_saved_registers" "target-features"="-vzeroupper"'
    else:
        function.convention = "preserve_allcc"
    return function


def _caller(target: Target) -> Function:
    function = keeping_registers(CALL_HOST, target)
    function.attributes += " cold"
    builder, arguments = Builder(function), function.arguments
    builder.start(Block())
    if target.architecture == "x86_64" and target.gathers:
        builder.call("llvm.x86.avx.vzeroupper", VOID)
    handler = builder.load(PTR, builder.gep(arguments[0], abi.EXCHANGE.offset("handler")), PTR.size)
    exchange, access, lanes, data = arguments
    builder.call("", VOID, exchange, access, builder.resize(lanes, I32), data, handler)
    builder.emit("ret", VOID)
    return function
