"""Removes `break`, `continue`, early `return` and the `else` of loops, with as few flags as it can.

    for x in xs:                    _ns_running = True
        if x < 0:                   for x in xs, while _ns_running after each trip:
            continue                    if x < 0:
        if x > 9:                           pass
            return x                    elif x > 9:
    return 0                                _ns_result = x
                                            _ns_running = False
                                    if _ns_running:
                                        _ns_result = 0
                                    return _ns_result

A jump leaves some of the *regions* around it: `continue` a trip, `break` also its loop, `return`
everything. A region's flag says that no jump has left it yet. Flags become run-time state in
compiled code, so a region gets one only if something has to test it. Often nothing does: when one
branch of an `if` always jumps, the statements that follow simply move into the other.
"""

from __future__ import annotations

import ast
from dataclasses import field

from ..structs import Struct
from .scopes import Scope
from .syntax import STORE, Builder

RESULT = "_ns_result"

# Each level of nesting costs several Python frames when the hooks run. Past this depth a block
# starts again from its own level, behind a flag.
MAX_NESTING = 16


class WhileLoop(Struct, ast.stmt):
    """A loop without jumps, which also ends if `proceed` is false after a trip."""

    test: ast.expr
    body: list[ast.stmt]
    proceed: ast.expr | None
    _fields = ("test", "body", "proceed")


class ForLoop(Struct, ast.stmt):
    iter: ast.expr
    target: ast.expr
    body: list[ast.stmt]
    proceed: ast.expr | None
    _fields = ("iter", "target", "body", "proceed")


class OnError(Struct, ast.stmt):
    """Runs `handler` as an exception passes. Unlike a user's `try`, it is not opaque."""

    body: list[ast.stmt]
    handler: list[ast.stmt]
    _fields = ("body", "handler")


class _Region(Struct):
    flag: str
    is_tested: bool = False


class _Block:
    """A block being lowered. A jump is known by the depth of the outermost region it leaves."""

    def __init__(self) -> None:
        self.statements: list[ast.stmt] = []
        self.jumps: set[int] = set()
        # Where the next statement goes, if it can be reached; how deep that is; and the jumps that
        # may have been taken by code that still arrives there.
        self.end: list[ast.stmt] | None = self.statements
        self.nesting = 0
        self.pending: set[int] = set()


