"""What the analysis of stray accesses proves and decides, on IR text."""

import operator
import random

import numpy as np
import pytest

from .passes import Kernel, Ranges, bounds, cfg


def proved_range(kernel):
    """Of the offset of the kernel's only store."""
    graph = cfg.tidy(kernel.function)
    ((block, store),) = [(b, i) for b in graph.order for i in b.instrs if i.op == "store"]
    return Ranges(graph).offsets(store.args[0], block)[1]


def unsigned(function):
    return lambda a, b: function(a.view(np.uint8), b.view(np.uint8)).view(np.int8)


# Bytes, so that NumPy can try every input.
OPERATIONS = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
}  # fmt: skip
BY_CONSTANT = {
    "shl": unsigned(operator.lshift), "lshr": unsigned(operator.rshift), "ashr": operator.rshift,
    "udiv": unsigned(operator.floordiv), "urem": unsigned(operator.mod), "srem": np.fmod,
    "sdiv": lambda a, b: np.trunc(a / b).astype(np.int8),
}  # fmt: skip
ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
COMPARISONS = {"eq": operator.eq, "ne": operator.ne} | {f"s{n}": f for n, f in ORDERS.items()}
COMPARISONS |= {f"u{n}": lambda a, b, f=f: unsigned(f)(a, b) != 0 for n, f in ORDERS.items()}
INPUTS = 'ptr %"device.0.0", i8 %"input.0.1", i8 %"input.1.1"'


def test_a_proved_range_holds_for_every_input():
    x, y = (axis.ravel().astype(np.int8) for axis in np.indices((256, 256)))
    narrow = 0
    for seed in range(400):
        rng = random.Random(seed)
        values, lines = {'%"input.0.1"': x, '%"input.1.1"': y}, []

        def operand(least=-128, most=127, rng=rng, values=values, is_constant=False):
            if is_constant or rng.random() < 0.4:
                number = rng.choice([rng.randint(least, most), rng.randint(max(least, 0), 7)])
                return str(number), np.full_like(x, number)
            return rng.choice(list(values.items())[-3:])

        for step in range(rng.randint(1, 5)):
            op, function = rng.choice([*OPERATIONS.items(), *BY_CONSTANT.items()])
            left, a = rng.choice(list(values.items())[-2:])
            right, b = operand(1, 7, is_constant=True) if op in BY_CONSTANT else operand()
            lines.append(f"%v{step} = {op} i8 {left}, {right}")
            values[f"%v{step}"] = function(a, b)
        index, indices = list(values.items())[-1]
        (left, a), (right, b) = rng.choice(list(values.items())), operand()
        predicate, is_taken = rng.choice(list(COMPARISONS)), rng.random() < 0.5
        extension = rng.choice(["sext", "zext"])
        lines += [
            f"%c = icmp {predicate} i8 {left}, {right}",
            f"br i1 %c, {'label %use, label %end' if is_taken else 'label %end, label %use'}",
            "use:",
            f"%wide = {extension} i8 {index} to i64",
            '%p = getelementptr i8, ptr %"device.0.0", i64 %wide',
            "store i8 0, ptr %p",
            "br label %end",
            "end:",
            "ret void",
        ]
        low, high = proved_range(Kernel(INPUTS, "\n".join(lines)))
        reached = indices[COMPARISONS[predicate](a, b) == is_taken]
        reached = (reached.view(np.uint8) if extension == "zext" else reached).astype(int)
        assert ((low <= reached) & (reached <= high)).all(), lines
        narrow += high - low < 255
    assert narrow > 150


def counting(first, step, predicate, end, tests_next=True, before_test=""):
    return Kernel(
        INPUTS,
        f"""
        br label %loop
        loop:
        %k = phi i8 [ {first}, %entry ], [ %next, %loop ]
        %wide = sext i8 %k to i64
        %p = getelementptr i8, ptr %"device.0.0", i64 %wide
        store i8 0, ptr %p
        %next = add i8 %k, {step}{before_test}
        %c = icmp {predicate} i8 {"%next" if tests_next else "%k"}, {end}
        br i1 %c, label %loop, label %end
        end:
        ret void
        """,
    )


