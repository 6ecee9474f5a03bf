"""The quick set of random kernels. `python -m tests.fuzz` runs as many as you like."""

from contextlib import ExitStack
from functools import cache

import pytest

from .calls import FIRST_SEED
from .families import FIRST_FAMILY_SEED
from .sandbox import Sandbox

CALLS = [FIRST_SEED + n for n in (0, 2, 3, 5, 18)]
FAMILIES = range(FIRST_FAMILY_SEED, FIRST_FAMILY_SEED + 40)


@pytest.fixture(scope="module")
def sandbox_for():
    with ExitStack() as stack:
        yield cache(lambda device, **options: stack.enter_context(Sandbox(device, **options)))


@pytest.mark.parametrize("seed", [*range(120), 924, 1050, 4851, *CALLS, *FAMILIES])
def test_a_random_kernel_agrees_with_the_model(device, sandbox_for, seed):
    outcome = sandbox_for(device).attempt(seed)
    hint = f"python -m tests.fuzz --device {device} --seeds {seed} --shrink"
    assert outcome.kind == "right", f"{outcome.detail}\nTo reduce it: {hint}"


@pytest.mark.parametrize(
    "seed",
    [
        *range(4),
        FAMILIES[3],
        FAMILIES[6],
        *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 100)),
    ],
)
def test_a_random_kernel_that_strays_gets_the_models_verdict(device, sandbox_for, seed):
    if device == "metal":
        pytest.skip("an Apple GPU checks no bounds")
    outcome = sandbox_for(device, strays=True).attempt(seed)
    hint = f"python -m tests.fuzz --strays --device {device} --seeds {seed} --shrink"
    assert outcome.kind == "right", f"{outcome.detail}\nTo reduce it: {hint}"
