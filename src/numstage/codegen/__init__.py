"""Loop nests to machine code. This package alone imports llvmlite."""
