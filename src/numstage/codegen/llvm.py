"""Write LLVM text with Python operators.

    code = module.function("halve", F64, F64)
    (x,) = code.parameters
    code.ret(where(x > 0, x * 0.5, x))

A `Reg` has a NumPy dtype and a number of lanes, so one piece of Python serves scalar code and
vector code of any width. Text is 20 times quicker to build than `llvmlite.ir` objects.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

DType = np.dtype[Any]
BOOL, U8, I32, I64, U64, F32, F64 = map(np.dtype, ("?", "u1", "i4", "i8", "u8", "f4", "f8"))
PTR: DType = np.dtype(object)
_LEAST_PART = 100  # instructions, which take LLVM a few times as long as starting on a part does


@cache
def type_text(dtype: DType | None, lanes: int = 1) -> str:
    """Booleans are `i1` in registers, and a complex number is a pair of its parts."""
    if dtype is None:
        return "void"
    if dtype.kind == "c":
        part = type_text(part_dtype(dtype), lanes)
        return f"{{{part}, {part}}}"
    names = {BOOL: "i1", F32: "float", F64: "double", PTR: "ptr"}
    name = names.get(dtype) or f"i{8 * dtype.itemsize}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


@cache
def type_suffix(dtype: DType, lanes: int = 1) -> str:
    """How the name of an overloaded intrinsic spells a type."""
    name = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_text(dtype)
    name = "p0" if dtype == PTR else name
    return name if lanes == 1 else f"v{lanes}{name}"


def part_dtype(dtype: DType) -> DType:
    return F32 if dtype.itemsize == 8 else F64


def _literal(value: Any, dtype: DType, lanes: int) -> str:
    match dtype.kind:
        case "i" | "u":
            text = str(int(value))
        case "f":
            text = "0x" + struct.pack(">d", dtype.type(value)).hex()
        case "b":
            text = "true" if value else "false"
        case "c":
            part = part_dtype(dtype)
            parts = (_literal(x, part, lanes) for x in (value.real, value.imag))
            return "{" + ", ".join(f"{type_text(part, lanes)} {x}" for x in parts) + "}"
        case _:
            text = "null"
    return text if lanes == 1 else f"splat ({type_text(dtype)} {text})"


def _arithmetic(floating: str, signed: str, unsigned: str = "", swap: bool = False) -> Any:
    names = {"f": floating, "i": signed}

    def operator(self: Reg, other: Operand) -> Reg:
        a, b = unify(other, self) if swap else unify(self, other)
        name = names.get(a.dtype.kind, unsigned or signed)
        assert name, f"no such instruction for {a.dtype}"
        return a.code.emit(f"{name} {a}, {b.text}", a.dtype, a.lanes)

    return operator


def _comparison(floating: str, integer: str) -> Any:
    def operator(self: Reg, other: Operand) -> Reg:
        a, b = unify(self, other)
        sign = "" if integer in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
        test = f"fcmp {floating}" if a.dtype.kind == "f" else f"icmp {sign}{integer}"
        return a.code.emit(f"{test} {a}, {b.text}", BOOL, a.lanes)

    return operator


class Reg:
    """An SSA value. Operators are the machine's: `/` and `%` on integers truncate and may trap."""

    __slots__ = ("code", "dtype", "lanes", "text")

    def __init__(self, code: Code, text: str, dtype: DType, lanes: int = 1) -> None:
        self.code, self.text, self.dtype, self.lanes = code, text, dtype, lanes

    def __str__(self) -> str:
        return f"{type_text(self.dtype, self.lanes)} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a register has no value until the code runs")

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv", swap=True)
    __mod__ = _arithmetic("", "srem", "urem")
    __and__ = __rand__ = _arithmetic("", "and")
    __or__ = __ror__ = _arithmetic("", "or")
    __xor__ = __rxor__ = _arithmetic("", "xor")
    __lshift__, __rlshift__ = _arithmetic("", "shl"), _arithmetic("", "shl", swap=True)
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __eq__, __ne__ = _comparison("oeq", "eq"), _comparison("une", "ne")
    __lt__, __le__ = _comparison("olt", "lt"), _comparison("ole", "le")
    __gt__, __ge__ = _comparison("ogt", "gt"), _comparison("oge", "ge")

    def __neg__(self) -> Reg:
        if self.dtype.kind == "f":
            return self.code.emit(f"fneg {self}", self.dtype, self.lanes)
        return 0 - self

    def __invert__(self) -> Reg:
        return self ^ -1

    def like(self, value: Any) -> Reg:
        """A constant of this register's type."""
        return self.code.constant(value, self.dtype, self.lanes)

    def to(self, dtype: DType) -> Reg:
        """A real conversion, as in C: a float must fit the integer that it becomes."""
        source, target = self.dtype, dtype
        if source == target:
            return self
        if target == BOOL:
            return self != 0
        if PTR in (source, target):
            name = "inttoptr" if target == PTR else "ptrtoint"
        elif source.kind == "f":
            resize = "fpext" if target.itemsize > source.itemsize else "fptrunc"
            name = {"f": resize, "i": "fptosi", "u": "fptoui"}[target.kind]
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        elif source == BOOL or target.itemsize > source.itemsize:
            name = "sext" if source.kind == "i" else "zext"
        else:
            name = "trunc" if target.itemsize < source.itemsize else "bitcast"
        return self.code.emit(f"{name} {self} to {type_text(dtype, self.lanes)}", dtype, self.lanes)

    def bits(self, dtype: DType) -> Reg:
        """The same bits as another type of the same size."""
        text = f"bitcast {self} to {type_text(dtype, self.lanes)}"
        return self.code.emit(text, dtype, self.lanes)

    # Complex numbers

    @property
    def real(self) -> Reg:
        return self.code.emit(f"extractvalue {self}, 0", part_dtype(self.dtype), self.lanes)

    @property
    def imag(self) -> Reg:
        return self.code.emit(f"extractvalue {self}, 1", part_dtype(self.dtype), self.lanes)

    # Lanes

    def spread(self, lanes: int) -> Reg:
        """A scalar in every lane."""
        if self.lanes == lanes:
            return self
        if self.dtype.kind == "c":
            return make_complex(self.real.spread(lanes), self.imag.spread(lanes))
        if self.text[0] not in "%@":
            return Reg(self.code, f"splat ({self})", self.dtype, lanes)
        empty = Reg(self.code, "poison", self.dtype, lanes)
        return empty.with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: int | Reg) -> Reg:
        if self.lanes == 1:
            return self
        if self.dtype.kind == "c":
            return make_complex(self.real.lane(index), self.imag.lane(index))
        return self.code.emit(f"extractelement {self}, {self.code.lift(index)}", self.dtype)

    def with_lane(self, index: int | Reg, value: Reg) -> Reg:
        text = f"insertelement {self}, {value}, {self.code.lift(index)}"
        return self.code.emit(text, self.dtype, self.lanes)

    def shuffle(self, picks: list[int], other: Reg | None = None) -> Reg:
        """Lanes by position in this register followed by `other`."""
        if self.dtype.kind == "c":
            assert other is None
            return make_complex(self.real.shuffle(picks), self.imag.shuffle(picks))
        if len(picks) == 1 and other is None:
            return self.lane(picks[0])
        second = Reg(self.code, "poison", self.dtype, self.lanes) if other is None else other
        order = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.code.emit(f"shufflevector {self}, {second}, {order}", self.dtype, len(picks))

    def any(self) -> Reg:
        """Whether any lane of a boolean is set."""
        if self.lanes == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.v{self.lanes}i1", BOOL, self)

    # Pointers

    def offset(self, count: Operand, dtype: DType = U8) -> Reg:
        """This pointer, `count` elements further."""
        step = self.code.lift(count)
        text = f"getelementptr [{dtype.itemsize} x i8], {self}, {step}"
        return self.code.emit(text, PTR, max(self.lanes, step.lanes))

    def load(self, dtype: DType, offset: int = 0, lanes: int = 1) -> Reg:
        """What lies `offset` bytes after this pointer. A boolean in memory is a byte."""
        if dtype.kind == "b":
            return self.load(U8, offset, lanes) != 0
        at = self.offset(offset) if offset else self
        return self.code.emit(
            f"load {type_text(dtype, lanes)}, {at}{self.code.module.alignment}", dtype, lanes
        )

    def store(self, value: Operand, offset: int = 0, volatile: bool = False) -> None:
        value = self.code.lift(value)
        value = value.to(U8) if value.dtype.kind == "b" else value
        at = self.offset(offset) if offset else self
        self.code.do(f"store {'volatile ' * volatile}{value}, {at}{self.code.module.alignment}")


