"""Sources in any common form compile, and every file that decides the result is recorded."""

import hashlib

import pytest

from anymetal.compiler.errors import ShaderError

KERNEL = "// größe\n#include <metal_stdlib>\nkernel void k(device float* x) { x[0] = M_PI_F; }"


def names(library):
    return [kernel["name"] for kernel in library.reflection["kernels"]]


@pytest.mark.parametrize(
    "source",
    [
        KERNEL.encode("utf-8-sig"),
        KERNEL.encode("latin-1"),
        KERNEL.replace("\n", "\r\n").encode(),
        KERNEL.replace("\n", "\r").encode(),
        KERNEL.replace("void", "vo\\\nid").encode(),
        KERNEL.replace("kernel ", "\xa0kernel\xa0").encode(),
        (KERNEL + " // no newline").encode(),
    ],
    ids=["bom", "latin-1", "crlf", "cr", "continuation", "nbsp", "last-comment"],
)
def test_encodings_and_line_endings_do_not_matter(front_end, source):
    assert names(front_end(source)) == ["k"]


def test_an_empty_source_has_no_kernels(front_end):
    assert names(front_end("")) == []


def test_defines_and_the_version_reach_the_shader_but_not_the_library(front_end):
    source = """
        #if __METAL_VERSION__ == 310 && defined(__METAL__) && __cplusplus == 201402 && N == 3
        kernel void NAME(device float4* v) { v[0] = metal::max(v[0], T); }
        #endif"""
    defines = {"NAME": "chosen", "N": "3", "T": "1.5", "x": "oops", "value": ""}
    assert names(front_end(source, defines=defines, language_version=310)) == ["chosen"]


def test_included_files_and_the_places_searched_before_them_are_recorded(front_end, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    (second / "sub").mkdir(parents=True)
    files = {second / "sub" / "a.h": b'#include "b.h"\n', second / "b.h": b"#pragma once\n"}
    for path, content in files.items():
        path.write_bytes(content)
    library = front_end(
        '#include <metal_stdlib>\n#include <sub/a.h>\n#if __has_include("c.h")\n#endif\n',
        include_dirs=[str(first), str(second)],
    )
    assert library.included == {str(p): hashlib.sha256(c).hexdigest() for p, c in files.items()}
    shadows = [first / "sub" / "a.h", second / "sub" / "b.h", first / "b.h", first / "c.h"]
    assert {str(path) for path in shadows} <= set(library.absent)


def test_the_working_directory_is_not_searched(front_end, tmp_path, monkeypatch):
    (tmp_path / "stray.h").write_text("")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ShaderError, match="not found"):
        front_end('#include "stray.h"')


def test_a_macro_may_be_the_count_of_an_unroll_pragma(front_end):
    source = """#define N 4
        kernel void k(device int* x) {
        #pragma unroll N
          for (int i = 0; i < 8; i++) x[i] = i;
        }"""
    assert '"llvm.loop.unroll.count", i32 4' in front_end(source).ir


def test_fast_math_allows_reassociation_and_a_pragma_takes_it_back(front_end):
    source = "kernel void k(device float* x) { x[0] = x[1] * x[2] + x[3]; }"
    assert "reassoc" not in front_end(source).ir
    fast = front_end(source, fast_math=True).ir
    assert "fadd reassoc" in fast
    assert "nnan" not in fast
    pragma = "#pragma METAL fp math_mode(safe)\n"
    assert "fadd reassoc" not in front_end(pragma + source, fast_math=True).ir
    assert "fmuladd" not in front_end("#pragma METAL fp contract(off)\n" + source).ir


def test_utf16_is_refused_by_name(front_end):
    with pytest.raises(ShaderError, match="UTF-16 text; save the file as UTF-8"):
        front_end(KERNEL.encode("utf-16"))
