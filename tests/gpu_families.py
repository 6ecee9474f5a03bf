"""Skips the tests that need more than this Mac's GPU has, or name a Metal that its macOS lacks.

A hosted runner's GPU is a paravirtual Apple5, or has no family at all. It may run a kernel that it
cannot support and get it wrong, so what a test needs is worked out before its kernel is made.
"""

import fnmatch
import functools
import re

import pytest

import anymetal

FUNCTIONS, MATRICES, BFLOAT = "SIMD-group functions", "SIMD-group matrices", "bfloat"

# What gives a feature away in a shader's own text.
SIGNS = {
    FUNCTIONS: r"\bsimd_\w+\s*[(<]|reduce\.h|reductions?\w*\.h",
    MATRICES: r"\bsimdgroup_(matrix|\w+8x8)\b",
    BFLOAT: r"bfloat",
}

# Tests whose kernels are precompiled, come from headers, or run in another process.
NEEDS = {
    "tests/air/*": {FUNCTIONS, MATRICES, BFLOAT},
    "tests/corpus/*": {FUNCTIONS, MATRICES, BFLOAT},
    "tests/fuzz/*": {FUNCTIONS, MATRICES, BFLOAT},
    "tests/kernels/test_docs.py*python_examples*": {FUNCTIONS, MATRICES},
    "tests/kernels/test_headers.py*for_all_dtypes*": {BFLOAT},
    "tests/kernels/test_ops_elementwise.py*kind_of_the_first_array*": {BFLOAT},
    "tests/kernels/test_ops_rows.py*": {FUNCTIONS},
    "tests/kernels/test_ops_*bfloat*": {BFLOAT},
    "tests/mlx/test_mlx_lm.py*": {FUNCTIONS, MATRICES, BFLOAT},
    "tests/tensors/*": {FUNCTIONS, MATRICES, BFLOAT},
    "tests/test_demo.py*": {FUNCTIONS},
}

# What the back end says when it cannot give a test the feature.
REFUSALS = {
    "partial threadgroups": "this GPU runs only whole threadgroups",
    "tier 2 argument buffers": "needs a GPU with tier 2 argument buffers",
    MATRICES: "note: this GPU lacks .*",
}
TOO_NEW = r"Metal [\d.]+ needs macOS \d+, and this is macOS \d+, which has Metal [\d.]+"
LOWERED = r"(?s:ask for version (?=.*note: compiled as Metal [\d.]+, since))[\d.]+"


@functools.cache
def lacking():
    if "metal" not in anymetal.devices():
        return frozenset()
    return frozenset(dict(anymetal._core.describe_device("metal"))["lacks"].split(", "))


def _is_on_metal(item):
    return hasattr(item, "callspec") and item.callspec.params.get("device") == "metal"


def _require(features):
    if missing := sorted(lacking() & features):
        pytest.skip(f"this GPU lacks {', '.join(missing)}")


@pytest.fixture(autouse=True)
def _within_the_gpus_family(request, monkeypatch):
    if not _is_on_metal(request.node) or lacking().isdisjoint(SIGNS):
        return
    for pattern, features in NEEDS.items():
        if fnmatch.fnmatch(request.node.nodeid, pattern):
            _require(features)
    make_function = anymetal.MetalShaderFunction.__init__

    def checked(self, library, *arguments):
        if len(state := library.state) > 2:  # it is from source
            text = f"{state[0].decode(errors='replace')} {state[3]}"  # with its defines
            _require({feature for feature, sign in SIGNS.items() if re.search(sign, text)})
        make_function(self, library, *arguments)

    monkeypatch.setattr(anymetal.MetalShaderFunction, "__init__", checked)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and _is_on_metal(item):
        refusals = [REFUSALS[feature] for feature in lacking() if feature in REFUSALS]
        if refusal := re.search("|".join([*refusals, TOO_NEW, LOWERED]), report.longreprtext):
            report.outcome = "skipped"
            report.longrepr = (str(item.path), item.location[1], f"Skipped: {refusal[0]}")
    return report
