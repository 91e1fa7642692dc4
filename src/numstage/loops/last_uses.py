"""Spare the work on a buffer that the call has finished with.

    t = new;  write t, (read s);  write s, 0;  return t      =>      return s

Only nodes outside all loops and branches count, since only there does "afterwards" mean later in
the text. That is where gradients are handed over.
"""

from __future__ import annotations

import functools

from .. import ops
from ..graph import Editor, Graph, Node, Value, regions_in, walk
from ..rewrite import Aliases
from ..rewrite.aliasing import root


def spare_last_uses(graph: Graph) -> None:
    nodes = graph.body.nodes
    if not any(isinstance(node, ops.Write) for node in nodes):
        return
    aliases = Aliases(graph)
    read, written = set(aliases.escaping(graph)), set[object]()  # afterwards
    copies: dict[Value, ops.Write] = {}  # by what they copy into a new buffer
    dropped: set[Node | Value] = set()
    moves: dict[Value, Value] = {}
    for before, node in reversed(list(zip([None, *nodes], nodes))):
        if isinstance(node, ops.Write) and isinstance(root(node.target), ops.New):
            if root(node.target) not in read:
                dropped.add(node)
                continue
            if (
                before is node.target is root(node.target)
                and node.contents.shape == node.target.shape
            ):
                copies[node.contents] = node
        if isinstance(node, ops.Read) and node in copies:
            buffer, copy = node.reference, copies[node]
            if isinstance(buffer, ops.New) and buffer not in read and buffer not in written:
                moves[copy.target] = buffer
                dropped.update([copy, copy.target])
        read.update(*(aliases.origins(x) for inner in walk([node]) for x in inner.reads()))
        written |= aliases.written([node])
    graph.body.nodes = [node for node in nodes if node not in dropped]
    if moves:
        editor = Editor(graph)
        for target, buffer in reversed(moves.items()):
            editor.change[target] = editor.change(buffer)
        editor.run()


def drop_overwritten_stores(graph: Graph) -> None:
    """Fused loops store to one place again and again, and only the last time may matter."""
    aliases = functools.cache(lambda: Aliases(graph))
    for region in regions_in(graph.body.nodes):
        # For each place, the arrays that are loaded from before it is stored to again.
        loaded: dict[tuple[Value, ops.Index], set[Value]] = {}
        dropped: set[Node] = set()
        for node in reversed(region.nodes):
            if isinstance(node, ops.Store):
                since = loaded.get((node.target, node.index))
                if since is None or any(aliases().may_overlap(node.target, x) for x in since):
                    loaded[node.target, node.index] = set()
                else:
                    dropped.add(node)
            elif isinstance(node, ops.Load):
                for since in loaded.values():
                    since.add(node.array)
            elif not isinstance(node, ops.Map):
                loaded.clear()
        region.nodes = [node for node in region.nodes if node not in dropped]
