"""Answers the core's requests, which arrive on standard input, one at a time.

csrc/core/compile/compiler_process.cpp is the other end. Stages are imported when first asked for.
"""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import signal
import sys
import threading

from . import limits, spares, wire
from .errors import ShaderError, ToolchainError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, NoReturn

    from .frontend.columns import Columns
    from .records import Options, Reflection

    Record = dict[str, Any]

_MAGIC = b"anymtl1\n"
_TIDYING_SECONDS, _IDLE_SECONDS = 2, 60
# clang does not handle it. We do, or a shell that has started us would print "Killed".
_ENDS_TOOLS = signal.SIGALRM
_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


class _Stages:
    def __init__(self) -> None:
        # The last library that the core sent. It leaves that out of further requests.
        self._library: tuple[str, Reflection] | None = None
        self._columns: Columns | None = None  # of its source
        self.is_spent = False  # then the core starts another process, with its memory free

    def frontend(self, request: Record) -> Record:
        from . import specialise

        specialise.warm_up()
        from . import frontend

        source, name = request["source"], request["name"]
        return frontend.compile_source(source, name, _options(request))._asdict()

    def names(self, request: Record) -> Record:
        from .frontend.names import list_kernels

        return list_kernels(request["source"], request["name"], _options(request))

    def air(self, request: Record) -> Record:
        from . import specialise

        specialise.warm_up()
        from .air import translate

        return translate(request["bitcode"], request["kernel"], request["file"])._asdict()

    def _library_of(self, request: Record) -> tuple[str, Reflection]:
        if "library" in request:
            self._columns = None
            self._library = request["library"]["ir"], wire.decode(request["library"]["reflection"])
        assert self._library is not None
        return self._library

    def _columns_of(self, request: Record) -> Columns:
        from .frontend.columns import Columns

        if self._columns is None:
            self._columns = Columns(request["source"], request["name"], _options(request))
        return self._columns

    def survey(self, request: Record) -> Record:
        from .sanitizer.coverage import survey

        return survey(*self._library_of(request), request["source"], request["name"])

    def specialise(self, request: Record) -> Record:
        kernel = (*self._library_of(request), request["kernel"], request["constants"])
        if request["family"] in ("sanitizer", "coverage"):
            from .sanitizer import instrument

            columns = self._columns_of(request) if "source" in request else None
            return instrument(*kernel, request["family"] == "coverage", columns)._asdict()
        from .specialise import specialise

        return specialise(*kernel, request["family"])._asdict()

    def cpu(self, request: Record) -> Record:
        from .bounds import Policy
        from .cpu import lower
        from .records import LaneLayout
        from .textures.known import Known

        layout = LaneLayout(request["row"], bool(request["full"]))
        policy = Policy(request["policy"])
        target, system = request["target"], request["system"]
        return lower(request["ir"], target, layout, system, policy, Known.of(request))._asdict()

    def sanitizer(self, request: Record) -> Record:
        from .sanitizer import lower

        return lower(request["ir"], request["target"], request["row"], request["system"])

    def cuda(self, request: Record) -> Record:
        from .ptx import Variant, lower

        return lower(request["ir"], request["capability"], Variant.of(request))._asdict()


def _options(request: Record) -> Options:
    options: Options = request["options"]
    options["fast_math"] = bool(options["fast_math"])
    options["legacy"] = bool(options.get("legacy"))
    return options


def _failure(error: Exception) -> Record:
    if isinstance(error, ToolchainError):
        error = ShaderError(f"error: {error}")
    elif isinstance(error, RecursionError):
        error = ShaderError("error: this shader's types or expressions nest too deeply to compile")
    elif not isinstance(error, ShaderError):
        import traceback

        trace = "".join(traceback.format_exception(error, limit=-12))
        error = ShaderError(f"internal compiler error; please report it with the shader:\n{trace}")
    return {
        "error": error.text,
        "file": error.file,
        "line": error.line,
        "column": error.column,
        "source_line": error.source_line,
    }


def _answer(stages: _Stages, request: Record) -> bytes:
    try:
        # Relative paths mean what they mean to the host, but no folder is kept busy meanwhile.
        _enter(request["folder"])
        with limits.Step():
            reply = getattr(stages, request["stage"])(request)
        return wire.encode({**reply, "package": _PACKAGE})
    except Exception as error:
        stages.is_spent = isinstance(error, limits.LimitError)
        return wire.encode({**_failure(error), "package": _PACKAGE})
    finally:
        _enter("/")


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError:
        os.chdir("/")


def _take_over_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the conversation out of reach of print() and of the tools that we run."""
    # The host's other files would otherwise stay open for as long as we wait for work.
    for name in os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ():
        if int(name) > 2:
            try:
                if os.get_inheritable(int(name)):
                    os.close(int(name))
            except OSError:
                pass
    # A host with no standard error must not make 2 the number of one of our own files.
    nothing = os.open(os.devnull, os.O_RDWR)
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    return streams


def _read(stream: BinaryIO, requests: queue.SimpleQueue[bytes]) -> None:
    """Runs beside the stages, so that the host's end is noticed in the middle of a compile."""
    try:
        while stream.read(len(_MAGIC)) == _MAGIC:
            length = int.from_bytes(stream.read(8), "little")
            body = stream.read(length)
            if not body or len(body) < length:
                break
            requests.put(body)
    except ConnectionError:
        pass
    finally:
        _end()


def _next(requests: queue.SimpleQueue[bytes], tools: spares.Spares) -> bytes:
    """Wait for a request, and get ready for it meanwhile."""
    while tools.are_missing():
        with contextlib.suppress(queue.Empty):
            return requests.get(timeout=spares.PAUSE)
        tools.replace_one()
    with contextlib.suppress(queue.Empty):
        return requests.get(timeout=_TIDYING_SECONDS)
    tools.reap()
    gc.collect(1)
    return requests.get(timeout=_IDLE_SECONDS)


def _end() -> NoReturn:
    """End this process and its tools, which are all that its group holds."""
    os.killpg(os.getpid(), _ENDS_TOOLS)
    os._exit(0)


def main() -> int:
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path]
    if os.getpgrp() != os.getpid():  # it was started through a script
        os.setpgid(0, 0)
    signal.signal(_ENDS_TOOLS, lambda *_: None)
    incoming, replies = _take_over_streams()
    gc.set_threshold(limits.NEW_OBJECTS)  # also between steps, so that garbage waits for a pause
    stages, spares.current = _Stages(), spares.Spares()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(incoming, requests), daemon=True).start()
    try:
        while not stages.is_spent:
            reply = _answer(stages, wire.decode(_next(requests, spares.current)))
            replies.write(_MAGIC + len(reply).to_bytes(8, "little") + reply)
            replies.flush()
    except (queue.Empty, ConnectionError, KeyboardInterrupt):
        pass  # there is no work, or the host has gone
    if sys.stderr:
        sys.stderr.flush()
    _end()
