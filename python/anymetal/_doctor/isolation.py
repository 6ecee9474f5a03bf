"""Runs each check in a process of its own, so that a crash or a hang is only one result."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from typing import NamedTuple

OK, SKIPPED, FAILED = "ok", "skipped", "FAILED"
ANSWER = "\nanswer: "  # in a check's output, before its outcome as JSON

_SECONDS = 10  # for one check, unless no other waits for it
_MOST_LINES, _MOST_COLUMNS = 12, 400
_SCRIPT = """
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from anymetal._doctor import checks
checks.main(*sys.argv[2:])
"""


class Outcome(NamedTuple):
    status: str
    text: str


def _failure(reason: str, printed: bytes | None = None) -> Outcome:
    lines = (printed or b"").decode(errors="replace").strip().splitlines()
    kept = [line for line in lines if len(line) <= _MOST_COLUMNS][-_MOST_LINES:]
    return Outcome(FAILED, "\n".join([reason, *kept]))


def _outcome(status: int, printed: bytes) -> Outcome:
    before, found, answer = printed.rpartition(ANSWER.encode())
    if status == 0 and found:
        return Outcome(*json.loads(answer.partition(b"\n")[0]))
    ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
    return _failure(f"its process ended with {ending}", before if found else printed)


def _processes() -> list[int]:
    try:
        if sys.platform == "linux":
            names = os.listdir("/proc")
        else:
            names = subprocess.check_output(
                ["/bin/ps", "-Ao", "pid="], text=True, timeout=1
            ).split()
    except (OSError, subprocess.SubprocessError):
        return []
    return [int(name) for name in names if name.isdigit()]


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With the rest of the session that it leads: its compiler is in a process group of its own."""
    for number in (process.pid, *_processes()):
        with contextlib.suppress(OSError):
            if os.getsid(number) == process.pid:
                os.kill(number, signal.SIGKILL)


class Supervisor:
    """Any number of threads may use it. Leaving it ends the checks that still run."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._deadline = 0
            for process in self._running:
                _kill(process)

    def run(self, check: str, device: str = "", is_last: bool = False) -> Outcome:
        with self._lock:
            left = self._deadline - time.monotonic()
            if left < 1:
                return _failure("not run, since other checks took all the time")
            try:
                process = subprocess.Popen(
                    [sys.executable, "-c", _SCRIPT, json.dumps(sys.path), check, device],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                return _failure(f"Python cannot be started: {error.strerror}")
            self._running.add(process)
        seconds = left if is_last else min(left, _SECONDS)
        try:
            printed, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as late:
            _kill(process)
            # One that is stuck in a driver may not even die.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            return _failure(f"no answer in {seconds:.0f} s", late.output)
        finally:
            with self._lock:
                self._running.discard(process)
        return _outcome(process.returncode, printed)
