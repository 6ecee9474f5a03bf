"""`anymetal suppress`: writes a rule for each of the sanitizer's findings."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path, PurePath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEYS = ("kind", "kernel", "variable", "file", "line")
# So that the program runs on after a finding, and one run shows them all.
_CATCH_ALL = "kind=* kernel=* variable=* file=*"


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the rules are added to it")
    parser.add_argument("--findings", type=Path, metavar="JSON", help="those of an earlier run")
    parser.add_argument(
        "--by", type=_keys, metavar="KEYS", help=f"what a rule names, of {','.join(_KEYS)}"
    )
    parser.add_argument("program", nargs="*", metavar="COMMAND", help="to run, after --")
    parser.set_defaults(run=_run)


def _keys(text: str) -> list[str]:
    keys = [key.strip() for key in text.split(",")]
    if unknown := [key for key in keys if key not in _KEYS]:
        raise argparse.ArgumentTypeError(f"expected some of {','.join(_KEYS)}, got {unknown[0]!r}")
    return [key for key in _KEYS if key in keys]


def _run(options: argparse.Namespace) -> int:
    if bool(options.findings) == bool(options.program):
        raise ValueError("expected either --findings JSON, or -- and a command to run")
    before = options.file.read_bytes() if options.file.exists() else b""
    if b"\0" in before:
        raise ValueError(f"{options.file} is UTF-16: save it as UTF-8")
    if before and not before.endswith((b"\n", b"\r")):
        before += b"\n"
    status, findings = (0, _read(options.findings)) if options.findings else _find(options, before)
    known = {line.partition(" #")[0].strip() for line in _text(before).splitlines()}
    added: dict[str, str] = {}
    for finding in findings:
        rule = _rule(finding, options.by)
        if finding["suppressed_by"] in (None, _CATCH_ALL) and rule not in known:
            added.setdefault(rule, " ".join(finding["message"].split()))
    lines = "".join(f"{rule}  # {message}\n" for rule, message in sorted(added.items()))
    options.file.write_bytes(before + lines.encode())
    print(f"added {len(added)} rule{'s' * (len(added) != 1)} to {options.file}")
    if status:
        print(f"anymetal: error: the command failed, with status {status}", file=sys.stderr)
    return int(status != 0)


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _read(path: Path) -> list[dict[str, Any]]:
    import json

    fields = (*_KEYS, "message", "suppressed_by")
    try:
        return [{key: each[key] for key in fields} for each in json.loads(path.read_bytes())]
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"{path} is no file of anymetal's findings") from None


def _find(options: argparse.Namespace, rules: bytes) -> tuple[int, list[dict[str, Any]]]:
    """The command's exit status, and its findings."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        suppressions, found = Path(folder, options.file.name), Path(folder, "found", "all.json")
        suppressions.write_bytes(rules + _CATCH_ALL.encode())
        settings = {"SANITIZE": "1", "SUPPRESSIONS": suppressions, "FINDINGS": found}
        variables = os.environ | {f"ANYMETAL_{name}": str(to) for name, to in settings.items()}
        status = subprocess.call(options.program, env=variables)
        if not found.exists():
            raise ValueError("the command ran no kernel under the sanitizer")
        return status, _read(found)


def _rule(finding: dict[str, Any], keys: list[str] | None) -> str:
    """A line of a file serves all the kernels that reach it. Other places need the kernel."""
    values = {key: finding[key] for key in _KEYS}
    has_file = PurePath(values["file"] or "").suffix  # unlike <source> and program_source
    if has_file:
        values["file"] = _portable(PurePath(os.path.abspath(values["file"])))
    keys = keys or [key for key in _KEYS if key != "kernel" or not has_file]
    keys = [key for key in keys if values[key] is not None] or ["kind", "kernel"]
    return " ".join(f"{key}={_literal(str(values[key]))}" for key in keys)


def _portable(path: PurePath) -> str:
    """The end of it that would be the same on another machine."""
    if packages := [at for at in path.parents if at.name in ("site-packages", "dist-packages")]:
        return str(path.relative_to(packages[0]))
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


def _literal(text: str) -> str:
    """The pattern that matches this text."""
    escaped = re.sub(r"[\r\n]", "?", re.sub(r'[\\*?\["#]', r"\\\g<0>", text))
    return f'"{escaped}"' if re.search(r"\s", escaped) else escaped
