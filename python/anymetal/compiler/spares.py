"""Starts tools before they are asked for.

clang takes longer to load than to compile a small kernel. So while it waits for one tool, the
compiler's process starts another with the same command, which loads and then waits for its input.
Spares are in that process's group, and end with it.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Sequence

from .process_group import tool_options

Command = tuple[str, ...]
MOST = 6  # enough for all stages, for two devices
PAUSE = 0.008  # seconds. Spares that load all at once would hold up the work at hand


def start(command: Sequence[str], folder: str | None = None) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, **tool_options()
    )


def _state_of_folders(command: Command) -> list[tuple[int, int] | None]:
    """clang drops an include folder that is missing as it starts, though it may be made again."""
    states: list[tuple[int, int] | None] = []
    for folder in (word[2:] for word in command if word.startswith("-I")):
        try:
            status = os.stat(folder)
            states.append((status.st_ino, status.st_ctime_ns))
        except OSError:
            states.append(None)
    return states


class _Spare:
    def __init__(self, command: Command) -> None:
        self.folders = _state_of_folders(command)
        self.process = start(command, "/")


class Spares:
    """For one thread. The tools run in the root, so that they keep no folder busy."""

    def __init__(self) -> None:
        self._waiting: dict[Command, _Spare] = {}  # the oldest first
        self._taken: list[Command] = []
        self._ending: list[subprocess.Popen[bytes]] = []

    def take(self, command: Command) -> subprocess.Popen[bytes]:
        """The spare for this command, or else a new process."""
        if command not in self._taken:
            self._taken.append(command)
        if spare := self._waiting.pop(command, None):
            if spare.process.poll() is None and spare.folders == _state_of_folders(command):
                return spare.process
            self.retire(spare.process)
        return start(command, "/")

    def are_missing(self) -> bool:
        return bool(self._taken)

    def replace_one(self) -> None:
        """Call it after a `PAUSE` with nothing to do."""
        if not self._taken:
            return
        command = self._taken.pop(0)
        if len(self._waiting) == MOST:
            self.retire(self._waiting.pop(next(iter(self._waiting))).process)
        with contextlib.suppress(OSError):  # too many processes, which the next `take` may report
            self._waiting[command] = _Spare(command)

    def retire(self, process: subprocess.Popen[bytes]) -> None:
        """End a process, and collect its status at a later call."""
        if hasattr(os, "SCHED_IDLE") and process.poll() is None:
            with contextlib.suppress(OSError):  # giving back its memory can wait
                os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
        process.kill()
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()
        self._ending.append(process)
        self.reap()

    def reap(self) -> None:
        self._ending = [process for process in self._ending if process.poll() is None]

    def clear(self) -> None:
        while self._waiting:
            self.retire(self._waiting.popitem()[1].process)


current: Spares | None = None  # only a process that leads a group of its own sets this
