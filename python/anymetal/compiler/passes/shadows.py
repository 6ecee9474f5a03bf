"""Which bits of a result are undefined, given those of its operands.

A value's shadow is an integer of the same width, whose set bits are the undefined ones.
Moving and masking bits is exact, since a struct with padding may travel as one integer. Any other
operation spoils its whole result.
"""

from __future__ import annotations

from ..ir import effects, products, types
from ..ir.builder import Builder
from ..ir.products import Matrix, Product
from ..ir.types import I1, I32, Type
from ..ir.values import FALSE, SHIFTS, Const, Instr, Value, zero

_SAME_BITS = ("bitcast", "freeze", "ptrtoint", "inttoptr", "trunc", "zext", "sext")


def shadow_type(value: Value) -> Type:
    return types.integer(value.type.bits)


class Shadows:
    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}
        self._spoiled: dict[tuple[Instr, int], Value] = {}
        # For each matrix product, whether its factors spoil each element of the result.
        self._by_factors: dict[Instr, list[Value]] = {}
        # Most shadows have all bits or none. Arithmetic then needs only the condition for that.
        self._conditions: dict[Value, Value] = {}

    def of(self, value: Value) -> Value:
        return self.values.get(value) or zero(shadow_type(value))

    def any_of(self, builder: Builder, values: list[Value]) -> Value:
        result: Value = FALSE
        shadows = (self.values[value] for value in values if value in self.values)
        for shadow in dict.fromkeys(self._conditions.get(shadow, shadow) for shadow in shadows):
            is_any = shadow if shadow.type is I1 else builder.compare("ne", shadow, 0)
            result = builder.binary("or", result, is_any)
        return result

    def _whole(self, builder: Builder, condition: Value, type_: Type) -> Value:
        shadow = builder.resize(condition, type_, signed=True)
        self._conditions[shadow] = condition
        return shadow

    def _is_whole(self, value: Value) -> bool:
        return value not in self.values or self.values[value] in self._conditions

    def chosen(self, builder: Builder, shadow: Value, conditions: list[Value]) -> Value:
        """A value that undefined conditions have picked is undefined too."""
        spoiled = self.any_of(builder, conditions)
        if shadow in self._conditions:
            spoiled = builder.binary("or", spoiled, self._conditions[shadow])
            return self._whole(builder, spoiled, shadow.type)
        return builder.binary("or", shadow, builder.resize(spoiled, shadow.type, signed=True))

    def spoiled(self, builder: Builder, value: Value, condition: Value) -> Value:
        """That of a value, or all bits where the condition holds."""
        type_ = shadow_type(value)
        if not self._is_whole(value):
            return builder.binary(
                "or", self.of(value), builder.resize(condition, type_, signed=True)
            )
        either = builder.binary("or", self.any_of(builder, [value]), condition)
        return self._whole(builder, either, type_)

    def equality(self, builder: Builder, test: Instr) -> Value:
        """Defined bits that differ settle it. LLVM makes `a == 0 && b == 0` one test of `a | b`."""
        spoiled = self.any_of(builder, test.args)
        if not all(map(self._is_whole, test.args)):
            known = builder.invert(builder.binary("or", *map(self.of, test.args)))
            differing = builder.binary("xor", *map(builder.to_bits, test.args))
            agree = builder.compare("eq", builder.binary("and", differing, known), 0)
            spoiled = builder.binary("and", spoiled, agree)
        return self._whole(builder, spoiled, I1)

    def picked(self, builder: Builder, select: Instr) -> Value:
        """That of the side which a select takes."""
        condition, *sides = select.args
        if not all(map(self._is_whole, sides)):
            return builder.select(condition, *map(self.of, sides))
        then, otherwise = (self.any_of(builder, [side]) for side in sides)
        return self._whole(builder, builder.select(condition, then, otherwise), shadow_type(select))

    def compute(self, builder: Builder, instr: Instr) -> Value:
        op, args, type_ = instr.op, effects.operands(instr), shadow_type(instr)
        if op in _SAME_BITS and op != "zext" and self._is_whole(args[0]):
            return self._whole(builder, self.any_of(builder, args), type_)
        if op in _SAME_BITS:
            return builder.resize(self.of(args[0]), type_, signed=op == "sext")
        if op == "select":
            return self._select(builder, instr, self.picked(builder, instr))
        if op in SHIFTS:
            return self.chosen(builder, builder.binary(op, self.of(args[0]), args[1]), args[1:])
        if op in ("and", "or", "xor"):
            return self._bitwise(builder, instr)
        if instr.calls(effects.MATRIX_PRODUCT):
            return self._product(builder, instr)
        if instr.calls(effects.SIMD_CALLS):
            return self._across_lanes(builder, instr)
        if call := effects.pure_call_of(instr):  # most of its results share their operands
            if (call, instr.number) not in self._spoiled:
                self._spoiled[call, instr.number] = self.any_of(builder, args)
            return self._whole(builder, self._spoiled[call, instr.number], type_)
        spoiled = self.any_of(builder, args)
        if op == "mul":  # by a zero that masks it
            for factor in (a for a, other in (args, args[::-1]) if other in self.values):
                is_set = builder.compare("ne", factor, 0)
                may_be_set = builder.binary("or", is_set, self.any_of(builder, [factor]))
                spoiled = builder.binary("and", spoiled, may_be_set)
        return self._whole(builder, spoiled, type_)

    def unmasked(self, builder: Builder, instr: Instr) -> Value:
        """As `compute`, but no operand's value hides another's undefined bits."""
        if instr.op in ("and", "or"):
            return builder.binary("or", *map(self.of, instr.args))
        return self._whole(builder, self.any_of(builder, instr.args), shadow_type(instr))

    def _select(self, builder: Builder, instr: Instr, picked: Value) -> Value:
        """Where both sides agree, the condition does not matter: `undefined && false` is false."""
        condition, then, otherwise = instr.args
        if condition not in self.values:
            return picked
        differing = builder.binary("xor", builder.to_bits(then), builder.to_bits(otherwise))
        either = builder.binary("or", self.of(then), self.of(otherwise))
        return builder.select(self.of(condition), builder.binary("or", differing, either), picked)

    def _bitwise(self, builder: Builder, instr: Instr) -> Value:
        left, right = instr.args
        result = builder.binary("or", self.of(left), self.of(right))
        for side in instr.args if instr.op != "xor" and "disjoint" not in instr.flags else ():
            lets_through = side if instr.op == "and" else builder.invert(side)
            may = builder.binary("or", lets_through, self.of(side))
            result = builder.binary("and", result, may)
        return result

    def _across_lanes(self, builder: Builder, instr: Instr) -> Value:
        args, type_ = instr.args, shadow_type(instr)

        def lanes_with(*values: Value) -> Value:
            return builder.call("anymetal.ballot", I32, self.any_of(builder, list(values)))

        if instr.calls("anymetal.shuffle"):
            moved = builder.call(instr.name, type_, self.of(args[0]), args[1])
            return self.chosen(builder, moved, args[1:])
        if instr.calls("anymetal.ballot"):
            return lanes_with(args[0])
        lane = builder.call(effects.LANE, I32)
        culprits = lanes_with(args[0])
        if instr.calls("anymetal.scan."):
            earlier = builder.binary("sub", builder.binary("shl", Const(I32, 1), lane), 1)
            culprits = builder.binary("and", culprits, earlier)
        return builder.resize(builder.compare("ne", culprits, 0), type_, signed=True)

    def _product(self, builder: Builder, instr: Instr) -> Value:
        """An undefined element of A spoils its row of the result, and one of B its column."""
        if products.is_product(instr):
            product = Product.of(instr)
            a, b, _ = product.split(instr.args)
            rows = self._spoiled_lines(builder, product.a, a, product.c, 0)
            columns = self._spoiled_lines(builder, product.b, b, product.c, 1)
            pairs = zip(rows, columns, strict=True)
            self._by_factors[instr] = [builder.binary("or", *pair) for pair in pairs]
            return zero(shadow_type(instr))
        call, element = products.source(instr)
        spoiled = builder.resize(self._by_factors[call][element], I32, signed=True)
        return self.chosen(builder, spoiled, [Product.of(call).split(call.args)[2][element]])

    def _spoiled_lines(
        self, builder: Builder, factor: Matrix, values: list[Value], sums: Matrix, axis: int
    ) -> list[Value]:
        """For each element of the sums, whether the factor has undefined bits in its row or its
        column. The lanes share a word of flags for every 32 of those, and no block has more."""
        lines: dict[int, list[Value]] = {}
        for value, cells in zip(values, factor.cells, strict=True):
            if value in self.values:
                lines.setdefault(cells[0][axis], []).append(value)
        if not lines:
            return [FALSE] * sums.held

        def own_flag(matrix: Matrix) -> Value:
            line = products.by_lane(builder, [cell[axis] for cell in matrix.cells[0]])
            assert line
            return builder.binary("shl", Const(I32, 1), line)

        words: dict[int, Value] = {}
        own = own_flag(factor)
        for line, members in lines.items():
            word, bit = divmod(line, I32.bits)
            flag = builder.select(self.any_of(builder, members), builder.binary("shl", own, bit), 0)
            words[word] = builder.binary("or", words.get(word, zero(I32)), flag)
        words = {
            n: builder.call("anymetal.reduce.or.i32", I32, flags) for n, flags in words.items()
        }
        own, spoiled = own_flag(sums), {}
        for line in dict.fromkeys(cells[0][axis] for cells in sums.cells):
            word, bit = divmod(line, I32.bits)
            flag = builder.binary("and", builder.binary("shl", own, bit), words.get(word, 0))
            spoiled[line] = builder.compare("ne", flag, 0)
        return [spoiled[cells[0][axis]] for cells in sums.cells]
