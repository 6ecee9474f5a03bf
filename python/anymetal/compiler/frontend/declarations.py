"""Finds functions, classes and variables among the tokens, without knowing any types.

It needs only the outline of each declaration, and stays quiet about what it cannot follow: clang
reports syntax errors better.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import limits
from .tokens import Span, TokenError, Tokens, is_name

ADDRESS_SPACES = frozenset(["device", "constant", "threadgroup", "thread"])
_CLASS_KEYS = frozenset(["struct", "class", "union"])
# Words whose parentheses are no parameter list.
OPERATOR_WORDS = frozenset(
    "decltype __attribute__ __declspec alignas alignof noexcept sizeof static_assert __typeof__ "  # noqa: SIM905
    "typeof asm __asm __asm__".split()
)
# Words of a declaration that are not its type's name.
SPECIFIERS = ADDRESS_SPACES | {
    "const", "volatile", "constexpr", "static", "typename", "enum", "mutable", "coherent", "extern",
    "inline", "typedef", "friend", "explicit", "kernel", *_CLASS_KEYS,
}  # fmt: skip
_OPEN_SCOPE = ("namespace", "inline", "extern")
_QUALIFIERS = ADDRESS_SPACES | {"const", "volatile", "&", "&&", "override", "final"}


class Class(NamedTuple):
    name: str
    scope: tuple[str, ...]  # the namespaces and classes around it
    bases: Span
    members: list[Declaration]


class Declaration(NamedTuple):
    start: int
    end: int  # the `;`, or the `{` of a function's body
    parameters: int  # the `(` of a function's parameter list, else -1
    qualifiers_end: int  # the token after that list and its qualifiers
    owner: Class | None


class Outline:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self.declarations: list[Declaration] = []
        self.classes: list[Class] = []
        self.typedefs: dict[str, Class] = {}  # from `typedef struct { ... } Name;`
        # Class and alias names declared in a namespace, and whether that is namespace metal.
        self.type_names: dict[str, bool] = {}
        self.scopes: dict[int, tuple[str, ...]] = {}  # around each declaration, by its start
        self.space_aliases = _space_aliases(tokens)
        self._depth = 0
        self._scope(0, tokens.end, None, ())

    def _scope(self, i: int, stop: int, owner: Class | None, scope: tuple[str, ...]) -> None:
        text = self._tokens.text
        if self._depth > limits.SCOPE_DEPTH:
            message = f"namespaces and classes nest deeper than the limit of {limits.SCOPE_DEPTH}"
            raise TokenError(i - 1, message)
        self._depth += 1
        while i < stop:
            if text[i] in ("public", "private", "protected") and text[i + 1] == ":":
                i += 2
            else:
                self.scopes[i] = scope
                i = self._declaration(i, stop, owner, scope)
        self._depth -= 1

    def _declaration(
        self, start: int, stop: int, owner: Class | None, scope: tuple[str, ...]
    ) -> int:
        """Record the declaration at `start`, and return the index after it."""
        tokens, text = self._tokens, self._tokens.text
        parameters = qualifiers_end = class_key = -1
        i = start
        while i < stop and text[i] != ";":
            token = text[i]
            if token == "(" and parameters < 0 and text[i - 1] not in OPERATOR_WORDS:
                after = self._after_qualifiers(tokens.after(i))
                ends_head = text[after] in ("{", ";", ":", "->") or (
                    text[after] == "=" and text[after + 1] in ("default", "delete", "0")
                )
                if ends_head and (text[after] == "{" or not self._initialises(start, i)):
                    parameters, qualifiers_end = i, after
            elif token in _CLASS_KEYS and text[i - 1] not in ("<", ",", "enum"):
                class_key = i
            elif token == "using" and text[i + 2] == "=" and owner is None:
                self.type_names[text[i + 1]] = scope == ("metal",)
            elif token == "{":
                close = tokens.after(i) - 1
                if "namespace" in text[start : start + 2] or text[i - 2 : i] == ["extern", '"C"']:
                    names = [t for t in text[start:i] if is_name(t) and t not in _OPEN_SCOPE]
                    self._scope(i + 1, close, None, (*scope, *names))
                    return close + 1
                if parameters >= 0:
                    initialises = text[qualifiers_end] == ":" and text[i - 1] not in (
                        ")",
                        "}",
                        "...",
                    )
                    if not initialises:
                        self._add(Declaration(start, i, parameters, qualifiers_end, owner))
                        self._local_classes(i + 1, close)
                        return close + 1
                elif class_key >= 0 and text[i - 1] != "=":
                    self._class(class_key, i, scope, owner is None)
            i = tokens.after(i)
        self._add(Declaration(start, min(i, stop), parameters, qualifiers_end, owner))
        return i + 1

    def _initialises(self, start: int, opener: int) -> bool:
        """Whether parentheses that could hold parameters are in a variable's initialiser."""
        words = [self._tokens.text[i] for i in self._tokens.outermost(start, opener)]
        if "operator" in words:
            return False
        return "=" in words or ("constant" in words and {"*", "&"}.isdisjoint(words))

    def _add(self, declaration: Declaration) -> None:
        self.declarations.append(declaration)
        if declaration.owner is not None:
            declaration.owner.members.append(declaration)

    def _after_qualifiers(self, i: int) -> int:
        text = self._tokens.text
        while True:
            if text[i] in _QUALIFIERS or (text[i] == "[" and text[i + 1] == "["):
                i = self._tokens.after(i)
            elif text[i] in OPERATOR_WORDS:
                i = self._tokens.after(i + 1) if text[i + 1] == "(" else i + 1
            else:
                return i

    def _class(self, key: int, brace: int, scope: tuple[str, ...], is_in_namespace: bool) -> None:
        tokens, text = self._tokens, self._tokens.text
        name, bases = -1, brace
        for i in tokens.outermost(key + 1, brace):
            if text[i] == ":":
                bases = i
                break
            if is_name(text[i]) and text[i] not in OPERATOR_WORDS and text[i] != "final":
                name = i
        found = Class(text[name] if name >= 0 else "", scope, (bases, brace), [])
        if text[key - 1] == "typedef" and text[tokens.after(brace) + 1] == ";":
            self.typedefs[text[tokens.after(brace)]] = found
        if is_in_namespace and name >= 0 and text[name + 1] != "<":
            self.type_names[found.name] = scope == ("metal",)
        self.classes.append(found)
        self._scope(brace + 1, tokens.after(brace) - 1, found, (*scope, found.name))

    def _local_classes(self, start: int, stop: int) -> None:
        text = self._tokens.text
        if _CLASS_KEYS.isdisjoint(text[start:stop]):
            return
        done = start
        for key in self._tokens.find(_CLASS_KEYS, (start, stop)):
            brace = key + 1 if text[key + 1] == "{" else key + 2
            while text[key + 2] == ":" and brace < stop and text[brace] not in ("{", ";"):
                brace += 1
            if key >= done and text[brace] == "{" and text[key - 1] != "enum":
                self._class(key, brace, (), False)
                done = self._tokens.after(brace)


