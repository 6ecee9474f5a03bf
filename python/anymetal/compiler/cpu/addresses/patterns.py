"""Describes an integer or a pointer in all lanes by a few scalars and a constant for each lane.

That is what turns an access into vector loads rather than a gather. Much of it is a guess: that a
32-bit index does not wrap between lanes, that `min(x + 1, n)` is `x + 1`, that all lanes of `i / n`
are in one row. So a pattern comes with scalar checks, and is true only where they hold. LLVM
removes the checks that it can prove.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ...ir import edit, effects
from ...ir.types import I1, I32, Type
from ...ir.values import FALSE, Const, Instr, Value, to_signed, zero
from ...passes.intrinsics import base_name
from ..abi import LANES, MAX_WINDOWS
from ..lanes import Lanes
from ..operations import apply
from .texels import TexelOffsets, side_by_side

MAX_CLASSES = MAX_WINDOWS
_ZEROS = (0,) * LANES
_MAX_SPAN = 1 << 24
_NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_CHOSEN_IF = {"umin": "ule", "umax": "uge", "smin": "sle", "smax": "sge"}


class Pattern(NamedTuple):
    """Lane l has `bases[classes[l]] + offsets[l]`, wrapped to the type."""

    bases: tuple[Value, ...]
    classes: tuple[int, ...] = _ZEROS
    offsets: tuple[int, ...] = _ZEROS
    checks: tuple[Value, ...] = ()

    @property
    def type(self) -> Type:
        return self.bases[0].type

    @property
    def numbers(self) -> list[int] | None:
        """Each lane's value, if all are constants."""
        known = [base.bits for base in self.bases if isinstance(base, Const)]
        if len(known) < len(self.bases):
            return None
        limit = 1 << self.type.bits
        return [
            (known[c] + offset) % limit
            for c, offset in zip(self.classes, self.offsets, strict=True)
        ]

    def ranges(self) -> list[tuple[int, int]]:
        """The least and the greatest offset in each class."""
        found: list[list[int]] = [[] for _ in self.bases]
        for class_, offset in zip(self.classes, self.offsets, strict=True):
            found[class_].append(offset)
        return [(min(offsets), max(offsets)) for offsets in found]

    def checked(self, *checks: Value) -> Pattern:
        return self._replace(checks=tuple(dict.fromkeys(self.checks + checks)))


def _partition(keys: Sequence[Hashable]) -> tuple[tuple[int, ...], list[int]]:
    """Number the distinct keys. Returns each lane's number, and the first lane with each."""
    numbers: dict[Hashable, int] = {}
    classes = tuple(numbers.setdefault(key, len(numbers)) for key in keys)
    return classes, [classes.index(number) for number in range(len(numbers))]


def _wrapped(offsets: Sequence[int], type_: Type) -> tuple[int, ...]:
    if max(map(abs, offsets)) < 1 << type_.bits - 1:
        return tuple(offsets)
    return tuple(to_signed(offset, type_.bits) for offset in offsets)


