"""Ends the processes that a build has started when the build ends, even by SIGKILL.

They join a process group. Its leader reads a pipe that only the build can write to, and kills the
group when that pipe closes. Unlike Linux's PR_SET_PDEATHSIG, this works on macOS, and reaches the
processes that those have started in turn.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEADER = "import os\ntry: os.read(0, 1)\nfinally: os.kill(0, 9)"
_open: list[ProcessGroup] = []


def _joining(group: int) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        return {"process_group": group}
    return {"preexec_fn": lambda: os.setpgid(0, group)}


class ProcessGroup:
    """A context. Leaving it kills the group's members."""

    def __enter__(self) -> ProcessGroup:
        self._leader = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _LEADER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **_joining(0),
        )
        _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.remove(self)
        with self._leader, contextlib.suppress(OSError):
            os.killpg(self._leader.pid, signal.SIGKILL)

    def options(self) -> dict[str, Any]:
        """What `subprocess` needs to start a member."""
        return _joining(self._leader.pid)

    def join(self) -> None:
        """In the child of a fork. What that child starts is then a member too."""
        os.setpgid(0, self._leader.pid)
        while _open:  # only now, so that no leader can act before this process is a member
            if pipe := _open.pop()._leader.stdin:
                pipe.close()


def tool_options() -> dict[str, Any]:
    """What `subprocess` needs to start a tool in the innermost group that is open, if any."""
    return _open[-1].options() if _open else {}
