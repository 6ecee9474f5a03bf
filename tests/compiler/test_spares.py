"""Tools that were started ahead of time give what new ones would."""

import re
import time
from pathlib import Path

import pytest

from anymetal.compiler import spares, toolchain
from anymetal.compiler.errors import ShaderError, ToolchainError
from anymetal.compiler.frontend import clang, compile_source

OPTIONS = {"defines": {}, "include_dirs": [], "fast_math": False, "language_version": 320}
PRINT = toolchain.llvm(["-triple", toolchain.IR_TRIPLE, "-emit-llvm"])


@pytest.fixture
def started(monkeypatch):
    """The processes that are started while spares are kept."""
    found, start = [], spares.start

    def noting(*arguments):
        found.append(start(*arguments))
        return found[-1]

    monkeypatch.setattr(spares, "start", noting)
    monkeypatch.setattr(spares, "current", spares.Spares())
    yield found
    spares.current.clear()
    for process in found:
        process.wait()


def pause():
    while spares.current.are_missing():
        spares.current.replace_one()


def printed(text, command=PRINT):
    with toolchain.Tool(command, recurs=True) as tool:
        result = tool.output(text.encode()).decode()
    pause()
    return result


def test_each_run_takes_the_spare_and_gets_all_of_its_own_output(started):
    for run, count in enumerate((1, 3000, 2)):
        text = "".join(f"@g{run}.{n} = global i32 {n}\n" for n in range(count))
        assert text in printed(text)
        assert len(started) == run + 2


def test_a_spare_reports_failure(started):
    printed("")
    with pytest.raises(ToolchainError, match=r"(?s)status 1.*expected top-level entity"):
        printed("nonsense")


def test_a_spare_that_was_killed_is_passed_over(started):
    printed("")
    started[-1].kill()
    started[-1].wait()
    assert "@g = " in printed("@g = global i32 0")


def test_only_a_few_spares_are_kept(started):
    for number in range(spares.MOST + 3):
        printed("", [*PRINT, f"-DN={number}"])
    assert sum(not process.stdin.closed for process in started) == spares.MOST


def test_shaders_in_a_row_each_get_their_own_library_and_messages(started):
    def translate(body):
        source = f"using namespace metal;\nkernel void k(device float4* x) {{\n{body}\n}}"
        try:
            return compile_source(source.encode(), "<source>", OPTIONS)
        finally:
            pause()

    assert "air.exp" not in translate("x[0].x = 1;").ir
    assert "air.exp" in translate("x[0].zy = exp(x[1].rg);").ir
    assert "<source>:3:8: warning: " in translate("x[0].x == 1;").warnings
    with pytest.raises(ShaderError, match="<source>:3:8: error: use of undeclared identifier 'y'"):
        translate("x[0] = y;")


def test_a_header_is_found_in_a_folder_that_is_newer_than_the_spare(started, tmp_path):
    options = OPTIONS | {"include_dirs": [str(tmp_path / "new")]}
    source = b"#include <k.h>\n"
    with pytest.raises(ShaderError, match="not found"):
        compile_source(source, "<source>", options)
    pause()
    time.sleep(0.1)  # for the spare to look at its folders
    (tmp_path / "new").mkdir()
    (tmp_path / "new/k.h").write_text("kernel void k() {}")
    assert len(compile_source(source, "<source>", options).reflection["kernels"]) == 1


def test_a_header_is_found_in_a_folder_that_was_gone_when_the_spare_started(started, tmp_path):
    folder, source = tmp_path / "made", b"#include <k.h>\n"
    options = OPTIONS | {"include_dirs": [str(folder)]}
    folder.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spares.current, "replace_one", lambda: None)
        with pytest.raises(ShaderError, match="not found"):
            compile_source(source, "<source>", options)
    folder.rmdir()
    pause()
    time.sleep(0.1)  # for the spare to look at its folders
    folder.mkdir()
    (folder / "k.h").write_text("kernel void k() {}")
    assert len(compile_source(source, "<source>", options).reflection["kernels"]) == 1


def test_what_clang_reads_before_the_shader_does_not_depend_on_its_names():
    headers = [Path(clang.stdlib_dir(), "basics.h")]
    for header in headers:
        text = re.sub(r"//.*", "", header.read_text())
        assert not re.search(r"__uses_|__METAL_USES_|__METAL_SWIZZLES_", text), header
        headers += [header.parent / name for name in re.findall(r'#include "(.*)"', text)]
    assert len(headers) > 8


def test_clang_reads_those_headers_before_it_waits():
    main = Path(clang.stdlib_dir(), "main.h").read_text()
    assert re.findall(r'#include "(.*)"', main) == ["basics.h", "/dev/stdin"]
