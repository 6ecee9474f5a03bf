"""The command line of `anymetal doctor`."""

from __future__ import annotations

import argparse


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Check the compiler, the cache and each device, in under half a minute, and print a report "
        "to paste into a bug. The status is 1 if a check fails."
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from .report import print_report

    return 0 if print_report() else 1
