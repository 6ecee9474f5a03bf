"""Follows pointers and references through the IR of the shader's own functions.

`thread` is clang's generic space, to which every other converts. In Metal none does, though any
object may be copied. So a cast to that space is refused unless it only feeds a copy or the library.
The same walk finds references to a vector's component, and in Metal 4.1 a generic pointer, such as
the `this` of a function with no qualifier, that is taken for a `thread` one.
"""

from __future__ import annotations

import functools
import re

from ..declarations import ADDRESS_SPACES, Outline
from ..module import SYMBOL, Module
from ..spelling import SPACES
from ..tokens import Tokens, is_name
from .verdict import GENERIC_SPACE, Verdict

_GENERIC = "generic"
# Where a function takes a pointer, besides its parameters, which count from 0.
_THIS, _RESULT = -1, -2

_VALUE = r"%[\w.]+"
_FOLDED_CAST = re.compile(
    r"addrspacecast \(ptr addrspace\((\d)\) "
    r"(?:@\S+|getelementptr [a-z ]*\((?:[^()]|\([^()]*\))*\)) to ptr\)"
)
_CAST = re.compile(
    rf"({_VALUE}) = addrspacecast ptr (?:addrspace\((\d)\) )?({_VALUE}) to ptr"
    r"(?: addrspace\((\d)\))?, !dbg (!\d+)"
)
_FOLDED_BETWEEN = re.compile(
    r"addrspacecast \(ptr addrspace\((\d)\) \S+ to ptr addrspace\((\d)\).*!dbg (!\d+)"
)
_COMPONENT = re.compile(
    rf'\n  ({_VALUE}) = (?:getelementptr [a-z ]*%"struct\.__metal::components'
    r"|call [^@\n]*ptr[^@\n]*@_ZNH7__metal6vectorI\w*?EixI)"
)
_CALL = re.compile(rf"call [^@\n]*{SYMBOL}\((.*)\)(?: #\d+)?, !dbg (!\d+)")
_STORE = re.compile(
    rf"\n  store ptr (?:addrspace\(\d\) )?({_VALUE}), ptr [^%@\n]*(\S+),.*!dbg (!\d+)"
)
_RETURN = re.compile(rf"\n  ret ptr (?:addrspace\(\d\) )?({_VALUE}), !dbg (!\d+)")
_ACCESS = re.compile(rf"(?:load|getelementptr|store) .*?, ptr ({_VALUE}),.*!dbg (!\d+)")
_DERIVED = re.compile(
    rf"({_VALUE}) = (load ptr, |getelementptr .*?, |call [^@\n]*ptr @_ZNH\w+\()"
    rf"ptr [^%@\n]*({_VALUE})"
)
_WRITES_THROUGH_REFERENCE = re.compile(r"_ZN5metal(?:4fast|7precise)?(?:4modf|5frexp|6sincos)")


def check_conversions(module: Module, tokens: Tokens, outline: Outline, verdict: Verdict) -> None:
    checker = _Checker(module, tokens, outline, verdict)
    for symbol, (header, body) in module.functions.items():
        if "!dbg" in header:
            checker.check(symbol, body)


