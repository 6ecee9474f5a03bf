"""Builds the clients in build/clients, where they are kept for the next run."""

import contextlib
import fcntl
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.corpus import packages

HERE = Path(__file__).parent
FOLDER = HERE.parents[2] / "build/clients"
SDK = [sys.executable, "-m", "anymetal", "sdk", "--"]


def run(*command, status=0, cwd=None, **variables):
    """With no variable of the SDK's, unless the command starts with SDK."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # for cmake and ninja
    environment = {**os.environ, "PATH": path, **{k: str(v) for k, v in variables.items()}}
    done = subprocess.run(
        [*map(str, command)], env=environment, cwd=cwd, capture_output=True, check=False,
        text=True, errors="replace",
    )  # fmt: skip
    said = f"{done.stdout[-3000:]}\n{done.stderr[-5000:]}"
    assert status in (done.returncode, None), f"{command} ended with {done.returncode}:\n{said}"
    return done


@contextlib.contextmanager
def working_on(name):
    """Its folder, while other processes wait."""
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    with open(FOLDER / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield FOLDER / name


def _cmake(name, source, targets, *settings):
    with working_on(name) as folder:
        if not (folder / "build.ninja").exists():
            defines = (f"-D{each}" for each in ("GGML_METAL=ON", *settings))
            run(*SDK, "cmake", "-G", "Ninja", "-S", source, "-B", folder, *defines)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count()
        run(*SDK, "cmake", "--build", folder, "-j", jobs, "--target", *targets)
    return folder / "bin"


_UNOPTIMISED = ["CMAKE_C_FLAGS_RELEASE=-DNDEBUG", "CMAKE_CXX_FLAGS_RELEASE=-DNDEBUG"]
_ONLY_EXAMPLES = [
    f"LLAMA_{option}=OFF" for option in ("BUILD_TESTS", "BUILD_TOOLS", "BUILD_APP", "OPENSSL")
]


@functools.cache
def llama(release=False):
    """The folder with llama-simple and its libraries, whose shaders are embedded as source."""
    quick = [] if release else [f"CMAKE_PROJECT_llama.cpp_INCLUDE={HERE / 'quick_build.cmake'}"]
    name = "llama-release" if release else "llama"
    return _cmake(name, packages.llama_cpp(), ["llama-simple"], *quick, *_ONLY_EXAMPLES)


def quantiser():
    return _against_llama("clang", HERE / "quantise.c", "quantise", "-lllama", release=True)


@functools.cache
def _with_files(*targets):
    settings = ["GGML_METAL_EMBED_LIBRARY=OFF", *_UNOPTIMISED, *_ONLY_EXAMPLES]
    return _cmake("llama-xcrun", packages.llama_cpp(), targets, *settings)


def metal_back_end(folder):
    """Puts a back end there that loads the default.metallib beside it. LD_LIBRARY_PATH picks it."""
    for library in _with_files("ggml-metal").glob("libggml-metal.so*"):
        shutil.copy(library, folder)


def default_metallib():
    """As llama.cpp's own build makes it, with xcrun."""
    return _with_files("ggml-metal-lib") / "default.metallib"


def _against_llama(compiler, source, name, *options, release=False):
    libraries, tree = llama(release), packages.llama_cpp()
    with working_on("programs") as folder:
        program = folder / name
        changed = max(path.stat().st_mtime for path in [source, *source.parent.glob("*.h")])
        if not program.exists() or program.stat().st_mtime < changed:
            paths = [f"-I{tree}/include", f"-I{tree}/ggml/include", f"-L{libraries}"]
            linked = ["-lggml", "-lggml-base", "-rpath", libraries]
            run(*SDK, compiler, source, *paths, *options, *linked, "-o", program)
    return program


def backend_ops():
    """Its own target would also build llama.cpp's largest library, which it does not use."""
    source = packages.llama_cpp() / "tests/test-backend-ops.cpp"
    return _against_llama("clang++", source, "test-backend-ops", "-std=c++17", "-O1")


def logits(release=False):
    name = "logits-release" if release else "logits"
    return _against_llama("clang", HERE / "logits.c", name, "-lllama", release=release)


def speed():
    return _against_llama("clang", HERE / "speed.c", "speed", "-O2", "-lllama", release=True)


@functools.cache
def whisper():
    """It has its own, older ggml."""
    return _cmake("whisper", packages.whisper_cpp(), ["whisper-cli"], *_UNOPTIMISED)
