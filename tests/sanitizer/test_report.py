import pickle

import numpy as np
import pytest

import anymetal

REVERSE = """#include <metal_stdlib>
kernel void reverse(device float* x, uint t [[thread_index_in_threadgroup]]) {
  threadgroup float tile[64];
  tile[t] = x[t];
  x[t] = tile[63 - t];
}
"""


def test_a_report_quotes_both_accesses_once_and_says_what_to_do(tmp_path):
    path = tmp_path / "reverse.metal"
    path.write_text(REVERSE)
    with pytest.raises(anymetal.SanitizerError) as caught:
        anymetal.compile_shader(path, sanitize=True).reverse(np.zeros(64, np.float32))
    assert str(caught.value).replace(str(path), path.name).splitlines() == [
        "reverse(): the sanitizer found 1 bug",
        "",
        (
            "race: read and write of element 63 of threadgroup variable 'tile' by two SIMD groups"
            " (64 times)"
        ),
        "  reverse.metal:5:10: read by thread 0 in threadgroup 0",
        "      x[t] = tile[63 - t];",
        "  reverse.metal:4:11: write by thread 63 in threadgroup 0",
        "      tile[t] = x[t];",
        "  fix: put threadgroup_barrier(mem_flags::mem_threadgroup) between them",
    ]


def test_a_finding_in_a_header_has_its_file_and_its_place_in_the_grid(tmp_path):
    (tmp_path / "put.h").write_text("\nvoid put(device int* to, uint at) { to[at] = 1; }\n")
    source = """#include "put.h"
    kernel void k(device int* x, uint3 p [[thread_position_in_grid]]) {
      put(x, p.x + 10 * p.y + 70 * p.z); }"""
    kernel = anymetal.compile_shader(source, include_dirs=[tmp_path], sanitize=True).k
    with pytest.raises(anymetal.SanitizerError, match=r"to\[at\] = 1") as caught:
        kernel(np.zeros(209, np.int32), threads=(10, 7, 3), group_size=(4, 4, 2))
    (finding,) = caught.value.findings
    assert (finding.file, finding.line, finding.variable) == (str(tmp_path / "put.h"), 2, "x")
    assert (finding.thread, finding.threadgroup) == ((9, 6, 2), (2, 1, 1))


def test_a_column_counts_the_characters_of_the_line_as_it_is_written(tmp_path):
    (tmp_path / "get.h").write_text(
        "#define ONE 1.0\nfloat get(device float* o) { return ONE + o[6]; }"
    )
    lines = [
        '#include "get.h"',
        "#define AT(n) o[n]",
        "#define BOTH(a, b) a + b",
        "kernel void k(device float* o [[buffer(0)]]) { o[1] = 1;",
        "  o[0] += ONE   * 2.0 /* \N{PLUS-MINUS SIGN} */ + o[2];",
        "\to[0] += 1.0 + AT(3);",
        "  BOTH(o[0] += 1,",
        "       o[4]); o[0] += get(o);",
        "}",
    ]
    kernel = anymetal.compile_shader("\n".join(lines), include_dirs=[tmp_path], sanitize=True).k
    with pytest.raises(anymetal.SanitizerError) as caught:
        kernel(np.zeros(1, np.float32))
    found = {f.offset // 4: f.source_line[f.column - 1 :] for f in caught.value.findings}
    assert found == {1: "= 1;", 2: "o[2];", 3: "AT(3);", 4: "o[0] += 1,", 6: "o[6]; }"}


def test_a_report_stays_short_and_the_error_keeps_every_finding(sanitized):
    error = sanitized("\n".join(f"out[i] += x[i + {k}];" for k in range(1, 21))).error()
    assert [finding.count for finding in error.findings] == list(range(1, 21))
    assert len(str(error).splitlines()) < 30
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, anymetal.KernelError)
    assert (str(copy), copy.findings) == (str(error), error.findings)


def test_findings_come_before_the_failure_that_they_led_to(sanitized):
    error = sanitized("assert(x[i + 1] > 0);").error()
    assert [finding.kind for finding in error.findings] == ["out-of-bounds"]
    assert "assertion `x[i + 1] > 0` failed" in str(error)


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_line_is_quoted_whatever_ends_it(tmp_path, ending):
    path = tmp_path / "k.metal"
    path.write_text("kernel void k(device int* x) {\n\n  x[1] = 1;\n}", newline=ending)
    with pytest.raises(anymetal.SanitizerError) as caught:
        anymetal.compile_shader(path, sanitize=True).k(np.zeros(1, np.int32))
    assert [(f.line, f.source_line) for f in caught.value.findings] == [(3, "  x[1] = 1;")]
