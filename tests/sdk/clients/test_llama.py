"""llama.cpp, built by its own CMake, agrees with its own CPU back end."""

import os
import re
import shutil

import numpy as np
import pytest
import scipy.special
from tests.corpus import packages

from . import backend_ops, builds, models
from .builds import SDK, run

# The start of Pride and Prejudice.
TEXT = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, "
    "must be in want of a wife. However little known the feelings or views of such a man may be on "
    "his first entering a neighbourhood, this truth is so well fixed in the minds of the "
    "surrounding families, that he is considered as the rightful property of some one or other of "
    'their daughters. "My dear Mr. Bennet," said his lady to him one day, "have you heard that '
    'Netherfield Park is let at last?" Mr. Bennet replied that he had not.'
)
ALL_LAYERS = 99


@pytest.fixture
def logits_of(tmp_path):
    def compute(model, layers, text=TEXT, status=0, **variables):
        output = tmp_path / "logits"
        done = run(builds.logits(), model, layers, output, 16, text, status=status, **variables)
        assert bool(re.search(r"MTL0\S* model buffer size", done.stderr)) == bool(layers)
        words = np.fromfile(output, np.int32)
        tokens, values = words[1 : 1 + words[0]], words[1 + words[0] :].view(np.float32)
        return tokens, values.reshape(len(tokens), -1), done.stderr

    return compute


def perplexity(tokens, logits, _):
    chances = scipy.special.log_softmax(logits[:-1].astype(np.float64), axis=1)
    return np.exp(-chances[np.arange(len(chances)), tokens[1:]].mean())


@pytest.mark.parametrize("count", [24, pytest.param(500, marks=pytest.mark.slow)])
def test_a_sample_of_its_operator_tests_passes(device, count):
    program = builds.backend_ops()
    every = backend_ops.supported_cases(program, device)
    assert len(every) > 13000
    cases = [c for c in backend_ops.sample(every, count, 0) if not backend_ops.is_ggmls_fault(c)]
    # The first leaves a function constant unset, and the second selects halves with fast maths.
    cases += [next(c for c in every if c.startswith(s)) for s in ("ACC(", "GET_ROWS(type=q2_K")]
    results = list(backend_ops.run_cases(program, device, [c for c in every if c in cases]))
    assert [result for result in results if result[1] == "failed"] == []
    assert sum(result[1] == "passed" for result in results) > 0.8 * count


def test_a_random_model_gives_the_logits_of_the_cpu_back_end(device, logits_of, tmp_path):
    model = models.random_llama(tmp_path / "random.gguf")
    _, expected, _ = logits_of(model, 0, TEXT[:80])
    _, actual, _ = logits_of(model, ALL_LAYERS, TEXT[:80], ANYMETAL_DEVICE=device)
    # The CPU back end rounds the activations to 8 bits, and Metal's does not.
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 0.03


@pytest.mark.parametrize("library", ["embedded", pytest.param("xcrun", marks=pytest.mark.slow)])
def test_smollm_has_the_perplexity_of_the_cpu_back_end(library, logits_of, tmp_path):
    variables, sign = {}, "using embedded metal library"
    if library == "xcrun":
        builds.metal_back_end(tmp_path)
        shutil.copy(builds.default_metallib(), tmp_path)
        variables, sign = {"LD_LIBRARY_PATH": tmp_path}, "default.metallib'"
    expected = perplexity(*logits_of(models.smollm(), 0))
    result = logits_of(models.smollm(), ALL_LAYERS, **variables)
    print(f"perplexity: {perplexity(*result):.4f}, and on the CPU back end {expected:.4f}")
    assert sign in result[2]
    assert expected < 50
    assert perplexity(*result) == pytest.approx(expected, rel=0.01)


def test_llama_simple_writes_with_no_variable_set():
    program, prompt = builds.llama() / "llama-simple", "The capital of France is"
    cache = [f"ANYMETAL_CACHE_DIR={os.environ['ANYMETAL_CACHE_DIR']}"]
    done = run("env", "-i", *cache, program, "-m", models.smollm(), "-n", 4, prompt)
    assert re.search(r"MTL0\S* model buffer size", done.stderr)
    assert f"{prompt} Paris" in done.stdout


def test_the_sanitizer_names_a_barrier_that_was_removed(logits_of, tmp_path):
    ggml, model = packages.ggml(), models.random_llama(tmp_path / "random.gguf")
    builds.metal_back_end(tmp_path)
    kernels = shutil.copytree(ggml / "ggml-metal/kernels", tmp_path / "kernels")
    lines = (kernels / "norm.metal").read_text().splitlines(keepends=True)
    start = next(n for n, line in enumerate(lines) if "void kernel_rms_norm_fuse_impl" in line)
    removed = [n for n in range(start, len(lines)) if "threadgroup_barrier" in lines[n]][1]
    lines[removed] = "\n"
    (kernels / "norm.metal").write_text("".join(lines))
    used = ["norm", "mul_mv", "rope", "binbcast", "unary", "quantize", "fa_aux", "fa_vec_f16"]
    options = [f"-I{ggml}", f"-I{ggml}/ggml-metal", "-o", tmp_path / "default.metallib"]
    run(*SDK, "xcrun", "metal", *options, *(kernels / f"{name}.metal" for name in used))

    variables = {"LD_LIBRARY_PATH": tmp_path, "ANYMETAL_SANITIZE": 1}
    output = tmp_path / "logits"
    done = run(builds.logits(), model, ALL_LAYERS, output, 2, "abc", status=None, **variables)
    assert done.returncode not in (0, 2)
    assert output.stat().st_size == 4 * (1 + 3 + 3 * 256)  # the program went on to its end
    # The write before the barrier, and the read after it.
    write = max(n for n in range(removed) if "shmem_f32[sgitg] =" in lines[n])
    read = min(n for n in range(removed, len(lines)) if "= shmem_f32[tiisg]" in lines[n])
    assert "\nrace: " in done.stderr
    assert "dispatch-race" not in done.stderr  # its concurrent encoders have their barriers
    for line in (write, read):
        assert f"norm.metal:{line + 1}" in done.stderr
