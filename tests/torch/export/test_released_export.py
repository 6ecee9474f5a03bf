"""version1.zip is a folder that release 0.1 exported. Never make it again.

Its model is relu(x * scale + shift).sum(-1), and its two weights have eight floats each.
"""

import zipfile
import zlib
from pathlib import Path

import pytest

import anymetal

torch = pytest.importorskip("torch")

RELEASED = Path(__file__).with_name("version1.zip")


def test_an_export_of_the_release_builds_and_runs(empty_project):
    assert zlib.crc32(RELEASED.read_bytes()) == 0xE91BD3F0
    with zipfile.ZipFile(RELEASED) as files:
        files.extractall(empty_project.folder_of("golden"))
    empty_project.names.append("golden")
    # The folder names the places that these had on the machine that wrote it.
    places = (
        f"-Danymetal_DIR={anymetal.get_cmake_dir()}",
        f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}",
    )
    program = empty_project.build(*places).start()
    scale, shift = torch.arange(8.0) / 4 - 1, torch.arange(8.0) % 3
    for rows in (2, 70):
        x = torch.randn(rows, 8)
        torch.testing.assert_close(program.run("golden", x), [(x * scale + shift).relu().sum(-1)])
