"""TensorFlow as a source.

In reading order:

    functions   the table
    dialect     its tensors, variables and tapes, as staging meets them
"""

from .dialect import TensorFlow as DIALECT

__all__ = ["DIALECT"]