Operand = Reg | int | float


def unify(*operands: Operand) -> list[Reg]:
    """Registers of one width, where Python numbers take the dtype of the first register."""
    lanes = 1
    for x in reversed(operands):
        if isinstance(x, Reg):
            first, lanes = x, max(lanes, x.lanes)
    return [
        x.spread(lanes) if isinstance(x, Reg) else first.code.constant(x, first.dtype, lanes)
        for x in operands
    ]


def where(condition: Reg, a: Operand, b: Operand) -> Reg:
    """`a` or `b` by lane. Two Python numbers are taken as int64."""
    x, y = unify(a if isinstance(b, Reg) else condition.code.lift(a), b)
    if x.dtype.kind == "c":
        return make_complex(where(condition, x.real, y.real), where(condition, x.imag, y.imag))
    lanes = max(condition.lanes, x.lanes)
    text = f"select {condition}, {x.spread(lanes)}, {y.spread(lanes)}"
    return condition.code.emit(text, x.dtype, lanes)


def intrinsic(name: str, *operands: Operand) -> Reg:
    """`llvm.<name>` on operands and a result that all have one type, such as `fma` or `smin`."""
    first, *rest = unify(*operands)
    full_name = f"llvm.{name}.{type_suffix(first.dtype, first.lanes)}"
    return first.code.call(full_name, first.dtype, first, *rest, lanes=first.lanes)


