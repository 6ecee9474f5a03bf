"""Takes the checks out of innermost loops whose number of rounds is known when they start.

An address that steps evenly is inside in every round if it is in the first and in the last.

A loop that only reads can also do without a branch for its other addresses. It replaces one that is
outside by one that is inside, and notes that it did. Nothing has changed, so it can start again.

    for (k = a; k < b; k++)          if (a < at.size && b <= at.size) {
      sum += x[at[k]];         ->      for (k = a; k < b; k++) {
                                         fits = at[k] < x.size;  ok &= fits;
                                         sum += x[fits ? at[k] : 0];
                                       }
                                     }
                                     if (!ok) the loop from the start, with checks
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir import cfg, edit, effects, entry
from ...ir.builder import Builder
from ...ir.cfg import Graph, Loop
from ...ir.types import I1, I32, I64
from ...ir.values import DIVISIONS, FALSE, TRUE, Block, Const, Function, Instr, Module, Value, zero
from ..memory import Memory
from ..warp import COLLECTIVES
from .rounds import Rounds
from .scatters import CountedLoop, defer_scatters
from .spans import Element, Region, Span, Spans, alignment_of
from .versions import SLOW, Agreement, answers_of, choose_version, copy_blocks

_Use = tuple[Instr, int]  # an instruction, and the position of one of its arguments


def version_loops(
    module: Module, analyse: Callable[[], Memory], lock_step: bool, is_plain: bool
) -> None:
    function = module.functions[entry.NAME]
    graph = cfg.tidy(function)
    if graph.irreducible or not (loops := _candidates(graph)):
        return
    isolate(function, graph, loops)
    graph, spans, memory = cfg.tidy(function), Spans(module, is_plain), analyse()
    agreement = Agreement(memory, spans, lock_step)
    users, homes = edit.users(function), edit.homes(function)
    counted: list[CountedLoop] = []
    for loop in _candidates(graph):
        if (uses := _uses_after(graph, loop, users, homes)) is not None:
            counted += _Versioner(function, graph, loop, memory, spans).run(uses, agreement)
    defer_scatters(function, counted, spans)
    cfg.tidy(function)
    edit.remove_dead_code(function)


def test_rounds(
    function: Function, graph: Graph, loop: Loop, memory: Memory, spans: Spans
) -> tuple[list[Instr], Value]:
    """Some of an isolated loop's accesses, and whether they are inside in all its rounds."""
    return _Versioner(function, graph, loop, memory, spans).test_only()


def _candidates(graph: Graph) -> list[Loop]:
    return [
        loop
        for loop in graph.loops
        if not loop.children and any(i.check for block in loop.blocks for i in block.instrs)
    ]


def isolate(function: Function, graph: Graph, loops: list[Loop]) -> None:
    """Gives each one latch, a block in front, and one on each edge that leaves it."""
    middles: dict[tuple[Block, Block], Block] = {}
    for loop in loops:
        for source, target in loop.exits:
            middles[source, target] = _lead_through(function, [source], target)
    for loop in loops:
        outside = [b for b in graph.predecessors[loop.header] if b not in loop.blocks]
        _lead_through(function, [middles.get((b, loop.header), b) for b in outside], loop.header)
        if len(loop.latches) > 1:
            edit.funnel(function, loop.latches, loop.header)


def _lead_through(function: Function, sources: list[Block], target: Block) -> Block:
    """The edges are not back edges, so their branches keep their hints."""
    hints = [source.terminator.flags for source in sources]
    middle = edit.funnel(function, sources, target)
    middle.terminator.flags = ()
    for source, flags in zip(sources, hints, strict=True):
        source.terminator.flags = flags
    return middle


def _uses_after(
    graph: Graph, loop: Loop, users: dict[Value, list[Instr]], homes: dict[Value, Block]
) -> dict[Block, list[_Use]] | None:
    """The uses of its values behind each exit. None if several exits lead to one use."""
    uses: dict[Block, list[_Use]] = {target: [] for _, target in loop.exits}
    for value in (instr for block in graph.blocks_of(loop) for instr in block.instrs):
        for user in dict.fromkeys(users.get(value, ())):
            for position, arg in enumerate(user.args):
                where = user.blocks[position] if user.op == "phi" else homes[user]
                if arg is value and where not in loop.blocks:
                    exit_ = next((block for block in uses if graph.dominates(block, where)), None)
                    if not exit_:
                        return None
                    uses[exit_].append((user, position))
    return uses


