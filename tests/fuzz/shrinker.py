"""Reduce a failing program, by keeping each small edit after which it still fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from . import tree as t
from .arithmetic import UndefinedError
from .datatypes import Number, Pointer
from .grid import Grid
from .model import Model
from .printer import source_of
from .repair import prune, without

Edits = Callable[[t.Program], Iterator[Callable[[], t.Program]]]


def shrink(
    program: t.Program, still_fails: Callable[[t.Program], bool], seconds: float = 600
) -> t.Program:
    """`still_fails` is slow, and sees only programs that are well formed and well defined."""
    deadline, tried = time.monotonic() + seconds, set()

    def is_better(candidate: t.Program) -> bool:
        if (
            not is_well_formed(candidate)
            or (key := (source_of(candidate), candidate.grid)) in tried
        ):
            return False
        tried.add(key)
        try:
            Model(candidate, tolerant=False).run()
        except UndefinedError:
            return False
        return still_fails(candidate)

    while True:
        before = program
        for edits in (unreached, deletions, unwrappings, grids, simplifications):
            # After a success, the edits that came before it are not worth trying again yet.
            done = 0
            while done < len(pending := list(edits(program))):
                for edit in pending[done:]:
                    if time.monotonic() > deadline:
                        return program
                    if is_better(candidate := prune(edit())):
                        program = candidate
                        break
                    done += 1
        if program is before:
            return program


def swapped(program: t.Program, old: t.Node, new: t.Node | tuple) -> Callable[[], t.Program]:
    return lambda: t.rewrite(program, lambda node: new if node is old else None)


def bodies_of(node: t.Node) -> list[t.Body]:
    return [getattr(node, name) for name in ("body", "yes", "no") if is_body(node, name)]


def is_body(node: t.Node, name: str) -> bool:
    return isinstance(getattr(node, name, None), tuple)


def unreached(program: t.Program) -> Iterator[Callable[[], t.Program]]:
    model = Model(program, tolerant=False)
    model.run()
    listed = {x for node in t.walk(program) for body in bodies_of(node) for x in body}
    if dead := listed - model.reached:
        yield lambda: without(program, dead)


def deletions(program: t.Program) -> Iterator[Callable[[], t.Program]]:
    """Runs of statements, long ones first. Later statements go first, as they use earlier ones."""
    bodies = [body for node in t.walk(program) for body in bodies_of(node)]
    for length in (8, 3, 1):
        for body in bodies:
            removable = [x for x in body if length == 1 or not isinstance(x, t.Declare)]
            for end in range(len(removable), length - 1, -length):
                yield partial(without, program, set(removable[end - length : end]))


def unwrappings(program: t.Program) -> Iterator[Callable[[], t.Program]]:
    for node in t.walk(program):
        match node:
            case t.If() | t.Block():
                options = bodies_of(node)
            case t.Loop():
                options = [(node.start, *node.body) if node.start else node.body]
            case t.Switch():
                options = [case.body[:end] for case in node.cases for end in (-1, None)]
            case t.Case():
                options = [()]
            case t.Exchange():
                options = [t.assign(node.target, node.value)]
            case _:
                continue
        yield from (swapped(program, node, option) for option in options)


def grids(program: t.Program) -> Iterator[Callable[[], t.Program]]:
    grid = program.grid
    for axis, (threads, group) in enumerate(zip(grid.threads, grid.group, strict=True)):
        for count, size in ((group, group), (threads // 2, group), (group // 2, group // 2)):
            if 0 < count < threads:
                shapes = zip((grid.threads, grid.group), (count, size), strict=True)
                smaller = [(*shape[:axis], new, *shape[axis + 1 :]) for shape, new in shapes]
                yield partial(
                    replace, program, grid=Grid(*smaller, grid.default_group, grid.repeatable)
                )


def simplifications(program: t.Program) -> Iterator[Callable[[], t.Program]]:
    """Put a literal, or one of its own operands, in the place of an expression."""
    for node in t.walk(program):
        if not isinstance(node, t.Expression) or isinstance(node, t.Const | t.Assign):
            continue
        parts = [x for x in t.walk(node) if isinstance(x, t.Expression) and x is not node]
        options = [x for x in parts if x.type == node.type and not isinstance(x, t.Const)][:3]
        if isinstance(node.type, Number):
            options = [t.const(node.type, 1), *options]
        elif not isinstance(node.type, Pointer):
            continue
        yield from (swapped(program, node, option) for option in options)


def is_well_formed(program: t.Program) -> bool:
    def jumps_land(node: t.Node, allowed: frozenset[str]) -> bool:
        if isinstance(node, t.Jump):
            return node.kind in allowed
        caught = {t.Loop: {"break", "continue"}, t.Switch: {"break"}}.get(type(node), set())
        return all(jumps_land(child, allowed | caught) for child in t.children(node))

    is_declared = all(variable.kind != "local" for variable in t.globals_of(program))
    return is_declared and jumps_land(program, frozenset({"return"}))