def make_complex(real: Operand, imag: Operand) -> Reg:
    x, y = unify(real, imag)
    dtype = np.dtype(f"c{2 * x.dtype.itemsize}")
    half = x.code.emit(f"insertvalue {type_text(dtype, x.lanes)} poison, {x}, 0", dtype, x.lanes)
    return x.code.emit(f"insertvalue {half}, {y}, 1", dtype, x.lanes)


class Variable:
    """A mutable local. It is a stack slot here, and LLVM turns it into registers."""

    def __init__(self, initial: Reg) -> None:
        self.code, self.dtype, self.lanes = initial.code, initial.dtype, initial.lanes
        with self.code.at(self.code.blocks[0]):
            self.slot = self.code.emit(f"alloca {type_text(self.dtype, self.lanes)}", PTR)
        self.set(initial)

    def get(self) -> Reg:
        text = f"load {type_text(self.dtype, self.lanes)}, {self.slot}"
        return self.code.emit(text, self.dtype, self.lanes)

    def set(self, value: Operand) -> None:
        self.code.do(f"store {self.code.lift(value, self.dtype).spread(self.lanes)}, {self.slot}")

    @contextmanager
    def parked(self) -> Iterator[None]:
        """Keep this in memory during a rare call. LLVM would do so in all of the loop around it."""
        place, text = self.code.stack(16 * self.lanes), type_text(self.dtype, self.lanes)
        self.code.do(f"store volatile {self.get()}, {place}, align 1")
        yield
        self.set(self.code.emit(f"load volatile {text}, {place}, align 1", self.dtype, self.lanes))


