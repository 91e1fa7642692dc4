"""The innermost parts of a matrix product: tiles of C that stay in registers, and packing of B.

Every element is one chain of multiply-adds over k, from +0, whichever tile computes it. So a tile
that overhangs an edge needs no mask: its surplus rows and vectors slide back inside the matrix,
where they compute and store the same bits a second time.
"""

from __future__ import annotations

from ...structs import Frozen
from ..llvm import I64, PTR, DType, Module, Reg, intrinsic, where
from .records import Field, Record

VECTOR_BYTES = 32  # LLVM splits these where registers are narrower
PANEL_VECTORS = 2
PANEL_BYTES = PANEL_VECTORS * VECTOR_BYTES


class Product(Record):
    """C[m, n] = A[m, k] @ B[k, n], with strides in bytes."""

    m = Field()
    n = Field()
    k = Field()
    a = Field(PTR)
    a_row = Field()
    a_col = Field()
    b = Field(PTR)
    b_row = Field()
    b_col = Field()
    c = Field(PTR)
    c_row = Field()


def lanes_of(dtype: DType) -> int:
    return VECTOR_BYTES // dtype.itemsize


class Tile(Frozen):
    """A function `(product, row, column, panel)` that computes C from that corner.

    It reads B as whole vectors, from `panel` if that is not null. Those need n to be at least one
    vector. A tile that `gathers` instead moves single elements, and so takes any B.
    """

    name: str
    rows: int
    vectors: int
    lanes: int
    gathers: bool = False

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def define(self, module: Module, dtype: DType) -> None:
        code = module.function(self.name, None, PTR, I64, I64, PTR)
        address, top, left, panel = code.parameters
        product = Product(address)
        rows = _slid_back(top, self.rows, 1, product.m.get())
        a_row = product.a_row.get()
        a_offsets = [row * a_row for row in rows]
        b_start, b_step = product.b.get(), product.b_row.get()
        if self.gathers:
            columns = _slid_back(left, self.lanes, 1, product.n.get())
            b_col = product.b_col.get()
            b_offsets = [column * b_col for column in columns]
        else:
            columns = _slid_back(left, self.vectors, self.lanes, product.n.get())
            b_offsets = [column * dtype.itemsize for column in columns]
        if self.vectors == PANEL_VECTORS:
            packed = panel != 0
            b_start, b_step = where(packed, panel, b_start), where(packed, PANEL_BYTES, b_step)
            b_offsets = [where(packed, i * VECTOR_BYTES, at) for i, at in enumerate(b_offsets)]

        zero = code.constant(0, dtype, self.lanes)
        sums = [[code.variable(zero) for _ in range(self.vectors)] for _ in rows]
        a, a_step, b = code.variable(product.a.get()), product.a_col.get(), code.variable(b_start)
        with code.count(0, product.k.get()):
            b_addresses = [b.get().offset(offset) for offset in b_offsets]
            if self.gathers:
                b_vectors = [_gather(b_addresses, dtype)]
            else:
                b_vectors = [at.load(dtype, lanes=self.lanes) for at in b_addresses]
            for offset, row_sums in zip(a_offsets, sums):
                scale = a.get().offset(offset).load(dtype).spread(self.lanes)
                for b_vector, total in zip(b_vectors, row_sums):
                    total.set(intrinsic("fmuladd", scale, b_vector, total.get()))
            a.set(a.get().offset(a_step))
            b.set(b.get().offset(b_step))

        c, c_row = product.c.get(), product.c_row.get()
        for row, row_sums in zip(rows, sums):
            values = [total.get() for total in row_sums]
            if self.gathers:
                values = [values[0].lane(lane) for lane in range(self.lanes)]
            c_start = c.offset(row * c_row)
            for column, value in zip(columns, values):
                c_start.offset(column, dtype).store(value)
        code.ret()


def _slid_back(first: Reg, count: int, size: int, limit: Reg) -> list[Reg]:
    """Where `count` neighbouring pieces of `size` start, if none may pass `limit`."""
    last = limit - size
    return [
        first if i == 0 and size == 1 else intrinsic("smin", first + i * size, last)
        for i in range(count)
    ]


def _gather(addresses: list[Reg], dtype: DType) -> Reg:
    vector = addresses[0].load(dtype).spread(len(addresses))
    for lane, address in enumerate(addresses[1:], 1):
        vector = vector.with_lane(lane, address.load(dtype))
    return vector


def define_pack(module: Module, dtype: DType) -> None:
    """`pack(product, column, panel)` copies the columns of B that a tile needs, row after row."""
    code = module.function("pack", None, PTR, I64, PTR, public=False)
    address, left, panel = code.parameters
    product, lanes = Product(address), lanes_of(dtype)
    k, b_row, b_col = product.k.get(), product.b_row.get(), product.b_col.get()
    b, last = product.b.get(), product.n.get() - lanes

    with code.when(b_col == dtype.itemsize):
        columns = _slid_back(left, PANEL_VECTORS, lanes, product.n.get())
        with code.count(0, k) as row:
            source, target = b.offset(row * b_row), panel.offset(row * PANEL_BYTES)
            for i, column in enumerate(columns):
                target.store(
                    source.offset(column, dtype).load(dtype, lanes=lanes), i * VECTOR_BYTES
                )
        code.ret()

    with code.count(0, PANEL_VECTORS) as part:
        source = b.offset(intrinsic("smin", left + part * lanes, last) * b_col)
        target = panel.offset(part * VECTOR_BYTES)
        depth = lanes // 2
        transposed_rows = where(b_row == dtype.itemsize, k & -depth, 0)
        with code.count(0, transposed_rows, depth) as row:
            vectors = _transposed(source.offset(row, dtype), b_col, dtype)
            for below, vector in enumerate(vectors):
                target.offset(row * PANEL_BYTES).store(vector, below * PANEL_BYTES)
        with code.count(transposed_rows * lanes, k * lanes) as element:
            row, lane = element >> (lanes.bit_length() - 1), element & (lanes - 1)
            value = source.offset(row * b_row + lane * b_col).load(dtype)
            target.offset(row * PANEL_BYTES).offset(lane, dtype).store(value)
    code.ret()


def _transposed(source: Reg, stride: Reg, dtype: DType) -> list[Reg]:
    """Half a vector from each of `lanes` columns, as rows.

    Loads fill the two halves of a register, so no shuffle has to cross between them.
    """
    lanes = lanes_of(dtype)
    half = lanes // 2
    pieces = [source.offset(stride * i).load(dtype, lanes=half) for i in range(lanes)]
    vectors = [x.shuffle(list(range(lanes)), y) for x, y in zip(pieces, pieces[half:])]
    for _ in range(half.bit_length() - 1):
        pairs = zip(vectors, vectors[half // 2 :])
        vectors = [_interleaved(x, y, start) for x, y in pairs for start in (0, half // 2)]
    return vectors


def _interleaved(x: Reg, y: Reg, start: int) -> Reg:
    """Lanes of `x` and `y` by turns, from `start` within each half of the register."""
    half = x.lanes // 2
    lanes = [side + start + i for side in (0, half) for i in range(half // 2)]
    return x.shuffle([pick for lane in lanes for pick in (lane, lane + x.lanes)], y)
