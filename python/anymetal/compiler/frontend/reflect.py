"""Describes each kernel and function constant, and refuses the signatures that Metal refuses."""

from __future__ import annotations

import math

from ..ir.entry import SCALAR_INPUTS, VECTOR_INPUTS
from ..metal_limits import MAX_BINDINGS, MAX_SAMPLERS, MAX_TEXTURES, MAX_THREADS
from ..records import FunctionConstant, Kernel, Parameter, Reflection, Type
from ..textures.parameters import count_of, handle_parameter
from .attributes import BINDINGS, KNOWN, Attribute, did_you_mean
from .dialect.signatures import check_inputs, check_threads
from .dialect.verdict import Verdict
from .entries import (
    BOUND,
    MOST_THREADS,
    REQUIRED_SIZE,
    RESOURCES,
    Argument,
    Function,
    Instantiation,
    Variable,
    values_of,
)
from .lacking import LackingError, check_bound_tensors, check_parameter_type, lacking_functions
from .output import ClangOutput, Mark
from .rewrite import Shader
from .spelling import SPACES, type_name
from .text import printable
from .tokens import TokenError, Tokens

_INDICES = {
    "buffer": MAX_BINDINGS,
    "threadgroup": MAX_BINDINGS,
    "texture": MAX_TEXTURES,
    "sampler": MAX_SAMPLERS,
}
_MAX_CONSTANT_INDEX = 65535
_INPUTS = VECTOR_INPUTS | SCALAR_INPUTS
_UNSUPPORTED = frozenset(["stage_in", "stage_in_grid_origin", "stage_in_grid_size"])
# Inputs of a kernel that runs inside a render pass.
_FOR_TILES = frozenset(
    """imageblock_data alias_implicit_imageblock alias_implicit_imageblock_color tile_index
    pixel_position_in_tile pixels_per_tile render_target_array_index""".split()  # noqa: SIM905
)
_WITHOUT_EFFECT = frozenset(["function_constant", "raster_order_group", "user", "user_annotation"])


def reflect(
    compiled: ClangOutput, shader: Shader, tokens: Tokens, verdict: Verdict
) -> tuple[Reflection, dict[str, LackingError]]:
    """The second result has the kernels that need a part of Metal which we lack, by name."""
    refused: dict[str, LackingError] = {}
    kernels: dict[str, tuple[int, Kernel]] = {}
    constants: dict[int, FunctionConstant] = {}
    instantiations: dict[str, list[Mark]] = {}
    for mark in compiled.annotations():
        instantiations.setdefault(mark.symbol, []).append(mark)

    marks = compiled.marks()
    lacking = lacking_functions(marks, shader)
    inputs: list[Parameter] = []
    for mark in marks:
        entry = shader.marks[mark.number]
        if isinstance(entry, Variable) and entry.attribute.name in _INPUTS:
            name = printable(tokens.text[entry.name])
            inputs.append(_input(name, entry.attribute, _type_of(compiled, mark)))
            inputs[-1]["symbol"] = mark.address
            verdict.require(310, entry.name, "an input at program scope", "make it a parameter")
        elif isinstance(entry, Variable) and entry.attribute.name in RESOURCES:
            inputs.append(_resource(compiled, mark, entry, tokens))
            verdict.require(320, entry.name, "a resource at program scope", "make it a parameter")
        elif isinstance(entry, Variable):
            constant = _function_constant(compiled, mark, entry, tokens)
            other = constants.setdefault(constant["index"], constant)
            if other["symbol"] != constant["symbol"]:
                message = (
                    f"function constant index {other['index']} is already used by '{other['name']}'"
                )
                raise TokenError(entry.attribute.token, message)
        elif isinstance(entry, Function):
            names: list[tuple[Instantiation, list[int]]] = []
            if entry.is_kernel:
                names.append((Instantiation(entry.name, entry.host_name, []), []))
            for annotation in instantiations.get(mark.symbol, []):
                instantiation = shader.marks[annotation.number]
                assert isinstance(instantiation, Instantiation)
                names.append((instantiation, annotation.values))
            for (token, host_name, limits), numbers in names:
                try:
                    kernel = _kernel(compiled, mark, entry, tokens, host_name, verdict)
                    for symbol in compiled.reached_from(mark.symbol) if lacking else ():
                        if symbol in lacking:
                            raise lacking[symbol]
                except LackingError as error:
                    refused[_kernel_name(compiled, mark, host_name)] = error
                    continue
                values = values_of(entry.evaluated, mark.values) | values_of(limits, numbers)
                _limit_threadgroups(kernel, [*entry.evaluated, *limits], values, verdict)
                if kernel["name"] in kernels:
                    token = max(token, kernels[kernel["name"]][0])
                    raise TokenError(token, f"there is already a kernel named '{kernel['name']}'")
                kernels[kernel["name"]] = token, kernel
    in_order = sorted(kernels.values(), key=lambda pair: pair[0])
    for _, kernel in in_order if inputs else ():
        reached = compiled.reached_from(kernel["symbol"])
        kernel["parameters"] += [found for found in inputs if found["symbol"] in reached]
    found = [kernel for _, kernel in in_order]
    return {"kernels": found, "constants": list(constants.values())}, refused


