"""Rewrites that need only a token and its neighbours: keywords and literals."""

from __future__ import annotations

from .tokens import TokenError, Tokens, is_name

# Keywords of the C++ that we compile as, which are ordinary names in Metal.
_LATER_KEYWORDS = frozenset(
    [
        "concept",
        "requires",
        "consteval",
        "constinit",
        "co_await",
        "co_yield",
        "co_return",
        "char8_t",
    ]
)
_COHERENT_SCOPES = ("threadgroup", "device", "system")  # MLX has the last, which is undocumented
# No kernel that we run can point into these address spaces, so any other will do for them.
_LACKING_SPACES = frozenset(["object_data", "ray_data", "threadgroup_imageblock"])


def coherent_qualifiers(tokens: Tokens) -> list[int]:
    """Those that reach across threadgroups, before they are rewritten."""
    text = tokens.text
    return [
        i
        for i in tokens.find({"coherent"})
        if text[i + 1 : i + 3] in (["(", "device"], ["(", "system"])
        or (text[i + 1] != "(" and "device" in (text[i - 1], text[i + 1]))
    ]


def rewrite_words(tokens: Tokens) -> None:
    text, output = tokens.text, tokens.output
    for i in tokens.find(_LATER_KEYWORDS):
        output[i] = "__metal_renamed_" + text[i]
    for i in tokens.find({"register"}):
        output[i] = " "
    for i in tokens.find({"coherent"}):
        # All device memory is coherent here. coherence.py tells the sanitizer what was not.
        if text[i + 1 : i + 4] in (["(", scope, ")"] for scope in _COHERENT_SCOPES):
            tokens.erase(i, i + 4)
            text[i + 2] = "coherent"
        elif text[i + 1] == "device" or text[i - 1] == "device":
            output[i] = " "
    for i in tokens.find(_LACKING_SPACES):
        is_parameter = text[i + 1] in ("*", "&") and is_name(text[i - 1]) and text[i - 2] in "(,"
        if is_name(text[i + 1]) or is_parameter:
            text[i] = output[i] = "device"
    _rewrite_numbers(tokens)


def _rewrite_numbers(tokens: Tokens) -> None:
    changed = {}
    for token in tokens.distinct:
        if token.lstrip(".")[:1].isdigit() and not token.isdigit():
            try:
                spelled = _number(token)
            except ValueError as error:
                raise TokenError(tokens.text.index(token), str(error)) from None
            if spelled != token:
                changed[token] = spelled
    for i in tokens.find(set(changed)):
        tokens.output[i] = changed[tokens.text[i]]


def _number(token: str) -> str:
    lower = token.lower()
    is_hex = lower.startswith("0x")
    if not ("p" in lower if is_hex else "." in lower or "e" in lower):
        if not is_hex and lower.rstrip("hbf").isdigit() and lower.endswith(("h", "bf")):
            digits = lower.rstrip("hbf")
            return _number(digits + "." + lower[len(digits) :])
        return lower.replace("ll", "l") if "ll" in lower else token
    if lower.endswith("h"):
        return token[:-1] + "f16"
    if lower.endswith("bf"):
        return f"((__bf16){token[:-2]}f)"
    if lower.endswith("l"):
        raise ValueError("Metal refuses 'long double'; use 'float'")
    # clang's flag for float literals has no effect inside templates.
    return token + "f" if lower[-1] in "0123456789." and not lower.endswith("f16") else token


def rewrite_strings(tokens: Tokens) -> None:
    """Move string literals into the constant address space, where they are values."""
    text, output = tokens.text, tokens.output
    strings = {token for token in tokens.distinct if token.endswith('"') and len(token) > 1}
    strings |= {"__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"}
    found = [i for i in tokens.find(strings) if output[i] != " "]
    if not found:
        return
    unevaluated: set[int] = set()
    for i in tokens.find({"static_assert", "__attribute__", "asm", "__asm", "__asm__", "deprecated",
                          "nodiscard", "clang", "gnu"}):  # fmt: skip
        opener = i + 3 if text[i + 1] == "::" else i + 1
        unevaluated.update(range(opener, tokens.after(opener)))
    for first in found:
        if text[first - 1] in strings or first in unevaluated:
            continue
        fills_array = text[first - 1] in ("=", "{") and "]" in text[first - 3 : first - 1]
        if text[first - 1] in ("extern", "operator") or (
            fills_array and _is_char_array(tokens, first)
        ):
            continue
        last = first
        while text[last + 1] in strings:
            last += 1
        output[first] = " ::__metal::literal<" + output[first]
        output[last] += ">.text"


def _is_char_array(tokens: Tokens, literal: int) -> bool:
    """Whether the literal follows `char name[...] =`."""
    i = literal - 1
    while tokens.text[i] != "]":
        i -= 1
    return tokens.text[tokens.partner[i] - 2] in ("char", "uchar")
