"""Describes an AIR kernel and its function constants, as the front end does for source."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import edit, entry, types
from ..ir.metadata import Address, Item, Node
from ..ir.values import Argument, Function, Module, Symbol, Value
from ..metal_limits import MAX_BINDINGS, MAX_SAMPLERS, MAX_TEXTURES, MAX_THREADS
from ..records import FunctionConstant, Kernel, Parameter, Reflection, Type
from ..textures.parameters import count_of, handle_parameter
from .description import Description, Refusal, after, at, expect
from .features import feature
from .layouts import BUFFERS, HANDLES, Layouts, built_in, handle_type, opaque, spelled

_MAX_INDEX = MAX_BINDINGS - 1
_ROLES = {types.DEVICE: "device", types.CONSTANT: "constant", types.THREADGROUP: "threadgroup"}
_INPUTS = {f"air.{name}": name for name in entry.VECTOR_INPUTS | entry.SCALAR_INPUTS}
_INPUTS |= {f"air.stage_in_{name}": name for name in ("grid_origin", "grid_size")}


def reflect(description: Description, module: Module, name: str) -> Reflection:
    # A kernel is: its function, its results, its parameters, then its attributes.
    kernels = {expect(Address, at(k, 0)).symbol: k for k in description.named("air.kernel")}
    symbol = next(iter(kernels)) if len(kernels) == 1 else name
    if symbol not in kernels or symbol not in module.functions:
        raise Refusal("is missing from its own bitcode")
    function, described = module.functions[symbol], kernels[symbol]
    arguments = [description.items(node) for node in description.items(at(described, 2))]
    if [at(argument, 0) for argument in arguments] != list(range(len(function.arguments))):
        raise Refusal("has other parameters than it describes")

    layouts = Layouts(description)
    parameters = [
        _parameter(layouts, items, function, argument)
        for items, argument in zip(arguments, function.arguments, strict=True)
    ]
    parameters += _at_program_scope(description, layouts, module)
    kernel = Kernel(name=name, symbol=symbol, parameters=parameters, max_threads=MAX_THREADS)
    for attribute in described[3:]:
        if isinstance(attribute, Node):
            limit = after(description.items(attribute), "air.max_work_group_size")
            if isinstance(limit, int) and limit > 0:
                kernel["max_threads"], kernel["names_limit"] = min(MAX_THREADS, limit), True
    return {
        "kernels": [kernel],
        "constants": [_constant(module, c) for c in description.named("air.function_constants")],
        "optimised": True,
    }


def _at_program_scope(
    description: Description, layouts: Layouts, module: Module
) -> Iterator[Parameter]:
    """The resources there that the kernel uses. Each is a global, described as a parameter is."""
    instrs = (instr for function in module.functions.values() for instr in function.instrs())
    used = {arg.name for instr in instrs for arg in instr.args if isinstance(arg, Symbol)}
    for binding in description.named("air.global_bindings"):
        symbol = expect(Address, at(binding, 1)).symbol
        if symbol in used and symbol in module.globals:
            _, held = next(module.globals[symbol].held.leaves(), (0, types.VOID))
            items, unused = description.items(at(binding, 2)), Function("", types.VOID, [])
            yield {**_parameter(layouts, items, unused, Argument(held, "")), "symbol": symbol}


def _parameter(
    layouts: Layouts, items: list[Item], function: Function, argument: Argument
) -> Parameter:
    # One that exists only under a function constant is simply unused without it.
    kind = expect(str, at(items, 3 if at(items, 1) == "air.function_constant" else 1))
    name = expect(str, after(items, "air.arg_name") or "")
    if kind in _INPUTS:
        role, type_ = _INPUTS[kind], built_in(spelled(argument.type, signed=False) or "")
        widest = 3 if role in entry.VECTOR_INPUTS else 1
        if not type_ or type_["scalar"] not in ("uint", "ushort") or argument.type.count > widest:
            raise Refusal(f"takes [[{role}]] as {argument.type.text}, which is not supported")
        return Parameter(name=name, role=role, index=-1, type=type_, reference=False, const=True)

    if kind in HANDLES and argument.type.kind == "pointer":
        return _handle(name, items)
    if kind not in BUFFERS or argument.type.kind != "pointer" or argument.type.space not in _ROLES:
        raise Refusal(f"uses {feature(kind)} for parameter '{name}', which is not supported")
    index, count = (after(items, "air.location_index", distance) for distance in (1, 2))
    if not isinstance(index, int):
        raise Refusal(f"binds '{name}' at an index that is not a number, which is not supported")
    if count != 1:
        raise Refusal(f"takes an array of buffers as parameter '{name}', which is not supported")
    if not 0 <= index <= _MAX_INDEX:
        raise Refusal(f"binds '{name}' at index {index}, which is not from 0 to {_MAX_INDEX}")
    # A parameter that is declared as an array, and so is a pointer, has the size of all elements.
    size = after(items, "air.buffer_size")
    return Parameter(
        name=name,
        role=_ROLES[argument.type.space],
        index=index,
        type=layouts.pointee(items) or _type_in_use(items, function, argument),
        reference=size is not None and size == after(items, "air.arg_type_size"),
        const="air.read" in items,
    )


def _handle(name: str, items: list[Item]) -> Parameter:
    parameter, index = (
        handle_parameter(name, handle_type(items)),
        after(items, "air.location_index"),
    )
    assert parameter
    limit = MAX_TEXTURES if parameter["role"] == "texture" else MAX_SAMPLERS
    if not isinstance(index, int) or not 0 <= index <= limit - count_of(parameter):
        raise Refusal(f"binds '{name}' at an index that is not from 0 to {limit - 1}")
    parameter["index"] = index
    return parameter


def _type_in_use(items: list[Item], function: Function, pointer: Argument) -> Type:
    """The one type as which the kernel loads and stores a buffer's elements, if that shows."""
    size, users = expect(int, after(items, "air.arg_type_size")), edit.users(function)
    seen: set[types.Type | None] = set()
    work: list[Value] = [pointer]
    visited = set(work)
    while work:
        for user in users.get(work.pop(), ()):
            if user.op in ("gep", "bitcast") and user not in visited:
                visited.add(user)
                work.append(user)
            elif user.op == "load" and any(u.op != "store" for u in users.get(user, ())):
                seen.add(user.type)
            elif user.op == "store" and user.args[1].type.element.kind == "float":
                seen.add(user.args[1].type)
            else:  # an integer that is only moved may be the bits of anything
                seen.add(None)
    only = seen.pop() if len(seen) == 1 else None
    found = built_in(spelled(only) or "") if only and only.size == size else None
    return found or opaque(expect(str, after(items, "air.arg_type_name") or ""), size)


def _constant(module: Module, items: list[Item]) -> FunctionConstant:
    symbol, name = expect(Address, at(items, 0)).symbol, expect(str, at(items, 2))
    held = module.globals[symbol].held if symbol in module.globals else types.VOID
    type_ = built_in(expect(str, at(items, 1))) or built_in(spelled(held) or "")
    if not type_ or type_["size"] != held.size:
        raise Refusal(f"has a function constant '{name}' whose type is not supported")
    return {"name": name, "index": expect(int, at(items, 3)), "type": type_, "symbol": symbol}
