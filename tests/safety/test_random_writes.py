"""Random kernels, each given an array that ends just before an element that the model changes."""

import random

import numpy as np
import pytest

import anymetal

from ..fuzz.datatypes import Array, size_of
from ..fuzz.generator import generate
from ..fuzz.model import expected
from ..fuzz.printer import source_of
from ..fuzz.runner import run


def changed_elements(variable, answer):
    if not variable.writable or not isinstance(variable.type, Array):
        return []
    differs = np.frombuffer(answer, np.uint8) != np.frombuffer(variable.data, np.uint8)
    return np.flatnonzero(differs.reshape(variable.type.count, -1).any(axis=1)).tolist()


@pytest.mark.filterwarnings("ignore::anymetal.CompileWarning")  # such as that of x == x
@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 200))]
)
def test_no_write_gets_past_the_end(seed):
    program = generate(seed)
    kernel = anymetal.compile_shader(source_of(program), device="cpu").fuzz
    assert run(program, kernel) is None

    def run_with_less(position, size):
        def call(*args, **options):
            whole = args[position].reshape(-1).view(np.uint8)
            beyond = whole[size:].copy()
            cut = args[position][: size // args[position][:1].nbytes]
            with pytest.raises(anymetal.KernelError, match="out of bounds"):
                kernel(*args[:position], cut, *args[position + 1 :], **options)
            assert (whole[size:] == beyond).all()

        run(program, call)

    for position, (variable, answer) in enumerate(expected(program).items()):
        if changed := changed_elements(variable, answer):
            for index in (changed[-1], random.Random(seed).choice(changed)):
                run_with_less(position, index * size_of(variable.type.element))
