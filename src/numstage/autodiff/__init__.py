"""Reverse-mode differentiation, as a pass from graph to graph.

Each `Pullback` becomes the backward sweep of the nodes between its watches and its results. The
sweep is made of ordinary nodes, so a later pullback can differentiate it in turn.

    activity     which values and memory lie between the watches and the results
    shadows      the memory that holds the cotangents of references and lists
    sweep        the backward pass over regions
    cotangents   where cotangents gather until their value's turn comes
    tape         how the backward pass gets the forward values that it uses
    arrays, elementwise, linalg     the derivative of each op
"""

from .expand import differentiate

__all__ = ["differentiate"]
