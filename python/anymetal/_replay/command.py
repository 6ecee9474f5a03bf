"""The command line of `anymetal replay`."""

from __future__ import annotations

import argparse
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .reader import Capture


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="what anymetal.capture() wrote")
    parser.add_argument("--sanitize", action="store_true", help="look for races and other bugs")
    parser.add_argument("--device", default="", help="by default where host arrays run")
    parser.add_argument(
        "--launch", type=int, action="append", metavar="N", help="run only this one; from 1"
    )
    parser.add_argument("--rtol", type=float, help="relative tolerance for floating-point results")
    parser.add_argument("--atol", type=float, help="absolute tolerance for them")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from .reader import MALFORMED, Capture

    with open(options.file, "rb") as file:
        capture = Capture(file, options.file)
        if not capture.launches:
            raise ValueError(f"{options.file} holds no launches: its run ended before the first")
        known = range(1, len(capture.launches) + 1)
        for number in options.launch or ():
            if number not in known:
                raise ValueError(f"there is no launch {number}: {options.file} has {len(known)}")
        try:
            return _replay(capture, options.launch or known, options)
        except MALFORMED as error:
            raise capture.damaged(f"a record makes no sense ({error!r})") from None


def _replay(capture: Capture, numbers: Sequence[int], options: argparse.Namespace) -> int:
    import collections
    import tempfile
    import textwrap

    from .. import CompileError
    from .launch import Result, Tolerance, Verdict, count, replay
    from .libraries import Libraries

    if not capture.is_closed:
        print("The capture was never closed: its process died, or could not write it.")
    tolerance = Tolerance(options.rtol, options.atol)
    verdicts: collections.Counter[Verdict] = collections.Counter()
    with tempfile.TemporaryDirectory(prefix="anymetal-replay-") as folder:
        libraries = Libraries(capture, folder, options.device, options.sanitize)
        for number in numbers:
            launch = capture.launches[number - 1]
            threads, group = (_extent(launch[key]) for key in ("threads", "group_size"))
            heading = f"{launch['kernel']}, {threads} threads in groups of {group}"
            # Before it runs, as it may never end.
            print(f"{number}: {heading}, captured on {launch['device']}: ", end="", flush=True)
            try:
                result = replay(capture, libraries[launch["library"]], launch, tolerance)
            except CompileError as error:
                result = Result(Verdict.FAILED, [str(error)])
            except BaseException:
                print()
                raise
            verdicts[result.verdict] += 1
            print(result.verdict.value)
            if launch["library"] in libraries.unsanitized:
                result.details.append("Not sanitized: its library holds only machine code.")
            for detail in result.details:
                print(textwrap.indent(libraries.as_captured(detail).rstrip(), "    "))
            sys.stdout.flush()
            for warning in libraries.take_warnings():
                print(warning, file=sys.stderr)

    matches = set(verdicts) <= {Verdict.IDENTICAL, Verdict.CLOSE}
    tally = "".join(f", {verdicts[kind]} {kind.value}" for kind in Verdict if verdicts[kind])
    print(f"{count(len(numbers), 'launch')}{tally}: results {'' if matches else 'do not '}match")
    return 0 if matches else 1


def _extent(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes)).removesuffix(" x 1").removesuffix(" x 1")