class Patterns:
    def __init__(self, lanes: Lanes, texels: TexelOffsets | None = None, row: int = 0) -> None:
        """`row` is that of the lane layout."""
        self.texels, self._row = texels or {}, row or LANES
        self.lanes = lanes
        self.builder = lanes.builder

    def of(self, value: Value) -> Pattern | None:
        if value.type.kind == "float":
            return None
        if value not in self.lanes.varying or not isinstance(value, Instr):
            return Pattern((self.lanes.scalar(value),))
        return self.lanes.remember(
            ("pattern", value), lambda: self._derive(value) or self._observe(value)
        )

    def _observe(self, offset: Instr) -> Pattern | None:
        size, row = self.texels.get(offset), self._row
        if not size or LANES // row > MAX_CLASSES:
            return None
        bases, check = side_by_side(self.lanes, offset, size, row)
        classes, places = zip(*(divmod(lane, row) for lane in range(LANES)), strict=True)
        return Pattern(tuple(bases), classes, tuple(size * place for place in places), (check,))

    def _derive(self, instr: Instr) -> Pattern | None:
        if instr.calls(effects.LANE):
            return Pattern((zero(I32),), offsets=tuple(range(LANES)))
        if not effects.is_pure(instr):
            return None
        found = [self.of(arg) for arg in instr.args]
        args = [pattern for pattern in found if pattern]
        if instr.op == "select" and not found[0] and len(args) == 2:
            return self._select(instr, *args)
        if len(args) < len(found):
            return None
        if all(pattern.numbers for pattern in args) and (folded := self._fold(instr, args)):
            return folded
        if not any(any(pattern.offsets) for pattern in args):
            return self._by_class(instr, args)
        return self._linear(instr, args) or self._by_class(instr, args) or self._guess(instr, args)

    # Exact rules

    def _fold(self, instr: Instr, args: list[Pattern]) -> Pattern | None:
        lanes = list(zip(*(pattern.numbers or () for pattern in args), strict=True))
        results = {}
        for numbers in dict.fromkeys(lanes):
            operands: list[Value] = [Const(p.type, n) for p, n in zip(args, numbers, strict=True)]
            result = apply(self.builder, instr, operands)
            if not isinstance(result, Const):
                return None
            results[numbers] = result.signed
        offsets = tuple(map(results.__getitem__, lanes))
        return Pattern((zero(instr.type),), offsets=offsets).checked(*_checks(args))

    def _by_class(self, instr: Instr, args: list[Pattern]) -> Pattern | None:
        """If the operands have few distinct values, compute each result as a scalar."""
        keys = zip(*(column for p in args for column in (p.classes, p.offsets)), strict=True)
        classes, firsts = _partition(list(keys))
        if len(firsts) > MAX_CLASSES:
            return None
        bases = tuple(
            apply(self.builder, instr, [self._at(p, lane) for p in args]) for lane in firsts
        )
        return Pattern(bases, classes).checked(*_checks(args))

    def _at(self, pattern: Pattern, lane: int) -> Value:
        return self.moved(pattern.bases[pattern.classes[lane]], pattern.offsets[lane])

    def moved(self, base: Value, offset: int) -> Value:
        if base.type.kind == "pointer":
            return self.builder.gep(base, offset)
        return self.builder.binary("add", base, offset)

    def _linear(self, instr: Instr, args: list[Pattern]) -> Pattern | None:
        op, first = instr.op, args[0]
        if op in ("add", "sub", "gep") or "disjoint" in instr.flags:
            return self._add(first, args[1], {"sub": -1, "gep": instr.number}.get(op, 1))
        if op in ("mul", "shl") and isinstance(instr.args[1], Const):
            factor = instr.args[1].bits
            return self._scale(first, factor if op == "mul" else 1 << factor % first.type.bits)
        if op in ("trunc", "freeze", "ptrtoint", "inttoptr") and first.type.bits >= instr.type.bits:
            bases = tuple(apply(self.builder, instr, [base]) for base in first.bases)
            return first._replace(bases=bases, offsets=_wrapped(first.offsets, instr.type))
        if op in ("zext", "sext") and first.type is not I1:
            return self._extend(first, instr.type, op == "sext")
        if op == "select":
            return self._select(instr, *args[1:])
        if op in ("and", "or", "xor", "lshr", "ashr", "udiv", "urem", "sdiv", "srem"):
            known = isinstance(instr.args[1], Const) and first.type is not I1
            return self._with_constant(op, first, instr.args[1]) if known else None
        return None

    def _combine(
        self, left: Pattern, right: Pattern, offsets: Sequence[int], make: Callable[..., Value]
    ) -> Pattern | None:
        classes, firsts = _partition(list(zip(left.classes, right.classes, strict=True)))
        if len(firsts) > MAX_CLASSES:
            return None
        bases = tuple(
            make(left.bases[left.classes[i]], right.bases[right.classes[i]]) for i in firsts
        )
        result = Pattern(bases, classes, _wrapped(offsets, bases[0].type), left.checks)
        return result.checked(*right.checks)

    def _add(self, left: Pattern | None, right: Pattern | None, factor: int = 1) -> Pattern | None:
        if not left or not right:
            return None

        def make(a: Value, b: Value) -> Value:
            if a.type.kind == "pointer":
                return self.builder.gep(a, b, factor)
            return self.builder.binary("add", a, self.builder.binary("mul", b, factor))

        offsets = [a + factor * b for a, b in zip(left.offsets, right.offsets, strict=True)]
        return self._combine(left, right, offsets, make)

    def _scale(self, pattern: Pattern, factor: int) -> Pattern:
        bases = tuple(self.builder.binary("mul", base, factor) for base in pattern.bases)
        offsets = _wrapped([offset * factor for offset in pattern.offsets], pattern.type)
        return pattern._replace(bases=bases, offsets=offsets)

    # Rules with checks

    def _unwrapped(self, pattern: Pattern, signed: bool) -> Pattern | None:
        """The same values with no negative offset, checked not to wrap within a class."""
        builder, bits = self.builder, pattern.type.bits
        bases, checks, ranges = [], [], pattern.ranges()
        for base, (low, high) in zip(pattern.bases, ranges, strict=True):
            if high - low >= min(_MAX_SPAN, 1 << bits - 1):
                return None
            bases.append(self.moved(base, low))
            if high > low:
                limit = (1 << bits - signed) - 1 - (high - low)
                checks.append(builder.compare("sle" if signed else "ule", bases[-1], limit))
        offsets = tuple(
            o - ranges[c][0] for c, o in zip(pattern.classes, pattern.offsets, strict=True)
        )
        return pattern._replace(bases=tuple(bases), offsets=offsets).checked(*checks)

    def _extend(self, pattern: Pattern, type_: Type, signed: bool) -> Pattern | None:
        plain = self._unwrapped(pattern, signed)
        if not plain:
            return None
        return plain._replace(
            bases=tuple(self.builder.resize(b, type_, signed) for b in plain.bases)
        )

    def _with_constant(self, op: str, pattern: Pattern, operand: Value) -> Pattern | None:
        """All of these follow from division: `x & 0xF0` is `(x / 16 - x / 256 * 16) * 16`."""
        bits = pattern.type.bits
        number = operand.bits if isinstance(operand, Const) else 0
        if op in ("and", "or", "xor"):
            masked: Pattern | None = Pattern((zero(pattern.type),))
            edges = (number ^ number << 1) % (1 << bits)
            for bit in (bit for bit in range(bits) if edges >> bit & 1):
                above = self._quotient(pattern, Const(pattern.type, 1 << bit)) if bit else pattern
                masked = self._add(masked, above, 1 << bit if number >> bit & 1 else -1 << bit)
            if op == "and":
                return masked
            return self._add(
                self._add(pattern, Pattern((operand,))), masked, -1 if op == "or" else -2
            )
        divisor = Const(pattern.type, 1 << number % bits if op.endswith("shr") else number)
        return self._divide(
            "udiv" if op == "lshr" else op.replace("ashr", "sdiv"), pattern, divisor
        )

    def _divide(self, op: str, pattern: Pattern, divisor: Value) -> Pattern | None:
        """Signed operands are guessed to be positive."""
        builder = self.builder
        if op[0] == "s":
            plain = self._unwrapped(pattern, signed=True)
            if not plain:
                return None
            pattern = plain.checked(
                *(builder.compare("sge", v, 0) for v in (*plain.bases, divisor))
            )
        quotient = self._quotient(pattern, divisor)
        if op.endswith("div") or not quotient:
            return quotient
        if isinstance(divisor, Const):
            return self._add(pattern, quotient, -divisor.bits)
        bases = tuple(builder.binary("mul", base, divisor) for base in quotient.bases)
        return self._add(pattern, quotient._replace(bases=bases), -1)

    def _quotient(self, pattern: Pattern, divisor: Value) -> Pattern | None:
        builder, plain = self.builder, self._unwrapped(pattern, signed=False)
        known = divisor.bits if isinstance(divisor, Const) else None
        if not plain or known == 0:
            return None
        division = Instr("udiv", divisor.type, [])
        bases, checks, spans = [], [], [high for _, high in plain.ranges()]
        offsets = list(_ZEROS)
        if known and max(spans) >= known:
            # The quotient changes between lanes. Where, is known if the bases are multiples.
            if known & known - 1:
                return None
            plain = self._rebased(plain, pattern, known)
            offsets, spans = [offset // known for offset in plain.offsets], [known - 1] * len(spans)
        for base, span in zip(plain.bases, spans, strict=True):
            bases.append(apply(builder, division, [base, divisor]))
            if known and not known & known - 1:
                remainder = builder.binary("and", base, known - 1)
                checks.append(builder.compare("ult", remainder, known - span))
                continue
            remainder = builder.binary("sub", base, builder.binary("mul", bases[-1], divisor))
            checks.append(builder.compare("ult", builder.binary("add", remainder, span), divisor))
        return Pattern(tuple(bases), plain.classes, tuple(offsets), plain.checks).checked(*checks)

    def _rebased(self, plain: Pattern, original: Pattern, multiple: int) -> Pattern:
        """`plain` with each base moved down to where a multiple is expected."""
        extras = [
            (low + (base.bits if isinstance(base, Const) else 0)) % multiple
            for base, (low, _) in zip(original.bases, original.ranges(), strict=True)
        ]
        bases = tuple(
            self.moved(base, -extra) for base, extra in zip(plain.bases, extras, strict=True)
        )
        offsets = tuple(o + extras[c] for c, o in zip(plain.classes, plain.offsets, strict=True))
        return plain._replace(bases=bases, offsets=offsets)

    def _guess(self, instr: Instr, args: list[Pattern]) -> Pattern | None:
        op, name, builder = instr.op, base_name(instr), self.builder
        if instr.type is I1:
            return None
        if name in _CHOSEN_IF:
            chosen, other = args if any(args[0].offsets) else args[::-1]
            return _only_if(chosen, self._compares(_CHOSEN_IF[name], chosen, other))
        if name == "usub.sat":
            return _only_if(self._add(args[0], args[1], -1), self._compares("uge", *args))
        if name == "abs":
            return _only_if(args[0], self._compares("sge", args[0], Pattern((zero(instr.type),))))
        if op in ("and", "or", "xor") and not any(args[0].offsets):
            args = [args[1], args[0]]
        if len(args) == 1 or any(args[1].offsets) or len(args[1].bases) > 1:
            return None
        pattern, (operand,) = args[0].checked(*args[1].checks), args[1].bases
        if op in ("udiv", "urem", "sdiv", "srem"):
            return self._divide(op, pattern, operand)
        if op in ("and", "or", "xor"):
            return self._above_the_lanes(op, pattern, operand)
        if op == "lshr":
            count = builder.shift_count(operand)
            return self._divide(
                "udiv", pattern, builder.binary("shl", Const(operand.type, 1), count)
            )
        return None

    def _above_the_lanes(self, op: str, pattern: Pattern, operand: Value) -> Pattern | None:
        """Guess that a bitwise operation leaves alone the low bits, in which the lanes differ."""
        builder, plain = self.builder, self._unwrapped(pattern, signed=False)
        if not plain:
            return None
        span = max(plain.offsets)
        low = (1 << span.bit_length()) - 1
        checks = [builder.compare("eq", builder.binary("and", operand, low), low * (op == "and"))]
        checks += [
            builder.compare("ule", builder.binary("and", b, low), low - span) for b in plain.bases
        ]
        bases = tuple(builder.binary(op, base, operand) for base in plain.bases)
        return plain._replace(bases=bases).checked(*checks)

    def _select(self, instr: Instr, then: Pattern, otherwise: Pattern) -> Pattern | None:
        condition = instr.args[0]
        if instr.type is I1:
            return None
        if then.offsets != otherwise.offsets:  # guess the side whose lanes differ
            side = any(then.offsets)
            return _only_if(then if side else otherwise, self.surely(condition, side))
        yes, no = self.surely(condition, True), self.surely(condition, False)
        if not yes or not no:
            return None
        result = self._combine(
            then, otherwise, then.offsets, lambda a, b: self.builder.select(yes, a, b)
        )
        return _only_if(result, self.builder.binary("or", yes, no))

    # Conditions

    def surely(self, condition: Value, outcome: bool) -> Value | None:
        """A scalar that is true only if all lanes have `outcome`, and usually is if they do."""
        builder = self.builder
        if condition not in self.lanes.varying or not isinstance(condition, Instr):
            return builder.binary("xor", self.lanes.scalar(condition), not outcome)
        op, args = condition.op, condition.args
        if op == "icmp":
            left, right = map(self.of, args)
            name = condition.name
            predicate = name if outcome else name[:-2] + _NEGATED[name[-2:]]
            return self._compares(predicate, left, right) if left and right else None
        if op == "freeze" or (op == "xor" and isinstance(args[1], Const)):
            flipped = op == "xor" and isinstance(args[1], Const) and args[1].bits
            return self.surely(args[0], outcome != bool(flipped))
        op, args = edit.logical_operation(condition)
        if not op:
            return None
        first, second = (self.surely(arg, outcome) for arg in args)
        both_needed = (op == "and") == outcome
        if first and second:
            return builder.binary("and" if both_needed else "or", first, second)
        return None if both_needed else first or second

    def are_apart(self, first: Pattern, second: Pattern, distance: int) -> Value:
        """A scalar that is true only if `second` is `distance` beyond `first` in all lanes."""
        moved = first._replace(offsets=tuple(offset + distance for offset in first.offsets))
        return self._compares("eq", moved, second) or FALSE

    def classes_are_apart(self, pattern: Pattern, size: int) -> Value:
        """Whether each class lies above the one before, or each below, with `size` bytes a lane."""
        builder, above, below = self.builder, [], []
        classes = zip(map(builder.to_bits, pattern.bases), pattern.ranges(), strict=True)
        for (first, (low, high)), (second, (start, end)) in itertools.pairwise(classes):
            distance = builder.binary("sub", second, first)
            above.append(builder.compare("sge", distance, high + size - start))
            below.append(builder.compare("sle", distance, low - size - end))
        return builder.binary("or", self.lanes.every(above), self.lanes.every(below))

    def _compares(self, predicate: str, left: Pattern, right: Pattern) -> Value | None:
        builder = self.builder
        left, right = (
            p._replace(bases=tuple(map(builder.to_bits, p.bases))) for p in (left, right)
        )
        if predicate in ("eq", "ne"):
            difference = self._add(left, right, -1)
            zeros = Pattern((zero(left.type),))
            return difference and self._compares(
                "ule" if predicate == "eq" else "ugt", difference, zeros
            )
        if predicate[1] == "g":
            predicate, left, right = predicate.replace("g", "l"), right, left
        small, large = (self._unwrapped(p, predicate[0] == "s") for p in (left, right))
        if not small or not large:
            return None
        checks, ranges = [*small.checks, *large.checks], small.ranges()
        for i, j in dict.fromkeys(zip(small.classes, large.classes, strict=True)):
            greatest = self.moved(small.bases[i], ranges[i][1])
            checks.append(builder.compare(predicate, greatest, large.bases[j]))
        return self.lanes.every(checks)


def _checks(patterns: list[Pattern]) -> list[Value]:
    return [check for pattern in patterns for check in pattern.checks]


def _only_if(pattern: Pattern | None, check: Value | None) -> Pattern | None:
    return pattern.checked(check) if pattern and check else None
