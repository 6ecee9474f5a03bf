"""A bfloat is made from a float or a half only by a cast, and turns into no half without one.

clang converts freely. It warns when a float becomes a bfloat, unless it can see that the value
fits, so literals are hidden from it. Where a half meets a bfloat it is silent, and the IR tells.
"""

from __future__ import annotations

import re

from ..declarations import Declaration
from ..locations import SourceMap
from ..module import Module
from ..tokens import Tokens
from .verdict import Verdict

FLAGS = ["-Wimplicit-float-conversion", "-Wno-implicit-int-float-conversion"]
REFUSAL = "Metal refuses an implicit conversion to 'bfloat'; write 'bfloat(...)'"

_FLOAT_LITERAL = re.compile(r"(?!0[xX])[\d.]+(?:[eE][-+]?\d+)?[fF]")
_MIXED = re.compile(r"%fptrunc\d* = fptrunc float %fpext\d* to (?:half|bfloat), !dbg (!\d+)")


def is_used(tokens: Tokens) -> bool:
    return any("bfloat" in token for token in tokens.distinct)


def is_conversion(warning: str) -> bool:
    """Whether clang's warning that a conversion loses precision is about one that Metal lacks."""
    return "computation result" not in warning and warning.endswith(("__bf16'", "__bf16')"))


def hide_literals(tokens: Tokens, declarations: list[Declaration]) -> None:
    """`sum = 0.0f;` becomes `sum = unknown(0.0f);`, unless `sum` is plainly no bfloat."""
    text, output = tokens.text, tokens.output
    bodies = [(d.end, tokens.after(d.end)) for d in declarations if text[d.end] == "{"]
    for lead in {i for body in bodies for i in tokens.find({"=", "return", "?"}, body)}:
        first = lead + 1 + (text[lead + 1] == "-")
        if text[lead - 2] in ("float", "half") or text[lead - 1] in ("+", "-", "*", "/", ">"):
            continue
        if text[first] == "__builtin_inff":
            last = first + 2
        elif _FLOAT_LITERAL.fullmatch(output[first]):
            last = first
        else:
            continue
        if text[last + 1] in (";", ",", ":"):
            output[first] = f"::__metal::__unknown({output[first]}"
            output[last] += ")"


def check_mixed_operands(module: Module, tokens: Tokens, verdict: Verdict) -> None:
    nodes = [node for _, body in module.functions.values() for node in _MIXED.findall(body)]
    if nodes:
        what = "to mix 'half' and 'bfloat'"
        token = SourceMap(tokens, lambda _: "").token_from(module.debug.place(nodes[0]))
        verdict.refuse(token, what, "cast one of them, or both to 'float'")
