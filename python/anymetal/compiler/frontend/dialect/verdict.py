"""What the rules find in one shader, and the language version that they judge it by."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ...versions import version_name

# From this version on, a pointer, a reference or a `this` that names no address space is generic.
GENERIC_SPACE = 410


class Finding(NamedTuple):
    token: int
    severity: Literal["error", "warning"]
    message: str


class Verdict:
    def __init__(self, version: int) -> None:
        self.version = version
        self.findings: list[Finding] = []
        self.remarks: list[Finding] = []  # what only `anymetal check` says
        self.has_generic_pointers = False

    def take(self) -> list[Finding]:
        """The findings since the last call, in the order of the text."""
        taken, self.findings = self.findings, []
        return sorted(set(taken))

    def refuse(self, token: int, what: str, remedy: str) -> None:
        self.findings.append(Finding(token, "error", f"Metal refuses {what}; {remedy}"))

    def require(self, version: int, token: int, what: str, remedy: str) -> None:
        """Refuse a feature that is newer than the shader's language version."""
        if self.version < version:
            self.findings.append(
                Finding(token, "error", too_new(what, version, self.version, remedy))
            )

    def warn(self, token: int, message: str) -> None:
        self.findings.append(Finding(token, "warning", message))

    def remark(self, token: int, message: str) -> None:
        self.remarks.append(Finding(token, "warning", message))


def too_new(what: str, since: int, version: int, remedy: str) -> str:
    return (
        f"Metal refuses {what} at language version {version_name(version)}; "
        f"{remedy}, or ask for version {version_name(since)}"
    )
