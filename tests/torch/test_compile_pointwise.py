"""Pointwise operations, at the values where C's meaning is not torch's."""

import math

import pytest

torch = pytest.importorskip("torch")
special = torch.special
pytestmark = pytest.mark.parametrize("tensors", ["cpu", "cuda"], indirect=True)
EXACT = {"rtol": 0, "atol": 0}


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def pairs(values, dtype, device):
    return torch.cartesian_prod(*[torch.tensor(values, dtype=dtype, device=device)] * 2).unbind(1)


@pytest.mark.parametrize("dtype", ["int8", "int64", *slow("uint8", "int16", "int32")])
def test_integers_wrap_divide_and_shift_as_in_torch(agree, tensors, dtype):
    def operations(a, b):
        by = torch.where((b == 0) | (b == -1), 3, b)
        quotients = a // by, a % by, a.fmod(by), a.div(by, rounding_mode="trunc")
        wrapped = a + b > a, a * b // 2, (-a).sign(), a.abs() >> 1, ~a // 2
        return *quotients, *wrapped, a << b, a >> b, a.maximum(b), (a + b).float()

    limits = torch.iinfo(getattr(torch, dtype))
    values = [limits.min, limits.max, limits.max - 2, 0, 1, 2, 7, 64, 100]
    values += [-1, -2, -7] if limits.min else []
    agree(operations, *pairs(values, getattr(torch, dtype), tensors), **EXACT)


@pytest.mark.parametrize("dtype", ["float32", *slow("float16", "bfloat16")])
def test_floats_round_and_divide_as_in_torch(agree, tensors, dtype):
    def operations(a, b):
        signed = a.nan_to_num().copysign(b)  # a GPU's conversions drop the sign of a NaN
        extremes = a.maximum(b), a.minimum(b), a.relu(), a.sign(), signed.signbit()
        return a // b, a % b, a.fmod(b), a.round(), a.hypot(b), *a.frexp(), *extremes

    values = [0.0, -0.0, 0.1, 0.5, 1, -1, 1.5, 2.5, -7, 30, math.inf, -math.inf, math.nan]
    agree(operations, *pairs(values, getattr(torch, dtype), tensors))


def test_a_floored_quotient_is_exact_for_every_kind_of_operand(agree, tensors):
    def divide(one, tenth, whole):
        return one // tenth, one // 0.1, 1 // tenth, whole // 0.1, whole // tenth

    operands = (torch.tensor(x, device=tensors) for x in (1.0, 0.1, -3))
    expected = tuple(torch.tensor([9.0, 9, 9, -30, -30], device=tensors))
    agree(divide, *operands, reference=lambda *_: expected, **EXACT)


def test_small_arguments_keep_their_precision(agree, tensors):
    x = torch.logspace(-30, 0.9, 64, device=tensors)
    agree(lambda x: (x.expm1(), x.log1p(), x.erfc(), x.hypot(x)), x, rtol=1e-5, atol=0)


def test_bool_stays_true_or_false(agree, tensors):
    def operations(a, b):
        return (a + b).int(), ~a, a ^ b, a * b, a.maximum(b), torch.where(a, b, 2.5)

    agree(operations, *pairs([False, True], torch.bool, tensors))


def test_conversions_round_and_wrap(agree, tensors):
    def convert(x):
        bits = x.half().view(torch.int16)
        return x.to(torch.int8) + 0.5, x.bool(), x.long(), x.bfloat16(), bits, x.view(torch.int32)

    agree(convert, torch.tensor([0.0, 0.3, -0.9, 1.00391, 100.7, -100.7], device=tensors), **EXACT)


def test_index_values_pass_32_bits(agree, tensors):
    def count(x):
        return (
            x
            + torch.arange(9, device=x.device) * 2**40
            + (torch.arange(9, device=x.device) - 5) // 2
        )

    agree(count, torch.arange(9, device=tensors), **EXACT)


def test_padding_and_joining_read_only_what_exists(agree, tensors):
    def pad(x, n):
        return torch.cat([torch.nn.functional.pad(x, (2, 1), value=-math.inf).exp(), n + 1], 1)

    agree(pad, torch.randn(5, 6, device=tensors), torch.randint(9, (5, 3), device=tensors))


def test_the_incomplete_gamma_functions(agree, tensors):
    a, x = torch.rand(2, 50, device=tensors) + 0.5
    agree(lambda a, x: torch.igamma(a, x) * 2 + torch.igammac(a, x), a, x)


def test_the_tails_of_the_normal_distribution(agree, tensors):
    def tails(x, p):
        return special.erfcx(x), special.log_ndtr(x), special.ndtri(p), special.ndtri(1 - p)

    x = torch.linspace(-9, 12, 64, device=tensors)
    agree(tails, x, torch.logspace(-37, 0, 64, device=tensors), rtol=5e-5, atol=1e-37)


def test_random_numbers_follow_the_seed_and_their_distributions(tensors):
    from scipy import stats

    def draw(x):
        whole = torch.randint(-3, 2**40, x.shape, device=x.device)
        return torch.rand_like(x), torch.randn_like(x), whole, torch.dropout(x, 0.25, True)

    compiled, x = torch.compile(draw, backend="anymetal"), torch.ones(20000, device=tensors)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    assert all(map(torch.equal, first, compiled(x)))
    assert not any(map(torch.equal, first, second))
    uniform, normal, whole, dropped = (y.cpu().numpy() for y in first)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert stats.kstest(normal, "norm").pvalue > 1e-3
    assert stats.kstest(whole / 2**40, "uniform").pvalue > 1e-3
    assert stats.binomtest(int((dropped == 0).sum()), x.numel(), 0.25).pvalue > 1e-3
    assert abs(stats.pearsonr(uniform, normal).statistic) < 0.03
