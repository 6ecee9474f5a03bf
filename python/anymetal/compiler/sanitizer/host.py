"""The calls of a kernel to the run time, and the tables that say what each one means.

csrc/backends/cpu/sanitizer/tables.h is the other end.
"""

from __future__ import annotations

import enum
from typing import Any, TypedDict

from ..ir import edit, effects, entry, types
from ..ir.builder import Builder
from ..ir.types import I8, I32, I64, PTR, THREADGROUP, VOID, Type, round_up
from ..ir.values import TRUE, Argument, Const, Global, Instr, Module, Symbol, Undef, Value

# Until `Host.connect`, a call is `_CALL(site, condition, operands...)`.
_CALL = f"{effects.HOST_CALL}.unconnected"
_BLOCK = "anymetal.sanitizer.block"
_SIMDGROUP = entry.Slot("simdgroup_index_in_threadgroup", 0, -2)
_EXCHANGE_BYTES = 1152
_GAP = 64  # between threadgroup variables, for pointers that only their address can place

# The operands of a call, which are also where its two results come back.
OFFSET, VALUE, UNDEFINED, VARIABLE = range(4)
_FIRST_OPERAND = 2
BY_ADDRESS = 0  # in place of a variable: the offset is an address, and the run time looks it up
VARIES = -1  # in place of a site's variable: it is an operand


