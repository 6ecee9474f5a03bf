"""Derives the polynomials of <anymetal/special.h>, and writes them to polynomials.h.

Each is the shortest whose weighted error is under TOLERANCE, found by Lawson's reweighted least
squares on Chebyshev points. Coefficients are rounded to float one at a time, lowest first, and the
rest are fitted again to make up for the rounding.

It needs mpmath and NumPy. Run clang-format on the result.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
from numpy.typing import NDArray

Real = Any  # mpmath has no annotations
Function = Callable[[Real], Real]

TOLERANCE = 2.0**-25
POINTS = 160

HEAD = """\
// Written by fit.py: edit that, not this. Each function approximates what its comment says.
#pragma once

namespace anymetal {
namespace detail {

// Lowest power first.
inline float polynomial(float, float last) { return last; }
template <typename... Rest>
inline float polynomial(float t, float first, float second, Rest... rest) {
  return first + t * polynomial(t, second, rest...);
}
"""
TAIL = """
}  // namespace detail
}  // namespace anymetal
"""


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Function  # of t
    low: float
    high: float
    weight: Function | None = None  # of the absolute error; by default the error is relative
    centre: float = 0  # powers of (t - centre) cancel less than those of t


def minimax(basis: NDArray[np.float64], target: NDArray[np.float64]) -> NDArray[Any]:
    weights = np.ones(len(target))
    for _ in range(60):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights *= np.abs(basis @ solution - target) + 1e-30
        weights /= weights.sum()
    return solution


def solve(fit: Fit) -> list[np.float32]:
    nodes = np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)
    t = (fit.low + fit.high) / 2 + (fit.high - fit.low) / 2 * nodes
    exact = np.array([float(fit.function(mp.mpf(v))) for v in t])
    weight = np.array([float(fit.weight(mp.mpf(v))) for v in t]) if fit.weight else 1 / exact
    target = exact * weight
    unit = np.abs(t - fit.centre).max()  # keeps the system well conditioned
    for terms in range(2, 20):
        basis = np.vander((t - fit.centre) / unit, terms, increasing=True) * weight[:, None]
        if np.abs(basis @ minimax(basis, target) - target).max() < TOLERANCE:
            break
    else:
        raise ValueError(f"{fit.name} needs a shorter interval")
    coefficients = []
    for k in range(terms):
        coefficients.append(np.float32(minimax(basis[:, k:], target)[0] / unit**k))
        target -= basis[:, k] * float(coefficients[-1]) * unit**k
    return coefficients


def of_root(function: Function) -> Function:
    return lambda t: function(mp.sqrt(t))


def of_reciprocal(function: Function, shift: int = 0) -> Function:
    return lambda t: function(1 / t - shift)


def absolute(_: Real) -> int:
    return 1


def elementary() -> Iterator[Fit]:
    yield Fit(
        "log1p_rest",
        "(log(1 + t) - t) / t^2",
        lambda t: (mp.log1p(t) - t) / t**2,
        -0.5,
        0.65,
        lambda t: t**2 / mp.log1p(t),
    )
    yield Fit(
        "expm1_rest",
        "(exp(t) - 1 - t) / t^2",
        lambda t: (mp.expm1(t) - t) / t**2,
        -1,
        1,
        lambda t: t**2 / mp.expm1(t),
    )


def error_functions() -> Iterator[Fit]:
    def inverse(w: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    yield Fit(
        "erf_small",
        "erf(x) / x - 1 with t = x^2",
        of_root(lambda x: mp.erf(x) / x - 1),
        0,
        1,
        absolute,
    )
    yield Fit("log_erfc", "log(erfc(t))", lambda t: mp.log(mp.erfc(t)), 1, 4, mp.erfc, centre=1)
    yield Fit(
        "erfc_large",
        "erfc(x) exp(x^2) (x + 2) with t = 1 / (x + 2)",
        of_reciprocal(lambda x: mp.erfc(x) * mp.exp(x * x) * (x + 2), 2),
        1 / 12.5,
        0.4,
        centre=0.25,
    )
    yield Fit("erfinv_middle", "erfinv(x) / x with t = -log(1 - x^2)", inverse, 0, 4, centre=2)
    yield Fit(
        "erfinv_tail",
        "erfinv(x) / x with t^2 = -log(1 - x^2)",
        lambda t: inverse(t * t),
        2,
        4,
        centre=3,
    )


def gamma_functions() -> Iterator[Fit]:
    root = mp.findroot(mp.digamma, 1.5)
    yield Fit("lgamma_near_1", "lgamma(1 + t) / t", lambda t: mp.loggamma(1 + t) / t, -0.5, 0.5)
    yield Fit("lgamma_near_2", "lgamma(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, -0.5, 2)
    yield Fit(
        "lgamma_large",
        "lgamma(x) - (x - 1/2) (log(x) - 1) with t = 1 / x",
        of_reciprocal(lambda x: mp.loggamma(x) - (x - 0.5) * (mp.log(x) - 1)),
        0,
        0.25,
        absolute,
    )
    yield Fit(
        "digamma_near_root",
        "digamma(x) / (x - digamma's positive root) with t = x - 1",
        lambda t: mp.digamma(1 + t) / (1 + t - root),
        0,
        1,
        centre=0.5,
    )
    yield Fit(
        "digamma_large",
        "(log(x) - digamma(x)) x with t = 1 / x",
        of_reciprocal(lambda x: (mp.log(x) - mp.digamma(x)) * x),
        0,
        0.5,
    )


def bessel_functions(n: int) -> Iterator[Fit]:
    def slow_part(x: Real) -> Real:
        return mp.hankel1(n, x) * mp.expj(-x) * mp.sqrt(x)

    def y_rest(x: Real) -> Real:
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    def k_rest(x: Real) -> Real:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    squared = f"{' / x' * n} with t = x^2"
    hankel = f"part of (J{n}(x) + i Y{n}(x)) exp(-i x) sqrt(x) with t = 1 / x"
    y_meaning = "Y1(x) - 2/pi (log(x) J1(x) - 1/x)" if n else "Y0(x) - 2/pi log(x) J0(x)"
    k_meaning = "K1(x) - log(x) I1(x) - 1/x" if n else "K0(x) + log(x) I0(x)"
    yield Fit(
        f"j{n}_small",
        f"J{n}(x){squared}",
        of_root(lambda x: mp.besselj(n, x) / x**n),
        0,
        4,
        lambda t: 4,  # so that J0(0) is exactly 1
    )
    yield Fit(f"y{n}_small", f"({y_meaning}){squared}", of_root(y_rest), 0, 4, absolute)
    for name, part in (("real", mp.re), ("imaginary", mp.im)):
        yield Fit(
            f"hankel{n}_{name}",
            f"The {name} {hankel}",
            of_reciprocal(lambda x, part=part: part(slow_part(x))),  # type: ignore[misc]
            0,
            0.5,
            absolute,
        )
    yield Fit(f"i{n}_small", f"I{n}(x){squared}", of_root(lambda x: mp.besseli(n, x) / x**n), 0, 64)
    yield Fit(
        f"i{n}_large",
        f"I{n}(x) exp(-x) sqrt(x) with t = 1 / x",
        of_reciprocal(lambda x: mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)),
        0,
        0.125,
    )
    yield Fit(f"k{n}_small", f"({k_meaning}){squared}", of_root(k_rest), 0, 1, lambda t: 4)
    yield Fit(
        f"k{n}_large",
        f"K{n}(x) exp(x) sqrt(x) with t = 1 / (x + 1)",
        of_reciprocal(lambda x: mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x), 1),
        0,
        0.5,
    )


def definition(fit: Fit) -> str:
    variable = f"t - {float(fit.centre)}f" if fit.centre else "t"
    coefficients = ", ".join(f"{c!s}f" for c in solve(fit))
    return (
        f"\n// {fit.meaning}, for t from {fit.low:g} to {fit.high:g}.\n"
        f"inline float {fit.name}(float t) {{ return polynomial({variable}, {coefficients}); }}\n"
    )


def main() -> None:
    mp.mp.dps = 30
    root = mp.findroot(mp.digamma, 1.5) - 1
    high = np.float32(root)
    constants = (
        "\n// Digamma's positive root, less 1, is the sum of these.\n"
        f"inline float digamma_root_high() {{ return {high!s}f; }}\n"
        f"inline float digamma_root_low() {{ return {np.float32(root - float(high))!s}f; }}\n"
    )
    fits = [*elementary(), *error_functions(), *gamma_functions()]
    fits += [*bessel_functions(0), *bessel_functions(1)]
    text = HEAD + "".join(map(definition, fits)) + constants + TAIL
    Path(__file__).with_name("polynomials.h").write_text(text)


if __name__ == "__main__":
    main()
