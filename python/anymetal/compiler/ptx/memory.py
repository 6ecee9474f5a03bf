"""What each access may touch, while the kernel's arguments still say so."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import effects, entry
from ..ir.cfg import Graph
from ..ir.origins import UNKNOWN, Origin, Origins
from ..ir.types import DEVICE, THREADGROUP
from ..ir.values import ACCESSES, Argument, Function, Instr, Module
from . import abi
from .variant import Variant

# A flag on a load from a buffer, before which the kernel cannot have written to any.
EARLY = "early"


def is_ordered(instr: Instr) -> bool:
    """Whether an access is atomic or volatile."""
    return instr.op in ("atomicrmw", "cmpxchg") or not {"atomic", "volatile"}.isdisjoint(
        instr.flags
    )


class Memory:
    def __init__(self, module: Module, function: Function, variant: Variant) -> None:
        self._module = module
        self._function = function
        self._variant = variant
        origins = Origins(function)
        self._escaped = origins.escaped
        self.targets = {i: origins.of(i.args[0]) for i in function.instrs() if i.op in ACCESSES}
        self._written: set[Origin] = set()
        for instr, targets in self.targets.items():
            if effects.changes_first_argument(instr):
                self._written |= targets

    def is_shared(self, origin: Origin) -> bool:
        if isinstance(origin, Argument):
            return entry.slot(origin).role == "threadgroup"
        variable = self._module.globals.get(origin) if isinstance(origin, str) else None
        return variable is not None and variable.space == THREADGROUP

    def is_buffer(self, origin: Origin) -> bool:
        return isinstance(origin, Argument) and entry.slot(origin).role in entry.BUFFER_ROLES

    def is_texels(self, origin: Origin) -> bool:
        return isinstance(origin, Argument) and entry.slot(origin).role == entry.TEXELS

    def is_array(self, origin: Origin) -> bool:
        """Memory that is known not to lie in the parameters."""
        if isinstance(origin, Argument) and entry.slot(origin).role in entry.TABLE_ROLES:
            return True
        if self._variant.portable or not (isinstance(origin, Argument) and self.is_buffer(origin)):
            return False
        return self._variant.value_offset(entry.slot(origin).number) is None

    def is_private(self, origin: Origin) -> bool:
        return isinstance(origin, Instr)

    def never_changes(self, origin: Origin) -> bool:
        if isinstance(origin, str):
            return origin != UNKNOWN and not self.is_shared(origin) and origin not in self._written
        if not isinstance(origin, Argument) or origin in self._written:
            return False
        slot = entry.slot(origin)
        if self.is_texels(origin):
            return self._variant.apart and UNKNOWN not in self._written
        if not self.is_buffer(origin):
            return slot == entry.CONSTANT_TABLE or slot.role == entry.TEXTURE_TABLE
        if self._variant.value_offset(slot.number) is not None:
            return True
        return self._is_apart(origin) and UNKNOWN not in self._written and not self._twins(origin)

    def _is_apart(self, buffer: Argument) -> bool:
        return self._variant.is_apart(entry.slot(buffer).number)

    def _twins(self, buffer: Argument) -> list[Argument]:
        """The written parameters with the same buffer index."""
        index = entry.slot(buffer).number
        written = (a for a in self._written if isinstance(a, Argument) and self.is_buffer(a))
        return [other for other in written if entry.slot(other).number == index]

    def is_invariant(self, instr: Instr) -> bool:
        targets = self.targets[instr]
        plain = instr.op == "load" and not is_ordered(instr)
        return plain and bool(targets) and all(map(self.never_changes, targets))

    def is_settled(self, instr: Instr) -> bool:
        """Whether a load would give the same at any earlier point."""
        return EARLY in instr.flags or self.is_invariant(instr)

    def mark_early_loads(self) -> None:
        """Those in loops, of arrays that an output may overlap."""
        graph = Graph(self._function)
        work = [block for block in graph.order if any(map(self._may_change_buffer, block.instrs))]
        late = set(work)
        while work:
            work += (target for target in work.pop().successors if target not in late)
            late.update(work)
        for block in graph.order:
            for instr in block.instrs if graph.loop_of[block].parent and block not in late else ():
                is_plain = instr.op == "load" and not is_ordered(instr)
                if is_plain and not self.is_settled(instr) and self.is_in_buffers(instr):
                    instr.flags += (EARLY,)

    def is_in_buffers(self, access: Instr) -> bool:
        return bool(self.targets[access]) and all(map(self.is_buffer, self.targets[access]))

    def _may_change_buffer(self, instr: Instr) -> bool:
        """An atomic or a fence may also show what another threadgroup has written."""
        targets = self.targets.get(instr)
        if targets is None:
            return instr.op == "fence" or instr.calls(effects.FENCE)
        is_local = all(self.is_shared(target) or self.is_private(target) for target in targets)
        return effects.writes(instr) and not is_local

    def reads_what_kernel_writes(self, instr: Instr) -> bool:
        return not self._written.isdisjoint(self.targets.get(instr, ()))

    def may_overlap(self, one: Origin, other: Origin) -> bool:
        if one == other:
            return True
        if self.is_texels(one) or self.is_texels(other):
            return not self._variant.apart
        if UNKNOWN in (one, other):
            known = other if one == UNKNOWN else one
            return known in self._escaped or self.is_buffer(known)
        if not (isinstance(one, Argument) and isinstance(other, Argument)):
            return False
        are_buffers = self.is_buffer(one) and self.is_buffer(other)
        if are_buffers and not (self._is_apart(one) or self._is_apart(other)):
            return True
        same_kind = self.is_buffer(one) == self.is_buffer(other)
        return same_kind and entry.slot(one).number == entry.slot(other).number

    def may_touch_the_same(self, one: Instr, other: Instr) -> bool:
        return any(self.may_overlap(a, b) for a in self.targets[one] for b in self.targets[other])

    def alignment(self, origin: Origin) -> int:
        """What an argument's or a global's address is known to be a multiple of."""
        if self.is_shared(origin):
            return abi.VECTOR_BYTES
        if isinstance(origin, str):
            return self._module.globals[origin].align if origin in self._module.globals else 1
        if not (isinstance(origin, Argument) and self.is_buffer(origin)):
            return 1
        is_value = self._variant.value_offset(entry.slot(origin).number) is not None
        return abi.VECTOR_BYTES if self._variant.aligned or is_value else 1

    def mark_accesses(self) -> None:
        """Tell LLVM which loads may use the read-only cache, and who can see each atomic."""
        for instr, targets in self.targets.items():
            if self.is_invariant(instr):
                instr.flags += ("invariant",)
                instr.space = DEVICE if all(map(self.is_array, targets)) else 0
            elif instr.op in ("atomicrmw", "cmpxchg") or "atomic" in instr.flags:
                instr.flags += ("one_block" if all(map(self.is_shared, targets)) else "one_gpu",)

    def varying(self) -> Iterator[Instr]:
        """What may differ between lanes even if all of its arguments are uniform."""
        for instr in self._function.instrs():
            if instr.op == "alloca" or (instr.op == "load" and is_ordered(instr)):
                yield instr
