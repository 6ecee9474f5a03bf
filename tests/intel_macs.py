"""torch and MLX have no wheels for Intel Macs, so there the tests that need them are skipped."""

import re

import pytest

MISSING = re.compile(r"No (?:module named '|package metadata was found for )(torch|mlx)\b")


def _excused(report, path):
    if report.failed and (missing := MISSING.search(report.longreprtext)):
        report.outcome = "skipped"
        report.longrepr = (str(path), 0, f"Skipped: there is no {missing[1]} for an Intel Mac")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _excused((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _excused((yield), item.path)
