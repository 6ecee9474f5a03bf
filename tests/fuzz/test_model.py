"""The model and the shrinker themselves, against answers that follow from the specification."""

import numpy as np
import pytest

from . import tree as t
from .addresses import start_of
from .arithmetic import UndefinedError
from .datatypes import BFLOAT, CHAR, FLOAT, INT, UINT, USHORT, Array, Matrix, Tile, Vector
from .families import FIRST_FAMILY_SEED, family_of
from .generator import generate
from .grid import Grid
from .model import expected
from .printer import source_of
from .runner import Binding
from .shrinker import shrink

ID = t.Load(t.Variable("id", UINT, "input", writable=False, attribute="thread_position_in_grid"))
OUT = t.Variable("out", Array(UINT, 64), "buffer", "device", data=np.zeros(256, np.uint8))
SHARED = t.Variable("shared", Array(UINT, 64), "static", "threadgroup")
BARRIER = t.Barrier(("threadgroup",))
ONE = t.const(UINT, 1)
COUNT = t.builtin("simd_sum", ONE)


def run(*body, threads=64):
    program = t.Program(Grid((threads,), (64,)), (), body)
    return expected(program)[OUT].view(np.uint32)[:threads].tolist()


def store(value, op=""):
    return t.assign(t.Element(OUT, ID), t.cast(UINT, value), op)


def test_a_block_that_breaks_sees_only_the_lanes_of_its_iteration():
    i = t.Variable("i", UINT)
    leave = t.If(t.binary("==", t.binary("%", ID, 4), t.Load(i)), (store(COUNT), t.Jump("break")))
    more = t.binary("<", t.Load(i), 4)
    loop = t.Loop("for", t.Declare(i, t.const(UINT, 0)), more, (t.Step(i, "+"),), (leave,))
    assert run(loop, store(t.binary("*", COUNT, 100), "+")) == [3208] * 64


def test_lanes_join_at_a_label_that_is_fallen_into():
    cases = (t.Case((0,), (store(COUNT),)), t.Case((1,), (store(COUNT, "+"),)))
    assert run(t.Switch(t.binary("%", ID, 4), cases)) == [24, 16, 0, 0] * 16


def test_a_missing_lane_reads_as_zero_and_the_last_lane_keeps_its_own():
    down = t.builtin("simd_shuffle_down", ID, t.const(USHORT, 1))
    assert run(store(down), threads=35) == [*range(1, 32), 31, 33, 34, 0]


def test_small_integers_wrap_and_division_rounds_to_zero():
    wrapped = t.binary("+", t.cast(CHAR, ID), 126)
    quotient = t.binary("+", t.binary("/", t.cast(INT, wrapped), 5), 100)
    assert run(store(quotient), threads=4) == [125, 125, 75, 75]


def test_a_barrier_orders_memory_and_waits_for_no_thread_that_returned():
    mirror = t.Load(t.Element(SHARED, t.binary("-", t.const(UINT, 63), ID)))
    leave = t.If(t.binary(">=", ID, 2), (t.Jump("return"),))
    assert run(t.assign(t.Element(SHARED, ID), ID), leave, BARRIER, store(mirror))[:3] == [
        63,
        62,
        0,
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ([t.assign(t.Element(OUT, t.binary("/", ID, 2)), ID)], "race"),
        ([store(ONE), store(t.Load(t.Element(OUT, t.binary("^", ID, 1))))], "race"),
        ([store(t.Load(t.Element(SHARED, ID)))], "never written"),
        ([t.assign(t.Element(OUT, t.binary("+", ID, 1)), ID)], "out of bounds"),
        ([t.If(t.binary("<", ID, 32), (BARRIER,))], "barrier"),
        ([store(t.binary("/", ONE, ID))], "division by zero"),
        ([store(t.cast(FLOAT, t.binary("+", ID, 1 << 24)))], "rounding"),
    ],
)
def test_a_program_without_one_right_result_is_refused(body, reason):
    with pytest.raises(UndefinedError, match=reason):
        run(*body)


def test_a_wrong_element_and_a_stray_store_are_both_noticed():
    binding = Binding(OUT, 0)
    assert binding.difference(OUT.data) is None
    binding.argument()[5] = 7
    assert "out[5] is 7, not 0" in binding.difference(OUT.data)
    binding.guards["after"][0] = 0
    assert binding.difference(OUT.data) == "a store after out"


def test_a_seed_always_gives_the_same_program():
    assert source_of(generate(1)) == source_of(generate(1)) != source_of(generate(2))


def test_the_shrinker_leaves_little_but_what_fails():
    def fails(program):
        return "switch" in source_of(program)

    program = next(filter(fails, map(generate, range(100))))
    reduced = shrink(program, fails)
    assert fails(reduced)
    assert len(source_of(reduced).splitlines()) < 20


def test_a_matrix_is_a_list_of_columns():
    def vector(*numbers):
        return t.Construct(Vector(FLOAT, len(numbers)), tuple(t.const(FLOAT, x) for x in numbers))

    column, row = Vector(FLOAT, 3), Vector(FLOAT, 2)
    matrix = t.MatrixOp(Matrix(column, 2), "columns", (vector(1, 2, 3), vector(4, 5, 6)))
    right = t.MatrixOp(column, "*", (matrix, vector(1, 10)))
    left = t.MatrixOp(row, "*", (vector(1, 10, 100), matrix))
    assert run(store(t.swizzle(right, 2))) == [63] * 64
    assert run(store(t.swizzle(left, 1))) == [654] * 64


def test_tiles_multiply_as_in_numpy_and_need_whole_simd_groups():
    numbers = np.arange(192, dtype=np.float32).reshape(12, 16) % 7
    x = t.Variable("x", Array(FLOAT, 192), "buffer", "device", data=numbers.ravel().view(np.uint8))
    a, b = (t.Variable(name, Tile(FLOAT)) for name in "ab")
    stride, origin = t.const(UINT, 16), (t.const(UINT, 3), t.const(UINT, 2))
    body = (
        *(t.Declare(tile, t.const(tile.type, 0)) for tile in (a, b)),
        t.TileMove("load", a, start_of(x), stride),
        t.TileMove("load", b, start_of(x), stride, origin, transposed=True),
        t.TileProduct(a, a, b, a),
        t.Barrier(("device",)),
        t.TileMove("store", a, start_of(x), stride),
    )
    got = expected(t.Program(Grid((32,), (32,)), (), body))[x].view(np.float32).reshape(12, 16)
    assert (got[:8, :8] == numbers[:8, :8] @ numbers[2:10, 3:11].T + numbers[:8, :8]).all()
    with pytest.raises(UndefinedError, match="lacks lanes"):
        expected(t.Program(Grid((31,), (32,)), (), body))


def test_only_a_cast_that_may_round_does_so_and_to_even():
    assert run(store(t.Cast(BFLOAT, t.const(FLOAT, 259), rounds=True))) == [260] * 64
    with pytest.raises(UndefinedError, match="rounding"):
        run(store(t.Cast(BFLOAT, t.const(FLOAT, 259))))


def test_the_families_keep_their_features_through_repair():
    seeds = range(FIRST_FAMILY_SEED, FIRST_FAMILY_SEED + 40)
    text = "".join(source_of(generate(seed, family_of(seed))) for seed in seeds)
    for sign in ("bfloat", "as_type", "function_constant", "transpose(", "simdgroup_store"):
        assert sign in text
