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


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_refused_by_name(front_end, tmp_path, encoding):
    (tmp_path / "wide.h").write_text("\ufeff" + KERNEL, encoding)
    with pytest.raises(ShaderError, match=r"^error: a\.metal is UTF-16: save it as UTF-8$"):
        front_end((tmp_path / "wide.h").read_bytes(), "a.metal")
    with pytest.raises(ShaderError, match=r":1:10: error: .*wide\.h is UTF-16: save it as UTF-8"):
        front_end('#include "wide.h"', include_dirs=[str(tmp_path)])


def test_stray_bytes_harm_no_comment_and_stay_in_a_string(front_end, tmp_path):
    stray = b"\xe9 \xff\xfe \x85\xa0 \xf0\x9f"
    (tmp_path / "old.h").write_bytes(b"\xef\xbb\xbf// %s\n#define N 3 /* %s*/\n" % (stray, stray))
    source = b'#include "old.h" // %s\nconstant char s[] = "%s";\n' % (stray, stray)
    source += b'static_assert(sizeof(s) == %d && s[N] == char(0xfe), "");' % (len(stray) + 1)
    library = front_end(source + KERNEL.encode(), include_dirs=[str(tmp_path)])
    assert (names(library), library.warnings) == (["k"], "")


@pytest.mark.parametrize(
    "before", ["größe 🙂".encode(), b"gr\xf6\xdfe \xf0"], ids=["utf-8", "stray"]
)
@pytest.mark.parametrize(
    "fault",
    [
        b"#include /*%s*/ \0<missing.h>",
        b"/*%s*/ constant int x = \0missing;",
        b"/*%s*/ \0goto",
        b"int g(); /*%s*/ kernel void k(device int* x) { *x = \0g(); }",
    ],
    ids=["preprocessor", "clang", "tokens", "ir"],
)
def test_a_column_counts_characters(front_end, before, fault):
    with pytest.raises(ShaderError) as caught:
        front_end(fault.replace(b"\0", b"") % before)
    assert caught.value.column == len((fault % "größe 🙂".encode()).decode().partition("\0")[0]) + 1
    assert caught.value.source_line.encode()  # it has no lone surrogate


def test_a_repair_finds_its_place_after_other_letters(front_end):
    source = """kernel void größe(device float4* 数, constant bool& b) {
        /* 🙂🙂🙂 */ 数[0] = b ? 数[1] : float4(0); }"""
    (kernel,) = front_end(source).reflection["kernels"]
    assert (kernel["name"], kernel["parameters"][0]["name"]) == ("größe", "数")


def test_a_shader_may_end_with_packing_in_force(front_end):
    assert not front_end("#pragma pack(1)\n" + KERNEL).warnings
    assert "unterminated '#pragma pack" in front_end("#pragma pack(push, 1)\n" + KERNEL).warnings


@pytest.mark.parametrize("ending", ["constant int n =", "struct", "void f() {"])
def test_source_that_stops_too_soon_is_blamed_at_its_end(front_end, ending):
    with pytest.raises(ShaderError) as caught:
        front_end(f"{KERNEL}\n{ending}")
    assert caught.value.line in (4, 5)
