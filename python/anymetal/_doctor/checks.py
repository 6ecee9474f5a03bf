"""The checks, as the process that runs one sees them. Each returns its remark, or raises."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from array import array
from collections.abc import Callable

from .. import CompileError, _core, compile_shader, devices, load_metallib
from ..compiler import toolchain
from ..compiler.precompile import apple
from ..compiler.precompile.job import Job
from .isolation import ANSWER, FAILED, OK, SKIPPED
from .kernels import KERNELS, NotApplicableError, WrongResultError, compare

_STORE = "kernel void store(device int* x) { *x = 7; }"
_MOST_LINES = 12


def _stores(kernel: Callable[[array[int]], None]) -> None:
    x = array("i", [0])
    kernel(x)
    compare(x, [7])


def _compiler() -> str:
    is_named = os.environ.get("ANYMETAL_ZIG") or os.environ.get("ANYMETAL_COMPILER")
    if not is_named and "cpu" not in devices():
        raise NotApplicableError("not installed. Only the device cpu needs it: add the extra 'cpu'")
    # The cache cannot have this shader, and is not to keep it.
    os.environ["ANYMETAL_CACHE_BYTES"] = "0"
    _stores(compile_shader(_STORE, device="cpu", defines={"NEW": os.urandom(8).hex()}).store)
    if os.environ.get("ANYMETAL_COMPILER"):
        return "the one that ANYMETAL_COMPILER names"
    return toolchain.output(["clang", "--version"]).decode().partition("\n")[0].partition(" (")[0]


def _cache() -> str:
    folder, entries, size, limit = _core.cache_summary()
    if limit == 0:
        raise NotApplicableError("turned off by ANYMETAL_CACHE_BYTES")
    if reason := _core.probe_cache():
        raise RuntimeError(f"{folder}: {reason}" if folder else reason)
    return f"{folder}: {entries} entries, {size / 2**20:.1f} MiB of {limit / 2**20:.0f} MiB"


def _default_device() -> str:
    _stores(compile_shader(_STORE).store)
    return os.environ.get("ANYMETAL_DEVICE") or devices()[0]


def _has_developer_tools() -> bool:
    """Without them, xcrun opens a window that offers to install them."""
    if not shutil.which("xcode-select"):
        return True
    return not subprocess.run(["xcode-select", "-p"], capture_output=True, check=False).returncode


def _apples_tools() -> str:
    version = apple.tools_version() if _has_developer_tools() else None
    if version is None:
        raise NotApplicableError("no `xcrun metal`, so a metallib built here holds its source")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "store.metal")
        with open(path, "w") as file:
            file.write(_STORE)
        job = Job([path], {}, [], fast_math=False, language_version=None, workers=1)
        library = apple.build(job, None).data
    if "metal" in devices():
        _stores(load_metallib(library, device="metal").store)
    return version


_GENERAL = {
    "devices": lambda: ", ".join(devices()),
    "compiler": _compiler,
    "cache": _cache,
    "default device": _default_device,
    "Apple's tools": _apples_tools,
}


def _on_device(check: str, device: str) -> str:
    os.environ["ANYMETAL_DEVICE"] = device
    for name in ("ANYMETAL_SANITIZE", "ANYMETAL_COVERAGE"):  # which move every kernel to the CPU
        os.environ.pop(name, None)
    description = dict(_core.describe_device(device))
    if check == "description":
        return "\n".join(f"{label}: {text}" for label, text in description.items())
    if check in description.get("lacks", "").split(", "):
        raise NotApplicableError("this GPU lacks the feature")
    KERNELS[check]()
    return ""


def main(check: str, device: str) -> None:
    try:
        outcome = OK, _on_device(check, device) if device else _GENERAL[check]()
    except NotApplicableError as reason:
        outcome = SKIPPED, str(reason)
    except Exception as error:
        is_ours = isinstance(error, WrongResultError | CompileError) or type(error) is RuntimeError
        text = str(error) if is_ours else f"{type(error).__name__}: {error}"
        outcome = FAILED, "\n".join(text.strip().splitlines()[:_MOST_LINES])
    sys.stdout.write(f"{ANSWER}{json.dumps(outcome)}\n")
    sys.stdout.flush()
