"""A vector's component has no address in Metal. Ours is a member of a class, and has one.

Only clang knows what is a vector, so each `&` that may be the culprit gets a check that it makes:

    &v[i]  ->  ((void)sizeof(addressable<decltype(v)>), &v[i])

References to components show in the IR, where `conversions` finds them.
"""

from __future__ import annotations

from ..tokens import Tokens, is_name

# After these, an `&` has no left operand.
_BEFORE_UNARY = frozenset([*"(,={;?:*+-!", "==", "!=", "return"])
_COMPONENTS = frozenset("xyzwrgba")


def guard_component_addresses(tokens: Tokens) -> None:
    text, output = tokens.text, tokens.output
    for sign in reversed(tokens.find({"&"})):
        follows_cast = text[sign - 1] == ")" and text[sign - 2] == "*"
        if output[sign] != "&" or not (follows_cast or text[sign - 1] in _BEFORE_UNARY):
            continue
        start = sign + 1
        selection, end = _last_selection(tokens, start)
        inner = start
        while selection < 0 and text[inner] == "(" and inner + 1 < end:  # `&(v.x)`
            close = tokens.after(inner) - 1
            inner += 1
            selection, inner_end = _last_selection(tokens, inner)
            if inner_end != close:
                selection = -1
                break
        if selection < 0 or not (text[selection] == "[" or text[selection + 1] in _COMPONENTS):
            continue
        whole = "*" * (text[selection] == "->") + tokens.spelling(inner, selection)
        output[sign] = f"((void)sizeof(::__metal::addressable<decltype({whole})>), &"
        output[end - 1] += ")"


def _last_selection(tokens: Tokens, start: int) -> tuple[int, int]:
    """Of the postfix expression at `start`: the `.`, `->` or `[` that it ends with, and its end."""
    text = tokens.text
    if not (is_name(text[start]) or text[start] == "("):
        return -1, start
    selection, i = -1, tokens.after(start)
    while True:
        if text[i] in (".", "->", "::") and is_name(text[i + 1]):
            selection, i = (-1 if text[i] == "::" else i), i + 2
        elif text[i] == "(" or (text[i] == "[" and text[i + 1] != "["):
            selection, i = (i if text[i] == "[" else -1), tokens.after(i)
        else:
            return selection, i