class Event(enum.IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC_LOAD = 2  # these three only return an address that is safe to use
    ATOMIC_STORE = 3
    ATOMIC_UPDATE = 4
    READ_ALIGNMENT = 5  # of a vector or a copy, whose pieces come as loads and stores
    READ_OUTSIDE = 6  # of a private or constant variable
    WRITE_OUTSIDE = 7
    USE = 8  # of a value that is undefined
    ARRIVE = 9  # at a barrier
    RESUME = 10
    SKIP = 11
    FENCE = 12
    WRITE_ALIGNMENT = 13
    TEXEL_READ_OUTSIDE = 14  # with the texture's address; x and y; and the image and the level
    TEXEL_WRITE_OUTSIDE = 15
    UNWRITTEN_VARIABLE = 32  # these eight have made a value that is a finding if it is used
    UNWRITTEN_OUTPUT = 33
    INACTIVE_LANE = 34
    DIVISION_BY_ZERO = 35
    INDEX_WRAP = 36
    OUT_OF_RANGE = 37
    NAN_TEST = 38
    SUBNORMAL = 39
    DIVERGENT_MATRIX = 40
    OUTPUT = 41  # no call: it names a variable that starts unwritten
    OUTPUT_READ = 42  # gives the bits that are unwritten
    OUTPUT_WRITE = 43
    FROM_LANE = 44  # a SIMD function has brought an undefined value, from the lane in the offset
    LOOP_USE = 45  # as USE, by a branch that may end a loop


class Variable(TypedDict):
    name: str
    space: str  # "device", "constant", "threadgroup" or "private"
    position: int  # of its parameter, or -1
    offset: int  # of a static threadgroup variable in the block
    size: int  # unless it is a parameter
    element: int  # the size by which its bytes are counted in a report


class Site(TypedDict):
    event: int
    file: str
    line: int
    column: int
    variable: int
    size: int
    align: int
    space: int  # of the pointer
    load: int  # the site that has read the same bytes just before this store, or -1
    needs_race_check: bool
    is_coherent: bool  # across threadgroups, for all we know
    links: list[int]  # the loads that an undefined value may come from; the barriers skipped
    subject: str  # of a finding about a value: a function's name, say


class Host:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.variables: list[Variable] = []
        self.add_variable("", "device")  # BY_ADDRESS
        self.block = Symbol(PTR, _BLOCK)  # the run time's memory, threadgroup variables included
        self._block_bytes = _EXCHANGE_BYTES
        self.incoherent: set[Instr] = set()  # accesses, before they become calls
        self.direct_loads: dict[Instr, effects.DirectLoad] = {}  # calls that may not be needed

    def add_variable(self, name: str, space: str, held: Type = VOID, position: int = -1) -> int:
        element = held
        while element.kind == "array":
            element = element.element
        offset = self.reserve(held.size) if space == "threadgroup" and position < 0 else 0
        self.variables.append(
            Variable(
                name=name,
                space=space,
                position=position,
                offset=offset,
                size=held.size,
                element=element.size,
            )
        )
        return len(self.variables) - 1

    def reserve(self, size: int) -> int:
        """The offset of that many bytes in the block, which start as zeros in each threadgroup."""
        offset = round_up(self._block_bytes + _GAP, _GAP)
        self._block_bytes = offset + size
        return offset

    def call(
        self,
        builder: Builder,
        event: Event,
        operands: dict[int, Value] | None = None,
        result: Type = VOID,
        condition: Value = TRUE,
    ) -> Instr:
        """A call from a new site, by the threads for which `condition` holds."""
        file, line, column = builder.location or ("", 0, 0)
        site = Site(
            event=event,
            file=file,
            line=line,
            column=column,
            variable=BY_ADDRESS,
            size=0,
            align=1,
            space=0,
            load=-1,
            needs_race_check=True,
            is_coherent=True,
            links=[],
            subject="",
        )
        self.sites.append(site)
        given: dict[int, Value] = {OFFSET: Undef(I64)}
        given |= dict.fromkeys((VALUE, UNDEFINED, VARIABLE), Undef(I32))
        given |= operands or {}
        variable = given[VARIABLE]
        if isinstance(variable, Const):
            site["variable"] = variable.bits
        elif not isinstance(variable, Undef):
            site["variable"] = VARIES
        number = Const(I32, len(self.sites) - 1)
        return builder.call(_CALL, result, number, condition, *given.values())

    @staticmethod
    def number_of(call: Instr) -> int:
        number = call.args[0]
        assert isinstance(number, Const)
        return number.bits

    def site_of(self, instr: Instr) -> Site | None:
        return self.sites[self.number_of(instr)] if instr.calls(_CALL) else None

    def site(self, call: Instr) -> Site:
        return self.sites[self.number_of(call)]

    @staticmethod
    def operand(call: Instr, which: int) -> Value:
        return call.args[_FIRST_OPERAND + which]

    @staticmethod
    def set_operand(call: Instr, which: int, value: Value) -> None:
        call.args[_FIRST_OPERAND + which] = value

    @staticmethod
    def set_condition(call: Instr, condition: Value) -> None:
        call.args[1] = condition

    def undefined_bits(self, builder: Builder, call: Instr, type_: Type) -> Value:
        """Which bits of what `call` has just read were never written."""
        return builder.call(effects.HOST_RESULT, type_, self.block, Const(I32, UNDEFINED), call)

    def connect(self, module: Module) -> None:
        """Turn the calls into those that cpu/emit/host_calls.py lowers."""
        function = module.functions[entry.NAME]
        simdgroup = Argument(I32, _SIMDGROUP.name)
        function.arguments.append(simdgroup)
        for instr in function.instrs():
            site = self.site_of(instr)
            if site:
                if site["variable"] != VARIES:
                    self.set_operand(instr, VARIABLE, Undef(I32))
                instr.name = effects.HOST_CALL
                if instr in self.direct_loads:
                    details = site["variable"], site["align"], self.direct_loads[instr]
                    instr.name = effects.HOST_LOAD
                    instr.args += [Const(I32, detail) for detail in details]
                instr.args[:0] = [self.block, simdgroup]
        edit.remove_dead_code(function)
        held = types.array(I8, self._block_bytes)
        module.globals[_BLOCK] = Global(_BLOCK, held, THREADGROUP, _GAP)

    def tables(self) -> dict[str, Any]:
        return {"sites": self.sites, "variables": self.variables, "block_bytes": self._block_bytes}
