"""Make a failing program small, by dropping statements and parts of expressions."""

import ast
from dataclasses import replace


def shrink(program, still_fails):
    position = 0
    while position < len(smaller := list(_reductions(program.source))):
        candidate = replace(program, source=smaller[position])
        if still_fails(candidate):
            program = candidate
        else:
            position += 1
    return program


def _reductions(source):
    """Each text that is one step smaller, the largest steps first."""
    tree = ast.parse(source)
    places = [
        (node, name, value)
        for node in ast.walk(tree.body[0])
        for name, value in ast.iter_fields(node)
    ]
    for node, name, value in sorted(places, key=lambda place: place[1] not in ("body", "orelse")):
        for smaller in _smaller(node, name, value):
            setattr(node, name, smaller)
            yield ast.unparse(tree) + "\n"
        setattr(node, name, value)


def _smaller(node, name, value):
    if isinstance(value, ast.expr) and name not in ("func", "target", "slice"):
        yield from _operands(value)
    elif isinstance(value, list) and name in ("body", "orelse", "args", "elts"):
        for k, item in reversed(list(enumerate(value))):
            before, after = value[:k], value[k + 1 :]
            if isinstance(item, ast.expr):
                yield from ([*before, x, *after] for x in _operands(item))
            elif before or after or name == "orelse":
                yield before + after
            if isinstance(item, ast.If | ast.For | ast.While):
                yield before + item.body + after


def _operands(x):
    match x:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.UnaryOp(_, operand) if not isinstance(operand, ast.Constant):
            return [operand]
        case ast.BoolOp(_, operands) | ast.Tuple(operands):
            return operands
        case ast.Call(ast.Attribute(ast.Name("np")) | ast.Name("abs" | "min" | "max"), operands):
            return operands
    return []
