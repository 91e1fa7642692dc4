"""PyTorch as a source.

In reading order:

    errors      a refusal that is also its `RuntimeError`
    dtypes      its promotion rules
    kinks       its gradients where there is no derivative
    functions   the table: creation, elementwise work, reductions and products
    views       the table: shapes, indexing and writes
    neural      the table: `torch.nn.functional`
    modules     `nn.Module`
    memory      between tensors and arrays
    strides     where an array lies in memory, and when `view` fails or `contiguous` copies
    layouts     its tensors, with their axes in its order
    overlaps    the writes that it forbids, or makes in an order that shows
    addresses   telling two arrays apart at run time, for those checks
    notes       what staging leaves in a graph for autograd's sake
    histories   the views that autograd loses track of
    dialect     its modes and calls, as staging meets them
    saved       what its backward pass would need unchanged
    audit       whether any of that has changed
    backward    the node of its graph that stands for a compiled call
    autograd    joining a call's results to that node
"""

from .dialect import Torch as DIALECT

__all__ = ["DIALECT"]
