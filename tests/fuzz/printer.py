"""Spell a program in Metal. The kernel is called `fuzz`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from . import tree as t
from .datatypes import BOOL, Array, Pointer, Scalar, Struct, Tile, Type, Vector, scalar_of

RELAXED = "memory_order_relaxed"
_GLOBAL = ("table", "constant")
SUFFIXES = {"int": "", "uint": "u", "long": "l", "ulong": "ul", "float": "f", "half": "h"}


def source_of(program: t.Program) -> str:
    return "\n".join(Printer(program).lines()) + "\n"


def literal(type_: Scalar, value: float) -> str:
    if type_ == BOOL:
        return "true" if value else "false"
    if type_.name not in SUFFIXES:
        return f"{type_.name}({value})"
    suffix = SUFFIXES[type_.name]
    if type_.is_signed and value == type_.lowest:
        return f"({value + 1}{suffix} - 1)"
    text = f"{float(value) if type_.is_float else value}{suffix}"
    return f"({text})" if text[0] == "-" else text


def declarator(type_: Type, name: str, atomic: bool = False) -> str:
    match type_:
        case Array():
            return declarator(type_.element, f"{name}[{type_.count}]", atomic)
        case Pointer(element=Array()):
            return f"{type_.space} {declarator(type_.element, f'(*{name})')}"
        case Pointer():
            const = "const " * (not type_.writable and type_.space != "constant")
            element = "atomic_" * atomic + type_.element.name
            return f"{const}{type_.space} {element}{'&' if type_.reference else '*'} {name}"
    return f"{'atomic_' * atomic}{type_.name} {name}"


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def bare(text: str) -> str:
    """Drop parentheses that enclose all of an expression."""
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text
    return text[1:-1] if text[0] == "(" else text


def mark(site: int) -> str:
    return f"/*site {site}*/" if site else ""


def letters(components: tuple[int, ...]) -> str:
    return "".join("xyzw"[component] for component in components)


class Printer:
    def __init__(self, program: t.Program) -> None:
        self.program = program
        self.globals = t.globals_of(program)
        functions = t.helpers_of(program)
        self.captures = {
            name: [v for v in t.free_variables(function, functions) if v.kind not in _GLOBAL]
            for name, function in functions.items()
        }

    def lines(self) -> Iterator[str]:
        yield from ("#include <metal_stdlib>", "using namespace metal;", "")
        yield from self.structs()
        for table in self.of_kind("table"):
            element = table.type.element
            values = (literal(element, value.item()) for value in table.data.view(element.code))
            yield f"constant {declarator(table.type, table.name)} = {{{', '.join(values)}}};"
        yield from self.constants()
        defined: set[str] = set()
        for function in self.program.functions:
            defined.add(function.name)
            called = {x.name for x in t.walk(function) if isinstance(x, t.Call)} - defined
            yield from (f"{self.heading(f)};" for f in self.program.functions if f.name in called)
            yield from self.function(function)
        parameters = [
            *(f"{self.passed(v)} [[buffer({i})]]" for i, v in enumerate(self.of_kind("buffer"))),
            *(
                f"{self.passed(v)} [[threadgroup({i})]]"
                for i, v in enumerate(self.of_kind("dynamic"))
            ),
            *(f"{self.passed(v)} [[{v.attribute}]]" for v in self.of_kind("input")),
        ]
        yield "kernel void fuzz(" + f",\n{' ' * 17}".join(parameters) + ") {"
        for variable in self.of_kind("static"):
            yield f"  threadgroup {declarator(variable.type, variable.name, variable.atomic)};"
        yield from self.body(self.program.body)
        yield "}"

    def of_kind(self, kind: str) -> list[t.Variable]:
        return [variable for variable in self.globals if variable.kind == kind]

    def constants(self) -> Iterator[str]:
        for index, variable in enumerate(self.of_kind("constant")):
            type_, name, attribute = variable.type, variable.name, f"[[function_constant({index})]]"
            if variable.attribute != "unset":
                yield f"constant {type_.name} {name} {attribute};"
                continue
            default = self(t.Const(type_, first_number(variable)))
            yield f"constant {type_.name} {name}_given {attribute};"
            is_given = f"is_function_constant_defined({name}_given)"
            yield f"constant {type_.name} {name} = {is_given} ? {name}_given : {default};"

    def structs(self) -> Iterator[str]:
        found: dict[Struct, None] = {}

        def visit(type_: Type) -> None:
            if isinstance(type_, Array | Pointer):
                visit(type_.element)
            elif isinstance(type_, Struct):
                for _, field in type_.fields:
                    visit(field)
                found[type_] = None

        for node in t.walk(self.program):
            if isinstance(node, t.Variable):
                visit(node.type)
        for struct in found:
            fields = " ".join(f"{declarator(field, name)};" for name, field in struct.fields)
            yield f"struct {struct.name} {{ {fields} }};"

    def passed(self, variable: t.Variable) -> str:
        """The parameter through which a function sees a variable from outside."""
        type_, name = variable.type, variable.name
        if isinstance(type_, Array):
            pointer = Pointer(type_.element, variable.space, variable.writable)
            return declarator(pointer, name, variable.atomic)
        if variable.space == "thread" and not variable.writable:
            return declarator(type_, name)
        if isinstance(type_, Pointer):
            return declarator(type_, f"thread& {name}")
        return f"{variable.space} {type_.name}& {name}"

    def heading(self, function: t.Function) -> str:
        parameters = [declarator(v.type, v.name) for v in function.parameters]
        parameters += map(self.passed, self.captures[function.name])
        result = function.result.type.name if function.result else "void"
        return f"{function.prefix}{result} {function.name}({', '.join(parameters)})"

    def function(self, function: t.Function) -> Iterator[str]:
        yield f"{self.heading(function)} {{"
        yield from self.body(function.body)
        if function.result:
            yield f"  return {self.whole(function.result)};"
        yield from ("}", "")

    def body(self, body: t.Body) -> Iterator[str]:
        for statement in body:
            yield from indented(self.statement(statement))

    def braces(self, head: str, body: t.Body, tail: str = "") -> Iterator[str]:
        yield f"{head} {{".lstrip()
        yield from self.body(body)
        yield f"}}{tail}"

    def statement(self, node: t.Statement) -> Iterator[str]:
        match node:
            case t.Declare():
                value = f" = {self.whole(node.value)}" if node.value else ""
                yield f"{declarator(node.variable.type, node.variable.name)}{value};"
            case t.Do():
                yield f"{self.whole(node.effect)};"
            case t.Block():
                yield from self.braces("", node.body)
            case t.If():
                yield f"if ({self.whole(node.condition)}) {{"
                yield from self.body(node.yes)
                yield from self.braces("} else", node.no) if node.no else ["}"]
            case t.Loop():
                yield from self.loop(node)
            case t.Switch():
                yield f"switch ({self.whole(node.value)}) {{"
                for case in node.cases:
                    head = " ".join(f"case {label}:" for label in case.labels) or "default:"
                    yield from indented(self.braces(head, case.body))
                yield "}"
            case t.Jump():
                yield f"return {self.whole(node.value)};" if node.value else f"{node.kind};"
            case t.Barrier():
                flags = " | ".join(f"mem_flags::mem_{space}" for space in node.spaces)
                yield f"threadgroup_barrier({flags});"
            case t.Update(retried=True):
                yield from ("{", *indented(self.retried(node)), "}")
            case t.Update():
                yield f"{self.atomic(f'fetch_{node.op}', node.target, node.value)};"
            case t.Ticket():
                yield "{"
                yield f"  device atomic_uint* pair = {node.counters.name} + 2 * {self(node.index)};"
                yield f"  uint drawn = atomic_fetch_add_explicit(pair, 1u, {RELAXED});"
                yield f"  atomic_fetch_add_explicit(pair + 1, drawn * drawn, {RELAXED});"
                yield "}"
            case t.Exchange():
                yield from ("{", *indented(self.exchange(node)), "}")
            case t.TileMove():
                parts = [self.place(node.tile), self.whole(node.pointer), self.whole(node.stride)]
                if node.origin or node.transposed:
                    origin = self.arguments(node.origin) if node.origin else "(0, 0)"
                    parts += [f"ulong2{origin}", literal(BOOL, node.transposed)]
                yield f"simdgroup_{node.op}({', '.join(parts)});"
            case t.TileProduct():
                places = ", ".join(map(self.place, t.children(node)))
                yield f"simdgroup_multiply{'_accumulate' * bool(node.addend)}({places});"

    def loop(self, node: t.Loop) -> Iterator[str]:
        condition = self.whole(node.condition)
        if node.kind == "do":
            return self.braces("do", node.body, f" while ({condition});")
        if node.kind == "while":
            return self.braces(f"while ({condition})", node.body)
        start = next(self.statement(node.start)) if node.start else ";"
        steps = ", ".join(map(self.whole, node.steps))
        return self.braces(f"for ({start} {condition}; {steps})", node.body)

    def retried(self, node: t.Update) -> Iterator[str]:
        type_ = node.value.type.name
        yield f"{t.root_of(node.target).space} atomic_{type_}* at = &{self.place(node.target)};"
        yield f"{type_} term = {self.whole(node.value)}, old = 0;"
        yield "while (!atomic_compare_exchange_weak_explicit("
        yield f"    at, &old, old + term, {RELAXED}, {RELAXED})) {{}}"

    def exchange(self, node: t.Exchange) -> Iterator[str]:
        slots, thread = node.slots.name, node.thread.name
        fence = ["simdgroup_barrier(mem_flags::mem_threadgroup);"] * node.fenced
        yield f"ushort from = {self.whole(node.lane)};"
        yield f"{slots}[{thread}] = {self.whole(node.value)};"
        yield from fence
        # What an inactive lane last left in its slot depends on the order of branches.
        read = f"{slots}[({thread} & ~31u) + from] : {self(t.const(node.value.type, 0))}"
        yield f"{self.place(node.target)} = simd_shuffle(1u, from) != 0u ? {read};"
        yield from fence

    def atomic(self, name: str, target: t.Place, *values: t.Expression) -> str:
        arguments = (f"&{self.place(target)}", *map(self.whole, values), RELAXED)
        return f"atomic_{name}_explicit({', '.join(arguments)})"

    def place(self, place: t.Place) -> str:
        match place:
            case t.Variable():
                return place.name
            case t.Field():
                return f"{self.place(place.base)}.{place.name}"
            case t.Element() if isinstance(place.base.type, Tile):
                return f"{self.place(place.base)}.thread_elements()[{self.whole(place.index)}]"
            case t.Element():
                return f"{self.place(place.base)}[{self.whole(place.index)}]{mark(place.site)}"
        if place.pointer.type.reference:
            return self(place.pointer)
        return f"{self(place.pointer)}[{self.whole(place.index)}]{mark(place.site)}"

    def whole(self, node: t.Expression) -> str:
        return bare(self(node))

    def arguments(self, nodes: Iterable[t.Expression], *more: str) -> str:
        return f"({', '.join((*map(self.whole, nodes), *more))})"

    def narrowed(self, type_: Type, text: str) -> str:
        """Undo C++'s promotion of small scalars to int."""
        is_promoted = isinstance(type_, Scalar) and not type_.is_float and type_.bits < 32
        return f"{type_.name}({text})" if is_promoted else f"({text})"

    def __call__(self, node: t.Expression) -> str:
        """The expression, in a form that can be an operand."""
        match node:
            case t.Const(type=Tile(element=element)):
                value = bare(literal(element, node.value))
                return f"make_filled_simdgroup_matrix<{element.name}, 8, 8>({value})"
            case t.Const():
                text = literal(scalar_of(node.type), node.value)
                return f"{node.type.name}({bare(text)})" if isinstance(node.type, Vector) else text
            case t.Load() if is_atomic(node.place):
                return self.atomic("load", node.place)
            case t.Load():
                return self.place(node.place)
            case t.Address():
                return self.place(node.place) if node.type.reference else self.address(node.place)
            case t.Unary(op="!"):
                return f"(!{self(node.value)})"
            case t.Unary():
                return self.narrowed(node.type, f"{node.op}{self(node.value)}")
            case t.Binary() | t.Logical():
                text = f"{self(node.left)} {node.op} {self(node.right)}"
                is_bool = node.op in (*t.COMPARISONS, "&&", "||")
                return f"({text})" if is_bool else self.narrowed(node.type, text)
            case t.Ternary():
                return f"({self(node.condition)} ? {self(node.yes)} : {self(node.no)})"
            case t.Cast(type=Pointer()):
                return f"(({declarator(node.type, '').strip()}){self(node.value)})"
            case t.Cast():
                name = f"as_type<{node.type.name}>" if node.bitwise else node.type.name
                return name + self.arguments([node.value])
            case t.Construct():
                return node.type.name + self.arguments(node.parts)
            case t.MatrixOp(op="columns" | "transpose"):
                name = node.type.name if node.op == "columns" else node.op
                return name + self.arguments(node.arguments)
            case t.MatrixOp():
                return f"({f' {node.op} '.join(map(self, node.arguments))})"
            case t.Swizzle():
                return f"{self(node.value)}.{letters(node.components)}"
            case t.Builtin() if node.name.endswith(("ballot", "mask")):
                vote = f"{node.name[:4]}_vote::vote_t({node.name}{self.arguments(node.arguments)})"
                return f"{node.type.name}({vote})"
            case t.Builtin():
                return node.name + self.arguments(node.arguments)
            case t.Call():
                captured = (variable.name for variable in self.captures[node.name])
                return node.name + self.arguments(node.arguments, *captured)
            case t.Assign() if is_atomic(node.target):
                return self.atomic("store", node.target, node.value)
            case t.Assign():
                part = f".{letters(node.components)}" if node.components else ""
                return f"({self.place(node.target)}{part} {node.op}= {self.whole(node.value)})"
            case t.Step():
                return f"({self.place(node.target)}{node.op * 2})"
            case t.Fetch():
                name = node.op if node.op == "exchange" else f"fetch_{node.op}"
                return self.atomic(name, node.target, node.value)
        raise TypeError(node)

    def address(self, place: t.Place) -> str:
        match place:
            case t.Element(base=t.Variable(type=Array()), index=t.Const(value=0)):
                return place.base.name
        return f"(&{self.place(place)})"


def first_number(variable: t.Variable) -> float:
    return variable.data.view(scalar_of(variable.type).code)[0].item()


def is_atomic(place: t.Place) -> bool:
    root = t.root_of(place)
    return root is not None and root.atomic


def launch_of(program: t.Program) -> str:
    """A comment with what the source does not show: the grid and the scalar arguments."""
    grid = program.grid
    lines = [f"threads={grid.threads}, group_size={None if grid.default_group else grid.group}"]
    for variable in t.globals_of(program):
        if variable.kind in ("buffer", "constant") and not isinstance(variable.type, Array):
            lines.append(f"{variable.name} = {first_number(variable)}")
        elif variable.kind in ("buffer", "dynamic"):
            lines.append(f"{variable.name}[{variable.type.count}]")
    return f"// {'; '.join(lines)}\n"
