"""Gives Apple's verdict on what clang only warns about.

We compile as C++23, where Metal 3 is C++14 and Metal 4 is C++17. clang names each newer feature
that it meets. Apple's compiler, which is clang too, takes most of them as extensions and warns.
"""

from __future__ import annotations

import re

from ..output import ClangOutput
from ..tokens import Tokens
from . import bfloat
from .verdict import Verdict, too_new

_ERRORS = ["-Werror=zero-length-array", "-Winvalid-constexpr"]
_NEWER = re.compile(r"(.*?) (is|are) (?:incompatible with C\+\+ standards before|a) C\+\+(\w\w)\b")
# Features that clang offers to no older standard, and what to write in their place.
_REMEDIES = {
    "class template argument deduction": "write out the template's arguments",
    "non-type template parameters declared with": "name the parameter's type",
    "non-type template parameter of type": "pass an integer, or a struct with a static member",
    "aggregate initialization of type": "use braces",
    "unicode literals": "leave out the 'u8'",
    "defaulted comparison operators": "write the function's body",
    "explicitly defaulting this": "give it the usual signature",
    "default construction of lambda": "write a struct with an 'operator()'",
    "assignment of lambda": "write a struct with an 'operator()'",
    "using declaration naming a scoped enumerator": "qualify the enumerator",
    "definition of a variable of non-literal type": "leave out 'constexpr'",
    "missing 'typename'": "write 'typename'",
    "declaring overloaded": "leave out 'static'",
    "static lambdas": "leave out 'static'",
    "'size_t' suffix": "write 'ul'",
}
# What Apple's compiler takes in silence, and what only our own rewrites write.
_UNREMARKED = re.compile(
    r"hexadecimal floating|designated init|explicit object|functional-style cast|characters\b"
)


def flags(version: int) -> list[str]:
    """Those that make clang say what `judged` needs to hear."""
    years = (20, 23) if version >= 400 else (17, 20, 23)
    return [*(f"-Wpre-c++{year}-compat" for year in years), "-Wc++20-extensions", *_ERRORS]


def judged(warning: str, version: int) -> tuple[str, str] | None:
    """The severity and the text of Apple's message for one of clang's warnings, if it has one."""
    if bfloat.is_about_precision(warning):
        return bfloat.judged(warning)
    if "literal<" in warning:  # a string, which we made a variable
        return None
    if warning.endswith("is modified in the included file"):  # to clang, the shader is one
        return None
    newer = _NEWER.match(warning)
    if newer is None:
        return "warning", warning
    if _UNREMARKED.search(warning):
        return None
    feature, verb, year = newer.groups()
    remedy = next((text for start, text in _REMEDIES.items() if feature.startswith(start)), None)
    if remedy is None:
        base = "C++17" if version >= 400 else "C++14"
        return "warning", f"{feature} {verb} a C++{year} extension, and this Metal is {base}"
    if year == "17":
        return "error", too_new(feature, 400, version, remedy)
    return "error", f"Metal refuses {feature}, which is C++{year}; {remedy}"


def check_comparisons(compiled: ClangOutput, tokens: Tokens, verdict: Verdict) -> None:
    """clang gives no warning where C++20 makes `a != b` out of an `operator==`."""
    if not any(tokens.text[i + 1] == "==" for i in tokens.find({"operator"})):
        return
    for _, (_, instr, node) in compiled.statements_with("call zeroext i1 "):
        if node and compiled.debug.name(compiled.subprogram(instr.name)).startswith("operator=="):
            token = compiled.token(node)
            if tokens.text[token] == "!=":
                what = "to derive '!=' from '==', as C++20 does"
                verdict.refuse(token, what, "define 'operator!=' too")
