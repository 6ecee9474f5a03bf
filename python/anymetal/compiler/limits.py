"""What one shader may ask of the compiler. docs/reference/language.md lists these.

Time and memory are watched, not handed to setrlimit: macOS does not enforce a limit on memory, and
a process that the system stops cannot say which limit it met.
"""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import sys
import threading
import time

from .errors import ShaderError

SOURCE_BYTES = 16 << 20  # before preprocessing and after
INCLUDE_DEPTH = 200  # clang's, which has no option for it
TEMPLATE_DEPTH = 1024
BRACKET_DEPTH = 1024
SCOPE_DEPTH = 128  # of namespaces and classes
PRIVATE_BYTES = 1 << 20  # of one thread
# Recursion goes as deep as fits the stack, within these bounds. A GPU reserves that much memory for
# every thread that it can hold.
STACK_BYTES = 16 << 10
LEAST_CALL_DEPTH, CALL_DEPTH = 64, 1024

SECONDS_VARIABLE, MEMORY_VARIABLE = "ANYMETAL_COMPILE_SECONDS", "ANYMETAL_COMPILE_BYTES"
_DEFAULTS = {SECONDS_VARIABLE: 120, MEMORY_VARIABLE: 4 << 30}
# Time is processor time, so that a busy machine refuses nothing. This ends a wait for a pipe.
_WAITING_COUNTS = 0.05
INTERVAL = 0.1  # seconds between two looks
# A step makes many objects and little garbage, so that is looked for only after this many.
NEW_OBJECTS = 1_000_000


class LimitError(ShaderError):
    """Time or memory ran out. The process may still hold that memory."""


def _allowed(variable: str) -> float:
    text = os.environ.get(variable)
    if not text:
        return _DEFAULTS[variable]
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise ShaderError(f"error: {variable} is '{text}', which is not a number above 0")


def _check(seconds: float, memory: int) -> None:
    for used, variable, unit in (
        (seconds, SECONDS_VARIABLE, "seconds"),
        (memory, MEMORY_VARIABLE, "bytes of memory"),
    ):
        if used > (allowed := _allowed(variable)):
            raise LimitError(
                f"error: compiling this shader takes more than the limit of {allowed:.15g} {unit}. "
                f"Look for templates, macros or unrolled loops that multiply, or raise {variable}"
            )


def _usage(process: int) -> tuple[float, int]:
    """The processor time and the resident bytes of a process that has not been waited for."""
    try:
        if sys.platform == "linux":
            with open(f"/proc/{process}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
            seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            return seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
        command = ["/bin/ps", "-o", "time=", "-o", "rss=", "-p", str(process)]
        clock, kilobytes = subprocess.run(command, capture_output=True, check=False).stdout.split()
        parts = reversed(clock.split(b":"))
        return sum(float(part) * 60**n for n, part in enumerate(parts)), int(kilobytes) << 10
    except (OSError, ValueError):  # it has ended, or this system does not tell
        return 0, 0


def _processor_time() -> float:
    return sum(os.times()[:4])  # with the tools that have ended


class Step:
    """Around one step of a compile: the front end for a file, or a later stage for a kernel.

    Only the main thread can be interrupted. In others, just the tools are watched.
    """

    _began: float | None = None

    def __enter__(self) -> None:
        self._is_timed = threading.current_thread() is threading.main_thread()
        if self._is_timed:
            Step._began, self._thresholds = _processor_time(), gc.get_threshold()
            gc.set_threshold(NEW_OBJECTS)
            self._handler = signal.signal(signal.SIGVTALRM, self._look)
            signal.setitimer(signal.ITIMER_VIRTUAL, INTERVAL, INTERVAL)

    def __exit__(self, *_: object) -> None:
        if self._is_timed:
            Step._began = None
            gc.set_threshold(*self._thresholds)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, self._handler)

    @staticmethod
    def seconds() -> float:
        return 0 if Step._began is None else _processor_time() - Step._began

    def _look(self, *_: object) -> None:
        if Step._began is not None:
            _check(Step.seconds(), _usage(os.getpid())[1])


def check_tool(process: int, began: float) -> None:
    """`began` is the `time.monotonic()` at which it got its input."""
    seconds, memory = _usage(process)
    _check(max(Step.seconds() + seconds, _WAITING_COUNTS * (time.monotonic() - began)), memory)


def too_much_source(name: str, what: str) -> ShaderError:
    return ShaderError(f"{name}: error: {what} is over the limit of {SOURCE_BYTES} bytes", name)