def test_a_proved_range_holds_for_every_round_of_a_loop():
    exact = 0
    for seed in range(600):
        rng = random.Random(seed)
        first, end = (rng.choice([rng.randint(-128, 127), rng.randint(0, 16)]) for _ in range(2))
        step, predicate = rng.choice([1, 1, -1, 2, -3, 100]), rng.choice(list(COMPARISONS))
        tests_next = rng.random() < 0.7
        counters = (first + step * np.arange(257)).astype(np.int8)
        goes_on = COMPARISONS[predicate](counters[tests_next:], np.int8([end]))
        seen = counters[: 257 if goes_on.all() else np.argmin(goes_on) + 1]
        low, high = proved_range(counting(first, step, predicate, end, tests_next))
        assert low <= seen.min() <= seen.max() <= high, (first, step, predicate, end, tests_next)
        exact += len(seen) > 1 and (low, high) == (seen.min(), seen.max())
    assert exact > 60


def test_a_counter_may_step_over_an_end_that_moves():
    moving = "\n%bit = and i8 %k, 1\n%moving = add i8 %bit, 8"
    assert proved_range(counting(0, 1, "ne", 8)) == (0, 7)
    assert proved_range(counting(0, 1, "ne", "%moving", before_test=moving)) == (-128, 127)


BUFFERS = 'ptr %"device.0.0", ptr %"device.1.1", ptr %"device.2.2", i64 %"input.0.3"'
START = """
    %to = getelementptr i32, ptr %"device.0.0", i64 %"input.0.3"
    %from = getelementptr i32, ptr %"device.1.1", i64 %"input.0.3"
    %x = load i32, ptr %from, align 4
"""
IS_LOW = '%low = icmp ult i64 %"input.0.3", 9'
IS_SET = '%flag = load i32, ptr %"device.2.2", align 4\n%set = icmp ne i32 %flag, 0'


def plan_of(middle):
    kernel = Kernel(BUFFERS, f"{START}{middle}\nstore i32 %y, ptr %to, align 4\nret void")
    return bounds.check(kernel.module, bounds.Policy.CHECK)


@pytest.mark.parametrize(
    ("middle", "is_fatal", "deciding"),
    [
        ("%y = add i32 %x, 1", True, []),
        ("%big = icmp sgt i32 %x, 0\n%y = select i1 %big, i32 %x, i32 0", True, []),
        ("%y = and i32 %x, 255", False, []),  # the byte that is used may be inside
        (f"{IS_LOW}\n%y = select i1 %low, i32 %x, i32 0", False, []),
        (f"{IS_SET}\n%y = select i1 %set, i32 %x, i32 0", False, [2]),
    ],
)
def test_a_read_is_fatal_only_if_it_is_surely_used(middle, is_fatal, deciding):
    plan = plan_of(middle)
    assert [site["fatal"] for site in plan["sites"] if site["position"] == 1] == [is_fatal]
    assert plan["deciding"] == deciding
    assert not plan["tracks"]


def test_a_kernel_that_overwrites_what_decides_tracks_from_the_start():
    overwrite = 'store i32 0, ptr %"device.2.2", align 4'
    plan = plan_of(f"{IS_SET}\n{overwrite}\n%y = select i1 %set, i32 %x, i32 0")
    assert plan["tracks"]
    assert "use" in [site["access"] for site in plan["sites"]]


def test_a_second_condition_that_moves_up_no_longer_promises_not_to_wrap():
    kernel = Kernel(
        BUFFERS,
        f"""{START.strip()}
        %enough = icmp uge i32 %x, 5
        br i1 %enough, label %second, label %end
        second:
        %n = load i32, ptr %"device.2.2", align 4
        %rest = sub nuw nsw i32 %x, 5
        %fits = icmp ult i32 %rest, %n
        br i1 %fits, label %both, label %end
        both:
        store i32 1, ptr %to, align 4
        br label %end
        end:
        ret void""",
    )
    bounds.check(kernel.module, bounds.Policy.CHECK)
    assert [instr.flags for instr in kernel.block("entry").instrs if instr.op == "sub"] == [()]
