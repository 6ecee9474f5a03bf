"""Finds the cases in the Objective-C files here, and runs one."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SOURCES = sorted(HERE.glob("*.m"))
KERNELS = HERE / "kernels.metal"


def cases_in(*files):
    text = "".join((HERE / name).read_text() for name in files)
    return re.findall(r"^CASE\((\w+)\)", text, re.MULTILINE)


SELF_CHECKING = cases_in("queues.m", "repeats.m", "resources.m", "libraries.m")
HAZARDS = cases_in("hazards.m")
BROKEN = dict(
    re.findall(r'^BROKEN\((\w+), "(.*?)"\)', (HERE / "rules.m").read_text(), re.MULTILINE)
)


def build(path, *options, sources=SOURCES):
    """As a user of the SDK would."""
    command = [sys.executable, "-m", "anymetal", "sdk", "--", "clang", "-fobjc-arc", "-Wall"]
    command += ["-Werror", *options, *sources, "-framework", "Metal", "-framework", "Foundation"]
    subprocess.run([*command, "-o", path], check=True)
    return path


class Program(NamedTuple):
    path: Path
    folder: Path

    def __call__(self, case, status=0, **variables):
        environment = {**os.environ, "KERNELS": KERNELS, **variables}
        done = subprocess.run(
            [self.path, case],
            cwd=self.folder,
            env={name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert status in (done.returncode, None), f"{done.returncode}\n{done.stdout}{done.stderr}"
        return done
