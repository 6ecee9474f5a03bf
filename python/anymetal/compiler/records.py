"""What the compiler's stages take and return. The typed dicts go to the core as they are."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict


class _EveryOptions(TypedDict):
    defines: dict[str, str]
    include_dirs: list[str]
    fast_math: bool
    language_version: int  # as __METAL_VERSION__ spells it: 320 is Metal 3.2


class Options(_EveryOptions, total=False):
    # The source is from a capture or a metallib that version 0.1 wrote, whose front end took more
    # than Apple's. What only Apple refuses is then a warning.
    legacy: bool


# `metal_kernel` defines this macro as the reflection's `new_outputs`.
NEW_OUTPUTS = "__METAL_NEW_OUTPUTS"


class _EveryType(TypedDict):
    kind: Literal[
        "void", "scalar", "vector", "matrix", "array", "struct", "atomic", "pointer", "texture",
        "sampler",
    ]  # fmt: skip
    name: str  # as Metal spells it: "packed_float3", "Params"
    size: int
    align: int


class Type(_EveryType, total=False):
    """A Metal type's layout. An enum is its integer type; a union is a struct."""

    # For a scalar, vector, matrix, atomic or texture: bool, char, uchar, short, ushort, int, uint,
    # long, ulong, half, bfloat or float.
    scalar: str
    count: int  # a vector's components, a matrix's columns, an array's elements
    element: Type  # a matrix's column, an array's element (metal::array too)
    fields: list[Field]  # a struct's members, those of its bases first
    target: Type  # what a pointer leads to. Pointers within that have none, as they may loop
    const: bool  # a pointer's target is
    hides_bits: bool  # Apple's compiler described the struct: a bit-field is like any other member
    # A texture's class, as Metal names it: "texture2d_array", "texture_buffer", "depthcube".
    texture: str
    access: str  # a texture's: "sample", "read", "write" or "read_write"


class _EveryField(TypedDict):
    name: str
    offset: int
    type: Type


class Field(_EveryField, total=False):
    bits: int  # a bit-field's width
    first_bit: int  # its place in the byte at `offset`, counted from the lowest
    id: int  # its [[id]], if it has one


class _EveryParameter(TypedDict):
    name: str
    # "device" and "constant" bind a buffer, "threadgroup" dynamic threadgroup memory, and
    # "texture" and "sampler" one of those, or an array of them at consecutive indices. Anything
    # else is the attribute of a built-in input, such as "thread_position_in_grid".
    role: str
    index: int  # among the resources of its kind; -1 for an input
    type: Type  # what a pointer or reference leads to, or else the parameter's own type
    reference: bool
    const: bool


class Parameter(_EveryParameter, total=False):
    symbol: str  # for an input or a resource at program scope, its global. These come last


class Coherence(TypedDict):
    """What is declared coherent across threadgroups: see frontend/coherence.py."""

    parameters: list[int]  # their positions
    lines: list[int]  # in any file


class _EveryKernel(TypedDict):
    name: str  # what the host asks for: the [[host_name]], if there is one
    symbol: str  # its function in the IR, with an argument for each parameter that has no symbol
    parameters: list[Parameter]
    max_threads: int  # [[max_total_threads_per_threadgroup]], else 1024


class Kernel(_EveryKernel, total=False):
    names_limit: bool  # either attribute is there
    required_group_size: list[int]  # [[required_threads_per_threadgroup]], along x, y and z
    coherence: Coherence  # only if its source may have a fence


class FunctionConstant(TypedDict):
    name: str
    index: int
    type: Type
    symbol: str  # a global that the IR declares and does not define


class _EveryOtherFunction(TypedDict):
    name: str
    kind: str  # as messages call it: "a vertex function", "a kernel"


class OtherFunction(_EveryOtherFunction, total=False):
    """An entry point that the host may ask for by name, and that we do not run."""

    error: str  # why, if it is a kernel. As a compiler prints it


