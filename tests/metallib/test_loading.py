"""Precompiled kernels give what their source gives, with no compiler."""

import os
import pickle
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import anymetal

HERE = Path(__file__).parent
X = np.arange(1000, dtype=np.float32)
ON_X86 = platform.machine() == "x86_64"


@pytest.fixture(autouse=True)
def _no_compiler(monkeypatch):
    monkeypatch.setenv("ANYMETAL_COMPILER", "/nowhere")


@pytest.fixture
def library(built):
    return anymetal.load_metallib(built, device="cpu")


def affine(library, constants, *bias):
    out = np.zeros_like(X)
    library.get_kernel_function("affine", constants)(out, X, *bias)
    return out


@pytest.mark.skipif(sys.platform != "linux", reason="it holds code for Linux")
def test_a_file_of_format_version_1_runs(golden, device):
    if device == "metal":
        pytest.skip("the file has code for the CPU and for CUDA")
    library = anymetal.load_metallib(golden, device=device)
    assert library.function_names == ["row_sums"]
    for columns in (5, 64, 70):
        x = np.arange(6 * columns, dtype=np.int32).reshape(6, columns)
        weights = np.arange(columns, dtype=np.int32) - 2
        shape = {"columns": columns, "extra": (0, -7)}
        launch = {"groups": (2, 3), "group_size": columns, "threadgroup_memory": 4 * columns}
        out = np.zeros(6, np.int32)
        library.get_kernel_function("row_sums", {1: False, "factor": 3})(out, x, shape, **launch)
        np.testing.assert_array_equal(out, (x.sum(1) - 7 + 2 * columns) * 3)
        weighted = library.get_kernel_function("row_sums", {"weighted": True, 4: -1})
        weighted(out, x, shape, weights, **launch)
        np.testing.assert_array_equal(out, -(x @ weights - 7 + 2 * columns))


@pytest.mark.parametrize("kind", [str, Path, bytes, bytearray, memoryview])
def test_a_library_comes_from_a_path_or_from_bytes(built, kind):
    given = kind(built) if kind in (str, Path) else kind(built.read_bytes())
    library = anymetal.PrecompiledMetalShaderLibrary(given, device="cpu")
    assert isinstance(library, anymetal.MetalShaderLibrary)
    assert library.function_names == ["affine", "census", "advance"]
    np.testing.assert_array_equal(affine(library, {0: False, 3: 2.0}), 2 * X)


def test_function_constants_need_no_compiler(library):
    np.testing.assert_array_equal(affine(library, {"has_bias": False, "scale": 3}), 3 * X)
    np.testing.assert_array_equal(affine(library, {0: True, 3: -1, 7: (4, 2)}, 3 * X), 2 * X + 42)


def test_the_constants_decide_which_arguments_are_needed(library):
    with pytest.raises(TypeError, match=r"'bias'.*missing"):
        affine(library, {"has_bias": True, "scale": 1})


def test_a_constant_that_is_needed_must_be_set(library):
    with pytest.raises(anymetal.CompileError, match=r"'scale' \(index 3\).*no value"):
        affine(library, {"has_bias": False})


def test_each_source_file_has_its_own_constants(library):
    x = X.copy()
    library.get_kernel_function("advance", {3: 5, "has_bias": True})(x)
    np.testing.assert_array_equal(x, X + 5)
    # `scale` has the index that `step` has here.
    library.get_kernel_function("advance", {"scale": 0.5, "step": -5})(x)
    np.testing.assert_array_equal(x, X)
    with pytest.raises(ValueError, match=r"no function constant 'stepp'.*'step'"):
        library.get_kernel_function("advance", {"stepp": 1})