def _kernel_name(compiled: ClangOutput, mark: Mark, host_name: str | None) -> str:
    if host_name:
        return printable(host_name)
    return type_name(compiled.debug.qualified_name(compiled.subprogram(mark.symbol)))


def _type_of(compiled: ClangOutput, mark: Mark) -> Type:
    debug = compiled.debug
    pointee = debug.pointee(debug.signature(compiled.subprogram(mark.symbol))[1])
    assert pointee is not None
    return debug.type(pointee[0])


def _resource(compiled: ClangOutput, mark: Mark, entry: Variable, tokens: Tokens) -> Parameter:
    """One at program scope. It is a parameter of each kernel that uses it."""
    argument = Argument((entry.name, entry.name + 1), entry.name, "", [entry.attribute])
    key = compiled.debug.signature(compiled.subprogram(mark.symbol))[1]
    space = compiled.reader.signature(mark.symbol).arguments[0].type.space
    values = {entry.attribute.token: mark.values[0]}
    parameter = _parameter(compiled, argument, key, space, values, tokens)
    parameter["symbol"] = f"{BOUND}{mark.number}"
    return parameter


def _function_constant(
    compiled: ClangOutput, mark: Mark, entry: Variable, tokens: Tokens
) -> FunctionConstant:
    layout = _type_of(compiled, mark)
    if layout["kind"] not in ("scalar", "vector"):
        raise TokenError(
            entry.name, f"a function constant must be a scalar or a vector, not '{layout['name']}'"
        )
    index = mark.values[0]
    if not 0 <= index <= _MAX_CONSTANT_INDEX:
        message = f"function constant index {index} is not in the range 0 to {_MAX_CONSTANT_INDEX}"
        raise TokenError(entry.attribute.arguments[0], message)
    name = printable(tokens.text[entry.name])
    return {"name": name, "index": index, "type": layout, "symbol": mark.address}


def _kernel(
    compiled: ClangOutput,
    mark: Mark,
    entry: Function,
    tokens: Tokens,
    host_name: str | None,
    verdict: Verdict,
) -> Kernel:
    subprogram = compiled.subprogram(mark.symbol)
    result, *types = compiled.debug.signature(subprogram)
    if compiled.debug.resolved(result)[0] != "null":
        raise TokenError(entry.name, "Metal refuses a kernel with a result; it must return void")
    if len(types) != len(entry.arguments):
        raise TokenError(entry.name, "Metal refuses a kernel with '...'; name each parameter")
    values = {token: v[0] for token, v in values_of(entry.evaluated, mark.values).items()}
    spaces = [argument.type.space for argument in compiled.reader.signature(mark.symbol).arguments]
    parameters: list[Parameter] = []
    for argument, key in zip(entry.arguments, types, strict=True):
        space = spaces[len(parameters)] if len(parameters) < len(spaces) else 0
        parameters.append(_parameter(compiled, argument, key, space, values, tokens))
    _assign_indices(entry.arguments, parameters)
    inputs = [
        (attribute, parameter)
        for argument, parameter in zip(entry.arguments, parameters, strict=True)
        if (attribute := _binding(argument))
        and attribute.name in _INPUTS
        and not _is_conditional(argument)
    ]
    check_inputs(inputs, verdict)
    return {
        "name": _kernel_name(compiled, mark, host_name),
        "symbol": mark.symbol,
        "parameters": parameters,
        "max_threads": MAX_THREADS,
    }


def _limit_threadgroups(
    kernel: Kernel, attributes: list[Attribute], values: dict[int, list[int]], verdict: Verdict
) -> None:
    """The later of two attributes counts, which is an instantiation's own."""
    by_name = {attribute.name: attribute.token for attribute in attributes}
    for name in (MOST_THREADS, REQUIRED_SIZE):
        if (token := by_name.get(name)) is None:
            continue
        if (least := min(values[token])) <= 0:
            raise TokenError(token, f"a threadgroup needs at least 1 thread, not {least}")
        threads = math.prod(values[token])
        check_threads(threads, token, verdict)
        kernel["max_threads"], kernel["names_limit"] = min(kernel["max_threads"], threads), True
        if name == REQUIRED_SIZE:
            kernel["required_group_size"] = values[token]


