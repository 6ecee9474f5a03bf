"""What `make` does before it has a Python of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# This Python, under another version number.
DISGUISED = """#!{python}
import sys
sys.version_info = {version}
if sys.argv[1] != "-c":
    import os
    os.makedirs(sys.argv[-1] + "/bin")
    sys.exit("no room for the rest")
exec(sys.argv[2])
"""


@pytest.fixture
def make(tmp_path):
    """Runs it with a python3 of that version, and returns what it printed as it failed."""
    for name in ("Makefile", "pyproject.toml", "CMakeLists.txt"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("cmake", "csrc", "metal", "python", "Jo's tools"):
        (tmp_path / name).mkdir()

    def run(target, version):
        python = tmp_path / "Jo's tools/python3"
        python.write_text(DISGUISED.format(python=sys.executable, version=version))
        python.chmod(0o755)
        env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            ["make", target], cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode != 0
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("target", ["demo", "test", "lint"])
def test_a_python_that_is_too_old_gets_one_line_and_no_venv(make, tmp_path, target):
    (line,) = make(target, (3, 9, 6)).splitlines()
    assert "needs Python 3.10 or later, and python3 is 3.9" in line
    assert not (tmp_path / "build").exists()


def test_a_venv_that_could_not_be_finished_is_removed(make, tmp_path):
    assert "no room for the rest" in make("demo", (3, 10, 0))
    assert not (tmp_path / "build/venv").exists()


def test_a_venv_whose_python_has_gone_is_made_again(make, tmp_path):
    (tmp_path / "build/venv/bin").mkdir(parents=True)
    (tmp_path / "build/venv/bin/python").symlink_to("/nowhere")
    (tmp_path / "build/venv/.created").touch()
    assert "no room for the rest" in make("demo", (3, 14, 1))
