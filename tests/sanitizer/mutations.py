"""Break working kernels one way at a time, and count the harmful changes that are caught.

The sanitizer has no say in what is harmful. A change is if a plain run is stopped, or gives another
answer. In that run a variable that has lost its initialiser holds poison. Our own kernels also run
in four orders of their SIMD groups, with their arrays among NaNs, so that reading beside them
shows. No run on a CPU shows what a missing fence does, so that is harm by Metal's memory model.

The changes to ggml's and MLX's kernels are made in a seeded random order. Each outcome goes into a
journal, so a run goes on where the last one stopped.
"""

import argparse
import multiprocessing
import multiprocessing.connection
import random
import signal
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tests.corpus.__main__ import default_journal
from tests.corpus.journal import Journal

import anymetal

from . import real
from .changes import CHANGES, INWARD, POISON, Edit
from .working import CASES, GROUP_SIZE, HEADER, SOURCES, agrees

GOAL = 0.95
MARGIN = 4096
OURS, THEIRS = "Our kernels", "ggml and MLX"
MOST_SECONDS = 10  # of processor time, without compiling: a change may make a loop endless
UNCHANGED = Edit(0, 0, "")


class Mutant(NamedTuple):
    change: str
    kernel: str
    edit: Edit

    @property
    def name(self):
        return f"{self.change} at {self.edit.start}: {self.edit.text}"

    @property
    def line(self):
        source, start = source_of(self.kernel), self.edit.start
        number = source.count("\n", 0, start)
        return f"{number + 1}: {source.splitlines()[number].strip()}  ->  {self.edit.text}"


class Outcome(NamedTuple):
    harmful: bool
    kinds: list[str]


def source_of(kernel):
    return SOURCES[kernel] if kernel in SOURCES else real.CASES[kernel].source()


def mutants(kernel, changes=CHANGES):
    source = source_of(kernel)
    bodies = [(0, len(source))] if kernel in SOURCES else list(real.CASES[kernel].bodies())
    for change, find in changes.items():
        for start, end in bodies:
            for edit in find(source[start:end]):
                moved = edit._replace(start=start + edit.start, end=start + edit.end)
                if "//" not in source[: moved.start].rpartition("\n")[2]:
                    yield Mutant(change, kernel, moved)