class _Checker:
    def __init__(self, module: Module, tokens: Tokens, outline: Outline, verdict: Verdict) -> None:
        self._module = module
        self._debug = module.debug
        self._tokens = tokens
        self._outline = outline
        self._verdict = verdict
        self._has_generic_space = verdict.version >= GENERIC_SPACE

    def check(self, symbol: str, body: str) -> None:
        components = set(_COMPONENT.findall(body))
        spaces: dict[str, str] = {}  # of the pointers that clang takes for `thread` ones
        if "addrspacecast" in body:
            body = _FOLDED_CAST.sub(r"%.\1", body)
            spaces = self._follow_casts(symbol, body, components)
        if self._has_generic_space:
            spaces |= dict.fromkeys(self._generic_values(symbol, body), _GENERIC)
        if not (spaces or components) or self._is_implicit(symbol):
            return

        copied: set[str] = set()
        for callee, arguments, node in _CALL.findall(body):
            if "ptr" not in arguments:
                continue
            values = set(re.findall(_VALUE, arguments))
            copied |= values
            if not (values.isdisjoint(spaces) and values.isdisjoint(components)):
                self._check_call(callee, arguments, node, spaces, components)
        for value, slot, node in _STORE.findall(body):
            if value in components:
                variable = re.search(rf"#dbg_declare\(ptr {re.escape(slot)}, (!\d+)", body)
                if variable:
                    self._check_component(self._debug.node(variable[1])["type"], node)
            elif value in spaces and (
                spaces[value] == "constant" or not self._verdict.has_generic_pointers
            ):
                self._refuse_as_thread(spaces[value], node)
        for value, node in _RETURN.findall(body):
            if value in components:
                self._check_component(self._signature(symbol)[0], node)
            elif value in spaces and not self._takes(symbol, _RESULT, spaces[value]):
                self._refuse_as_thread(spaces[value], node)
        # An assignment's result is generic too, and may be read.
        direct = {value for value in spaces.keys() - copied if spaces[value] != _GENERIC}
        if direct and not self._verdict.has_generic_pointers:
            for value, node in _ACCESS.findall(body):
                if value in direct:
                    self._refuse_as_thread(spaces[value], node)

    def _follow_casts(self, symbol: str, body: str, components: set[str]) -> dict[str, str]:
        """Refuses those that clang lets a C-style cast make. Returns those to the generic space."""
        spaces = {f"%.{number}": name for number, name in SPACES.items() if f"%.{number}" in body}
        casts = _CAST.findall(body)
        casts += [("", old, "", new, node) for old, new, node in _FOLDED_BETWEEN.findall(body)]
        for result, old, operand, new, node in casts:
            if not new and operand in components:
                components.add(result)  # a `const thread` reference to it binds to a copy
            elif not new:
                spaces[result] = SPACES[old]
            elif old or not (self._verdict.has_generic_pointers or self._has_any_this(symbol)):
                what = f"a cast from a {SPACES.get(old, 'thread')} pointer to a {SPACES[new]} one"
                self._refuse(node, what, "keep the address space, or copy the data")
        return spaces

    def _generic_values(self, symbol: str, body: str) -> set[str]:
        """The values that point into the generic space of Metal 4.1."""
        header = self._module.functions[symbol].header
        arguments = _arguments(
            header[header.index(f"@{symbol}(") + len(symbol) + 2 : header.rindex(")")]
        )
        slots = {
            f"{argument.rpartition(' ')[2]}.addr"
            for position, argument in self._positions(symbol, arguments)
            if argument.startswith("ptr") and self._declared(symbol, position) == {_GENERIC}
        }
        values: set[str] = set()
        for result, operation, operand in _DERIVED.findall(body) if slots else ():
            if operand in (slots if operation == "load ptr, " else values):
                values.add(result)
        return values

    def _check_call(
        self, callee: str, arguments: str, node: str, spaces: dict[str, str], components: set[str]
    ) -> None:
        function = self._module.functions.get(callee)
        if function is None or "!dbg" not in function.header:
            if _WRITES_THROUGH_REFERENCE.match(callee) and components & {
                *re.findall(_VALUE, arguments)
            }:
                self._refuse_component(node)
            return
        if self._is_implicit(callee):
            return
        positions = self._positions(callee, _arguments(arguments))
        for (position, argument), key in zip(positions, self._signature(callee)[1:], strict=False):
            value = argument.rpartition(" ")[2]
            if " byval" in argument:
                continue
            if value in components:
                self._check_component(key, node)
            elif value in spaces and not self._takes(callee, position, spaces[value]):
                self._refuse_argument(callee, position, spaces[value], node)

    def _takes(self, symbol: str, position: int, space: str) -> bool:
        """Whether some function of that name does. clang may have chosen another than Metal."""
        declared = self._declared(symbol, position)
        if space in declared or (
            position == _THIS and space != _GENERIC and self._is_special(symbol)
        ):
            return True
        is_in_generic = self._has_generic_space and space != "constant"
        return is_in_generic and (_GENERIC in declared or "thread" not in declared)

    def _check_component(self, type_key: str, node: str) -> None:
        pointee = self._debug.pointee(type_key)
        if pointee and not self._debug.resolved(pointee[0])[1]:
            self._refuse_component(node)

    def _refuse_component(self, node: str) -> None:
        what = "a reference to a vector's component"
        self._refuse(node, what, "use a variable, and assign it to the component afterwards")

    def _refuse_as_thread(self, space: str, node: str) -> None:
        remedy = f"write '{space}' in place of 'thread', or copy the value"
        if space == _GENERIC:
            remedy = "qualify the member function or the parameter that it comes from 'thread'"
        self._refuse(node, f"to take {space} memory for thread memory", remedy)

    def _refuse_argument(self, callee: str, position: int, space: str, node: str) -> None:
        name = self._debug.name(self._module.subprogram(callee))
        if space == _GENERIC:
            self._refuse_as_thread(space, node)
        elif position == _THIS:
            what = f"to call '{name}', a member function for thread objects, on a {space} object"
            self._refuse(node, what, f"write '{space}' after its parameters, or copy the object")
        else:
            what = f"{space} memory for the thread parameter {position + 1} of '{name}'"
            self._refuse(node, what, f"pass a copy, or overload the function for '{space}'")

    def _refuse(self, node: str, what: str, remedy: str) -> None:
        self._verdict.refuse(self._module.token(node), what, remedy)

    def _signature(self, symbol: str) -> list[str]:
        return self._debug.signature(self._module.subprogram(symbol))

    def _is_implicit(self, symbol: str) -> bool:
        """Metal gives a class its implicit members in every address space."""
        return "Artificial" in self._debug.node(self._module.subprogram(symbol)).get("flags", "")

    def _is_special(self, symbol: str) -> bool:
        """Whether it is a constructor or a destructor."""
        owner, name = self._name(symbol)
        return name.lstrip("~") == owner

    def _has_any_this(self, symbol: str) -> bool:
        """Whether `this` may lie in another space than clang thinks."""
        return self._has_generic_space or self._is_special(symbol)

    def _positions(self, symbol: str, arguments: list[str]) -> list[tuple[int, str]]:
        header = self._module.functions[symbol].header
        first = _THIS if re.search(r" %(?:this|__self)[,)]", header) else 0
        return list(enumerate((a for a in arguments if " sret" not in a), first))

    def _name(self, symbol: str) -> tuple[str, str]:
        """A function's class or namespace, and its name, with no template arguments."""
        subprogram = self._module.subprogram(symbol)
        owner = self._debug.name(self._debug.node(subprogram).get("scope", ""))
        name = self._debug.name(subprogram)
        name = name[:9] if re.match(r"operator\W", name) else name.partition("<")[0]
        return owner.partition("<")[0], name

    def _declared(self, symbol: str, position: int) -> set[str]:
        return self._declarations.get((*self._name(symbol), position), set())

    @functools.cached_property
    def _declarations(self) -> dict[tuple[str, str, int], set[str]]:
        """The spaces that functions of each name are declared with, at each position."""
        tokens, text = self._tokens, self._tokens.text
        found: dict[tuple[str, str, int], set[str]] = {}
        for start, _, opener, qualifiers_end, owner in self._outline.declarations:
            if opener < 0:
                continue
            close = tokens.partner[opener]
            head = [text[i] for i in tokens.outermost(start, opener)]
            name = next((word for word in reversed(head) if is_name(word)), "")
            if "operator" in head:
                sign = text[text.index("operator", start) + 1]
                name = "operator" + (" " if is_name(sign) else sign[0])
            scope = self._outline.scopes[start]
            scope = owner.scope if owner and "friend" in head else scope
            spans = {_RESULT: (start, opener), _THIS: (close, qualifiers_end)}
            for position, span in (
                spans | dict(enumerate(tokens.split(opener + 1, close)))
            ).items():
                words = {text[i] for i in tokens.outermost(*span)}
                spaces = found.setdefault((scope[-1] if scope else "", name, position), set())
                spaces |= words & ADDRESS_SPACES
                if words.isdisjoint(ADDRESS_SPACES) and (
                    position == _THIS or words & {"*", "&", "&&"}
                ):
                    spaces.add(_GENERIC)
        return found


def _arguments(text: str) -> list[str]:
    """The arguments of a call or a definition, less what is in parentheses."""
    count = 1
    while count:
        text, count = re.subn(r"\([^()]*\)", "", text)
    return text.split(", ")
