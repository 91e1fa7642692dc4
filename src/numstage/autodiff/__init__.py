"""Reverse-mode differentiation, as a pass from graph to graph.

Each `Pullback` becomes the backward sweep of the nodes between its watches and its results. The
sweep is made of ordinary nodes, so a later pullback can differentiate it in turn.

    copies       which arrays can enter and leave a function as values
    watches      when another name for a watched array is a problem
    activity     which values and memory lie between the watches and the results
    shadows      the memory that holds the cotangents of references and lists
    sweep        the backward pass over regions
    cotangents   where cotangents gather until their value's turn comes
    tape         how the backward pass gets the forward values that it uses
    arrays, elementwise, linalg     the derivative of each op
"""

from .. import ops
from ..graph import Graph, walk
from ..rewrite import Rewrite
from .copies import copy_at_edges

__all__ = ["copy_at_edges", "differentiate"]

_MARKS = (ops.Watch, ops.Stop, ops.Pullback, ops.CustomRule, ops.KnownRule, ops.Mark)


def differentiate(graph: Graph, simplify: Rewrite) -> None:
    """`simplify` runs after each sweep, so that the next has less to differentiate."""
    if any(isinstance(node, _MARKS) for node in walk(graph.body.nodes)):
        from .expand import expand_marks  # here, because most programs have no derivative

        expand_marks(graph, simplify)