class _Versioner:
    def __init__(
        self, function: Function, graph: Graph, loop: Loop, memory: Memory, spans: Spans
    ) -> None:
        self.function, self.graph, self.loop, self.spans = function, graph, loop, spans
        self.blocks = graph.blocks_of(loop)
        self.instrs = [instr for block in self.blocks for instr in block.instrs]
        (self.front,) = (b for b in graph.predecessors[loop.header] if b not in loop.blocks)
        self.builder = Builder(function, self.front)
        self.rounds = Rounds(self.builder, loop, memory)
        self.tests: list[Value] = []
        self.is_counted = False

    def run(self, uses: dict[Block, list[_Use]], agreement: Agreement) -> list[CountedLoop]:
        """Returns the fast version, if there is one that is sure to end."""
        jump = self.front.instrs.pop()
        tested, clamped = self._choose()
        if not tested and not clamped:
            self.front.instrs.append(jump)
            return []
        builder, header = self.builder, self.loop.header
        values: dict[Value, Value] = {}
        copies = copy_blocks(self.blocks, values)
        copies[self.loop.latches[0]].terminator.flags = ("rolled",)
        self.function.blocks += copies.values()
        freed = [*tested, *(a for spans in clamped for span in spans for a in span.accesses)]
        answers = answers_of(freed)
        for instr in self.instrs:
            instr.args = [TRUE if arg in answers else arg for arg in instr.args]
        for access in tested:
            access.check = None

        fast, slow = Block(), Block(SLOW)
        choose_version(builder, agreement.on(builder, self.tests, self.instrs), fast, slow)
        self._lift_tests()
        for start, target in ((fast, header), (slow, copies[header])):
            builder.start(start)
            builder.jump(target)
            for phi in target.phis:
                phi.blocks[phi.blocks.index(self.front)] = start

        all_fit = self._clamp(clamped, fast) if clamped else None
        ends = [Block() for _ in self.loop.exits]
        for end, (source, exit_) in zip(ends, self.loop.exits, strict=True):
            builder.start(end)
            edit.redirect(source, exit_, end)
            if all_fit:
                choose_version(builder, all_fit, exit_, slow)
            else:
                builder.jump(exit_)
            joined: dict[Value, Instr] = {}
            for user, position in uses[exit_]:
                value = user.args[position]
                if value not in joined:
                    joined[value] = Instr("phi", value.type, [value, values[value]])
                    joined[value].blocks = [end, copies[source]]
                user.args[position] = joined[value]
            exit_.instrs[:0] = joined.values()
        if not self.is_counted:
            return []
        first = (
            b for b in self.blocks if all(self.graph.dominates(b, s) for s, _ in self.loop.exits)
        )
        return [CountedLoop(fast, self.instrs, {i for block in first for i in block.instrs}, ends)]

    def test_only(self) -> tuple[list[Instr], Value]:
        jump = self.front.instrs.pop()
        tested, _ = self._choose(may_clamp=False)
        holds: Value = TRUE
        for test in self.tests:
            holds = self.builder.binary("and", holds, test)
        self.front.instrs.append(jump)
        return tested, holds

    def _lift_tests(self) -> None:
        """To before the branch that skips the loop, where a later loop can share them."""
        chain, predecessors = [self.front], self.graph.predecessors
        while len(chain) == 1 or len(chain[0].successors) == 1:
            if len(predecessors[chain[0]]) != 1:
                return
            chain.insert(0, predecessors[chain[0]][0])
        guard, *below = chain
        if self.graph.loop_of[guard] is not self.loop.parent or any(b.phis for b in below):
            return
        staying: set[Value] = set()
        for block in below:
            for instr in block.instrs:
                may_trap = instr.op in DIVISIONS and not isinstance(instr.args[1], Const)
                can_move = (effects.is_pure(instr) and not may_trap) or self.rounds.is_parameter(
                    instr
                )
                if can_move and staying.isdisjoint(instr.args):
                    guard.instrs.insert(-1, instr)
                else:
                    staying.add(instr)
            block.instrs = [instr for instr in block.instrs if instr in staying]

    def _choose(self, may_clamp: bool = True) -> tuple[list[Instr], list[list[Span]]]:
        """The accesses that `tests` now cover, and for each block those to keep inside."""
        graph, latch = self.graph, self.loop.latches[0]
        certain = [block for block in self.blocks if graph.dominates(block, latch)]
        exiting = {source for source, _ in self.loop.exits}
        for position in range(len(certain), 0, -1):
            block = certain[position - 1]
            if block in exiting and (found := self.rounds.last(block)):
                last, is_last = found
                break
        else:
            fixed = [i for b in certain for i in b.instrs if i.check and self._is_fixed(i)]
            return self._test(fixed, zero(I32)), []
        self.tests.append(is_last)
        self.is_counted = True
        tested = self._test(self._affine(certain[:position]), last)
        if position < len(certain):  # the last round does not reach these
            earlier = self.builder.intrinsic("usub.sat", last, Const(I32, 1))
            tested += self._test(self._affine(certain[position:]), earlier)
        if (
            not may_clamp
            or len(self.loop.exits) > 1
            or any(
                (effects.writes(i) and not i.calls(effects.STRAY)) or i.calls(COLLECTIVES)
                for i in self.instrs
            )
        ):
            return tested, []
        done = set(tested)
        if not all(self._has_one_region(instr) for instr in self.instrs if instr.check):
            return tested, []
        clamped = [
            self.spans.of(instr for instr in block.instrs if instr.check and instr not in done)
            for block in self.blocks
        ]
        for span in (span for spans in clamped for span in spans):
            element = _aligned_element(span)
            safe = Const(I64, element.start if element else span.aligned_start)
            self.tests.append(self._in_front(span).fits_at(self.builder, safe))
        reports = any(instr.calls(effects.STRAY) for instr in self.instrs)
        return tested, clamped if any(clamped) or reports else []

    def _is_fixed(self, access: Instr) -> bool:
        return self.rounds.is_invariant(access.args[0]) and self._has_one_region(access)

    def _has_one_region(self, access: Instr) -> bool:
        return all(map(self.rounds.is_invariant, self.spans.region(access).values))

    def _in_front(self, span: Span) -> Span:
        pointer, before, after, reported = map(self.rounds.first, span.region.values)
        return span._replace(region=Region(pointer, before, after, reported, span.region.is_shared))

    def _affine(self, blocks: list[Block]) -> list[Instr]:
        checked = (instr for block in blocks for instr in block.instrs if instr.check)
        return [a for a in checked if self.rounds.step(a.args[0]) and self._has_one_region(a)]

    def _test(self, accesses: list[Instr], last: Value) -> list[Instr]:
        builder, rounds = self.builder, self.rounds
        widened: dict[tuple[Value, bool], None] = {}
        for span in map(self._in_front, self.spans.of(accesses, lowest=True)):
            step = rounds.step(span.pointer)
            assert step
            first = span.first_byte(builder, rounds.first(span.pointer))
            end = builder.binary("add", first, rounds.distance(step, last))
            is_short = builder.compare("ult", builder.binary("add", step, 1 << 31), 1 << 32)
            places = span.region.places(builder, span.end - span.start)
            self.tests += (builder.compare("ult", offset, places) for offset in (first, end))
            self.tests.append(is_short)
            rounds.widenings(span.pointer, widened)
        self.tests += (rounds.never_wraps(part, signed, last) for part, signed in widened)
        return accesses

    def _clamp(self, clamped: list[list[Span]], front: Block) -> Value:
        """Returns whether no address had to be replaced, when the loop is left."""
        builder, header = Builder(self.function), self.loop.header
        at_start = Instr("phi", I1, [])
        at_end: dict[Block, Value] = {}
        for block, spans in zip(self.blocks, clamped, strict=True):
            phis, builder.block = block.phis, block
            body, block.instrs = block.instrs[len(phis) :], phis
            if block is header:
                all_fit: Value = builder.add(at_start)
            else:
                all_fit = builder.phi(*((at_end[b], b) for b in self.graph.predecessors[block]))
            leaders = {next(iter(span.accesses)): span for span in spans}
            lowest: dict[Instr, tuple[Value, int]] = {}
            for instr in body:
                if span := leaders.get(instr):
                    fits = span.is_inside(builder)
                    all_fit = builder.binary("and", all_fit, fits)
                    safe = _first_byte_or_a_safe_one(builder, span, fits)
                    lowest |= {a: (safe, at - span.start) for a, at in span.accesses.items()}
                if instr.calls(effects.STRAY):  # the slow version will report it
                    all_fit = FALSE
                    continue
                if instr in lowest:
                    instr.args[0], instr.check = builder.gep(*lowest[instr]), None
                builder.add(instr)
            at_end[block] = all_fit
        at_start.add_incoming(TRUE, front)
        at_start.add_incoming(at_end[self.loop.latches[0]], self.loop.latches[0])
        return at_end[self.loop.exits[0][0]]


def _aligned_element(span: Span) -> Element | None:
    """If the accesses would be aligned in any other element too."""
    element = span.element(span.pointer)
    if element and any(element.scale % alignment_of(access) for access in span.accesses):
        return None
    return element


def _first_byte_or_a_safe_one(builder: Builder, span: Span, fits: Value) -> Value:
    start = span.region.pointer
    if element := _aligned_element(span):
        index = builder.resize(element.number, I32, element.signed)
        if len(span.accesses) > 1:  # they may merge, if the index keeps its alignment
            index = builder.select(fits, index, 0)
        else:
            last = builder.binary("sub", element.limit(builder, span.region), 1)
            index = builder.intrinsic("umin", index, last)
        return builder.gep(builder.gep(start, index, element.scale), element.start)
    own = builder.gep(span.pointer, span.start)
    return builder.select(fits, own, builder.gep(start, span.aligned_start))
