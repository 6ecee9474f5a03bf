"""A test that takes `driver` runs on the recording driver, and one that takes `gpu` on a real one.

A process has one driver for life, so each of the former gets a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import anymetal

from ..sdk.metal import cases as metal
from .recording_driver import build

ROOT = Path(__file__).parents[2]

CHILD = """
import importlib, sys
from tests.cuda.recording_driver import Driver
library, module, name, arguments = sys.argv[1:]
driver = Driver(library)
try:
    getattr(importlib.import_module(f"tests.cuda.{module}"), name)(driver=driver, **eval(arguments))
finally:
    print(*driver.violations, end="", file=sys.stderr)
"""


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("NVIDIA's driver is for Linux")
    return build(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def cases(driver, tmp_path_factory):
    """Those of tests/sdk/metal, as a library."""
    return metal.build(tmp_path_factory.mktemp("metal") / "cases.so", "-shared", "-fPIC")


def run_on(library, module, function, arguments):
    return subprocess.run(
        [sys.executable, "-c", CHILD, library, module, function, repr(arguments)],
        env={**os.environ, "ANYMETAL_DEVICE": ""},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "driver" not in pyfuncitem.funcargs:
        return None
    code = pyfuncitem.obj.__code__
    given = {name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]}
    library = given.pop("driver")
    plain = {name: str(v) if isinstance(v, Path) else v for name, v in given.items()}
    result = run_on(library, pyfuncitem.path.stem, code.co_name, plain)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return True


@pytest.fixture
def gpu(monkeypatch):
    """Libraries follow their arrays, as they do for a user who sets nothing."""
    if "cuda" not in anymetal.devices():
        pytest.skip("needs an NVIDIA GPU")
    monkeypatch.delenv("ANYMETAL_DEVICE")
    monkeypatch.setattr(anymetal._precompiled, "_builtin", {})
