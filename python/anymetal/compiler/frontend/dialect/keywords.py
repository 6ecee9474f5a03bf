"""Words and constructs of C++ that Metal lacks, and words that Metal keeps for itself."""

from __future__ import annotations

import bisect
import re

from ..declarations import ADDRESS_SPACES, SPECIFIERS, Declaration, Outline
from ..tokens import Span, TokenError, Tokens, is_name
from .verdict import Verdict

_NO_HEAP = ("dynamic allocation", "use an array of a fixed size, or a buffer")
_NO_EXCEPTIONS = ("exceptions", "return a status")
_ABSENT = {
    "double": ("'double'", "use 'float'"),
    "goto": ("'goto'", "use a loop with 'break' or 'continue'"),
    "new": _NO_HEAP,
    "__int128": ("128-bit integers", "use two 'ulong's and 'mulhi'"),
    "virtual": ("virtual functions and bases", "use a template"),
    "try": _NO_EXCEPTIONS,
    "throw": _NO_EXCEPTIONS,
    "dynamic_cast": ("'dynamic_cast'", "use 'static_cast'"),
    "typeid": ("'typeid'", "compare types with 'is_same_v'"),
    "thread_local": ("'thread_local'", "use a local variable"),
    "register": ("'register'", "leave the word out"),
}
_FUNCTION_QUALIFIERS = frozenset(["kernel", "vertex", "fragment"])
# Words that a type or an expression may follow.
_LEADS_IN = SPECIFIERS | {"return", "else", "do", "case", "operator", "sizeof", "and", "or", "not"}
_INTEGER_WORDS = ("signed", "unsigned", "int", "const")
_BEFORE_COLON = frozenset(["default", "public", "private", "protected", "enum"])
NUMBER_TYPE = re.compile(
    r"(?:packed_)?(?:bool|u?char|u?short|u?int|u?long|half|bfloat|float)[234]?|u?int\d+_t|size_t"
)


def check_keywords(tokens: Tokens, outline: Outline, verdict: Verdict) -> None:
    text = tokens.text
    for i in tokens.find(set(_ABSENT)):
        if text[i : i + 2] == ["new", "("] and verdict.version >= 410:
            raise TokenError(i, "placement 'new' is not supported yet; assign the value")
        verdict.refuse(i, *_ABSENT[text[i]])
    for i in tokens.find({"delete"}):
        if text[i - 1] != "=":
            verdict.refuse(i, *_NO_HEAP)
    for i in tokens.find({"asm", "__asm", "__asm__"}):
        # After a declarator it only names a symbol.
        if text[i - 1] in (";", "{", "}"):
            verdict.refuse(i, "inline assembly", "call the standard library's functions")
    for i in tokens.find({"long"}):
        if "long" in (text[i + 1], text[i + 2] if text[i + 1] in _INTEGER_WORDS else ""):
            verdict.refuse(i, "'long long'", "'long' has 64 bits")
    for i in tokens.find({"coherent"}):
        if tokens.output[i] == " " and text[i + 1] != ")":
            verdict.require(320, i, "'coherent'", "use atomics")
    _check_names(tokens, verdict)
    _check_labels(tokens, outline.declarations, verdict)
    _check_later_syntax(tokens, outline.declarations, verdict)
    _check_operators(tokens, outline.declarations, verdict)
    for start, end, opener, _, owner in outline.declarations:
        if opener >= 0 and text[opener - 1] == "main" and not outline.scopes[start]:
            verdict.refuse(opener - 1, "a function called 'main'", "choose another name")
        elif owner and text[end - 2 : end] == ["[", "]"] and "static" not in text[start:end]:
            verdict.refuse(end - 3, "an array member with no size", "give it one, if only 1")

    internals = _Internals(tokens)
    for i in tokens.find({"noexcept"}):
        if i not in internals:
            verdict.refuse(i, "'noexcept'", "leave the word out, since nothing throws")
    for found in outline.classes:
        colon, brace = found.bases
        if colon < brace and colon not in internals:
            verdict.refuse(colon + 1, "derived classes", "make the base a member")


def remark_on_printf(tokens: Tokens, verdict: Verdict) -> None:
    for i in tokens.find({"printf"}):
        if tokens.text[i + 1] == "(" and tokens.text[i - 1] not in (".", "->"):
            verdict.remark(i, "'printf' is anymetal's own: Apple's compiler alone refuses it")


