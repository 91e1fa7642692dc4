"""The `data` transformer: hooks see the objects that code looks into, and those that it builds.

    a.b[i] = [x]        items(attributes(a).b)[i] = display([x])
    f"x = {x!r:>8}"     format_string(('x = ', (x, 'r', '>8')))

A hook that returns a proxy for the object sees loads, stores and deletions alike.
"""

from __future__ import annotations

import ast

from .rewriter import Site, Transformer
from .syntax import ITEM, STORE


def _attribute(node: ast.Attribute, site: Site) -> ast.expr:
    node.value = site.hook("attributes", node.value)
    return node


def _subscript(node: ast.Subscript, site: Site) -> ast.expr:
    node.value = site.hook("items", node.value)
    return node


def _display(node: ast.List | ast.Dict | ast.Set, site: Site) -> ast.expr:
    is_target = isinstance(node, ast.List) and not isinstance(node.ctx, ast.Load)
    return node if is_target else site.hook("display", node)


def _starred(node: ast.Starred, site: Site) -> ast.expr:
    if isinstance(node.ctx, ast.Store):
        bind = site.closure(site.store(node.value, site.hook("display", site.name(ITEM))), [ITEM])
        node.value = site.attribute(site.hook("Target", bind), "value", STORE)
    return node


def _format_string(node: ast.JoinedStr, site: Site) -> ast.expr:
    if not any(isinstance(part, ast.FormattedValue) for part in node.values):
        return site.constant("".join(ast.literal_eval(part) for part in node.values))

    def field(value: ast.expr, conversion: str | None, spec: ast.expr | None) -> ast.expr:
        return site.tuple([value, site.constant(conversion), spec or site.constant("")])

    parts: list[ast.expr] = []
    is_last = True
    for part in reversed(node.values):
        if not isinstance(part, ast.FormattedValue):
            if ast.literal_eval(part):  # Python 3.12 leaves empty strings in a spec
                parts.append(part)
            continue
        conversion = None if part.conversion < 0 else chr(part.conversion)
        parts.append(field(part.value, conversion, part.format_spec))
        if not is_last:
            # In f"{stack} {stack.pop()}", the first field is formatted before the second runs.
            parts[-1] = field(site.hook("format_string", site.tuple(parts[-1:])), None, None)
        is_last = False
    return site.hook("format_string", site.tuple(reversed(parts)))


data = Transformer(
    "data",
    rules={
        ast.Attribute: _attribute,
        ast.Subscript: _subscript,
        ast.List: _display,
        ast.Dict: _display,
        ast.Set: _display,
        ast.JoinedStr: _format_string,
    },
    closure_rules={ast.Starred: _starred},
)
