"""Whether a call that reads or writes out of bounds must fail.

A compiler may see that a value cannot matter, as in `x - x`, so the answer has two bounds. A call
*may* fail if a stray value reaches device memory, an address, an atomic or a branch, by way of any
operation that does not plainly drop it. It *must* fail if it writes outside a buffer, or if its
results change when stray reads give other values than 0.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from . import simd
from . import tree as t
from .arithmetic import UndefinedError
from .datatypes import ULONG, Type, scalar_of, size_of
from .memory import Storage, Stray
from .model import Exits, Model


@dataclass(frozen=True)
class Trial:
    """How a call differs from the one that the program was drawn for."""

    culprit: int | None = None
    cut: t.Variable | None = None  # a buffer that has only `count` elements
    count: int = 0

    def __str__(self) -> str:
        if self.cut:
            return f"with {self.cut.name}[:{self.count}]"
        return "as drawn" if self.culprit is None else f"with culprit = {self.culprit}"


@dataclass
class Verdict:
    must_fail: bool
    blamable: list[Stray]  # none, if the call must succeed
    harmless: set[int]  # the sites that write outside a private or threadgroup variable
    answers: dict[t.Variable, np.ndarray]  # if it succeeds
    culprits: list[int] = field(default_factory=list)  # those that would change something
    touched: dict[t.Variable, int] = field(default_factory=dict)  # bytes, up to the last one used


def judge(program: t.Program, trial: Trial) -> Verdict:
    """Raises UndefinedError if the call has no one right result, even with zeros."""
    tracker = Tracker(program, tolerant=False)
    answers = _run(tracker, trial)
    strays = tracker.memory.strays
    writes = [x for x in strays if x.verb == "written" and x.variable.kind == "buffer"]
    used = [x for x in strays if x.verb == "read" and tracker.used >> x.site & 1]
    # A write at no site is past a cut, and may be one that a compiler drops, as in `x |= 0`.
    must_fail = any(x.site for x in writes) or (
        bool(used) and _garbage_shows(program, trial, answers)
    )
    # Of the reads that share a line, or were merged, an error may name one that was dropped.
    at_fault = {x.variable for x in used}
    used += [x for x in strays if x.verb == "read" and x.variable in at_fault]
    harmless = {x.site for x in strays if x.verb == "written" and x.variable.kind != "buffer"}
    touched = {variable: tracker.memory[variable].touched for variable in answers}
    return Verdict(must_fail, writes + used, harmless, answers, sorted(tracker.culprits), touched)


def _run(model: Model, trial: Trial) -> dict[t.Variable, np.ndarray]:
    buffers = [v for v in t.globals_of(model.program) if v.kind == "buffer"]
    for variable in buffers:
        if variable.name == "culprit" and trial.culprit is not None:
            model.memory[variable].bytes.view(np.uint32)[0] = trial.culprit
    if trial.cut:
        model.memory[trial.cut].end = trial.count * size_of(trial.cut.type.element)
    model.run()
    return {variable: model.memory[variable].bytes for variable in buffers}


def _garbage_shows(program: t.Program, trial: Trial, answers: dict[t.Variable, np.ndarray]) -> bool:
    model = Model(program, tolerant=False)
    model.memory.garbage = np.random.default_rng(0)
    try:
        others = _run(model, trial)
    except UndefinedError:
        return False
    return any((others[variable] != answer).any() for variable, answer in answers.items())


def _only_computes(node: t.Node) -> bool:
    plain = (t.Const, t.Load, t.Variable, t.Binary, t.Unary, t.Cast, t.Swizzle, t.Construct)
    return all(isinstance(part, plain) for part in t.walk(node))


class Tracker(Model):
    """Knows for each value, in each lane, the sites whose stray reads went into it, as bits."""

    def __init__(self, program: t.Program, tolerant: bool) -> None:
        super().__init__(program, tolerant)
        self.none = np.zeros(program.grid.lanes, np.int64)
        self.latest: dict[t.Node, np.ndarray] = {}  # of each expression, and of each place's load
        self.values: dict[t.Node, np.ndarray] = {}
        self.held: dict[Storage, np.ndarray] = {}  # for each byte
        self.feeds: dict[t.Place, tuple[t.Node, ...]] = {}  # what the next store there is made of
        self.used = 0
        self.culprits: set[int] = set()
        self.decisive = {
            part
            for node in t.walk(program)
            for part in self.decisive_parts(node)
            if isinstance(part, t.Expression)
        }

    @staticmethod
    def decisive_parts(node: t.Node) -> tuple[t.Node | None, ...]:
        """The operands that are used by being evaluated."""
        match node:
            case t.If() | t.Loop():
                return (node.condition,)
            case t.Switch() | t.Jump() | t.Update() | t.Fetch():
                return (node.value,)
            case t.Element() | t.Ticket():
                return (node.index,)
            case t.Pointee():
                return node.pointer, node.index
            case t.TileMove():
                return node.pointer, node.stride, *node.origin
            case t.Exchange():
                return node.value, node.lane
            case t.Ternary() if not (_only_computes(node.yes) and _only_computes(node.no)):
                return (node.condition,)
            case t.Logical() if not _only_computes(node.right):
                return (node.left,)
        return ()

    def of(self, *nodes: t.Node) -> np.ndarray:
        return np.bitwise_or.reduce([self.none, *(self.latest.get(x, self.none) for x in nodes)])

    def use(self, sites: np.ndarray) -> None:
        self.used |= int(np.bitwise_or.reduce(sites, axis=None, initial=0))

    def execute(self, node: t.Statement, mask: np.ndarray, exits: Exits) -> np.ndarray:
        if isinstance(node, t.Declare):
            self.feeds[node.variable] = (node.value,)
        elif isinstance(node, t.Exchange):
            self.feeds[node.target] = ()
        return super().execute(node, mask, exits)

    def note_sources(self, target: t.Place, *sources: t.Place) -> None:
        """Any element of a matrix may go into any other."""
        groups = np.bitwise_or.reduce(self.of(*sources).reshape(-1, 32), axis=1)
        self.latest[whole := t.Node()] = np.repeat(groups, 32)
        self.feeds[target] = (whole,)

    def evaluate(self, node: t.Expression, mask: np.ndarray) -> np.ndarray:
        match node:
            case t.Assign():
                old = (node.target,) if node.op or node.components else ()
                self.feeds[node.target] = (node.value, *old)
            case t.Step() | t.Fetch():
                self.feeds[node.target] = (node.target,)
            case t.Call():
                function = self.functions[node.name]
                self.latest.pop(function.result, None)
                for parameter, argument in zip(function.parameters, node.arguments, strict=True):
                    self.feeds[parameter] = (argument,)
        value = self.values[node] = super().evaluate(node, mask)
        self.latest[node] = self.sites_in(node, mask) * mask
        if node in self.decisive:
            self.use(self.latest[node])
        match node:
            case t.Binary(op="==", right=t.Load(place=t.Variable(name="culprit"))):
                self.culprits |= set(self.values[node.left][mask].tolist())
        return value

    def sites_in(self, node: t.Expression, mask: np.ndarray) -> np.ndarray:
        match node:
            case t.Ternary():
                taken = self.values[node.condition]
                picked = np.where(taken, self.of(node.yes), self.of(node.no))
                return self.of(node.condition) | picked
            case t.Logical():
                goes_on = self.values[node.left] == (node.op == "&&")
                return self.of(node.left) | self.of(node.right) * goes_on
            case t.Builtin(name="select") if self.values[node.arguments[2]].ndim == 1:
                no, yes, condition = node.arguments
                picked = np.where(self.values[condition], self.of(yes), self.of(no))
                return self.of(condition) | picked
            case t.Binary(op="&" | "*") if scalar_of(node.type).is_integer:
                right = self.values[node.right].reshape(len(mask), -1)
                return self.of(node.left) * right.any(1) | self.either(node.right, node.left)
            case t.Builtin() if node.name.startswith(("simd_", "quad_")):
                return self.across_lanes(node, mask)
            case t.Call():
                return self.of(self.functions[node.name].result)
            case t.Assign():
                return self.of(*self.feeds[node.target])
            case t.Address():
                return self.none
        return self.of(*t.children(node))

    def either(self, first: t.Node, second: t.Node) -> np.ndarray:
        """The sites of both, in the lanes where the first has any."""
        return self.of(first, second) * (self.of(first) != 0)

    def across_lanes(self, node: t.Builtin, mask: np.ndarray) -> np.ndarray:
        family, op = node.name.split("_", 1)
        if "shuffle" in op or op == "broadcast":
            *moved, lane = node.arguments
            self.use(self.of(lane))
            return simd.call(node.name, ULONG, [*map(self.of, moved), self.values[lane]], mask)
        op = op.rpartition("_")[0] + "_or" if op.startswith("prefix") else "or"
        return simd.call(f"{family}_{op}", ULONG, [self.of(*node.arguments)], mask)

    def cells(self, pointer: np.ndarray, type_: Type, mask: np.ndarray, site: int) -> list[tuple]:
        """For each storage that is pointed into: it, the lanes that do, and their bytes."""
        found = []
        for storage, lanes, at in self.memory.resolve(pointer, type_, mask, None, site):
            found.append((storage, lanes, at[:, None] + np.arange(size_of(type_))))
        return found

    def load(self, place: t.Place, pointer: np.ndarray, mask: np.ndarray) -> np.ndarray:
        site = t.site_of(place)
        sites = (1 << site) * mask.astype(np.int64)
        for storage, lanes, cells in self.cells(pointer, place.type, mask, site):
            held = self.held.get(storage)
            sites[lanes] = 0 if held is None else np.bitwise_or.reduce(held[cells], axis=1)
        self.latest[place] = sites
        return super().load(place, pointer, mask)

    def store(
        self, place: t.Place, pointer: np.ndarray | None, value: np.ndarray, mask: np.ndarray
    ) -> None:
        super().store(place, pointer, value, mask)
        sites = self.of(*self.feeds[place])
        pointer = self.memory[place].pointer if pointer is None else pointer
        for storage, lanes, cells in self.cells(pointer, place.type, mask, t.site_of(place)):
            if storage.variable.space == "device" or storage.variable.atomic:
                self.use(sites[lanes])
            elif storage in self.held or sites.any():
                held = self.held.setdefault(storage, np.zeros(len(storage.bytes), np.int64))
                held[cells] = sites[lanes, None]