class _Internals:
    """The tokens under `#pragma METAL internals : enable`, where Apple's headers get their way."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._switches: list[tuple[int, bool]] | None = None

    def __contains__(self, token: int) -> bool:
        if self._switches is None:
            pragma = r"(?m)^[ \t]*#[ \t]*pragma[ \t]+METAL[ \t]+internals[ \t]*:[ \t]*(\w+)"
            self._switches = [
                (i, setting == "enable")
                for i, gap in enumerate(self._tokens.gaps)
                if "METAL" in gap
                for setting in re.findall(pragma, gap)
            ]
        count = bisect.bisect_right(self._switches, token, key=lambda switch: switch[0])
        return count > 0 and self._switches[count - 1][1]


def _check_names(tokens: Tokens, verdict: Verdict) -> None:
    text = tokens.text
    for i in tokens.find({"half", *_FUNCTION_QUALIFIERS, *ADDRESS_SPACES}):
        before, after = text[i - 1], text[i + 1]
        follows_type = is_name(before) and before not in _LEADS_IN
        if before == "." or (before == "->" and text[i - 2] not in (")", "mutable", *SPECIFIERS)):
            is_a_name = True
        elif after == "=":
            is_a_name = text[i + 2] not in ("default", "delete")
        elif text[i] == "half":
            is_a_name = follows_type and after in (";", ",", ")", "[", ":")
        elif text[i] in _FUNCTION_QUALIFIERS:
            qualifies = is_name(after) or after == "::" or text[i + 1 : i + 3] == ["[", "["]
            is_a_name = (follows_type or not qualifies) and tokens.output[i] != " "
            is_a_name &= not is_name(after) and before != "::"
        else:
            is_a_name = bool(NUMBER_TYPE.fullmatch(before)) and after in (";", "[")
        if is_a_name:
            verdict.refuse(i, f"'{text[i]}' as a name", "it is a keyword, so choose another")


def _check_labels(tokens: Tokens, declarations: list[Declaration], verdict: Verdict) -> None:
    text = tokens.text
    for colon in tokens.find({":"}):
        name = text[colon - 1]
        if text[colon - 2] in (";", "{", "}") and is_name(name) and name not in _BEFORE_COLON:
            around = [d for d in declarations if d.end < colon < tokens.after(d.end)]
            if around and not any(d.owner and d.start < colon < d.end for d in declarations):
                verdict.refuse(colon - 1, "labels", "leave it out, since there is no 'goto'")


def _check_later_syntax(tokens: Tokens, declarations: list[Declaration], verdict: Verdict) -> None:
    """What clang has no warning for, or one that our own rewrites would set off."""
    text = tokens.text
    for i in tokens.find({"auto"}):
        is_type = text[i + 2] in ("*", "&") or text[i - 1] in ("operator", "->")
        if text[i + 1] in ("(", "{") and not is_type:
            verdict.refuse(i, "'auto' as a cast, which is C++23", "name the type")
    for function in declarations:
        if function.parameters < 0:
            continue
        is_subscript = text[function.parameters - 3 : function.parameters] == ["operator", "[", "]"]
        if is_subscript and len(_parameters(tokens, function)) != 1:
            what = "an 'operator[]' without exactly one parameter, which is C++23"
            verdict.refuse(function.parameters - 3, what, "use 'operator()'")
        for start, stop in _parameters(tokens, function):
            if text[start] == "this" and is_name(text[start + 1]):
                verdict.refuse(start, "a 'this' parameter, which is C++23", "qualify the function")
            elif "auto" in text[start:stop] and "=" not in text[start:stop]:
                what = "an 'auto' parameter, which is C++20"
                verdict.refuse(text.index("auto", start), what, "make the function a template")
    if verdict.version < 320:
        for i in tokens.find({"["}):
            if starts_lambda(tokens, i):
                verdict.require(320, i, "lambdas", "write a struct with an 'operator()'")


def _parameters(tokens: Tokens, function: Declaration) -> list[Span]:
    return tokens.split(function.parameters + 1, tokens.partner[function.parameters])


def starts_lambda(tokens: Tokens, i: int) -> bool:
    text = tokens.text
    before = text[i - 1]
    is_subscript = before in (")", "]", ">", "&", "*") or (is_name(before) and before != "return")
    is_attribute = "[" in (before, text[i + 1])
    return not (is_subscript or is_attribute) and text[tokens.after(i)] in ("(", "{")


def lambda_body(tokens: Tokens, introducer: int) -> Span:
    outer = tokens.outermost(introducer, tokens.end)
    brace = next((i for i in outer if tokens.text[i] in ("{", ";")), introducer)
    return brace, tokens.after(brace)


def _check_operators(tokens: Tokens, declarations: list[Declaration], verdict: Verdict) -> None:
    """Our vectors are classes, but Metal's are built in, and their operators are fixed."""
    text = tokens.text
    if "operator" not in tokens.distinct:
        return
    for start, _, opener, _, owner in declarations:
        if opener < 0 or owner is not None or "operator" not in text[start:opener]:
            continue
        at = text.index("operator", start)
        types = [
            next((word for word in text[slice(*span)] if word not in SPECIFIERS), "")
            for span in tokens.split(opener + 1, tokens.partner[opener])
        ]
        if text[at - 1] != "::" and types and all(map(NUMBER_TYPE.fullmatch, types)):
            what = "an operator whose operands are all scalars or vectors"
            verdict.refuse(at, what, "write a function, or wrap an operand in a struct")
