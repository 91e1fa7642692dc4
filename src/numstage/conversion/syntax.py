"""Builds the syntax that conversion adds, each node at the position of the code it stands for.

Positions are what make a traceback, or a hook that looks at its caller, show the user's line.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard, TypeVar

RUNTIME = "_ns"
BOX_PREFIX = "$"  # legal in a syntax tree but not in source, so no name of the user's can clash
ITEM = "_ns_item"
LOAD, STORE, DELETE = ast.Load(), ast.Store(), ast.Del()

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Node = TypeVar("Node", bound=ast.AST)

_NO_TYPE_PARAMS: dict[str, Any] = {"type_params": []} if sys.version_info >= (3, 12) else {}


class Builder:
    """Makes nodes at the position of `origin`."""

    def __init__(self, origin: Any) -> None:
        self.origin = origin

    def place(self, node: Node) -> Node:
        origin, placed = self.origin, node.__dict__
        placed["lineno"], placed["col_offset"] = origin.lineno, origin.col_offset
        placed["end_lineno"], placed["end_col_offset"] = origin.end_lineno, origin.end_col_offset
        return node

    def name(self, identifier: str, context: ast.expr_context = LOAD) -> ast.Name:
        return self.place(ast.Name(identifier, context))

    def constant(self, value: Any) -> ast.Constant:
        return self.place(ast.Constant(value))

    def tuple(self, elements: Iterable[ast.expr]) -> ast.Tuple:
        return self.place(ast.Tuple(list(elements), LOAD))

    def attribute(
        self, value: ast.expr, name: str, context: ast.expr_context = LOAD
    ) -> ast.Attribute:
        node = self.place(ast.Attribute(value, name, context))
        if node.end_lineno != node.lineno:
            # Python reports a method call on the last line of the attribute; we want the first.
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
        return node

    def call(self, function: ast.expr, *args: ast.expr) -> ast.Call:
        return self.place(ast.Call(function, list(args), []))

    def runtime(self, name: str) -> ast.Attribute:
        return self.attribute(self.name(RUNTIME), name)

    def hook(self, name: str, *args: ast.expr) -> ast.Call:
        return self.call(self.runtime(name), *args)

    def last(self, *expressions: ast.expr) -> ast.expr:
        """Evaluate all the expressions, for the value of the last."""
        return self.place(ast.Subscript(self.tuple(expressions), self.constant(-1), LOAD))

    def parameters(self, names: Iterable[str]) -> ast.arguments:
        return ast.arguments([], [self.place(ast.arg(n)) for n in names], None, [], [], None, [])

    def closure(self, body: ast.expr, parameters: Iterable[str] = ()) -> ast.Lambda:
        return self.place(ast.Lambda(self.parameters(parameters), body))

    def let(self, bindings: dict[str, ast.expr], body: ast.expr) -> ast.Call:
        return self.call(self.closure(body, bindings), *bindings.values())

    def store(self, target: ast.expr, value: ast.expr) -> ast.expr:
        """`target = value`, as an expression."""
        if is_variable(target):
            return self.call(self.attribute(target.value, "assign"), value)
        # A comprehension is the one expression that assigns to any kind of target.
        clause = ast.comprehension(target, self.tuple([value]), [], 0)
        return self.place(ast.ListComp(self.constant(None), [clause]))

    def statement(self, expression: ast.expr) -> ast.Expr:
        return self.place(ast.Expr(expression))

    def assign(self, target: ast.expr, value: ast.expr) -> ast.Assign:
        return self.place(ast.Assign([target], value))

    def function(
        self, name: str, parameters: Iterable[str], body: Sequence[ast.stmt]
    ) -> ast.FunctionDef:
        arguments = self.parameters(parameters)
        return self.place(ast.FunctionDef(name, arguments, list(body), [], **_NO_TYPE_PARAMS))

    def class_(self, name: str, body: Sequence[ast.stmt]) -> ast.ClassDef:
        return self.place(ast.ClassDef(name, [], [], list(body), [], **_NO_TYPE_PARAMS))


def is_variable(node: ast.AST) -> TypeGuard[ast.Attribute]:
    """Whether `node` is the converted form of a name."""
    match node:
        case ast.Attribute(ast.Name(identifier)):
            return identifier.startswith(BOX_PREFIX)
    return False


def hook_name(node: ast.AST) -> str | None:
    """The hook that `node` calls, if it is such a call."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(identifier), name)) if identifier == RUNTIME:
            return name
    return None


def parameters_of(function: Function) -> list[ast.arg]:
    args = function.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [parameter for parameter in every if parameter is not None]


class _ChildFields(dict[type[ast.AST], tuple[str, ...]]):
    """The fields of each kind of node, less those that never hold code. Walks are twice as fast."""

    LEAVES = frozenset({"ctx", "op", "ops", "id", "attr", "kind", "type_comment"})

    def __missing__(self, kind: type[ast.AST]) -> tuple[str, ...]:
        fields = () if kind is ast.Constant else kind._fields
        self[kind] = tuple(field for field in fields if field not in self.LEAVES)
        return self[kind]


CHILD_FIELDS = _ChildFields()
