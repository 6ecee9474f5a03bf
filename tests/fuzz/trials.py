"""Call a kernel that strays several times, and compare each outcome with the model's verdict."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from . import tree as t
from .arithmetic import UndefinedError
from .datatypes import Array, size_of
from .memory import Stray
from .printer import source_of
from .runner import Binding, launch
from .verdicts import Trial, Verdict, judge

Finding = tuple[str, str]  # the fields of a sandbox's Outcome
MAX_CUTS = 4


def run_trials(program: t.Program, kernel: Callable[..., None], fills_gpu: bool = False) -> Finding:
    drawn = judge(program, Trial())
    caller = Caller(program, kernel, fills_gpu)
    for trial in trials(drawn):
        try:
            verdict = drawn if trial == Trial() else judge(program, trial)
        except UndefinedError:
            continue
        if trial.cut and trial.cut.writable:
            start = trial.count * size_of(trial.cut.type.element)
            verdict.must_fail |= (drawn.answers[trial.cut][start:] != trial.cut.data[start:]).any()
        if finding := caller.check(trial, verdict):
            return finding[0], f"{trial}: {finding[1]}"
    return "right", ""


def trials(drawn: Verdict) -> Iterator[Trial]:
    """A kernel may change its ways once it has strayed, so the first call is also the last."""
    yield Trial()
    culprits = drawn.culprits
    for index in sorted({0, len(culprits) // 2, len(culprits) - 1}) if culprits else ():
        yield Trial(culprit=culprits[index])
    # Each loses the last element that the kernel touches.
    arrays = [v for v, end in drawn.touched.items() if end and isinstance(v.type, Array)]
    for array in sorted(arrays, key=lambda v: v.name[::-1])[:MAX_CUTS]:
        yield Trial(cut=array, count=(drawn.touched[array] - 1) // size_of(array.type.element))
    yield Trial()


class Caller:
    def __init__(self, program: t.Program, kernel: Callable[..., None], fills_gpu: bool) -> None:
        self.program, self.kernel, self.fills_gpu = program, kernel, fills_gpu
        self.lines = {
            int(site): number
            for number, line in enumerate(source_of(program).split("\n"), 1)
            for site in re.findall(r"/\*site (\d+)\*/", line)
        }
        self.warned: list[int | None] = []

    def check(self, trial: Trial, verdict: Verdict) -> Finding | None:
        bindings = [Binding(variable, index) for index, variable in enumerate(verdict.answers)]
        error, warned = self.call([self.argument(binding, trial) for binding in bindings])
        if error and not verdict.blamable:
            return "false error", error
        if error and not any(self.describes(error, stray) for stray in verdict.blamable):
            return "wrong blame", f"{error}, and not {self.summary(verdict.blamable)}"
        if not error and verdict.must_fail:
            return "missed error", self.summary(verdict.blamable)
        for binding in bindings:
            if difference := self.difference(binding, trial, None if error else verdict):
                return "wrong", difference
        lines = {self.lines[site] for site in verdict.harmless}
        for text in warned:
            if line_in(text) not in lines or line_in(text) in self.warned:
                return "false warning", text
            self.warned.append(line_in(text))
        if not error and (missing := lines.difference(self.warned)):
            return "missed warning", f"of lines {sorted(missing)}"
        return None

    def call(self, arguments: list) -> tuple[str | None, list[str]]:
        import anymetal

        error = None
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            try:
                launch(self.program, self.kernel, arguments, self.fills_gpu)
            except anymetal.KernelError as raised:
                error = str(raised)
        return error, [str(x.message) for x in seen if x.category is anymetal.KernelWarning]

    @staticmethod
    def argument(binding: Binding, trial: Trial) -> np.ndarray | np.generic:
        if binding.variable.name == "culprit" and trial.culprit is not None:
            binding.bytes.view(np.uint32)[0] = trial.culprit
        return binding.cut(trial.count) if binding.variable is trial.cut else binding.argument()

    @staticmethod
    def difference(binding: Binding, trial: Trial, verdict: Verdict | None) -> str | None:
        """After an error, only the memory that the kernel was not given is known."""
        variable = binding.variable
        if verdict:
            return binding.difference(verdict.answers[variable])
        answer = binding.bytes.copy()
        if variable is trial.cut:
            start = trial.count * size_of(variable.type.element)
            answer[start:] = variable.data[start:]
        return binding.difference(answer)

    @staticmethod
    def describes(message: str, stray: Stray) -> bool:
        """Not by its line: the optimiser merges and moves reads, which may then get one nearby."""
        variable = stray.variable
        if variable.kind != "buffer":  # a private array may go unnamed
            return f"'{variable.name}'" in message or "private" in message
        named = re.findall(rf"'{variable.name}' \([^)]*\) is \w+ at index (-?\d+),", message)
        indices = stray.offsets // size_of(variable.type.element)
        return any(int(index) in indices for index in named)

    def summary(self, strays: list[Stray]) -> str:
        texts = (
            f"{x.variable.name} is {x.verb} at byte {x.offsets[0]}, line {self.lines.get(x.site)}"
            for x in strays
        )
        return "; ".join(list(dict.fromkeys(texts))[:4])


def line_in(message: str) -> int | None:
    """The first that it names, which is the access's."""
    found = re.search(r"<source>:(\d+)", message)
    return int(found[1]) if found else None
