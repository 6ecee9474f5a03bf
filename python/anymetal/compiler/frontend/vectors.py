"""Spellings that work for Metal's built-in vectors, and not for our classes.

typedef float f4 __attribute__((ext_vector_type(4)));  ->  typedef vector<float, 4> f4;
float2 pairs[2] = {1, 2, 3, 4};                        ->  ... = {{1, 2}, {3, 4}};
"""

from __future__ import annotations

import re

from .declarations import declared_name
from .tokens import Tokens

_IS_PACKED = {
    "ext_vector_type": "false",
    "__ext_vector_type__": "false",
    "__packed_vector_type__": "true",
}


def rewrite_vector_typedefs(tokens: Tokens) -> None:
    text, output = tokens.text, tokens.output
    for word in tokens.find(set(_IS_PACKED)):
        start = attribute = word - 3
        if text[attribute] != "__attribute__" or text[word + 1] != "(":
            continue
        while text[start] not in ("typedef", "=", ";", "{", "}", ""):
            start -= 1
        end = next((i for i in tokens.outermost(start, tokens.end) if text[i] == ";"), start)
        if text[start] == "typedef":
            end = declared_name(tokens, start + 1, end)
        elif text[start] != "=":
            continue
        if end <= start + 1:
            continue
        width = tokens.spelling(word + 1, tokens.after(word + 1))
        tokens.erase(word, tokens.after(word + 1))
        others = tokens.spelling(attribute, tokens.after(attribute + 1)) if attribute < end else ""
        if others:
            tokens.erase(attribute, tokens.after(attribute + 1))
        output[start] += f" {others if text[start] == 'typedef' else ''} ::__metal::vector<"
        output[end] = f", char[{width}], {_IS_PACKED[text[word]]}> {output[end]}"


def brace_components(tokens: Tokens, element: int) -> bool:
    """Group the list that holds `element`, if it gives an array of vectors number by number."""
    text, output = tokens.text, tokens.output
    brace = element
    while text[brace] not in ("{", ";", ""):
        brace = (tokens.partner[brace] if text[brace] in (")", "]", "}") else brace) - 1
    name = brace - 1 - (text[brace - 1] == "=")
    while text[name] == "]":
        name = tokens.partner[name] - 1
    vector = re.fullmatch(r"[a-z_]+([234])", text[name - 1])
    items = tokens.split(brace + 1, tokens.after(brace) - 1)
    if text[brace] != "{" or not vector or any(text[start] == "{" for start, _ in items):
        return False
    width = int(vector[1])
    for first in range(0, len(items), width):
        group = items[first : first + width]
        output[group[0][0]] = "{" + output[group[0][0]]
        output[group[-1][1] - 1] += "}"
    return True


def packs_structs(tokens: Tokens) -> bool:
    """Whether a vector may lie in a struct at less than its own alignment."""
    text = tokens.text
    for i in tokens.find({"packed", "__packed__"}):
        before = i
        while text[before - 1] == "," or text[before] == ",":
            before = tokens.partner[before - 1] - 1 if text[before - 1] == ")" else before - 1
        if text[before - 3] == "__attribute__" or text[i - 2] == "gnu":
            return True
    return "#pragma pack" in "".join(tokens.gaps)