def _parameter(
    compiled: ClangOutput,
    argument: Argument,
    key: str,
    space: int,
    values: dict[int, int],
    tokens: Tokens,
) -> Parameter:
    debug = compiled.debug
    at = argument.name if argument.name >= 0 else argument.span[0]
    name = printable(tokens.text[argument.name]) if argument.name >= 0 else ""
    pointee = debug.pointee(key)
    if "tensor" in tokens.distinct:
        check_bound_tensors(debug.type(pointee[0] if pointee else key), argument.span[0])
    if pointee is None:
        check_parameter_type(debug.type(key), argument.span[0])
    attribute = _binding(argument)
    if attribute and attribute.name in _INPUTS:
        return _input(name, attribute, debug.type(key))

    if parameter := handle_parameter(name, debug.type(key)):
        if attribute and attribute.name != parameter["role"]:
            message = f"[[{attribute.name}]] cannot bind a {parameter['role']}"
            raise TokenError(attribute.token, message)
        parameter["index"] = _index(attribute, values, count_of(parameter))
        return parameter
    if attribute and attribute.name in ("texture", "sampler"):
        message = f"[[{attribute.name}]] needs a {attribute.name} that is passed by value"
        raise TokenError(attribute.token, f"{message}, or a metal::array of them")

    if pointee is None:
        for other in argument.attributes:
            if other.name not in KNOWN:
                message = f"unknown attribute '{other.name}'{did_you_mean(other.name)}"
                raise TokenError(other.token, message)
        spelled = debug.type(key)["name"]
        raise TokenError(
            at,
            f"Metal refuses a kernel parameter that is passed by value; '{name}' must be a pointer "
            f"or a reference, such as 'constant {spelled}&', "
            "or have an attribute such as [[thread_position_in_grid]]",
        )
    if space not in SPACES:
        raise TokenError(
            at,
            f"Metal refuses a kernel parameter in thread memory; '{name}' needs an address space: "
            "device, constant or threadgroup",
        )
    role = SPACES[space]
    if attribute and (attribute.name == "threadgroup") != (role == "threadgroup"):
        raise TokenError(
            attribute.token,
            f"[[{attribute.name}]] cannot bind a parameter in the {role} address space",
        )
    target, is_reference = pointee
    is_const = debug.resolved(target)[1]
    return {
        "name": name,
        "role": role,
        "index": _index(attribute, values),
        "type": debug.type(target),
        "reference": is_reference,
        "const": is_const,
    }


def _index(attribute: Attribute | None, values: dict[int, int], count: int = 1) -> int:
    """The first of `count` indices, or -1 if it is left to `_assign_indices`."""
    if attribute is None:
        return -1
    index, last = values[attribute.token], _INDICES[attribute.name] - count
    if not 0 <= index <= last:
        message = f"Metal refuses {attribute.name} index {index}; it must be from 0 to {last}"
        raise TokenError(attribute.arguments[0], message)
    return index


def _binding(argument: Argument) -> Attribute | None:
    """The one attribute that says where a parameter's value comes from."""
    found = None
    for attribute in argument.attributes:
        name = attribute.name
        if name in _WITHOUT_EFFECT or name not in KNOWN:
            continue
        if name in _UNSUPPORTED:
            raise LackingError(
                attribute.token, f"[[{name}]] is not supported: pass the data in a buffer"
            )
        if name in _FOR_TILES:
            message = f"[[{name}]] is not supported: anymetal does not have drawing"
            raise LackingError(attribute.token, message)
        if name not in BINDINGS:
            raise TokenError(
                attribute.token, f"Metal refuses [[{name}]] on a kernel's parameter; leave it out"
            )
        if found:
            raise TokenError(attribute.token, f"'{name}' cannot be combined with '{found.name}'")
        found = attribute
    return found


def _is_conditional(argument: Argument) -> bool:
    return any(attribute.name == "function_constant" for attribute in argument.attributes)


def _input(name: str, attribute: Attribute, layout: Type) -> Parameter:
    allowed = ["uint", "ushort"]
    if attribute.name in VECTOR_INPUTS:
        allowed = [scalar + width for scalar in allowed for width in ("", "2", "3")]
    if layout["name"] not in allowed:
        choices = ", ".join(allowed[:-1]) + " or " + allowed[-1]
        raise TokenError(
            attribute.token,
            "Metal refuses this type; "
            f"[[{attribute.name}]] must be {choices}, not '{layout['name']}'",
        )
    role = attribute.name
    return Parameter(name=name, role=role, index=-1, type=layout, reference=False, const=True)


def _assign_indices(arguments: list[Argument], parameters: list[Parameter]) -> None:
    """A parameter with no index takes the lowest that is free, and an array as many in a row."""

    def indices(parameter: Parameter, first: int) -> range:
        return range(first, first + count_of(parameter))

    for kind, limit in _INDICES.items():
        roles = ("device", "constant") if kind == "buffer" else (kind,)
        pairs = [(a, p) for a, p in zip(arguments, parameters, strict=True) if p["role"] in roles]
        taken = {i for _, p in pairs if p["index"] >= 0 for i in indices(p, p["index"])}
        owners: dict[int, str] = {}
        for argument, parameter in pairs:
            attribute = _binding(argument)
            if attribute is None:
                firsts = range(limit - count_of(parameter) + 1)
                free = next((i for i in firsts if taken.isdisjoint(indices(parameter, i))), None)
                if free is None:
                    at = max(argument.name, argument.span[0])
                    raise TokenError(at, f"a kernel can have at most {limit} {kind} parameters")
                parameter["index"] = free
                taken.update(indices(parameter, free))
            # Parameters that exist only under a function constant may share an index.
            elif not _is_conditional(argument):
                for index in indices(parameter, parameter["index"]):
                    if index in owners:
                        raise TokenError(
                            attribute.token,
                            "Metal refuses to share an index; "
                            f"{kind} index {index} is already used by '{owners[index]}'",
                        )
                    owners[index] = parameter["name"]
