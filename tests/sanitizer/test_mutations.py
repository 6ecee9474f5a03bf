"""A sample of what `make mutations` does."""

import pytest

from . import mutations
from .working import CASES

QUICK = ("softmax", "shuffled_norm")
# The kind that must be among the findings for a harmful change.
EXPECTED = {
    "A barrier is removed": "race",
    "An initialiser is dropped": "uninitialized",
    "A shuffle is widened": "inactive-lane",
}


@pytest.mark.parametrize(
    "kernel", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in CASES]
)
def test_a_working_kernel_is_clean_and_its_harmful_changes_are_not(kernel):
    assert mutations.judge(kernel) == (False, [])
    for mutant in mutations.mutants(kernel):
        if mutant.change in EXPECTED:
            harmful, kinds = mutations.judge(kernel, mutant.edit)
            assert EXPECTED[mutant.change] in " ".join(kinds) or not harmful, mutant.line
