"""The `functions` transformer: each of the user's calls goes through `call`.

    f(x, *rest, axis=0)       call(f, (x, *rest), {'axis': 0})

Applying a decorator counts as a call.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

from . import defaults
from .rewriter import Site, Transformer
from .syntax import Builder

CallHook = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


def swap(replacements: Mapping[Any, Any], call: CallHook = defaults.call) -> CallHook:
    """A `call` hook that swaps functions by identity, and passes them on to `call`."""
    # Holding each original keeps its id from being reused.
    by_id = {id(original): (original, new) for original, new in replacements.items()}

    def swapping(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        _, chosen = by_id.get(id(function), (None, function))
        return call(chosen, args, keywords)

    return swapping


def _call(node: ast.Call, site: Site) -> ast.expr:
    keywords: ast.expr
    if any(keyword.arg is None for keyword in node.keywords):
        keywords = site.place(ast.Call(site.runtime("keywords"), [], node.keywords))
    else:
        names: list[ast.expr | None] = [site.constant(keyword.arg) for keyword in node.keywords]
        keywords = site.place(ast.Dict(names, [keyword.value for keyword in node.keywords]))
    return site.hook("call", node.func, site.tuple(node.args), keywords)


def _decorators(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, _: Site) -> ast.stmt:
    node.decorator_list = [Builder(each).hook("decorator", each) for each in node.decorator_list]
    return node


functions = Transformer(
    "functions",
    rules={
        ast.Call: _call,
        ast.FunctionDef: _decorators,
        ast.AsyncFunctionDef: _decorators,
        ast.ClassDef: _decorators,
    },
)