_NOT_NAMES = SPECIFIERS - {"kernel"} | OPERATOR_WORDS | {
    "unsigned", "signed", "__restrict", "__restrict__",
}  # fmt: skip
_TYPE_WORDS = frozenset(["int", "char", "short", "long", "float", "bool", "void", "auto"])


def declared_name(tokens: Tokens, start: int, stop: int, has_type: bool = False) -> int:
    """The name that one declarator declares, or -1. `has_type`: its type came before `start`."""
    text = tokens.text
    name = -1
    for i in tokens.outermost(start, stop):
        token = text[i]
        if token == "{" and name < 0 and not _CLASS_KEYS.isdisjoint(text[max(start, i - 2) : i]):
            has_type = True
        elif token in ("=", ":", "{"):
            break
        elif token == "(":
            if text[i - 1] == "decltype":
                has_type = True
            elif text[i - 1] not in _NOT_NAMES:
                if text[i + 1] in ("*", "&") and name < 0:
                    return declared_name(tokens, i + 1, tokens.after(i) - 1, True)
                break
        elif token in _TYPE_WORDS or token in ("unsigned", "signed"):
            has_type = True
        elif is_name(token) and token not in _NOT_NAMES and text[i + 1] != "::":
            if has_type and text[i - 1] != "::":
                name = i
            has_type = True
    return name


def _space_aliases(tokens: Tokens) -> dict[str, str]:
    """The names that stand for a type in an address space, as in `typedef device float Cell;`."""
    text = tokens.text
    aliases: dict[str, str] = {}
    for start in tokens.find({"typedef", "using"}):
        end = next((i for i in tokens.outermost(start, tokens.end) if text[i] == ";"), start)
        outer = tokens.outermost(start, end)
        words = [text[i] for i in outer if text[i - 1 : i + 1] != ["coherent", "("]]
        spaces = [
            aliases.get(word, word) for word in words if word in ADDRESS_SPACES or word in aliases
        ]
        if spaces and {"*", "&", "("}.isdisjoint(words):
            name = start + 1 if text[start] == "using" else declared_name(tokens, start + 1, end)
            if name >= 0:
                aliases[text[name]] = spaces[0]
    return aliases
