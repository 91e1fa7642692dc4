"""The `control_flow` transformer: branches and loops hand their blocks to hooks, as closures.

    for x in xs:            def body(item):
        total += x              x = item
                                total += x
                            for_stmt(xs, body, None, ('x', 'total'))

A closure cannot jump out of its caller, so `jumps` first removes `break`, `continue` and `return`.
What has no hook stays Python, and is announced to `opaque`.
"""

from __future__ import annotations

import ast
import sys
from functools import partial

from .jumps import ForLoop, OnError, WhileLoop, lower_jumps
from .rewriter import Site, Transformer
from .syntax import ITEM, STORE, Builder, Comprehension, Function


def _statement(hook: str, header: ast.expr, *args: ast.expr) -> ast.stmt:
    """Call a hook from the position of the statement's header, which is what errors point at."""
    build = Builder(header)
    return build.statement(build.hook(hook, *args))


def _test(node: ast.expr) -> ast.expr:
    """A test whose value goes to a hook. If `a and b` gave `a`, the hook would test `a` again."""
    if not isinstance(node, ast.BoolOp):  # `logical_ops` leaves none
        return node
    build, (*firsts, last) = Builder(node), node.values
    decider = build.place(ast.BoolOp(node.op, firsts)) if len(firsts) > 1 else firsts[0]
    if isinstance(node.op, ast.And):
        return build.place(ast.IfExp(decider, _test(last), build.constant(False)))
    return build.place(ast.IfExp(decider, build.constant(True), _test(last)))


def _if(node: ast.If, site: Site) -> ast.stmt:
    body, orelse = site.block(node.body), site.block(node.orelse)
    return _statement("if_stmt", node.test, _test(node.test), body, orelse, site.writes())


def _while(node: WhileLoop, site: Site) -> ast.stmt:
    test, body = site.closure(_test(node.test)), site.block(node.body)
    return _statement(
        "while_stmt", node.test, test, body, _optional(node.proceed, site), site.writes()
    )


def _for(node: ForLoop, site: Site) -> ast.stmt:
    bind = Builder(node.target).assign(node.target, site.name(ITEM))
    body = site.block([bind, *node.body], [ITEM])
    return _statement(
        "for_stmt", node.iter, node.iter, body, _optional(node.proceed, site), site.writes()
    )


def _optional(expression: ast.expr | None, site: Site) -> ast.expr:
    return site.constant(None) if expression is None else site.closure(expression)


def _on_error(node: OnError, site: Site) -> ast.stmt:
    handler = ast.ExceptHandler(None, None, [*node.handler, site.place(ast.Raise())])
    return site.place(ast.Try(node.body, [site.place(handler)], [], []))


def _if_exp(node: ast.IfExp, site: Site) -> ast.expr:
    body, orelse = site.closure(node.body), site.closure(node.orelse)
    return site.hook("if_exp", _test(node.test), body, orelse)


def _assert(node: ast.Assert, site: Site) -> ast.stmt:
    if sys.flags.optimize:
        return node  # which the compiler drops
    return site.statement(site.hook("assert_stmt", _test(node.test), _optional(node.msg, site)))


_CONTAINERS = {ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict"}


def _comprehension(node: Comprehension, site: Site) -> ast.expr:
    outermost = node.generators[0]
    clauses: list[ast.expr] = []
    for clause in node.generators:
        iterable = _optional(None if clause is outermost else clause.iter, site)
        bind = site.closure(Builder(clause.target).store(clause.target, site.name(ITEM)), [ITEM])
        clauses.append(site.hook("For", iterable, bind, site.writes()))
        for test in clause.ifs:
            clauses.append(site.hook("If", site.closure(_test(test)), site.writes()))

    kind: ast.expr = site.constant(None)
    if type(node) in _CONTAINERS:
        kind = site.attribute(site.runtime("builtins"), _CONTAINERS[type(node)])
    element = site.tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
    clause_list = site.place(ast.List(clauses, ast.Load()))
    return site.hook("comprehension", kind, outermost.iter, clause_list, site.closure(element))


def _with(node: ast.With, _: Site) -> ast.stmt:
    for item in node.items:
        item.context_expr = Builder(item.context_expr).hook("context", item.context_expr)
    return node


def _opaque_statement(construct: str, node: ast.stmt, site: Site) -> list[ast.stmt]:
    return [site.statement(site.hook("opaque", site.constant(construct))), node]


def _handler(node: ast.ExceptHandler, site: Site) -> ast.ExceptHandler:
    node.body.insert(0, site.statement(site.hook("caught")))
    return node


def _match(node: ast.Match, site: Site) -> list[ast.stmt]:
    if any(_tests_numbers(part) for case in node.cases for part in ast.walk(case.pattern)):
        node.subject = Builder(node.subject).hook("matched", node.subject)
    return _opaque_statement("match", node, site)


def _tests_numbers(pattern: ast.AST) -> bool:
    match pattern:
        case ast.MatchValue(ast.Constant(value)) | ast.MatchSingleton(value):
            return not isinstance(value, str | bytes | None)
        case ast.Name(name):  # of a class, in its box
            return name.lstrip("$") in ("bool", "int", "float")
    return isinstance(pattern, ast.MatchValue)


def _raise(node: ast.Raise, site: Site) -> ast.stmt:
    node.exc = node.exc and site.hook("exception", node.exc)
    node.cause = node.cause and site.hook("exception", node.cause)
    return node


def _import_from(node: ast.ImportFrom, site: Site) -> list[ast.stmt]:
    statements = _opaque_statement("import", node, site)
    module = site.constant("." * node.level + (node.module or ""))
    for alias in node.names:
        name = alias.asname or alias.name
        found = site.hook("import_from", site.name(name), module, site.constant(alias.name))
        statements.append(site.assign(site.name(name, STORE), found))
    return statements


def _opaque_function(node: Function, site: Site) -> Function:
    if site.scope.opaque:
        announcement = site.hook("opaque", site.constant(site.scope.opaque))
        if isinstance(node, ast.Lambda):
            node.body = site.last(announcement, node.body)
        else:
            node.body.insert(0, site.statement(announcement))
    return node


control_flow = Transformer(
    "control_flow",
    prepare=lower_jumps,
    rules={
        ast.With: _with,
        ast.Try: partial(_opaque_statement, "try"),
        ast.TryStar: partial(_opaque_statement, "try"),
        ast.ExceptHandler: _handler,
        ast.Match: _match,
        ast.ClassDef: partial(_opaque_statement, "class"),
        ast.Import: partial(_opaque_statement, "import"),
        ast.ImportFrom: _import_from,
        ast.Raise: _raise,
        ast.FunctionDef: _opaque_function,
        ast.AsyncFunctionDef: _opaque_function,
        ast.Lambda: _opaque_function,
    },
    closure_rules={
        ast.If: _if,
        WhileLoop: _while,
        ForLoop: _for,
        OnError: _on_error,
        ast.IfExp: _if_exp,
        ast.Assert: _assert,
        **dict.fromkeys([*_CONTAINERS, ast.GeneratorExp], _comprehension),
    },
)
