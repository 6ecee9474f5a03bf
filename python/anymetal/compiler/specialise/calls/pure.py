"""Keeps large functions that only compute as calls, so that a kernel holds one copy of each.

A product of big integers may be used hundreds of times. Inline, each use would take a second to
compile. So it is optimised alone, with its loops unrolled whole. If it then needs no loop and no
memory, it becomes a *pure function*: one from scalars to scalars, named with effects.PURE. The
original is left to hand its arguments over, and is inlined as usual.

    Big mul(Big a, thread const Big& b)   ->   Big mul(Big a, thread const Big& b) {
                                                 return pure.mul(a.w[0], ..., b.w[0], ...);
                                               }

All accesses, SIMD functions, barriers and logging therefore stay in the kernel's own function. A
function that has any of those is inlined, and its callees are tried in its place.
"""

from __future__ import annotations

import collections

from ...bounds.hiding import HiddenVariables, opaque, users_functions
from ...bounds.variables import guard_variables, mark_outside
from ...ir import edit, effects
from ...ir.cfg import Graph
from ...ir.values import ACCESSES, TRUE, Const, Function, Instr, Module, Symbol, Value, is_same
from ...passes.dependences import drops_no_argument
from ...records import Reflection
from ..optimise import WHOLE, optimise
from .graph import CallGraph
from .interface import Interface
from .sizes import Sizes

_MOST_TRIALS = 4
_CHEAP_TO_INLINE, _LITTLE, _HUGE = 400, 1500, 12_000  # instructions
_WORK_PER_SCALAR = 8
_INLINE = "inline."


def keep_pure_calls(module: Module, reflection: Reflection) -> None:
    sizes = Sizes(module)
    allowed = {function.name for function in users_functions(module, reflection)}
    passed: dict[str, tuple[Interface, Function]] = {}
    for _ in range(_MOST_TRIALS):
        if not (untried := [name for name in sizes.choose(allowed) if name not in passed]):
            break
        passed |= _try(module, untried, reflection)
        allowed -= set(untried) - passed.keys()
    for name in sizes.choose(passed) if passed else ():
        interface, function = passed[name]
        function.name, function.exported = effects.PURE + name, False
        module.functions[function.name] = function
        module.functions[name] = interface.caller(function)


def inline_constant_calls(module: Module) -> bool:
    """Mark those for inlining whose arguments are all constants. Returns whether there are any."""
    calls = _pure_calls(module)
    return _inline(module, [c for c in calls if all(isinstance(arg, Const) for arg in c.args)])


def inline_idle_calls(module: Module) -> bool:
    """Likewise those that are not worth it, now that the real sizes are known, and those that
    passes/dependences.py cannot follow."""
    if not (calls := _pure_calls(module)):
        return False
    counts = collections.Counter(module.functions[call.name] for call in calls)
    total = sum(count * _size(function) for function, count in counts.items())

    def pays(function: Function) -> bool:
        """Passing its scalars must cost little beside its work, unless the kernel would be huge."""
        scalars = len(function.arguments) + len(list(function.result.leaves()))
        return total > _HUGE or (total > _LITTLE and _size(function) >= _WORK_PER_SCALAR * scalars)

    kept = {f.name for f, count in counts.items() if count > 1 and pays(f) and drops_no_argument(f)}
    return _inline(module, [call for call in calls if call.name not in kept])


def _pure_calls(module: Module) -> list[Instr]:
    if len(module.functions) == 1:
        return []
    return [i for f in module.functions.values() for i in f.instrs() if i.calls(effects.PURE)]


def _inline(module: Module, calls: list[Instr]) -> bool:
    """They get a copy of their callee, with a name that the optimiser inlines."""
    for call in calls:
        name, call.name = call.name, _INLINE + call.name
        if call.name not in module.functions:
            module.functions[call.name] = edit.copy_function(module.functions[name])
            module.functions[call.name].name = call.name
    return bool(calls)


