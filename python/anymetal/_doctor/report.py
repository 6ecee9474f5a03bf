"""What is checked, in which order, and how it is printed. No device is touched in this process."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import shutil
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor

from .. import __version__
from .isolation import FAILED, OK, Outcome, Supervisor
from .kernels import KERNELS
from .privacy import Censor

_SECONDS = 26  # for all checks together
_PACKAGES = ("ziglang", "numpy", "torch", "mlx")
_VARIABLES = ("ANYMETAL_", "MTL_", "MACOSX_DEPLOYMENT_TARGET", "DEVELOPER_DIR")

_Section = list[tuple[str, Outcome]]


def _system() -> str:
    if sys.platform == "darwin":
        name = f"macOS {platform.mac_ver()[0]}"
    else:
        name = f"{platform.system()} {platform.release()}, {' '.join(platform.libc_ver())}"
    return f"{name}, {platform.machine()}"


def _installed(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"no {package}"


def _facts() -> list[tuple[str, str]]:
    settings = [f"{name}={os.environ[name]}" for name in os.environ if name.startswith(_VARIABLES)]
    return [
        ("anymetal", __version__),
        ("python", f"{platform.python_implementation()} {platform.python_version()}"),
        ("system", _system()),
        ("packages", ", ".join(map(_installed, _PACKAGES))),
        ("settings", "\n".join(sorted(settings)) or "none"),
    ]


def _in_turn(supervisor: Supervisor, checks: list[str], device: str = "") -> _Section:
    return [(check, supervisor.run(check, device, is_last=check == checks[-1])) for check in checks]


def _print(censor: Censor, label: str, text: str) -> None:
    lines = censor(text).splitlines() or [""]
    for line in lines:
        print(f"{label}{line}".rstrip().encode("ascii", "backslashreplace").decode(), flush=True)
        label = " " * len(label)


def print_report() -> bool:
    """Whether no check failed."""
    began = time.monotonic()
    censor = Censor()
    for label, text in _facts():
        _print(censor, f"{label:10}", text)

    general = ["compiler", "cache", "default device"]
    if sys.platform == "darwin" or shutil.which("xcrun"):
        general.append("Apple's tools")
    failed = 0
    with ThreadPoolExecutor(64) as threads, Supervisor(began + _SECONDS) as supervisor:
        first = [threads.submit(_in_turn, supervisor, [check]) for check in general]
        listing = supervisor.run("devices")
        devices = listing.text.split(", ") if listing.status == OK else ["cpu"]
        running: dict[str, Future[_Section]] = {
            device: threads.submit(_in_turn, supervisor, ["description", *KERNELS], device)
            for device in devices
        }

        def show(title: str, section: _Section) -> int:
            print(f"\n{title}")
            for check, outcome in section:
                _print(censor, f"  {outcome.status:8}{check:22}", outcome.text)
            return sum(outcome.status == FAILED for _, outcome in section)

        results = [result for future in first for result in future.result()]
        failed += show("Installation", [("devices", listing), *results])
        for device, future in running.items():
            failed += show(f"Device {device}", future.result())

    verdict = f"{failed} of the checks FAILED" if failed else "No check failed"
    print(f"\n{verdict} ({time.monotonic() - began:.1f} s).")
    return not failed