class _EveryReflection(TypedDict):
    kernels: list[Kernel]
    constants: list[FunctionConstant]


class Reflection(_EveryReflection, total=False):
    optimised: bool  # by Apple's compiler, so that its blocks no longer follow the source
    others: list[OtherFunction]
    # For the sanitizer.
    fast_math: bool
    new_outputs: int  # how many of a kernel's buffers, at the end, start unwritten


class Translation(NamedTuple):
    """A whole shader after the front end."""

    reflection: Reflection
    ir: str
    included: dict[str, str]  # path -> SHA-256 of each file read, our own headers aside
    absent: list[str]  # paths that would change the result if a file appeared there
    warnings: str  # as a compiler prints them
    remarks: str = ""  # further warnings, which only `anymetal check` prints


class _EveryFacts(TypedDict):
    used: list[int]
    written: list[int]
    threadgroup_bytes: int  # static threadgroup memory, a multiple of 16
    observes_group: bool  # if not, every threadgroup shape gives the same result
    logs: bool  # it prints or asserts
    prints: bool
    writes_indirectly: bool  # through an address that it has loaded, such as from a table
    loads_addresses: bool  # so it may reach memory that no parameter points to


class Facts(_EveryFacts, total=False):
    """What a kernel does once its function constants are known. Lists hold parameter positions."""

    takes_textures: bool  # its code needs the table of textures/abi.h
    tests_for_null: bool  # it calls is_null_texture()
    looks_up_textures: bool  # by handles that it chooses or loads as it runs


class Specialised(NamedTuple):
    facts: Facts
    ir: str


class StraySite(TypedDict):
    """A line at which a kernel may go outside its memory, or use a value that it read there."""

    access: Literal["read", "write", "use"]
    fatal: bool  # if not, a write gives a warning and a read still needs a verdict
    # The memory is a parameter's, a variable's, or with neither an array that is looked up.
    position: int  # or -1
    variable: str  # "private array 'a'"
    unit: int  # the size of a variable's elements; 0 if it has none
    file: str
    line: int
    sources: list[int]  # of a use: the reads that the value may come from


class BoundsPlan(TypedDict):
    """What the host needs to judge the strays of one piece of code: see compiler/bounds."""

    sites: list[StraySite]
    deciding: list[int]  # the buffer indices that a rehearsal reads
    decided_indirectly: bool  # it reads through loaded pointers too
    tracks: bool  # the code reports each use of a stray value, so it needs no rehearsal
    tracks_in_registers: bool  # no stray value passes through private or threadgroup memory
    lists_arrays: bool
    threadgroup_bytes: int  # static, with what tracking adds


class LaneLayout(NamedTuple):
    """How a SIMD group's lanes lie in the threadgroup. cpu/abi.h has the rules."""

    row: int  # lanes per row along x: 1, 2, 4, 8, 16 or 32; 0 is right for every shape
    full: bool  # every SIMD group has 32 threads


class Coarsening(TypedDict):
    """How many threadgroups one block could run along each axis: see compiler/ptx/coarsening."""

    x: int
    y: int
    least_warps: int  # that each multiprocessor must then get, for it to pay
    most_warps: int  # 0 for any number
    zero_bits: list[list[int]]  # that it needs: the offset of a word in the parameters, and a mask


class PtxCode(NamedTuple):
    ptx: str
    batch: int  # the Metal threads that one CUDA thread runs
    shared_bytes: int  # of dynamic shared memory, which come before the threadgroup parameters
    has_loops: bool  # and launch bounds, so that it may gain from more registers
    bounds: BoundsPlan
    ir: str  # what it was made from, if the host may need another variant of it. Otherwise empty
    coarsenings: list[Coarsening]  # the best first


class NativeCode(NamedTuple):
    image: bytes  # a shared library that exports anymetal_kernel
    scratch_bytes: int  # what one worker must lend it
    waits: bool  # in a loop, for what another threadgroup writes
    bounds: BoundsPlan
