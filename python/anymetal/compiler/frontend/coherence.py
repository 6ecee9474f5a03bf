"""Notes which memory a shader declares coherent across threadgroups. Only the sanitizer cares.

C++ has no such qualifier, so the types lose it. What is left is a kernel's parameters that have it,
and the lines on which other pointers may: those with the qualifier, or with a name that was
declared with it. sanitizer/coherence.py follows the pointers from there. Both err towards coherent.
"""

from __future__ import annotations

import bisect

from ..records import Coherence, Reflection
from .declarations import Declaration, declared_name
from .entries import Function, declared_function
from .locations import SourceMap
from .output import ClangOutput
from .rewrite import Shader
from .tokens import Span, Tokens

# Without one of these, nothing orders two threadgroups.
_FENCES = frozenset(
    ["atomic_thread_fence", "thread_scope_device", "memory_order_acquire", "memory_order_release",
     "memory_order_acq_rel", "memory_order_seq_cst"]
)  # fmt: skip


def note_coherence(
    reflection: Reflection, compiled: ClangOutput, shader: Shader, tokens: Tokens
) -> None:
    if _FENCES.isdisjoint(tokens.distinct):
        return
    mentions = _Mentions(tokens, shader)
    lines = []
    if mentions.in_code:
        places = SourceMap(tokens, lambda _: "")
        lines = sorted({places.line_of(token) for token in mentions.in_code})
    entries = {mark.symbol: shader.marks[mark.number] for mark in compiled.marks()}
    for kernel in reflection["kernels"]:
        entry = entries[kernel["symbol"]]
        if not isinstance(entry, Function) or tokens.text[entry.name] in mentions.names:
            continue  # an instantiation may give any parameter the qualifier
        spans = [argument.span for argument in entry.arguments]
        parameters = [
            position
            for position, parameter in enumerate(kernel["parameters"])
            if parameter["name"] in mentions.names
            or (position < len(spans) and not mentions.all.isdisjoint(range(*spans[position])))
        ]
        kernel["coherence"] = Coherence(parameters=parameters, lines=lines)


class _Mentions:
    def __init__(self, tokens: Tokens, shader: Shader) -> None:
        self._tokens = tokens
        self._declarations = sorted(shader.outline.declarations, key=lambda d: d.start)
        self._starts = [declaration.start for declaration in self._declarations]
        self._kernels = {mark.body for mark in shader.marks if isinstance(mark, Function)}
        self.names: set[str] = set()  # of types, members, functions and global variables
        self.in_code: set[int] = set()  # the tokens of statements that have a mention
        self.all: set[int] = set()
        work = [*shader.coherent, *tokens.find({"memory_coherence_device"})]
        while work:
            token = work.pop()
            if token not in self.all:
                self.all.add(token)
                work += self._follow(token)

    def _follow(self, token: int) -> list[int]:
        """Returns the uses of the name that is declared there."""
        tokens, text = self._tokens, self._tokens.text
        earlier = reversed(self._declarations[: bisect.bisect_right(self._starts, token)])
        around = next((d for d in earlier if token < tokens.after(d.end)), None)
        if around is None:
            return []
        is_definition = text[around.end] == "{"
        if is_definition and token > around.end:
            start, end = self._statement(token)
            self.in_code.update(range(start, end))
            return self._uses(start, end) if text[start] in ("typedef", "using") else []
        if is_definition and around.parameters < token < around.qualifiers_end:
            return [] if around.end in self._kernels else self._parameter_uses(around, token)
        if around.parameters < 0:
            return self._uses(around.start, around.end)
        is_instantiation = text[around.start] == "template" and text[around.start + 1] != "<"
        is_result = token < around.parameters
        return (
            self._named(declared_function(tokens, around)) if is_result or is_instantiation else []
        )

    def _statement(self, token: int) -> Span:
        start, end, text = token, token, self._tokens.text
        while text[start - 1] not in (";", "{", "}"):
            start -= 1
        while text[end] not in (";", "}", ""):
            end += 1
        return start, end

    def _parameter_uses(self, function: Declaration, token: int) -> list[int]:
        tokens = self._tokens
        spans = tokens.split(function.parameters + 1, tokens.after(function.parameters) - 1)
        names = [declared_name(tokens, *span) for span in spans if span[0] <= token < span[1]]
        wanted = {tokens.text[name] for name in names if name >= 0}
        uses = tokens.find(wanted, (function.qualifiers_end, tokens.after(function.end)))
        self.in_code.update(uses)
        return []

    def _uses(self, start: int, end: int) -> list[int]:
        tokens = self._tokens
        words = list(tokens.outermost(start, end))
        alias = next((i + 1 for i in words if tokens.text[i] == "using"), None)
        if alias is not None:
            return self._named(alias)
        spans = tokens.split(start, end)
        names = (declared_name(tokens, *span, span[0] > start) for span in spans)
        return [use for name in names if name >= 0 for use in self._named(name)]

    def _named(self, token: int) -> list[int]:
        name = self._tokens.text[token]
        if name in self.names:
            return []
        self.names.add(name)
        return self._tokens.find({name})
