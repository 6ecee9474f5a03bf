"""What `anymetal compile` may replace."""

import os

import pytest

from anymetal._cli import main

FILES = {
    "k.metal": '#include "k.h"\nkernel void k(device int* x) { *x =\n#include "table"\n; }\n',
    "k.h": '#if 0\n#include "unused.h"\n#endif\n',
    "table": "42\n",
    "unused.h": "int f();\n",
    "other.metal": "// nothing yet\n",
    "shader.txt": "kernel void other() {}\n",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "/nowhere")  # packing source is quick
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    os.symlink("table", "link")
    os.symlink("other.metal", "link.metallib")
    os.symlink(".", "here")
    os.link("table", "hard")
    return tmp_path


def build(*arguments, target="metal"):
    return main(["compile", "k.metal", f"--target={target}", *arguments])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("option", ["-o", "--header", "--depfile"])
@pytest.mark.parametrize(
    "name", [*FILES, "link", "link.metallib", "hard", "here/table", "new/../table"]
)
def test_no_output_replaces_an_input_or_a_shader(folder, capsys, option, name):
    before = contents(folder)
    assert build(option, name) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert contents(folder) == before


def test_what_the_front_end_has_read_is_an_input_too(folder):
    assert build("-o", "hard", target="aarch64") == 1
    assert (folder / "hard").read_text() == FILES["table"]


def test_a_header_of_ours_is_kept_if_it_is_an_input(folder):
    assert build("--header=made.h") == 0
    (folder / "k.h").write_text('#if 0\n#include "made.h"\n#endif\n')
    before = contents(folder)
    assert build("--header=made.h") == 1
    assert contents(folder) == before


@pytest.mark.parametrize(
    "arguments", ["-o a --header a", "-o a --depfile here/a", "--depfile k.metallib"]
)
def test_two_outputs_are_never_one_file(folder, capsys, arguments):
    before = contents(folder)
    assert build(*arguments.split()) == 1
    assert "the same file" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize("older", ["ours", "empty", "released", "damaged"])
def test_an_earlier_output_is_replaced(folder, golden, older):
    arguments = ["-o", "out", "--header", "out.h", "--depfile", "out.d"]
    assert build(*arguments) == 0
    wanted = contents(folder)
    if older == "ours":
        assert build(*arguments, "-DOTHER") == 0
    elif older == "empty":
        for name in arguments[1::2]:
            (folder / name).write_bytes(b"")
    else:
        (folder / "out").write_bytes(golden.read_bytes() if older == "released" else b"?")
    assert build(*arguments) == 0
    assert contents(folder) == wanted
    assert build("-o", os.devnull, "--depfile", os.devnull) == 0
