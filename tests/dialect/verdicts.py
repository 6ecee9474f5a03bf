"""The table of what Apple's compiler does with small shaders. Importing it needs no pytest.

The verdicts are model-labelled from the evidence that each rule names, and none has been tried on a
Mac. test_xcrun.py tries them where there is one. In the evidence, "mslc" is cristim/mslc, which
records what `xcrun metal` said to its probes; "Xcode 26 logs" are the diagnostics that
kagurasumusun/llvm-project quotes; "spec" is the Metal Shading Language Specification 4.1; and
"metal_..." is a header of Apple's.

Each entry of table/*.toml is one rule:

    rule, evidence            in words
    given                     valid declarations that come before each case
    version                   the language version of the three lists below; 3.2 unless given
    accepted, warns, refused  lists of cases
    since."3.1"               cases that 3.1 accepts and the version before it refuses
    before = "warns"          the version before only warns about them
    only_ours = true          the warning or refusal is ours: `xcrun metal` compiles these cases

A case is a string, which becomes the body of a kernel whose parameters are PARAMETERS, or
`{ top = "...", body = "..." }`, which has declarations too. Any diagnostic is about the string, or
about `top`.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import NamedTuple

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSIONS = ["2.4", "3.0", "3.1", "3.2", "4.0", "4.1"]
HEAD = "#include <metal_stdlib>\nusing namespace metal;\n"
PARAMETERS = (
    "device float* f, device half* h, device int* n, device uint* u, constant float* c, "
    "uint i [[thread_position_in_grid]]"
)


class Case(NamedTuple):
    name: str
    source: str
    version: str
    verdict: str  # "accepted", "warns" or "refused"
    lines: range  # where the diagnostic belongs
    only_ours: bool


def _kernel(name: str, body: str) -> str:
    return f"kernel void {name}({PARAMETERS}) {{\n{body}\n}}\n"


def _cases_of(name: str, rule: dict, verdict: str, version: str, entries: list) -> list[Case]:
    head = HEAD + rule.get("given", "") + "\n"
    first = head.count("\n") + 1
    sources: dict[str, tuple[str, range]] = {}
    for number, entry in enumerate(entries, 1):
        if isinstance(entry, dict):
            source = f"{head}{entry['top']}\n{_kernel('k', entry.get('body', ''))}"
            sources[f"{number}"] = source, range(first, first + entry["top"].count("\n") + 1)
        elif verdict == "accepted":  # one compile does for all of these
            source = sources.get("bodies", (head,))[0] + _kernel(f"k{number}", entry)
            sources["bodies"] = source, range(0)
        else:
            sources[f"{number}"] = head + _kernel("k", entry), range(first + 1, first + 2)
    only_ours = rule.get("only_ours", False)
    return [
        Case(f"{name}-{verdict}-{version}-{key}", source, version, verdict, lines, only_ours)
        for key, (source, lines) in sources.items()
    ]


def cases() -> list[Case]:
    found = []
    for path in sorted((Path(__file__).parent / "table").glob("*.toml")):
        for key, rule in tomllib.loads(path.read_text(encoding="utf-8")).items():
            name = f"{path.stem}.{key}"
            for verdict in ("accepted", "warns", "refused"):
                version = rule.get("version", "3.2")
                found += _cases_of(name, rule, verdict, version, rule.get(verdict, []))
            for version, entries in rule.get("since", {}).items():
                earlier = VERSIONS[VERSIONS.index(version) - 1]
                found += _cases_of(f"{name}.since", rule, "accepted", version, entries)
                verdict = rule.get("before", "refused")
                found += _cases_of(f"{name}.before", rule, verdict, earlier, entries)
    return found