def _try(
    module: Module, names: list[str], reflection: Reflection
) -> dict[str, tuple[Interface, Function]]:
    """Those of the functions that turn out to be pure."""
    trial, hidden = _alone(module, names), HiddenVariables()
    hidden.hide(trial, reflection)
    trial = _unrolled(trial)
    for name in names:
        hidden.reveal(trial, name)
        if not Graph(trial.functions[name]).irreducible:
            guard_variables(trial, mark_outside(trial, {}), name)
    trial = _unrolled(trial)
    interfaces = {
        name: interface
        for name in names
        if (interface := Interface.of(module.functions[name], trial.functions[name]))
    }
    trial.functions = {name: found.take_values() for name, found in interfaces.items()}
    results = optimise(trial).functions if interfaces else {}
    return {n: (interfaces[n], f) for n, f in results.items() if _only_computes(f)}


def _unrolled(module: Module) -> Module:
    """Only when it is asked to does LLVM unroll a loop that may end early."""
    for function in module.functions.values():
        for loop in Graph(function).loops if len(function.blocks) > 1 else ():
            for latch in loop.latches:
                latch.terminator.flags = ("unroll",)
    return optimise(module, WHOLE)


def _alone(module: Module, names: list[str]) -> Module:
    """Copies of these functions and of their callees, as if anything might call them."""
    trial, graph, constants = Module(), CallGraph(module), _constant_arguments(module)
    for name in dict.fromkeys(callee for root in names for callee in graph.reached_from(root)):
        function = trial.functions[name] = edit.copy_function(module.functions[name])
        given = zip(function.arguments, constants.get(name, ()), strict=False)
        edit.replace(function, {argument: value for argument, value in given if value})
        # Which lanes run together makes no difference to a function that only computes.
        edit.rewrite(function, lambda _, i: TRUE if i.calls(effects.OPAQUE_TRUE) else None)
    for name in names:  # they may call each other, and those calls are inlined
        inner = trial.functions[_INLINE + name] = edit.copy_function(trial.functions[name])
        inner.name, trial.functions[name].exported = _INLINE + name, True
    for function in trial.functions.values():
        edit.rename_symbols(function, {name: _INLINE + name for name in names})
        for arg in (arg for instr in function.instrs() for arg in instr.args):
            if isinstance(arg, Symbol) and (variable := module.globals.get(arg.name)):
                is_known = variable.constant and not variable.mentions
                trial.globals[arg.name] = variable if is_known else opaque(variable)
    return trial


def _constant_arguments(module: Module) -> dict[str, list[Value | None]]:
    """For each function, the integers that all its callers pass, such as a number of words."""
    found: dict[str, list[Value | None]] = {}
    taken = {name for variable in module.globals.values() for name in variable.mentions}
    for instr in (instr for function in module.functions.values() for instr in function.instrs()):
        taken.update(arg.name for arg in instr.args if isinstance(arg, Symbol))
        if instr.op == "call" and instr.name in module.functions:
            found[instr.name] = [
                new
                if old and isinstance(new, Const) and new.type.kind == "int" and is_same(old, new)
                else None
                for old, new in zip(found.get(instr.name, instr.args), instr.args, strict=False)
            ]
    return {name: values for name, values in found.items() if name not in taken}


def _only_computes(function: Function) -> bool:
    def computes(instr: Instr) -> bool:
        if instr.op in (*ACCESSES, "alloca", "fence", "unreachable"):
            return False
        is_plain = instr.op != "call" or (instr.calls("llvm.") and not effects.writes(instr))
        is_plain = is_plain or instr.calls(effects.SUSPECT)
        return is_plain and all(value.type.kind != "pointer" for value in (instr, *instr.args))

    if not all(map(computes, function.instrs())):
        return False
    # What it may drop is often the same constant in every call, such as a modulus.
    return _size(function) <= _CHEAP_TO_INLINE or drops_no_argument(function)


def _size(function: Function) -> int:
    return sum(len(block.instrs) for block in function.blocks)
