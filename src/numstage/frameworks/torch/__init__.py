"""PyTorch as a source.

In reading order:

    dtypes      its promotion rules
    functions   the table: creation, elementwise work, reductions and products
    views       the table: shapes, indexing and writes
    neural      the table: `torch.nn.functional`
    modules     `nn.Module`
    memory      between tensors and arrays
    dialect     its tensors and modes, as staging meets them
    autograd    a compiled call as one node of its graph
"""

from .dialect import Torch as DIALECT

__all__ = ["DIALECT"]