def does_harm(kernel, source):
    if kernel in real.CASES:
        case = real.CASES[kernel]
        expected = case.run(case.source(), sanitize=False)
        out = case.run(POISON + source, sanitize=False)
        return not np.allclose(out, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
    shuffled = source.replace("{", "{ t ^= shuffle;", 1)
    function = getattr(anymetal.compile_shader(HEADER + POISON + shuffled, device="cpu"), kernel)
    x, expected = CASES[kernel].data()
    x = np.pad(x, MARGIN, constant_values=np.nan)
    expected = np.pad(expected, MARGIN, constant_values=-7)
    inside = slice(MARGIN, -MARGIN)
    for shuffle in range(0, GROUP_SIZE, 32):
        out = expected.astype(np.float32)
        out[inside] = 0
        CASES[kernel].launch(function, out[inside], x[inside], shuffle)
        if not agrees(out, expected):
            return True
    return False


def kinds_found(kernel, source):
    """In one sanitized run."""
    try:
        if kernel in real.CASES:
            real.CASES[kernel].run(source, sanitize=True)
        else:
            function = getattr(anymetal.compile_shader(HEADER + source, sanitize=True), kernel)
            x, expected = CASES[kernel].data()
            CASES[kernel].launch(function, np.zeros(len(expected), np.float32), x)
    except anymetal.SanitizerError as error:
        return sorted({finding.kind for finding in error.findings})
    return []


def judge(kernel, edit=UNCHANGED, on_sanitized=lambda _: None):
    """None if the changed kernel does not compile."""
    source, kinds = source_of(kernel), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            kinds = kinds_found(kernel, edit.applied(source))
            on_sanitized(kinds)
            judged = edit.applied(source, is_judged=True)
            return Outcome(edit.breaks_the_memory_model or does_harm(kernel, judged), kinds)
        except anymetal.KernelError:
            return Outcome(True, kinds)
        except anymetal.CompileError:
            return None


def _judge_into(journal, mutant):
    """A run that does not end is harmful. Until both have, that is what the journal says."""

    def so_far(kinds):
        journal.add("mutant", mutant.kernel, mutant.name, "unfinished", outcome=(True, kinds))

    so_far([])
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    outcome = judge(mutant.kernel, mutant.edit, so_far)
    journal.add("mutant", mutant.kernel, mutant.name, outcome=outcome)


def judge_all(every, journal, jobs):
    """Each in a process of its own, which can be stopped."""
    context, done = multiprocessing.get_context("fork"), journal.done("mutant")
    waiting = [mutant for mutant in every if (mutant.kernel, mutant.name) not in done][::-1]
    running = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            process = context.Process(target=_judge_into, args=(journal, waiting[-1]))
            process.start()
            running[process.sentinel] = process, waiting.pop()
        for sentinel in multiprocessing.connection.wait(list(running)):
            process, mutant = running.pop(sentinel)
            process.join()
            if process.exitcode == -signal.SIGPROF:
                last = journal.steps("mutant")[mutant.kernel][mutant.name]
                journal.add("mutant", mutant.kernel, mutant.name, outcome=last["outcome"])
            elif process.exitcode:
                sys.exit(f"{mutant.kernel}:{mutant.line}: could not be judged")
    steps = journal.steps("mutant")
    outcomes = {mutant: steps[mutant.kernel][mutant.name]["outcome"] for mutant in every}
    return {mutant: Outcome(*outcome) for mutant, outcome in outcomes.items() if outcome}


def sample(kernels, count, seed):
    """A larger sample holds a smaller one."""
    every = [mutant for kernel in kernels for mutant in mutants(kernel)]
    every.sort(key=lambda mutant: random.Random(f"{seed} {mutant.kernel} {mutant.name}").random())
    return every[:count]


def print_row(title, outcomes):
    """Returns the share of the harmful ones that were caught."""
    harmful = [outcome for outcome in outcomes if outcome.harmful]
    caught = sum(bool(outcome.kinds) for outcome in harmful)
    others = sum(bool(outcome.kinds) for outcome in outcomes) - caught
    share = caught / len(harmful) if harmful else 1
    if outcomes:
        print(f"| {title} | {len(outcomes)} | {len(harmful)} | {caught} | {share:.1%} | {others} |")
    return share


def print_table(title, outcomes):
    def of(*changes):
        return [outcome for mutant, outcome in outcomes.items() if mutant.change in changes]

    print(f"\n| {title} | Made | Harmful | Caught | Share | Reported, though no harm showed |")
    print("|---|---:|---:|---:|---:|---:|")
    for change in CHANGES:
        print_row(change, of(change))
    share = print_row("All of these", of(*CHANGES))
    print_row(*INWARD, of(*INWARD))
    return share


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*CASES, *real.CASES]
    add("kernels", nargs="*", default=names, help=", ".join(names))
    add("--jobs", type=int, default=1)
    add("--sample", type=int, help="make only that many changes to ggml's and MLX's kernels")
    add("--seed", type=int, default=0)
    add("--journal", type=Path, help="by default there is one for each compiler")
    add("--restart", action="store_true", help="empty the journal first")
    add("--verbose", action="store_true", help="list every change")
    return parser.parse_args()


def main():
    options = parse_options()
    journal = Journal(options.journal or default_journal("mutations"))
    if options.restart:
        journal.path.unlink(missing_ok=True)
    as_they_are = [Mutant("None", kernel, UNCHANGED) for kernel in options.kernels]
    outcomes = judge_all(as_they_are, journal, options.jobs)
    for mutant in as_they_are:
        if outcomes.get(mutant) != (False, []):
            sys.exit(f"{mutant.kernel} fails as it is: {outcomes.get(mutant)}")

    ours = [m for k in options.kernels if k in CASES for m in mutants(k, CHANGES | INWARD)]
    theirs = sample([k for k in options.kernels if k in real.CASES], options.sample, options.seed)
    tables = {OURS: judge_all(ours, journal, options.jobs)}
    tables[THEIRS] = judge_all(theirs, journal, options.jobs)
    for mutant, (harmful, kinds) in (tables[OURS] | tables[THEIRS]).items():
        if options.verbose or (harmful and not kinds and mutant.change in CHANGES):
            verdict = ", ".join(kinds) or ("MISSED" if harmful else "nothing")
            print(f"{mutant.kernel}:{mutant.line}: {'harm' if harmful else 'no harm'}: {verdict}")
    for title, found in tables.items():
        print_table(title, found)
    if print_table("Together", tables[OURS] | tables[THEIRS]) < GOAL:
        sys.exit(f"fewer than {GOAL:.0%} of the harmful changes were caught")


if __name__ == "__main__":
    main()
