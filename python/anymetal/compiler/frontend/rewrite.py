"""Turns Metal's tokens into C++ that clang accepts, one kind of difference at a time."""

from __future__ import annotations

from typing import NamedTuple

from .argument_ids import mark_argument_ids
from .attributes import Attributes
from .constructors import Outranked
from .declarations import Outline
from .entries import Entries, Marked
from .methods import rewrite_methods
from .overloads import constrain_thread_overloads
from .tokens import Tokens
from .variables import Local, rewrite_array_parameters, rewrite_variables
from .vectors import rewrite_vector_typedefs
from .words import coherent_qualifiers, rewrite_strings, rewrite_words


class Shader(NamedTuple):
    marks: list[Marked]
    outline: Outline
    attributes: Attributes
    locals: list[Local]  # those in the threadgroup and constant spaces
    own_names: set[str]  # what the shader declares, and the standard library must not
    outranked: set[Outranked]
    coherent: list[int]  # the tokens of `coherent(device)`


def _declares_printf(tokens: Tokens, outline: Outline) -> bool:
    return "printf" in tokens.distinct and any(
        d.owner is None and d.parameters >= 0 and tokens.text[d.parameters - 1] == "printf"
        for d in outline.declarations
    )


def rewrite(tokens: Tokens) -> Shader:
    coherent = coherent_qualifiers(tokens)
    rewrite_words(tokens)
    rewrite_vector_typedefs(tokens)
    attributes = Attributes(tokens)
    rewrite_strings(tokens)
    outline = Outline(tokens)
    local_variables = rewrite_variables(tokens, outline)
    rewrite_array_parameters(tokens, outline.declarations)
    outranked = rewrite_methods(tokens, outline)
    constrain_thread_overloads(tokens, outline.declarations)
    mark_argument_ids(tokens, attributes, outline)
    entries = Entries(tokens, attributes, outline)

    own_names = set(outline.type_names)
    for i in tokens.find({name for name, in_metal in outline.type_names.items() if not in_metal}):
        if tokens.text[i - 1] == "::":
            own_names.discard(tokens.text[i])
    if _declares_printf(tokens, outline):
        own_names.add("printf")
    return Shader(
        entries.marks, outline, attributes, local_variables, own_names, outranked, coherent
    )
