"""Removes a branch whose sides only compute, and load what is loaded after them in any case.

    d = odd ? block.d / 16 : block.d;  m = -8 * block.d;   ->   one load, and a select

The optimiser was told to move no access. Under the sides' masks, each would go lane by lane.
"""

from __future__ import annotations

from ...ir import cfg, edit, effects
from ...ir.builder import Builder
from ...ir.values import DIVISIONS, Block, Function, Instr, Value

_MOST_INSTRUCTIONS = 24


def merge_shared_loads(function: Function) -> None:
    if not any(_is_side(block) and _loads(block) for block in function.blocks[1:]):
        return
    graph = cfg.tidy(function)
    sources = {block: len(found) for block, found in graph.predecessors.items()}
    replacements: dict[Value, Value] = {}
    for head in reversed(graph.order):
        if head.terminator.op == "br" and len(head.successors) == 2:
            _merge(function, head, sources, replacements)
    edit.replace(function, replacements)
    cfg.tidy(function)


def _loads(block: Block) -> list[Instr]:
    return [instr for instr in block.instrs if instr.op == "load"]


def _is_side(block: Block) -> bool:
    return (
        len(block.instrs) <= _MOST_INSTRUCTIONS
        and len(block.successors) == 1
        and all(
            (effects.is_pure(instr) and instr.op not in DIVISIONS)
            or (instr.op == "load" and not effects.writes(instr))
            for instr in block.instrs[:-1]
        )
    )


def _merge(
    function: Function, head: Block, sources: dict[Block, int], replacements: dict[Value, Value]
) -> None:
    branch = head.terminator
    sides = [block for block in branch.blocks if sources[block] == 1 and _is_side(block)]
    end, *others = {block.successors[0] if block in sides else block for block in branch.blocks}
    if others or not sides or sources[end] != 2 or end is head:
        return
    certain = _first_loads(end)
    twins = {load: certain.get((load.args[0], load.type)) for s in sides for load in _loads(s)}
    if not twins or not all(twin and _can_replace(twin, load) for load, twin in twins.items()):
        return
    # A side used their addresses, and is not the only way to the end, so these exist before it.
    hoisted = list(dict.fromkeys(twin for twin in twins.values() if twin))
    replacements |= {load: twin for load, twin in twins.items() if twin}
    builder = Builder(function, head)
    builder.location = head.instrs.pop().location
    head.instrs += hoisted + [i for side in sides for i in side.instrs[:-1] if i not in twins]
    for phi in end.phis:
        choices = [phi.incoming(block if block in sides else head) for block in branch.blocks]
        replacements[phi] = builder.select(branch.args[0], *choices)
    head.instrs += [instr for instr in end.instrs[len(end.phis) :] if instr not in hoisted]
    for phi in (phi for target in head.successors for phi in target.phis):
        phi.blocks = [head if block is end else block for block in phi.blocks]


def _can_replace(twin: Instr, load: Instr) -> bool:
    """Nothing follows the value of a read that is fatal, so only its own check gives the error."""
    is_fatal = load.check and load.check.fatal
    return not is_fatal or not twin.check or twin.check.fatal


def _first_loads(block: Block) -> dict[tuple[Value, object], Instr]:
    """Those before which nothing is written."""
    found: dict[tuple[Value, object], Instr] = {}
    for instr in block.instrs:
        if effects.must_stay(instr):
            break
        if instr.op == "load" and not (instr.check and isinstance(instr.check.origin, int)):
            found.setdefault((instr.args[0], instr.type), instr)
    return found
