"""The `logical_ops` transformer: the operators that Python gives a class no way to overload.

    y = a and not b       y = and_(a, lambda: not_(b))
    if a or b: ...        if or_(truth(a), lambda: truth(b)): ...

`a or b` is one of its operands, whatever their types. Where only its truth matters, `truth` lets
overloads reduce each operand to a boolean first, so that they need not merge unlike values.
"""

from __future__ import annotations

import ast

from .jumps import WhileLoop
from .rewriter import Site, Transformer
from .syntax import Builder, hook_name


def _bool_op(node: ast.BoolOp, site: Site) -> ast.expr:
    hook = "and_" if isinstance(node.op, ast.And) else "or_"
    *firsts, result = node.values
    for first in reversed(firsts):
        result = site.hook(hook, first, site.closure(result))
    return result


def _not(node: ast.UnaryOp, site: Site) -> ast.expr:
    if not isinstance(node.op, ast.Not):
        return node
    _reduce_operands(node.operand)
    return site.hook("not_", node.operand)


def _single_comparison(node: ast.Compare, site: Site) -> ast.expr:
    match node:
        case ast.Compare(left, [ast.Is() | ast.In() as test], [right]):
            return site.hook("is_" if isinstance(test, ast.Is) else "in_", left, right)
        case ast.Compare(left, [ast.IsNot() | ast.NotIn() as test], [right]):
            name = "is_" if isinstance(test, ast.IsNot) else "in_"
            return site.hook("not_", site.hook(name, left, right))
    return node


def _chained_comparison(node: ast.Compare, site: Site) -> ast.expr:
    """a < b < c is a < b and b < c, with b evaluated once."""

    def chain(left: ast.expr, operators: list[ast.cmpop], operands: list[ast.expr]) -> ast.expr:
        if len(operators) == 1:
            return site.as_written(ast.Compare(left, operators, operands))
        first = chain(site.name("_ns_left"), operators[:1], [site.name("_ns_right")])
        rest = chain(site.name("_ns_right"), operators[1:], operands[1:])
        both = site.hook("and_", first, site.closure(rest))
        return site.let({"_ns_left": left, "_ns_right": operands[0]}, both)

    return node if len(node.ops) == 1 else chain(node.left, node.ops, node.comparators)


def _truth(node: ast.expr) -> ast.expr:
    return node if _reduce_operands(node) else Builder(node).hook("truth", node)


def _reduce_operands(node: ast.expr) -> bool:
    """If `node` is a logical operation, put `truth` around its operands, and say so."""
    match hook_name(node), node:
        case "and_" | "or_", ast.Call(args=[first, ast.Lambda() as rest] as args):
            args[0], rest.body = _truth(first), _truth(rest.body)
        case "not_", ast.Call(args=[operand] as args):
            args[0] = _truth(operand)
        case "if_exp", ast.Call(args=[_, ast.Lambda() as body, ast.Lambda() as orelse]):
            body.body, orelse.body = _truth(body.body), _truth(orelse.body)
        case _, ast.Call(ast.Lambda(ast.arguments(args=[ast.arg("_ns_left"), _]), chain)):
            _reduce_operands(chain)
        case name, _:
            return name == "truth"
    return True


def _test(node: ast.If | ast.While | ast.IfExp | ast.Assert, _: Site) -> ast.AST:
    _reduce_operands(node.test)
    return node


def _clause(node: ast.comprehension, _: Site) -> ast.AST:
    for test in node.ifs:
        _reduce_operands(test)
    return node


logical_ops = Transformer(
    "logical_ops",
    rules={
        ast.UnaryOp: _not,
        ast.Compare: _single_comparison,
        ast.comprehension: _clause,
        **dict.fromkeys([ast.If, ast.While, WhileLoop, ast.IfExp, ast.Assert], _test),
    },
    closure_rules={ast.BoolOp: _bool_op, ast.Compare: _chained_comparison},
)
