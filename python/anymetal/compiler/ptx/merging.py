"""Joins a thread's neighbouring loads, and likewise its stores, into accesses of up to 16 bytes.

One that is still to be checked stays by itself. CUDA needs wide accesses aligned. Where that
is likely but not proved, the kernel tests it:

    a = p[0]; b = p[1];   ->   if (p % 8 == 0) (a, b) = *(float2*)p; else { a = p[0]; b = p[1]; }

Where it is unlikely, 16 bytes of narrow inputs are cut out of the two vectors that hold them.

A vector's type is no proof: kernels from the Mac cast a pointer to any element into a vector's.
Two lanes' aligned accesses of one size are the same bytes or share none, so lock step cannot tell.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ..ir import edit, effects, entry, types
from ..ir.addresses import split_pointer
from ..ir.builder import Builder
from ..ir.types import FLOAT, I32, I64
from ..ir.values import ACCESSES, Argument, Block, Const, Function, Instr, Symbol, Undef, Value
from . import abi
from .addresses import Addresses, Zeros, trailing_zeros
from .memory import EARLY, Memory, is_ordered
from .small_copies import limit_alignments

_SIZES = (16, 8, 4, 2)
_UNTESTED = "untested"  # a flag on a wide load that is only likely to be aligned
_SMALLEST_TESTED = 8
_MANY = 4  # accesses, which are worth a test however small
_VERY_MANY = 8  # loads, which are worth two of a vector
_VECTOR_ZEROS = trailing_zeros(abi.VECTOR_BYTES)


class _Access(NamedTuple):
    instr: Instr
    offset: int
    position: int  # in its block

    @property
    def size(self) -> int:
        return effects.moved_type(self.instr).size


class _Chunk(NamedTuple):
    """Accesses that cover `size` bytes from `start` on, in the order of their block."""

    accesses: list[_Access]
    start: int
    size: int
    tested: bool
    shifted: bool = False
    in_halves: bool = False  # it is a word of bytes, at an even address

    @property
    def flags(self) -> tuple[str, ...]:
        return (EARLY,) * all(EARLY in access.instr.flags for access in self.accesses)

    def address(self, builder: Builder, access: _Access) -> Value:
        return builder.gep(access.instr.args[0], self.start - access.offset)


def merge_accesses(function: Function, memory: Memory) -> None:
    finder = Finder(function, memory)
    stores: dict[Instr, _Chunk] = {}
    loads: dict[Instr, list[_Chunk]] = {}
    merged: set[Instr] = set()
    for block in function.blocks:
        tested = []
        for chunk in finder.chunks(block):
            merged.update(access.instr for access in chunk.accesses)
            first = chunk.accesses[0].instr
            if chunk.tested and memory.is_invariant(first) and EARLY not in first.flags:
                tested.append(chunk)
            elif first.op == "load":
                loads[first] = [chunk]
            else:
                stores[chunk.accesses[-1].instr] = chunk
        loads |= _gather_tests(block, tested)
    for instr, targets in memory.targets.items():
        if instr.op in ("load", "store") and not all(map(memory.is_private, targets)):
            # Or LLVM would join them.
            instr.number = min(instr.number, effects.moved_type(instr).size)
    limit_alignments(function, finder.hoped)
    loaded: dict[Instr, Value] = {}

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr in loads:
            loaded.update(_load(builder, loads[instr]))
        elif instr in stores:
            _store(builder, stores[instr])
        return loaded.get(instr, instr) if instr in merged else None

    if merged:
        edit.rewrite(function, rule)


class Finder:
    def __init__(self, function: Function, memory: Memory) -> None:
        self.function, self.memory = function, memory
        self.known = Zeros(function, self._known_zeros)
        self.hoped = Zeros(function, self._hoped_zeros)
        self.addresses = Addresses(self.known)

    def _known_zeros(self, value: Value) -> int:
        if isinstance(value, Symbol):
            return trailing_zeros(self.memory.alignment(value.name))
        is_pointer = isinstance(value, Argument) and value.type.kind == "pointer"
        return trailing_zeros(self.memory.alignment(value)) if is_pointer else 0

    def _hoped_zeros(self, value: Value) -> int:
        """Strides and sizes are mostly round numbers. Positions are not."""
        if isinstance(value, Argument):
            role = entry.slot(value).role
            return 0 if "position" in role or "index" in role else _VECTOR_ZEROS
        if isinstance(value, Instr) and value.op == "load":
            return 0 if split_pointer(value.args[0]).terms else _VECTOR_ZEROS
        return self._known_zeros(value)

    def tested_early_loads(self) -> Iterator[tuple[Value, int]]:
        """The start and the size of each that would need a test of its alignment."""
        for block in self.function.blocks:
            for chunk in self.chunks(block):
                if chunk.tested and chunk.flags:
                    lowest = min(chunk.accesses, key=lambda access: access.offset)
                    yield lowest.instr.args[0], chunk.size

    def chunks(self, block: Block) -> Iterator[_Chunk]:
        for run in self._runs(block):
            # Where loads repeat, the first stands for the others.
            left = {access.offset: access for access in reversed(run)}
            twins: dict[tuple[int, int], list[_Access]] = {}
            for access in run:
                twins.setdefault((access.offset, access.size), []).append(access)
            is_long = len(left) >= _VERY_MANY
            for start in sorted(left):
                if start in left and (chunk := self._largest(left, start, is_long)):
                    for access in chunk.accesses:
                        del left[access.offset]
                    all_ = (twin for a in chunk.accesses for twin in twins[a.offset, a.size])
                    yield chunk._replace(accesses=sorted(all_, key=lambda access: access.position))

    def _runs(self, block: Block) -> Iterator[list[_Access]]:
        """Loads or stores from one base, with nothing between them that minds their order."""
        memory = self.memory
        runs: dict[Hashable, list[_Access]] = {}
        lasting: dict[Hashable, list[_Access]] = {}
        for position, instr in enumerate(block.instrs):
            if instr.op not in ACCESSES or is_ordered(instr) or instr.check:
                if effects.writes(instr) or instr.check:
                    yield from runs.values()
                    runs = {}
                continue
            base, offset = self.addresses.of(instr.args[0])
            access, key = _Access(instr, offset, position), (instr.op, base)
            if memory.is_settled(instr):
                lasting.setdefault(key, []).append(access)
                continue
            for other, run in list(runs.items()):
                if instr.op == run[0].instr.op == "load":
                    continue
                if other == key:
                    ends = any(-access.size < offset - a.offset < a.size for a in run)
                else:
                    ends = memory.may_touch_the_same(instr, run[0].instr)
                if ends:
                    yield runs.pop(other)
            if not any(map(memory.is_private, memory.targets[instr])):
                runs.setdefault(key, []).append(access)
        yield from runs.values()
        yield from lasting.values()

    def _largest(self, left: dict[int, _Access], start: int, is_long: bool) -> _Chunk | None:
        if chunk := self._shifted_with_header(left, start):
            return chunk
        for size in _SIZES:
            accesses, end = [], start
            while end < start + size and end in left and (end - start) % left[end].size == 0:
                accesses.append(left[end])
                end += left[end].size
            if end != start + size or len(accesses) < 2:
                continue
            first = accesses[0].instr
            accesses.sort(key=lambda access: access.position)
            # The host has tested the alignment of texels.
            is_texel = first.number >= size and all(
                map(self.memory.is_texels, self.memory.targets[first])
            )
            if 1 << self.known.of(first.args[0]) >= size or (
                is_texel and self.memory.targets[first]
            ):
                return _Chunk(accesses, start, size, False)
            is_large = size >= _SMALLEST_TESTED or len(accesses) >= _MANY
            is_input = self._is_input(first)
            is_large |= is_input and (is_long or EARLY in first.flags)  # many share the test
            if is_large and (first.number >= size or self._is_likely_aligned(accesses, size)):
                return _Chunk(accesses, start, size, True)
            if is_input and size == len(accesses) == I32.size and self.known.of(first.args[0]):
                return _Chunk(accesses, start, size, False, in_halves=True)
            if is_input and size == abi.VECTOR_BYTES and len(accesses) >= _VERY_MANY:
                return _Chunk(accesses, start, size, False, shifted=True)
        return None

    def _shifted_with_header(self, left: dict[int, _Access], start: int) -> _Chunk | None:
        """Two vectors also hold 18 bytes from an even address on, such as a scale and 16 more."""
        size, accesses, end = abi.VECTOR_BYTES + 2, list[_Access](), start
        while end in left and end <= start + size and left[end].size <= 2 - (end - start) % 2:
            accesses.append(left[end])
            end += left[end].size
        first = left[start].instr
        is_even = self.known.of(first.args[0]) or min(first.number, left[start].size) >= 2
        if end != start + size or not (is_even and self._is_input(first)):
            return None
        if any(self._is_likely_aligned([access], I64.size) for access in accesses[:2]):
            return None
        accesses.sort(key=lambda access: access.position)
        return _Chunk(accesses, start, size, False, shifted=True)

    def _is_input(self, access: Instr) -> bool:
        return self.memory.is_settled(access) and self.memory.is_in_buffers(access)

    def _is_likely_aligned(self, accesses: list[_Access], size: int) -> bool:
        memory, first = self.memory, min(accesses, key=lambda access: access.offset).instr
        is_worth = memory.is_settled(first) or (first.op == "store" and len(accesses) >= _MANY)
        in_buffers = all(map(memory.is_buffer, memory.targets[first]))
        return is_worth and in_buffers and 1 << self.hoped.of(first.args[0]) >= size


def _gather_tests(block: Block, chunks: list[_Chunk]) -> dict[Instr, list[_Chunk]]:
    """Lets chunks share a test where their addresses can move up to it, so that they overlap."""
    groups: dict[Instr, list[_Chunk]] = {}
    leader = None
    for chunk in sorted(chunks, key=lambda chunk: chunk.accesses[0].position):
        first = chunk.accesses[0].instr
        if not (leader and _hoist(block, first.args[0], leader)):
            leader = first
        groups.setdefault(leader, []).append(chunk)
    return groups


def _hoist(block: Block, value: Value, above: Instr) -> bool:
    cut = block.instrs.index(above)
    later, needed, work = set(block.instrs[cut:]), set(), [value]
    while work:
        instr = work.pop()
        if isinstance(instr, Instr) and instr in later and instr not in needed:
            if not effects.is_pure(instr):
                return False
            needed.add(instr)
            work += instr.args
    block.instrs[cut:] = sorted(block.instrs[cut:], key=lambda instr: instr not in needed)
    return True


def _load(builder: Builder, chunks: list[_Chunk]) -> Iterator[tuple[Instr, Value]]:
    addresses = [chunk.address(builder, chunk.accesses[0]) for chunk in chunks]
    pairs = list(zip(chunks, addresses, strict=True))
    is_tested = chunks[0].tested and not chunks[0].flags
    words = _load_tested(builder, pairs) if is_tested else [_load_whole(builder, *pairs[0])]
    for chunk, parts in zip(chunks, words, strict=True):
        for access in chunk.accesses:
            word, byte = divmod(access.offset - chunk.start, I32.size)
            bits = builder.join_bits(parts[word : word + -(-access.size // I32.size)])
            yield access.instr, builder.bit_field(bits, 8 * byte, access.instr.type)


def test_early_loads(function: Function) -> None:
    """Writes the tests that `merge_accesses` has left out, so that those loads could still move."""
    groups: dict[Instr, list[Instr]] = {}
    for block in function.blocks:
        leader = None
        for load in [instr for instr in block.instrs if _UNTESTED in instr.flags]:
            load.flags = tuple(flag for flag in load.flags if flag != _UNTESTED)
            if not (leader and _hoist(block, load.args[0], leader)):
                leader = load
            groups.setdefault(leader, []).append(load)
    loaded: dict[Instr, Value] = {}

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if loads := groups.get(instr):
            loaded.update(zip(loads, _load_either_way(builder, loads), strict=True))
        return loaded.get(instr)

    if groups:
        edit.rewrite(function, rule)


def _load_either_way(builder: Builder, loads: list[Instr]) -> list[Value]:
    (quick, slow), after = _test(builder, [(i.type.size, i.args[0]) for i in loads]), Block()
    builder.start(quick)
    whole = [builder.load(load.type, load.args[0], load.type.size) for load in loads]
    builder.jump(after)
    builder.start(slow)
    pieced = []
    for load in loads:
        piece, starts = types.integer(8 * load.number), range(0, load.type.size, load.number)
        pieces = [builder.load(piece, builder.gep(load.args[0], at), piece.size) for at in starts]
        pieced.append(_vector(builder, _words(builder, list(pieces))))
    builder.jump(after)
    builder.start(after)
    return [builder.phi((a, quick), (b, slow)) for a, b in zip(whole, pieced, strict=True)]


def _test(builder: Builder, accesses: list[tuple[int, Value]]) -> tuple[Block, Block]:
    """The blocks that run if all addresses are multiples of their sizes, and otherwise."""
    excess: Value = Const(I32, 0)
    tested: set[Hashable] = set()
    for size, address in sorted(accesses, key=lambda access: -access[0]):
        root, terms, offset = split_pointer(address)
        if (root, *terms, size, offset % size) not in tested:
            tested.update((root, *terms, less, offset % less) for less in _SIZES if less <= size)
            low = builder.binary("and", builder.resize(builder.to_bits(address), I32), size - 1)
            excess = builder.binary("or", excess, low)
    quick, slow = Block(), Block()
    builder.branch(builder.compare("eq", excess, 0), quick, slow).flags = ("likely",)
    return quick, slow


def _load_tested(builder: Builder, chunks: list[tuple[_Chunk, Value]]) -> list[list[Value]]:
    (quick, slow), after = _test(builder, [(chunk.size, at) for chunk, at in chunks]), Block()
    builder.start(quick)
    whole = [_load_whole(builder, chunk, address) for chunk, address in chunks]
    builder.jump(after)
    builder.start(slow)
    pieced = []
    for chunk, address in chunks:
        pieces = [
            builder.add(a.instr.copy(a.instr.type, [builder.gep(address, offset - chunk.start)]))
            for offset, a in sorted({a.offset: a for a in chunk.accesses}.items())
        ]
        pieced.append(_words(builder, list(pieces)))
    builder.jump(after)
    builder.start(after)
    return [
        [builder.phi((a, quick), (b, slow)) for a, b in zip(*both, strict=True)]
        for both in zip(whole, pieced, strict=True)
    ]


def _load_shifted(builder: Builder, chunk: _Chunk, address: Value) -> list[Value]:
    """Each vector has a byte that the kernel reads, so it lies in a page that is there."""
    words, last = [], abi.VECTOR_BYTES - 1
    for inside in (address, builder.gep(address, chunk.size - 1)):
        excess = builder.binary("and", builder.to_bits(inside), last)
        start = builder.gep(inside, builder.binary("sub", Const(I64, 0), excess))
        words += _load_whole(builder, chunk._replace(size=last + 1, shifted=False), start)
    words += [words[-1]] * (chunk.size > abi.VECTOR_BYTES)
    low = builder.resize(builder.to_bits(address), I32)
    for skipped in (2, 1):
        skips = builder.compare("ne", builder.binary("and", low, skipped * I32.size), 0)
        words = [builder.select(skips, b, a) for a, b in zip(words, words[skipped:], strict=False)]
    distance = builder.binary("shl", low, 3)
    return [builder.call("llvm.fshr.i32", I32, b, a, distance) for a, b in pairwise(words)]


def _load_whole(builder: Builder, chunk: _Chunk, address: Value) -> list[Value]:
    if chunk.shifted:
        return _load_shifted(builder, chunk, address)
    if chunk.in_halves:
        half = chunk._replace(size=2, in_halves=False)
        halves = (_load_whole(builder, half, builder.gep(address, at))[0] for at in (0, 2))
        return [builder.join_bits(list(halves))]
    count = chunk.size // I32.size
    whole = builder.load(
        types.vector(I32, count) if count > 1 else types.integer(8 * chunk.size),
        address,
        chunk.size,
    )
    whole.flags = chunk.flags
    if chunk.tested and chunk.flags:
        whole.number = min(max(access.instr.number, 1) for access in chunk.accesses)
        whole.flags += (_UNTESTED,)
    return [builder.extract(whole, word) for word in range(count)] if count > 1 else [whole]


def _store(builder: Builder, chunk: _Chunk) -> None:
    address = min(chunk.accesses, key=lambda access: access.offset).instr.args[0]
    if not chunk.tested:
        _store_whole(builder, chunk, address)
        return
    (quick, slow), after = _test(builder, [(chunk.size, address)]), Block()
    builder.start(quick)
    _store_whole(builder, chunk, address)
    builder.jump(after)
    builder.start(slow)
    for instr, offset, _ in chunk.accesses:
        builder.store(builder.gep(address, offset - chunk.start), instr.args[1], instr.number)
    builder.jump(after)
    builder.start(after)


def _store_whole(builder: Builder, chunk: _Chunk, address: Value) -> None:
    accesses = sorted(chunk.accesses, key=lambda access: access.offset)
    words = _words(builder, [access.instr.args[1] for access in accesses])
    builder.store(address, _vector(builder, words), chunk.size)


def _vector(builder: Builder, elements: list[Value]) -> Value:
    if len(elements) == 1:
        return elements[0]
    whole: Value = Undef(types.vector(elements[0].type, len(elements)))
    for number, element in enumerate(elements):
        whole = builder.emit("insertelement", whole.type, whole, element, Const(I32, number))
    return whole


def pack(builder: Builder, parts: list[Value]) -> Value:
    """Their bits as one integer. Two floats are narrowed by one instruction."""
    floats = [p.args[0] for p in parts if isinstance(p, Instr) and p.op == "fptrunc"]
    if [x.type for x in floats] != [FLOAT, FLOAT] or parts[0].type is not parts[1].type:
        return builder.join_bits(parts)
    pair = builder.cast("fptrunc", _vector(builder, floats), types.vector(parts[0].type, 2))
    return builder.cast("bitcast", pair, I32)


def _words(builder: Builder, values: list[Value]) -> list[Value]:
    """The bytes of `values` as 32-bit integers, or as one narrower integer."""
    words: list[Value] = []
    pending: list[Value] = []
    for value in values:
        if value.type.size > I32.size:
            bits = builder.to_bits(value)
            words += [builder.bit_field(bits, start, I32) for start in (0, I32.bits)]
            continue
        pending.append(value)
        if sum(part.type.size for part in pending) == I32.size:
            words.append(pack(builder, pending))
            pending = []
    return [*words, builder.join_bits(pending)] if pending else words
