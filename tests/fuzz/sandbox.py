"""Try programs in a child process, so that a crash or a hang costs only that program."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from .arithmetic import UndefinedError
from .calls import FIRST_SEED, CallGenerator
from .families import FIRST_FAMILY_SEED, family_of
from .generator import generate
from .runner import compiled, loaded, run
from .strays import StrayGenerator
from .tree import Program
from .trials import run_trials

COMPILE_SECONDS = 120


class Outcome(NamedTuple):
    # "right", "wrong", "error", "crash", "hang", "undefined" if the model objects, or for strays
    # "false error", "missed error", "wrong blame", "false warning" or "missed warning"
    kind: str
    detail: str = ""


class Sandbox:
    def __init__(self, device: str | None, run_seconds: float = 30, strays: bool = False) -> None:
        self.device = device
        self.strays = strays
        self.run_seconds = run_seconds
        self.child: subprocess.Popen | None = None

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-m", "tests.fuzz.sandbox", str(theirs.fileno())],
                cwd=Path(__file__).parents[2],
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that a compiler it started ends with it
            )

    def kill(self) -> None:
        """Any thread may call this."""
        if (child := self.child) and child.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def stop(self) -> None:
        if self.child:
            self.kill()
            self.child.wait()
            self.connection.close()
            self.child = None

    def attempt(self, program: Program | int) -> Outcome:
        """Try a program, or the program of a seed."""
        if not self.child:
            self.start()
        stage, seconds = "compiling or running", COMPILE_SECONDS
        try:
            self.connection.send((program, self.device, self.strays))
            while self.connection.poll(seconds):
                if (answer := self.connection.recv()) is not None:
                    return Outcome(*answer)
                stage, seconds = "running", self.run_seconds
            outcome = Outcome("hang", f"still {stage} after {seconds} s")
        except (EOFError, OSError):
            status = self.child.wait()
            reason = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            outcome = Outcome("crash", f"{reason} while {stage}")
        self.stop()
        return outcome


class _StraysInCalls(CallGenerator, StrayGenerator):
    pass


def program_of(seed: int, strays: bool) -> Program:
    if seed >= FIRST_FAMILY_SEED:  # with `strays`, these only get arrays that are too short
        return generate(seed, family_of(seed))
    if seed >= FIRST_SEED:
        return generate(seed, _StraysInCalls if strays else CallGenerator)
    return generate(seed, StrayGenerator if strays else None)


def serve(connection: Connection) -> None:
    """Answer each program with its outcome, and before that with None if it is compiled ahead."""
    while True:
        try:
            program, device, strays = connection.recv()
        except EOFError:
            return
        try:
            program = program_of(program, strays) if isinstance(program, int) else program
            fills_gpu = (device or "").startswith("cuda")
            if strays:  # a call may compile another form of the kernel, so it gets as long
                prepare = loaded if program.grid.repeatable else compiled
                connection.send(run_trials(program, prepare(program, device), fills_gpu))
                continue
            # After compile(), a small dispatch takes the general code. Most get their own, which
            # is also half the work.
            if math.prod(program.grid.threads) % 5 == 0 and not program.grid.repeatable:
                kernel = compiled(program, device)
                connection.send(None)
            else:
                kernel = loaded(program, device)
            difference = run(program, kernel, fills_gpu)
            connection.send(("wrong", difference) if difference else ("right", ""))
        except UndefinedError as error:
            connection.send(("undefined", str(error)))
        except Exception:
            connection.send(("error", traceback.format_exc(limit=-2).strip()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