@pytest.mark.parametrize("target", ["", "x86-64"] if ON_X86 else [""])
@pytest.mark.parametrize(
    ("threads", "group"),
    [
        ((1000, 1, 1), (256, 1, 1)),
        ((150, 1, 1), (48, 1, 1)),
        ((40, 37, 1), (16, 16, 1)),
        ((17, 16, 9), (8, 4, 4)),
        ((3, 700, 1), (1, 512, 1)),
        ((11, 7, 5), (5, 3, 2)),
    ],
)
def test_every_shape_of_threadgroup_runs(built, monkeypatch, target, threads, group):
    monkeypatch.setenv("ANYMETAL_CPU_TARGET", target)
    out = np.zeros((*threads[::-1], 2), np.uint32)
    anymetal.load_metallib(built, device="cpu").census(out, threads=threads, group_size=group)
    at = np.indices(threads[::-1])[::-1]
    size = [np.minimum(g, t - a // g * g) for a, t, g in zip(at, threads, group, strict=True)]
    x, y, z = (a % g for a, g in zip(at, group, strict=True))
    np.testing.assert_array_equal(out[..., 0], size[0] * size[1] * size[2])
    np.testing.assert_array_equal(out[..., 1], (z * size[1] + y) * size[0] + x)


def test_reflection_and_checks_are_those_of_the_source(library, built):
    assert [(p.name, p.type, p.index) for p in library.census.parameters] == [("out", "uint2", 0)]
    assert library.census.static_thread_group_memory_length == 16
    library.census.compile()
    with pytest.raises(TypeError, match="float64"):
        library.census(np.zeros(8))
    with pytest.raises(ValueError, match="read-only"):
        library.census(np.frombuffer(bytes(8), np.uint32), threads=1)
    with pytest.raises(AttributeError, match="'census'"):
        _ = library.censsus
    anymetal.load_metallib(built, device="cpu", check=False).census(np.zeros(8), threads=8)


def test_a_pickle_holds_the_library_itself(built, tmp_path):
    path = tmp_path / "gone.metallib"
    path.write_bytes(built.read_bytes())
    library = anymetal.load_metallib(path, device="cpu")
    pickled = pickle.dumps((library, library.get_kernel_function("advance", {"step": 2})))
    path.unlink()
    library, advance = pickle.loads(pickled)
    assert type(library) is anymetal.PrecompiledMetalShaderLibrary
    out = affine(library, {0: False, 3: 2})
    advance(out)
    np.testing.assert_array_equal(out, 2 * X + 2)


def test_many_threads_may_be_the_first_to_use_a_kernel(library):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: affine(library, {0: False, 3: n % 2}), range(16)))
    np.testing.assert_array_equal(results, np.outer(np.arange(16) % 2, X))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere code is loaded from a file")
def test_no_folder_has_to_be_writable(built):
    script = (
        "import anymetal, array, sys; x = array.array('f', [1]);"
        "anymetal.load_metallib(sys.argv[1], device='cpu')"
        ".get_kernel_function('advance', {3: 2})(x); assert x[0] == 3"
    )
    nowhere = dict.fromkeys(["HOME", "TMPDIR", "PATH", "ANYMETAL_CACHE_DIR"], "/dev/null/nowhere")
    subprocess.run([sys.executable, "-c", script, built], env={**os.environ, **nowhere}, check=True)


def test_a_library_for_another_processor_names_both(command, tmp_path):
    theirs, ours = ("aarch64", "x86-64") if ON_X86 else ("x86-64", "aarch64")
    command("compile", HERE / "other.metal", "--target", theirs, cwd=tmp_path)
    library = anymetal.load_metallib(tmp_path / "other.metallib", device="cpu")
    with pytest.raises(RuntimeError, match=f"has code for '{theirs}'.*needs one of '{ours}'"):
        library.get_kernel_function("advance", {3: 1})(X.copy())


def test_what_is_no_path_and_no_bytes_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        anymetal.load_metallib(tmp_path / "absent.metallib")
    with pytest.raises(IsADirectoryError):
        anymetal.load_metallib(tmp_path)
    with pytest.raises(TypeError, match="int"):
        anymetal.load_metallib(3)


def test_the_built_in_library_is_loaded_once_and_pickles_by_name(monkeypatch):
    monkeypatch.delenv("ANYMETAL_DEVICE")  # on a Mac it is for the GPU
    monkeypatch.setattr(anymetal._precompiled, "_builtin", {})
    library = anymetal.builtin_library()
    assert library is anymetal.builtin_library()
    assert isinstance(library, anymetal.PrecompiledMetalShaderLibrary)
    pickled = pickle.dumps(library)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).function_names == library.function_names


def test_ops_is_imported_when_it_is_first_used():
    script = (
        "import anymetal, sys; assert 'anymetal.ops' not in sys.modules;"
        "assert 'ops' in dir(anymetal) and anymetal.ops is sys.modules['anymetal.ops']"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
