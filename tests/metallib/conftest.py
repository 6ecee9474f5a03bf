import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def command():
    """Runs `anymetal arguments...`, which must end with `status` and without a traceback."""

    def run(*arguments, status=0, cwd=None, **variables):
        result = subprocess.run(
            [sys.executable, "-m", "anymetal", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def built(command, tmp_path_factory):
    """kernels.metal and other.metal, for every level of this machine's architecture."""
    path = tmp_path_factory.mktemp("metallib") / "built.metallib"
    command("compile", HERE / "kernels.metal", HERE / "other.metal", "-o", path, "--target", "cpu")
    return path


@pytest.fixture(scope="session")
def golden():
    """golden.metal as release 0.1 compiled it, for the CPU and CUDA. Never make it again."""
    return HERE / "version1.metallib"
