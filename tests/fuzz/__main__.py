"""Sweep over seeds: `python -m tests.fuzz --seeds 0:10000 --jobs 8 --shrink`.

Each instruction set takes its own paths through the back end: choose one with ANYMETAL_CPU_TARGET.
"""

from __future__ import annotations

import argparse
import itertools
import math
import os
import re
import sys
import tempfile
import threading
import time
from collections import Counter, deque

from .printer import launch_of, source_of
from .sandbox import Outcome, Sandbox, program_of
from .shrinker import shrink
from .tree import Program

GRACE = 10  # seconds for which the last programs may go on after the time limit


def seeds_of(text: str) -> list[int]:
    spans = [[int(end) for end in part.split(":")] for part in text.split(",")]
    ranges = [range(*span) if len(span) > 1 else span for span in spans]
    # In turn, so that a time limit leaves some of each.
    return [seed for row in itertools.zip_longest(*ranges) for seed in row if seed is not None]


def signature(outcome: Outcome) -> str:
    """What must stay the same while shrinking, so that one bug does not turn into another."""
    if outcome.kind != "error":
        return outcome.kind
    complaints = re.findall(r"\w*[Ee]rror\b.*", outcome.detail) or [outcome.detail]
    return re.sub(r"[^A-Za-z]+", " ", complaints[-1])[:60]


def report(seed: int, outcome: Outcome, sandbox: Sandbox, shrink_seconds: float) -> str:
    def still_fails(candidate: Program) -> bool:
        nonlocal outcome
        new = sandbox.attempt(candidate)
        if signature(new) == signature(outcome):
            outcome = new
        return outcome is new

    program = shrink(program_of(seed, sandbox.strays), still_fails, shrink_seconds)
    return f"seed {seed}, reduced: {outcome.detail}\n{launch_of(program)}{source_of(program)}"


def sweep(options: argparse.Namespace) -> bool:
    pending, began = deque(options.seeds), time.monotonic()
    outcomes: dict[int, str] = {}
    begun: set[int] = set()
    sandboxes: list[Sandbox] = []
    lock, is_over = threading.Lock(), threading.Event()

    def failures() -> list[int]:
        return sorted(seed for seed, kind in outcomes.items() if kind != "right")

    def work() -> None:
        with Sandbox(options.device, options.timeout, options.strays) as sandbox:
            sandboxes.append(sandbox)
            while True:
                with lock:
                    is_late = time.monotonic() - began > options.seconds
                    if not pending or is_late or len(failures()) >= options.max_failures:
                        return
                    begun.add(seed := pending.popleft())
                outcome = sandbox.attempt(seed)
                with lock:
                    if is_over.is_set():
                        return
                    outcomes[seed] = outcome.kind
                    if outcome.kind != "right":
                        print(f"seed {seed}: {outcome.kind}: {outcome.detail}", flush=True)
                    if len(outcomes) % 100 == 0:
                        print(f"{len(outcomes)} tried, {len(failures())} failed", flush=True)
                if outcome.kind != "right" and options.shrink:
                    print(report(seed, outcome, sandbox, options.shrink), flush=True)

    workers = [threading.Thread(target=work, daemon=True) for _ in range(options.jobs)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(min(began + options.seconds + GRACE - time.monotonic(), threading.TIMEOUT_MAX))
    with lock:
        counts = Counter(outcomes.values())
        passed, seconds = counts.pop("right", 0), time.monotonic() - began
        rest = "".join(f", {count} {kind}" for kind, count in counts.items())
        print(f"{len(outcomes)} programs in {seconds:.0f} s: {passed} passed{rest}")
        if failures():
            print("failing seeds:", ",".join(map(str, failures())))
        if unfinished := sorted(begun - outcomes.keys()):
            print("unfinished seeds:", ",".join(map(str, unfinished)))
        if pending:
            print(f"{len(pending)} seeds were not tried, from {pending[0]} on")
        pending.clear()
        for sandbox in sandboxes:
            sandbox.kill()
        is_over.set()
        return passed > 0 and not failures()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=seeds_of, default="0:10000", help="ranges and seeds, such as 0:100,512")
    add("--jobs", type=int, default=1, help="programs to try at once")
    add("--seconds", type=float, default=math.inf, help="start no program after this long")
    add("--device", help="by default, the one that host arrays run on")
    add("--strays", action="store_true", help="also read and write out of bounds")
    add("--shrink", type=float, nargs="?", const=300, metavar="SECONDS", help="reduce failures")
    add("--timeout", type=float, default=5, help="seconds that a compiled kernel may run")
    add("--max-failures", type=int, default=sys.maxsize, help="stop after this many")
    add("--show", action="store_true", help="print the programs, and run nothing")
    options = parser.parse_args()
    if options.show:
        for seed in options.seeds:
            program = program_of(seed, options.strays)
            print(launch_of(program) + source_of(program))
        return 0
    # Thousands of kernels that run once would push everything else out of the user's cache.
    with tempfile.TemporaryDirectory(prefix="anymetal-fuzz-", ignore_cleanup_errors=True) as cache:
        os.environ["ANYMETAL_CACHE_DIR"] = cache
        os.environ.setdefault("ANYMETAL_VERIFY", "1")
        return 0 if sweep(options) else 1


if __name__ == "__main__":
    sys.exit(main())
