"""The ways in which mutations.py breaks a kernel. Each finds its places in a piece of source."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# A float of 1e36, a half of 61,280 or an int of two thousand million.
POISON = """
template <typename T> void poison(thread T& v) {
  for (unsigned k = 0; k != sizeof(T); k++) ((thread unsigned char*)&v)[k] = 0x7B;
}
template <typename T> T poison_like(T v) { poison(v); return v; }
"""
_DECLARATION = re.compile(
    r"(?m)^ +(?!return|else|const|auto|static|using|typedef|device|threadgroup)(?:thread )?"
    r"[\w:]+(?:<[^;=()\n]*>)? +(\w+(?:\[[^\]\n]*\])*(?: +=|,)[^;]*);"
)
_NEUTRAL = (
    r"-?(?:0|0?\.0*f?|0\.0*[fh]?|INFINITY|FLT_MAX/2)|[\w:.]*\binit|\w+\(0\)|make_filled\w+<.*"
)
_CLEARING = re.compile(rf"(?m)(?:^ +|(?<=\) ))(?!out|dst)(\w+(?:\[[^=;\n]*\])+) += (?:{_NEUTRAL});")
_LEAVES = r"[^;{]*\)\s*\{?\s*(?:return|continue|break)\b"  # the rest of a test that skips work


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    judged: str | None = None  # what a plain run gets in its place, if that is not the same
    breaks_the_memory_model: bool = False  # which no run on a CPU would show

    def applied(self, source, is_judged=False):
        text = self.judged if is_judged and self.judged is not None else self.text
        return source[: self.start] + text + source[self.end :]


def _replacing(*rules):
    def edits(source):
        for pattern, replacement in rules:
            for match in re.finditer(pattern, source):
                yield Edit(*match.span(), match.expand(replacement))

    return edits


def _parts(text):
    """Split at the commas that are in no brackets. A template's have no spaces around them."""
    parts, depth = [""], 0
    for token in re.findall(r" [<>]+=? |->|.", text, re.DOTALL):
        depth += (token in "([{<") - (token in ")]}>")
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def drop_initialisers(source) -> Iterator[Edit]:
    """On a GPU the variable then holds anything, so the plain run gives it poison."""
    for match in _DECLARATION.finditer(source):
        parts = _parts(match[1])
        for n, part in enumerate(parts):
            declarator, assigned, _ = part.partition("=")
            if assigned:
                text = ",".join([*parts[:n], declarator.rstrip(), *parts[n + 1 :]]) + ";"
                name = re.search(r"\w+", declarator)[0]
                yield Edit(match.start(1), match.end(), text, f"{text} poison({name});")
    for match in _CLEARING.finditer(source):
        yield Edit(match.start(1), match.end(), "{}", f"{match[1]} = poison_like({match[1]});")


def drop_fences(source) -> Iterator[Edit]:
    for match in re.finditer(r"atomic_thread_fence\(.*\);", source):
        yield Edit(*match.span(), "", breaks_the_memory_model=True)


def widen_shuffles(source) -> Iterator[Edit]:
    """Each reaches twice as far, as in code for SIMD groups of 64."""
    for match in re.finditer(r"\bsimd_shuffle\w*\(", source):
        depth, end = 1, match.end()
        while depth:
            depth += (source[end] == "(") - (source[end] == ")")
            end += 1
        *data, lane = _parts(source[match.end() : end - 1])
        yield Edit(match.end(), end - 1, ",".join([*data, f" 2 * ({lane.strip()})"]))


CHANGES = {
    "A barrier is removed": _replacing((r"threadgroup_barrier\(.*\);", "{}")),
    "A bound is moved out by one": _replacing(
        (rf" (<|<=) (?!{_LEAVES})", r" \1 1 + "),
        (rf" >= (?={_LEAVES})", " >= 1 + "),
        (r"(?<=\w) - 1\)(?=[\]; ])(?<!stride - 1\))", ")"),  # of a clamp
        (r"(?m)^(  (?:threadgroup \w+|float) \w+\[\d+)\]", r"\1 - 1]"),  # of an array
    ),
    "An initialiser is dropped": drop_initialisers,
    "A fence is dropped": drop_fences,
    "A shuffle is widened": widen_shuffles,
}
# Most of these leave work undone, which is a wrong answer in every run but breaks no rule of Metal.
INWARD = {"A bound is moved in by one": _replacing((r" (<|<=|>=) ", r" + 1 \1 "))}
