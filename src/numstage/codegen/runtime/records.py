"""Structures in native memory, declared once and used like the `Variable`s of the text writer.

For example:

    class Pair(Record):
        first = Field()
        second = Field(PTR)

    Pair(pointer).first.set(1)
"""

from __future__ import annotations

from typing import Self

from ...structs import Frozen, Struct
from ..llvm import I64, Code, DType, Operand, Reg, type_text

WORD_BYTES = 8
LINE_BYTES = 64


class Cell(Frozen):
    """One word of memory. In a `shared` one, `get` acquires and `set` releases."""

    address: Reg
    dtype: DType
    shared: bool

    def __getitem__(self, index: Operand) -> Cell:
        return Cell(self.address.offset(index, I64), self.dtype, self.shared)

    def get(self) -> Reg:
        if not self.shared:
            return self.address.load(self.dtype)
        text = f"load atomic {type_text(self.dtype)}, {self.address} acquire, align 8"
        return self.address.code.emit(text, self.dtype)

    def set(self, value: Operand) -> None:
        code = self.address.code
        if self.shared:
            code.do(f"store atomic {code.lift(value, self.dtype)}, {self.address} release, align 8")
        else:
            self.address.store(code.lift(value, self.dtype))

    def update(self, operation: str, value: Operand) -> Reg:
        """Apply `add`, `sub`, `min` or `xchg` atomically, and give what was there before."""
        code = self.address.code
        text = f"atomicrmw {operation} {self.address}, {code.lift(value, self.dtype)} seq_cst"
        return code.emit(text, self.dtype)


class Field(Struct):
    """The next `words` of a record. `new_line` keeps what follows out of the last cache line."""

    dtype: DType = I64
    words: int = 1
    shared: bool = False
    new_line: bool = False

    def __set_name__(self, record: type[Record], name: str) -> None:
        self.offset = record.end + (-record.end % LINE_BYTES if self.new_line else 0)
        record.end = self.offset + WORD_BYTES * self.words

    def __get__(self, record: Record, _: type[Record]) -> Cell:
        address = record.address.offset(self.offset) if self.offset else record.address
        return Cell(address, self.dtype, self.shared)


class Record:
    """A pointer, seen as the fields that a subclass lists."""

    end = 0

    def __init__(self, address: Reg) -> None:
        self.address = address

    @classmethod
    def offset(cls, name: str) -> int:
        return int(vars(cls)[name].offset)

    @classmethod
    def named(cls, code: Code, symbol: str) -> Self:
        return cls(code.symbol(symbol))

    @classmethod
    def on_stack(cls, code: Code) -> Self:
        return cls(code.stack(cls.end))