class Block:
    """A basic block. Its terminator is kept apart, so that code can be added to it later."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: list[str] = []
        self.terminator = ""

    def __str__(self) -> str:
        return "\n  ".join([f"{self.label}:", *self.lines, self.terminator or "unreachable"])


def _convention(name: str) -> str:
    """A poll saves the general registers itself, so that a hot loop need not spill them.

    With `preserve_allcc`, vectors that live across a poll come back damaged.
    """
    return "preserve_mostcc " if name == "ns_poll" else ""


class Code:
    """One function being written."""

    def __init__(
        self, module: Module, name: str, result: DType | None, *parameters: DType, public: bool
    ) -> None:
        self.module, self.name, self.result, self.public = module, name, result, public
        self.parameters = [Reg(self, f"%p{i}", dtype) for i, dtype in enumerate(parameters)]
        self.blocks: list[Block] = []
        self.block = self.new_block()
        self._registers = 0
        self._scraps: dict[int, Reg] = {}

    @property
    def instruction_count(self) -> int:
        return sum(len(block.lines) + 1 for block in self.blocks)

    def text(self, is_alone: bool) -> str:
        """Unless its module is compiled alone, the other parts have to see it."""
        linkage = "" if self.public else "internal " if is_alone else "hidden "
        parameters = ", ".join(map(str, self.parameters))
        returned = _convention(self.name) + type_text(self.result)
        head = f"define {linkage}{returned} @{self.name}({parameters}) nounwind {{"
        return "\n".join([head, *map(str, self.blocks), "}"])

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Reg:
        self._registers += 1
        name = f"%v{self._registers}"
        self.block.lines.append(f"{name} = {instruction}")
        return Reg(self, name, dtype, lanes)

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def constant(self, value: Any, dtype: DType = I64, lanes: int = 1) -> Reg:
        return Reg(self, _literal(value, dtype, lanes), dtype, lanes)

    def lift(self, value: Operand, dtype: DType = I64) -> Reg:
        return value if isinstance(value, Reg) else self.constant(value, dtype)

    def lane_numbers(self, lanes: int, dtype: DType = I64) -> Reg:
        numbers = ", ".join(f"{type_text(dtype)} {i}" for i in range(lanes))
        return Reg(self, f"<{numbers}>", dtype, lanes)

    def variable(self, initial: Operand, dtype: DType = I64) -> Variable:
        return Variable(self.lift(initial, dtype))

    def stack(self, size: int, align: int = 8) -> Reg:
        """`size` bytes that last until the function returns."""
        with self.at(self.blocks[0]):
            return self.emit(f"alloca [{size} x i8], align {align}", PTR)

    def scrap(self, size: int) -> Reg:
        """Stack whose contents mean nothing, and which all who ask for this size share."""
        if size not in self._scraps:
            self._scraps[size] = self.stack(size)
        return self._scraps[size]

    def symbol(self, name: str, address: int | None = None) -> Reg:
        """A pointer to a global of this module, of the process, or at `address`."""
        self.module.declare(name, f"@{name} = external global i8", address)
        return Reg(self, f"@{name}", PTR)

    def call(self, callee: str | Reg, result: DType | None, *args: Operand, lanes: int = 1) -> Reg:
        """Call a function by name or by pointer. Python numbers are passed as int64."""
        regs = [self.lift(arg) for arg in args]
        returned = type_text(result, lanes)
        if isinstance(callee, str):
            returned = _convention(callee) + returned
            if callee not in self.module.declarations:
                types = ", ".join(type_text(reg.dtype, reg.lanes) for reg in regs)
                self.module.declare(callee, f"declare {returned} @{callee}({types})")
        target = f"@{callee}" if isinstance(callee, str) else callee.text
        instruction = f"call {returned} {target}({', '.join(map(str, regs))})"
        if result is not None:
            return self.emit(instruction, result, lanes)
        self.do(instruction)
        return self.constant(0)

    # Control flow. The first terminator of a block stands, so a body may `ret` or `jump` early.

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{len(self.blocks)}"))
        return self.blocks[-1]

    def _end(self, terminator: str) -> None:
        self.block.terminator = self.block.terminator or terminator

    def jump(self, target: Block) -> None:
        self._end(f"br label %{target.label}")

    def branch(self, condition: Reg, then: Block, otherwise: Block, rare: bool = False) -> None:
        weights = ", !prof !0" if rare else ""
        self._end(f"br {condition}, label %{then.label}, label %{otherwise.label}{weights}")

    def ret(self, value: Operand | None = None) -> None:
        if value is None or self.result is None:
            self._end("ret void")
        else:
            self._end(f"ret {self.lift(value, self.result)}")

    @contextmanager
    def at(self, block: Block) -> Iterator[None]:
        """Add instructions to the end of another block."""
        current, self.block = self.block, block
        yield
        self.block = current

    @contextmanager
    def when(self, condition: Reg, rare: bool = False) -> Iterator[None]:
        then, after = self.new_block(), self.new_block()
        self.branch(condition, then, after, rare)
        self.block = then
        yield
        self.jump(after)
        self.block = after

    @contextmanager
    def loop(self) -> Iterator[Block]:
        """Repeat the body until it jumps to the block that this yields."""
        head, after = self.new_block(), self.new_block()
        self.jump(head)
        self.block = head
        yield after
        self.jump(head)
        self.block = after

    def leave(self, target: Block, condition: Reg, rare: bool = False) -> None:
        """Jump to `target` if `condition` holds, and otherwise carry on."""
        rest = self.new_block()
        self.branch(condition, target, rest, rare)
        self.block = rest

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Reg]:
        """`for index in range(start, stop, step)`, for a positive step."""
        counter = self.variable(start)
        body, after = self.new_block(), self.new_block()
        first, limit = self.lift(start), self.lift(stop)
        # None of the passes that we run would see that a loop has one trip.
        is_once = first.text == "0" and limit.text == self.lift(step).text
        self.branch(first < limit, body, after)
        self.block = body
        index = counter.get()
        yield index
        following = index + step
        counter.set(following)
        self.jump(after) if is_once else self.branch(following < stop, body, after)
        self.block = after


class Module:
    """Functions and data that are compiled together. Outside addresses are named symbols and
    never constants, so the machine code does not depend on the process that made it."""

    def __init__(self) -> None:
        self.functions: dict[str, Code] = {}
        self.data: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self.addresses: dict[str, int] = {}
        # A GPU would split an access that may be unaligned into bytes, and has no C library.
        self.alignment = ", align 1"
        self.libm: Callable[..., Reg] | None = None

    def function(
        self, name: str, result: DType | None, *parameters: DType, public: bool = True
    ) -> Code:
        code = self.functions[name] = Code(self, name, result, *parameters, public=public)
        return code

    def reserve(self, name: str, size: int) -> None:
        """A public global of `size` zero bytes."""
        self.data[name] = f"@{name} = global [{size} x i8] zeroinitializer, align 64"

    def declare(self, name: str, declaration: str, address: int | None = None) -> None:
        self.declarations.setdefault(name, declaration)
        if address is not None:
            self.addresses[name] = address

    @property
    def exports(self) -> list[str]:
        return [*self.data, *(name for name, code in self.functions.items() if code.public)]

    def __str__(self) -> str:
        return self._text(self.functions, self.data, is_alone=True)

    def texts(self, most: int) -> list[str]:
        """Parts of even length, longest first, to be compiled side by side and linked as one."""
        lengths = {name: code.instruction_count for name, code in self.functions.items()}
        total, longest = sum(lengths.values()), max(lengths.values())
        count = min(most, len(lengths), 1 + (total - longest) // _LEAST_PART)
        if count == 1:
            return [str(self)]
        parts: list[dict[str, int]] = [{} for _ in range(count)]
        for name in sorted(lengths, key=lengths.__getitem__, reverse=True):
            min(parts, key=lambda part: sum(part.values()))[name] = lengths[name]
        parts.sort(key=lambda part: -sum(part.values()))
        return [self._text(part, () if k else self.data, False) for k, part in enumerate(parts)]

    def _text(self, functions: Collection[str], data: Collection[str], is_alone: bool) -> str:
        outside = (
            text
            for name, text in self.declarations.items()
            if name not in functions and name not in data
        )
        definitions = (self.functions[name].text(is_alone) for name in functions)
        rare = '!0 = !{!"branch_weights", i32 1, i32 100000}'
        return "\n".join([*outside, *(self.data[name] for name in data), *definitions, rare])
