"""The `operators` transformer: arithmetic and comparisons go through `operate`.

    y = -a % b          y = operate(operator.mod, operate(operator.neg, a), b)
    x[i] += y           updating(x)[i] += y

A class can overload these for itself, but not where a `str` or a `tuple` is asked first.
"""

from __future__ import annotations

import ast

from .rewriter import Site, Transformer

_NAMES: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip


def _operation(node: ast.BinOp | ast.UnaryOp | ast.Compare, site: Site) -> ast.expr:
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            operands = [left, right]
        case ast.UnaryOp(op, operand) if not isinstance(operand, ast.Constant):
            operands = [operand]
        case _:
            return node
    if type(op) not in _NAMES:
        return node
    return site.hook(
        "operate", site.attribute(site.runtime("operator"), _NAMES[type(op)]), *operands
    )


def _augmented(node: ast.AugAssign, site: Site) -> ast.stmt:
    if not isinstance(node.target, ast.Name):  # which it still is in a class body
        node.target.value = site.hook("updating", node.target.value)
    return node


operators = Transformer(
    "operators",
    rules={
        ast.BinOp: _operation,
        ast.UnaryOp: _operation,
        ast.Compare: _operation,
        ast.AugAssign: _augmented,
    },
)
