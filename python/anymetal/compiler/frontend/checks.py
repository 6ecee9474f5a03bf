"""What cannot run and only the IR shows: recursion, missing definitions and mutable globals."""

from __future__ import annotations

import re

from ..records import Reflection
from .module import SYMBOL, Module
from .tokens import TokenError, Tokens, is_name

_PROVIDED = ("llvm.", "air.", "__metal_", "anymetal.")
_RECURSION = "'{}' calls itself: Metal has recursion, but anymetal does not yet"


def checked_ir(module: Module, reflection: Reflection, tokens: Tokens) -> str:
    """The IR for the later stages, unless it shows an error."""
    set_from_outside = {constant["symbol"] for constant in reflection["constants"]}
    for kernel in reflection["kernels"]:
        set_from_outside.update(p["symbol"] for p in kernel["parameters"] if "symbol" in p)
    checker = _Checker(module, tokens, set_from_outside)
    checker.check_globals()
    for kernel in reflection["kernels"]:
        symbol = kernel["symbol"]
        checker.check_calls(symbol if symbol in module.functions else f'"{symbol}"')
    return checker.remove_recursion(module.cleaned())


class _Checker:
    def __init__(self, module: Module, tokens: Tokens, set_from_outside: set[str]) -> None:
        self._module = module
        self._tokens = tokens
        self._set_from_outside = set_from_outside
        self._checked: set[str] = set()
        self._back_calls: list[tuple[str, str]] = []
        self._symbol = re.compile(SYMBOL)

    def check_globals(self) -> None:
        for symbol, line in self._module.globals.items():
            words = line.split(" ", 8)
            if "!dbg" not in line or "addrspace(4)" in words[:6]:
                continue
            if "addrspace(3)" in words[:6] and "undef" in line:
                continue
            variable = self._module.debug.node(line.rpartition("!dbg ")[2])["var"]
            node = self._module.debug.node(variable)
            is_generic = not any(word.startswith("addrspace") for word in words[:6])
            if "type" in node and is_generic and self._module.debug.resolved(node["type"])[1]:
                continue
            name = self._module.debug.name(variable)
            if name:
                kind = "static" if symbol.startswith("_ZZ") else "program-scope"
                message = (
                    f"Metal refuses the {kind} variable '{name}' outside the constant address "
                    "space; write 'constant' before its type, or keep it in a buffer"
                )
                raise TokenError(self._token(variable, name), message)

    def check_calls(self, kernel: str) -> None:
        """A depth-first walk with its own stack, since call chains may be deeper than Python's."""
        path = {kernel: iter(self._references(kernel))}
        while path:
            caller = next(reversed(path))
            callee = next(path[caller], None)
            if callee is None:
                self._checked.add(caller)
                path.popitem()
            elif callee == kernel:
                raise self._at_use(caller, callee, _RECURSION)
            elif callee in path:
                self._back_calls.append((caller, callee))
            elif callee in self._module.functions:
                if callee not in self._checked:
                    path[callee] = iter(self._references(callee))
            elif not self._is_defined(callee):
                raise self._at_use(caller, callee, "'{}' is declared but never defined")
            elif callee.startswith("_ZGV"):
                raise self._at_use(caller, callee, "a static variable needs a constant initializer")

    def remove_recursion(self, ir: str) -> str:
        done: set[str] = set()
        for caller, callee in self._back_calls:
            if callee in done:
                continue
            from .recursion import without_recursion  # few shaders need it

            cycle = [f for f in self._reachable(callee) if callee in self._reachable(f)]
            done.update(cycle)
            result = without_recursion(ir, cycle)
            if result is None:
                raise self._at_use(caller, callee, _RECURSION)
            ir = result
        return ir

    def _reachable(self, function: str) -> list[str]:
        found = [function]
        for caller in found:
            callees = self._references(caller)
            found += [f for f in callees if f in self._module.functions and f not in found]
        return found

    def _references(self, function: str) -> dict[str, None]:
        return dict.fromkeys(self._symbol.findall(self._module.functions[function].body))

    def _is_defined(self, symbol: str) -> bool:
        if symbol in self._module.globals:
            is_external = " = external " in self._module.globals[symbol]
            return not is_external or symbol.strip('"') in self._set_from_outside
        return symbol.strip('"').removeprefix("\\01").startswith(_PROVIDED)

    def _at_use(self, function: str, symbol: str, message: str) -> TokenError:
        body = self._module.functions[function].body
        use = re.search(rf"@{re.escape(symbol)}[ (,)].*!dbg (!\d+)", body)
        at = self._token(use[1] if use else self._module.subprogram(function), "")
        if symbol in self._module.functions:
            name = self._module.debug.name(self._module.subprogram(symbol))
        else:
            name = self._tokens.text[at] if is_name(self._tokens.text[at]) else symbol
        return TokenError(at, message.format(name))

    def _token(self, node: str, name: str) -> int:
        """The token at a node's place, or the first `name` from there on."""
        start = self._module.token(node)
        following = self._tokens.text[start : start + 100]
        return start + following.index(name) if name and name in following else start
