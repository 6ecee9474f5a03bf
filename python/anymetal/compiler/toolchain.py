"""Finds and runs clang and lld, which both live in the ziglang wheel's `zig` binary."""

from __future__ import annotations

import functools
import importlib.machinery
import os
import re
import selectors
import subprocess
import time
from collections.abc import Sequence

from . import limits, spares
from .errors import ToolchainError
from .pipeline import verifies

# Kernel IR is made and optimised for this target, because its default address space contains the
# others and because LLVM's passes know that its branches may diverge.
IR_TRIPLE = "nvptx64-nvidia-cuda"
MOST_OUTPUT = 2 << 30
# clang writes these statistics last of all. If it says nothing before them, it has succeeded.
_SIGNAL_END = "-stats-file=/dev/stderr"
_END = re.compile(rb'\{\n(?:\t".*,\n)*(?:\t".*)?\n\}\n\Z')


@functools.cache
def zig() -> str:
    named = os.environ.get("ANYMETAL_ZIG")
    if named:
        if not os.access(named, os.X_OK):
            raise ToolchainError(f"ANYMETAL_ZIG is {named!r}, which is not an executable file")
        return os.path.abspath(named)
    spec = importlib.machinery.PathFinder.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ToolchainError(
            "compiling for this device needs clang from the ziglang package: "
            "install anymetal with its 'cpu' extra, or set ANYMETAL_ZIG to a zig binary"
        )
    return os.path.join(os.path.dirname(spec.origin), "zig")


@functools.cache
def metal_dir() -> str:
    """The folder that holds stdlib/ and builtins/: in the package, or at the top of a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, "metal")
    if os.path.isdir(installed):
        return installed
    return os.path.join(os.path.dirname(os.path.dirname(package)), "metal")


def llvm(arguments: Sequence[str], options: Sequence[str] = ()) -> list[str]:
    """The command for our IR, from standard input to standard output. `options` are LLVM's."""
    command = ["clang", "-cc1", "-x", "ir", "-w", "-disable-free", *arguments]
    if not verifies():
        command.append("-disable-llvm-verifier")
    return [*command, *(word for option in options for word in ("-mllvm", option)), "-o", "-", "-"]


class TooMuchOutputError(ToolchainError):
    pass


class Tool:
    """`zig arguments...`, started before its input is ready, since it takes a while to load.

    If it `recurs`, the same command is likely to come again, and the working folder does not matter
    to it. The compiler's process then keeps a spare.
    """

    def __init__(self, arguments: Sequence[str], recurs: bool = False) -> None:
        self._name = arguments[0]
        self._spares = spares.current if recurs else None
        if self._spares:
            signals = [_SIGNAL_END] if self._name == "clang" else []
            self._process = self._spares.take((zig(), *arguments, *signals))
        else:
            self._process = spares.start([zig(), *arguments])

    def __enter__(self) -> Tool:
        return self

    def __exit__(self, *_: object) -> None:
        if self._spares:
            self._spares.retire(self._process)
        else:
            with self._process:
                self._process.kill()

    def output(self, stdin: bytes = b"") -> bytes:
        """Give it input that must be valid, and return what it prints."""
        done = self.finish(stdin)
        if done.returncode:
            detail = done.stderr.decode(errors="replace")[:4000]
            raise ToolchainError(f"{self._name} failed with status {done.returncode}:\n{detail}")
        return done.stdout

    def finish(self, stdin: bytes, most: int = MOST_OUTPUT) -> subprocess.CompletedProcess[bytes]:
        """Like `Popen.communicate`, within the limits on time and memory and `most` bytes."""
        process, rest = self._process, memoryview(stdin)
        assert process.stdin
        assert process.stdout
        assert process.stderr
        printed, complaints = bytearray(), bytearray()
        began = looked = time.monotonic()
        os.set_blocking(process.stdin.fileno(), False)
        with selectors.PollSelector() as pipes:
            pipes.register(process.stdin, selectors.EVENT_WRITE)
            pipes.register(process.stdout, selectors.EVENT_READ, printed)
            pipes.register(process.stderr, selectors.EVENT_READ, complaints)
            while pipes.get_map():
                # A quick run is not waited for: clang takes as long to exit as to read a kernel.
                is_done = self._spares and looked == began and _END.fullmatch(complaints)
                ready = pipes.select(0 if is_done else self._patience())
                if is_done and not ready:
                    return subprocess.CompletedProcess([], 0, bytes(printed), b"")
                if self._spares and not ready:
                    self._spares.replace_one()
                for pipe, _ in ready:
                    if pipe.data is None:
                        if not (rest := _send(pipe.fd, rest)):
                            pipes.unregister(process.stdin)
                            process.stdin.close()
                    elif piece := os.read(pipe.fd, 1 << 16):
                        pipe.data.extend(piece)
                    else:
                        pipes.unregister(pipe.fileobj)
                if max(len(printed), len(complaints)) > most:
                    raise TooMuchOutputError(f"{self._name} wrote more than {most} bytes")
                if time.monotonic() - looked >= limits.INTERVAL:
                    limits.check_tool(process.pid, began)
                    looked = time.monotonic()
        if process.wait() < 0 and self._spares:
            self._spares.clear()  # what killed it may have harmed them too
        said = _END.sub(b"", complaints)
        return subprocess.CompletedProcess([], process.returncode, bytes(printed), said)

    def _patience(self) -> float:
        return spares.PAUSE if self._spares and self._spares.are_missing() else limits.INTERVAL


def _send(pipe: int, data: memoryview) -> memoryview:
    """Returns what is left to send."""
    try:
        return data[os.write(pipe, data) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:  # its status will say why
        return data[:0]


def run(
    arguments: Sequence[str], stdin: bytes = b"", most: int = MOST_OUTPUT
) -> subprocess.CompletedProcess[bytes]:
    """Run `zig arguments...`, and leave the exit status to the caller."""
    with Tool(arguments) as tool:
        return tool.finish(stdin, most)


def output(arguments: Sequence[str], stdin: bytes = b"") -> bytes:
    with Tool(arguments) as tool:
        return tool.output(stdin)
