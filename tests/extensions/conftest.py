import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import pytest

import anymetal

EXAMPLES = Path(__file__).parents[2] / "examples"
BASELINE = "x86-64" if platform.machine() == "x86_64" else "aarch64"


class Workshop:
    """Builds projects against the installed package, as a user would."""

    examples = EXAMPLES

    def __init__(self, folder):
        self.folder = folder
        self.source, self.binary = folder / "my source", folder / "my build"
        self.env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        self.env.pop("MAKEFLAGS", None)  # those of the make that runs the tests

    def write(self, files):
        """One target is enough for most tests, and @BASELINE@ stands for it."""
        for name, text in files.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_text(text.replace("@BASELINE@", BASELINE))

    def run(self, *command, succeeds=True, env=None):
        """What it printed."""
        result = subprocess.run(
            [*map(str, command)],
            cwd=self.folder,
            env=self.env if env is None else env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert (result.returncode == 0) == succeeds, result.stdout
        return result.stdout

    def run_alone(self, *command):
        """With no compiler, no Python and nowhere to write."""
        names = ["PATH", "HOME", "TMPDIR", "ANYMETAL_COMPILER", "ANYMETAL_CACHE_DIR"]
        return self.run(*command, env=dict.fromkeys(names, "/dev/null/nowhere"))

    def configure(self, *options, succeeds=True):
        package = f"-Danymetal_DIR={anymetal.get_cmake_dir()}"
        places = ["-S", self.source, "-B", self.binary]
        return self.run("cmake", *places, package, *options, succeeds=succeeds)

    def build(self, succeeds=True):
        printed = self.run("cmake", "--build", self.binary, succeeds=succeeds)
        if sys.platform == "darwin":  # its make tells files' times apart only by the second
            time.sleep(1)
        return printed


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)