class _Lowering(Struct):
    regions: list[_Region] = field(default_factory=lambda: [_Region("_ns_running")])
    top: _Block = field(default_factory=_Block)
    flags: list[str] = field(default_factory=list)
    loop_count: int = 0
    handler_depth: int = 0
    """How many enclosing statements could stop an exception."""
    updates: list[tuple[list[ast.stmt], list[_Region], bool, Builder]] = field(default_factory=list)
    """Flags to set at the end of some statements, once we know which flags exist."""

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        start, finish = Builder(body[0]), Builder(body[-1])
        self.extend(self.top, [*body, finish.place(ast.Return(None))])
        for statements, regions, value, build in self.updates:
            statements += self.set_flags(regions, value, build)
        statements = self.set_flags(self.regions, True, start) + self.top.statements
        if self.top.jumps:
            self.flags.append(RESULT)
            statements.append(finish.place(ast.Return(finish.name(RESULT))))
        return statements

    def set_flags(self, regions: list[_Region], value: bool, build: Builder) -> list[ast.stmt]:
        return [
            build.assign(build.name(region.flag, STORE), build.constant(value))
            for region in regions
            if region.is_tested
        ]

    def none_taken(self, jumps: set[int], build: Builder) -> ast.expr:
        """A test that no jump was taken: the flag of the innermost region, which all leave."""
        region = self.regions[max(jumps)]
        if not region.is_tested:
            region.is_tested = True
            self.flags.append(region.flag)
        return build.name(region.flag)

    def block(self, statements: list[ast.stmt]) -> _Block:
        return self.extend(_Block(), statements)

    def extend(self, block: _Block, statements: list[ast.stmt]) -> _Block:
        for statement in statements:
            if block.end is None:
                break
            if block.nesting > MAX_NESTING:
                block.end, block.nesting, block.pending = block.statements, 0, set(block.jumps)
            if block.pending:
                build = Builder(statement)
                guard = build.place(ast.If(self.none_taken(block.pending, build), [], []))
                block.end.append(guard)
                block.end, block.nesting, block.pending = guard.body, block.nesting + 1, set()
            self.lower(statement, block, block.end)
        return block

    def lower(self, node: ast.stmt, block: _Block, out: list[ast.stmt]) -> None:
        """Append the lowered `node` to `out`, the end of `block`."""
        build = Builder(node)
        match node:
            case ast.If():
                self.branch(node, block, out)
            case ast.For() | ast.While():
                self.loop(node, block, out)
            case ast.Return() if block is self.top and not block.jumps:
                out.append(node)
                block.end = None
            case ast.Return(value):
                out.append(build.assign(build.name(RESULT, STORE), value or build.constant(None)))
                self.jump(0, block, out, build)
            case ast.Break():
                self.jump(len(self.regions) - 2, block, out, build)
            case ast.Continue():
                self.jump(len(self.regions) - 1, block, out, build)
            case ast.Raise():
                out.append(node)
                block.end = None
            case ast.With():
                self.with_(node, block, out)
            case ast.Try() | ast.TryStar():
                self.try_(node, block, out)
            case ast.Match():
                out.append(node)
                self.join(block, [self.lower_body(case) for case in node.cases])
            case _:
                out.append(node)

    def jump(self, depth: int, block: _Block, out: list[ast.stmt], build: Builder) -> None:
        if not out:
            out.append(build.place(ast.Pass()))
        self.updates.append((out, self.regions[depth:], False, build))
        block.jumps.add(depth)
        block.end = None

    def join(self, block: _Block, parts: list[_Block]) -> set[int]:
        """Continue `block` after a statement made of `parts`, any of which may have jumped."""
        jumps = {jump for part in parts for jump in part.jumps}
        block.jumps |= jumps
        block.pending |= jumps
        return jumps

    def lower_body(self, node: ast.If | ast.With | ast.match_case | ast.ExceptHandler) -> _Block:
        body = self.block(node.body)
        node.body = body.statements
        return body

    def branch(self, node: ast.If, block: _Block, out: list[ast.stmt]) -> None:
        arms = [self.lower_body(node), self.block(node.orelse)]
        node.orelse = arms[1].statements
        out.append(node)
        jumps = self.join(block, arms)
        match [arm for arm in arms if arm.end is not None]:
            case []:
                block.end = None
            case [arm] if jumps:
                block.end, block.pending = arm.end, arm.pending
                block.nesting += arm.nesting + 1

    def loop(self, node: ast.For | ast.While, block: _Block, out: list[ast.stmt]) -> None:
        build = Builder(node)
        self.loop_count += 1
        depth = len(self.regions)
        loop = _Region(f"_ns_looping_{self.loop_count}")
        trip = _Region(f"_ns_in_trip_{self.loop_count}")
        self.regions += [loop, trip]
        body = self.block(node.body)
        exits = {jump for jump in body.jumps if jump <= depth}
        proceed = self.none_taken(exits, build) if exits else None
        del self.regions[depth:]

        body.statements[:0] = self.set_flags([trip], True, build)
        out += self.set_flags([loop], True, build)
        if isinstance(node, ast.For):
            out.append(build.place(ForLoop(node.iter, node.target, body.statements, proceed)))
        else:
            out.append(build.place(WhileLoop(node.test, body.statements, proceed)))
        body.jumps = exits - {depth}
        self.join(block, [body])

        if depth in exits:
            if node.orelse:
                orelse = self.block(node.orelse)
                out.append(build.place(ast.If(build.name(loop.flag), orelse.statements, [])))
                self.join(block, [orelse])
        elif _is_endless(node):
            block.end = None
        else:
            self.extend(block, node.orelse)

    def with_(self, node: ast.With, block: _Block, out: list[ast.stmt]) -> None:
        # Even if its body always jumps, the statement may fall through: by suppressing an error.
        if len(node.items) > 1:
            node.body = [Builder(node).place(ast.With(node.items[1:], node.body))]
            node.items = node.items[:1]
        self.handler_depth += 1
        body = self.lower_body(node)
        self.handler_depth -= 1
        out.append(self.cancelling(self.join(block, [body]), node))

    def try_(self, node: ast.Try | ast.TryStar, block: _Block, out: list[ast.stmt]) -> None:
        self.handler_depth += 1
        body = self.block(node.body)
        self.handler_depth -= 1
        handlers = [self.lower_body(handler) for handler in node.handlers]
        orelse = _Block()
        orelse.jumps, orelse.pending = set(body.jumps), set(body.jumps)
        if body.end is None:
            orelse.end = None
        self.extend(orelse, node.orelse)
        final = self.block(node.finalbody)  # which no jump leaves: see `scopes`

        node.body, node.orelse = body.statements, orelse.statements
        node.finalbody = final.statements
        jumps = self.join(block, [orelse, *handlers])
        out.append(self.cancelling(jumps, node) if node.finalbody else node)
        if final.end is None or all(part.end is None for part in [orelse, *handlers]):
            block.end = None

    def cancelling(self, jumps: set[int], node: ast.stmt) -> ast.stmt:
        """If the clean-up of `node` raises while one of `jumps` is under way, call the jump off."""
        if not jumps or not self.handler_depth:
            return node
        build = Builder(node)
        cancel = build.place(OnError([node], []))
        self.updates.append((cancel.handler, self.regions[min(jumps) :], True, build))
        return cancel


def _is_endless(loop: ast.For | ast.While) -> bool:
    match loop:
        case ast.While(ast.Constant(value)):
            return bool(value)
    return False


def lower_jumps(body: list[ast.stmt], scope: Scope) -> list[ast.stmt]:
    """A function's body, with no jump but a final `return`. Declares the new variables."""
    lowering = _Lowering()
    body = lowering.function(body)
    scope.declare(lowering.flags)
    return body
