"""The errors and warnings of our own. A wrong call is a TypeError or a ValueError."""

from __future__ import annotations

from ._record import Record


class CompileError(SyntaxError):
    """A shader did not compile.

    Its text reads as a compiler prints it. `filename`, `lineno`, `offset` and `text` locate the
    first error, and are None if that has no place in the source.
    """

    __module__ = "anymetal"

    def __str__(self) -> str:
        # SyntaxError would repeat the file and line at the end.
        return str(self.msg)


class ShaderWarning(UserWarning):
    """A warning about one line of a shader. The attributes are those of a CompileError."""

    def __init__(
        self,
        message: str = "",
        filename: str | None = None,
        lineno: int | None = None,
        offset: int | None = None,
        text: str | None = None,
    ) -> None:
        super().__init__(message)
        self.filename, self.lineno, self.offset, self.text = filename, lineno, offset, text


class CompileWarning(ShaderWarning):
    """A shader compiled, and the compiler has something to say about one of its lines.

    Its text reads as a compiler prints it. The attributes are those of a CompileError.
    """

    __module__ = "anymetal"


class KernelWarning(ShaderWarning):
    """A kernel ran to its end, but one of its lines did something wrong, which did no harm.

    It is given once for a line. The attributes are those of a CompileError.
    """

    __module__ = "anymetal"


class KernelError(RuntimeError):
    """A kernel failed while it ran."""

    __module__ = "anymetal"


class Access(Record):
    """What one thread did, and where in the source."""

    operation: str  # such as "read", "write" or "atomic update"
    file: str | None  # these four are None if the library has no source
    line: int | None
    column: int | None
    source_line: str | None
    thread: tuple[int, int, int]  # its position in the grid
    threadgroup: tuple[int, int, int]

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)


class Finding(Access):
    """One bug, as the first thread met it."""

    __module__ = "anymetal"

    kind: str  # such as "out-of-bounds" or "race"; docs/reference/sanitizer.md has them all
    variable: str | None  # the name of the buffer or variable
    offset: int  # in bytes, from its start
    # Of a race, the other access. Of an uninitialized value, its use. Of a divergent barrier, a
    # thread that waited there.
    other: Access | None
    count: int  # how often it happened
    message: str
    advice: str  # what usually fixes it


class SanitizerError(KernelError):
    """A kernel did something that Metal leaves undefined. Its text is a report on `findings`."""

    __module__ = "anymetal"

    def __init__(self, report: str = "", findings: list[Finding] | None = None) -> None:
        super().__init__(report)
        self.findings = findings or []
