"""A sample of what `make mutations` does."""

import pytest

from . import mutations
from .working import CASES

QUICK = ("softmax", "shuffled_norm")
# A harmful change must get a finding of one of these kinds.
EXPECTED = {
    "A barrier is removed": {"race", "uninitialized"},
    "An initialiser is dropped": {"uninitialized-variable", "uninitialized"},
    "A fence is dropped": {"race", "incoherent"},
    "A shuffle is widened": {"inactive-lane"},
}
# With the change on this line the kernel is wrong, and still valid Metal.
VALID = {"tree_scan": "9:", "histogram": "8:", "shuffled_scan": "7:"}


@pytest.mark.parametrize(
    "kernel", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in CASES]
)
def test_a_working_kernel_is_clean_and_its_harmful_changes_are_not(kernel):
    assert mutations.judge(kernel) == (False, [])
    for mutant in mutations.mutants(kernel):
        if mutant.change in EXPECTED and mutant.line.split()[0] != VALID.get(kernel):
            harmful, kinds = mutations.judge(kernel, mutant.edit)
            assert EXPECTED[mutant.change] & set(kinds) or not harmful, mutant.line
