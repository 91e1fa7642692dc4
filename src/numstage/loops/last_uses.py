"""Spare the work on a buffer that the call has finished with.

    t = new;  write t, (read s);  write s, 0;  return t      =>      return s

Only nodes outside all loops and branches count, since only there does "afterwards" mean later in
the text. That is where gradients are handed over.
"""

from __future__ import annotations

from .. import ops
from ..graph import Editor, Graph, Node, Value, walk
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
