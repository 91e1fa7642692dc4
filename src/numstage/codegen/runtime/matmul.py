"""Matrix products: our own tiles on our own pool when small or medium, and NumPy's BLAS when large.

C is cut into bands of rows and panels of columns. One band of one panel is a piece of work for a
thread, which packs that panel of B if it pays, and then runs a column of tiles down the band.
Where C is too small to share out and k is long, threads take slices of k instead.
Which way a product goes depends on its sizes and strides alone, so its bits never depend on timing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...ops import SHORT_CHAIN, SHORT_SIDE
from ..llvm import BOOL, I64, PTR, U64, Code, DType, Module, Operand, Reg, intrinsic, where
from .context import POLL_WORK
from .parallel import SERIAL_WORK
from .records import LINE_BYTES, WORD_BYTES
from .tiles import PANEL_BYTES, PANEL_VECTORS, Product, Tile, define_pack, lanes_of
from .ufuncs import ufunc_loop

# Limits, in multiply-adds. BLAS only ties with us up to here, and its threads would fight ours.
_BLAS_ABOVE = 1 << 25
# With no more elements than this in B, BLAS gains nothing however many rows there are.
_SMALL_B = 128 * 128
# Gathering beats packing for a tiny transposed B. It beats BLAS for a small narrow one, though
# not for long if either operand is a vector, which fills a fraction of a tile.
_GATHER_UP_TO = 256
_NARROW_BLAS_ABOVE = 4096
_VECTOR_BLAS_ABOVE = 128
# OpenBLAS uses one thread below this.
_BLAS_THREADS_FROM = 1 << 18
# BLAS adds in blocks of a few hundred, so one longer chain would be less accurate.
_LONGEST_CHAIN = 512
# A longer product with a result this small, as in `X.T @ y`, is cut into such chains along k.
_DEEP_COLUMNS, _DEEP_ELEMENTS = 64, 1024

# Packing a row-major B pays when it spans much memory and many rows reread it: rows times bytes.
_PACK_ABOVE = 8 << 20
# Enough rows to pay for packing, and few enough that a band of A stays in the second-level cache.
_PACKED_BAND_ROWS = 96
# Otherwise bands are low, so that threads write whole rows, which was 15% quicker at 32 rows.
_BAND_ROWS = 16


class Tiles(NamedTuple):
    """Eight sums hide the latency of a multiply-add, and twelve fill sixteen registers."""

    tall: Tile
    short: Tile
    single_row: Tile
    narrow: Tile


def _tiles(dtype: DType) -> Tiles:
    lanes = lanes_of(dtype)
    return Tiles(
        Tile("tall", 6, PANEL_VECTORS, lanes),
        Tile("short", 4, PANEL_VECTORS, lanes),
        Tile("single_row", 1, 8, lanes),
        Tile("narrow", 6, 1, 4, gathers=True),
    )


def define_tiles(module: Module, dtype: DType) -> None:
    """The only part that repays optimisation: the rest is a few nanoseconds slower without."""
    for tile in _tiles(dtype):
        tile.define(module, dtype)


def define(module: Module, dtype: DType) -> None:
    tiles = _tiles(dtype)
    define_pack(module, dtype)
    _panels_task(module, dtype, tiles)
    _row_task(module, tiles.single_row)
    _slices_task(module, dtype)
    _by_slices(module, dtype)
    _entry(module, dtype, tiles)


def _pieces(size: Reg, piece: Operand) -> Reg:
    return (size + (piece - 1)) / piece


def _packing(product: Product, dtype: DType, tiles: Tiles) -> tuple[Reg, Reg]:
    """Whether to pack B, and the height of a band."""
    m, span = product.m.get(), product.k.get() * product.b_row.get()
    pays = (m > tiles.tall.rows) & ((m * span).to(U64) > _PACK_ABOVE)
    packs = pays | (product.b_col.get() != dtype.itemsize)
    return packs, where(packs, _PACKED_BAND_ROWS, _BAND_ROWS)


def _entry(module: Module, dtype: DType, tiles: Tiles) -> None:
    sizes, strided = (I64, I64, I64), (PTR, I64, I64)
    code = module.function(
        f"ns_matmul_{dtype.name}", BOOL, PTR, *sizes, *strided, *strided, PTR, I64
    )
    context, m, n, k, a, a_row, a_col, b, b_row, b_col, c, c_row = code.parameters
    product, lanes, itemsize = Product.on_stack(code), lanes_of(dtype), dtype.itemsize
    a_strides, b_strides = ([x * itemsize for x in xs] for xs in ((a_row, a_col), (b_row, b_col)))
    for i, value in enumerate([m, n, k, a, *a_strides, b, *b_strides, c, c_row * itemsize]):
        product.address.store(value, i * WORD_BYTES)

    multiply_adds = m * n * k
    work = multiply_adds >> (lanes.bit_length() - 1)
    with code.when(work >= POLL_WORK), code.when(code.call("ns_poll", BOOL, context, work)):
        code.ret(True)

    # One row cannot pay for packing, and a matrix narrower than a vector cannot be packed.
    must_gather = (n < lanes) | ((b_col != 1) & ((m == 1) | (multiply_adds <= _GATHER_UP_TO)))
    is_deep = (k > _LONGEST_CHAIN) & (n <= _DEEP_COLUMNS) & (m * n <= _DEEP_ELEMENTS)
    with code.when(is_deep & ~must_gather & (m > 0)):
        code.ret(code.call("by_slices", BOOL, context, product.address, work))

    gather_limit = where((m == 1) | (n == 1), _VECTOR_BLAS_ABOVE, _NARROW_BLAS_ABOVE)
    limit = where(must_gather, gather_limit, _BLAS_ABOVE)
    # A variant that knows these sizes has a short product inline, and must get the same bits.
    is_short = (n <= SHORT_SIDE) & (k <= where(m <= SHORT_SIDE, SHORT_SIDE, SHORT_CHAIN))
    is_large = (multiply_adds > limit) & (must_gather | (k * n > _SMALL_B))
    with code.when(~is_short & (is_large | (k > _LONGEST_CHAIN))):
        with code.when(multiply_adds >= _BLAS_THREADS_FROM):
            code.call("ns_rest_workers", None)
        _call_numpy(code, product, dtype)
        code.ret(False)

    with code.when(must_gather):
        narrow = tiles.narrow
        with code.count(0, m, narrow.rows) as row, code.count(0, n, narrow.columns) as column:
            code.call(narrow.name, None, product.address, row, column, code.constant(0, PTR))
        code.ret(False)

    task = where(m == 1, code.symbol("row_task"), code.symbol("panels_task"))
    _, band_rows = _packing(product, dtype, tiles)
    panels = _pieces(m, band_rows) * _pieces(n, tiles.tall.columns)
    count = where(m == 1, _pieces(n, tiles.single_row.columns), panels)
    with code.when(work < SERIAL_WORK):
        code.ret(code.call(task, BOOL, context, product.address, 0, count))
    code.ret(code.call("ns_parallel", BOOL, context, task, product.address, count, work))


def _call_numpy(code: Code, product: Product, dtype: DType) -> None:
    def array(*values: Operand) -> Reg:
        address = code.stack(len(values) * WORD_BYTES)
        for i, value in enumerate(values):
            address.store(value, i * WORD_BYTES)
        return address

    function, data = ufunc_loop(np.matmul, [dtype] * 3)
    strides = (product.a_row, product.a_col, product.b_row, product.b_col, product.c_row)
    code.call(
        code.symbol("numpy_matmul", function),
        None,
        array(product.a.get(), product.b.get(), product.c.get()),
        array(1, product.m.get(), product.k.get(), product.n.get()),
        array(0, 0, 0, *(stride.get() for stride in strides), dtype.itemsize),
        code.symbol("numpy_matmul_data", data) if data else code.constant(0, PTR),
    )


def _multiply(code: Code, dtype: DType, *arguments: Operand) -> Reg:
    return code.call(f"ns_matmul_{dtype.name}", BOOL, code.parameters[0], *arguments)


def _slices_task(module: Module, dtype: DType) -> None:
    """Each slice of k gives one matrix in the stack of them at C."""
    code = module.function("slices_task", BOOL, PTR, PTR, I64, I64, public=False)
    _, address, start, stop = code.parameters
    product = Product(address)
    m, n = product.m.get(), product.n.get()
    strides = [x.get() for x in (product.a_row, product.a_col, product.b_row, product.b_col)]
    a_row, a_col, b_row, b_col = (stride / dtype.itemsize for stride in strides)
    with code.count(start, stop) as piece:
        first = piece * _LONGEST_CHAIN
        k = intrinsic("smin", product.k.get() - first, _LONGEST_CHAIN)
        a = product.a.get().offset(first * a_col, dtype), a_row, a_col
        b = product.b.get().offset(first * b_row, dtype), b_row, b_col
        c = product.c.get().offset(piece * m * n, dtype), n
        with code.when(_multiply(code, dtype, m, n, k, *a, *b, *c)):
            code.ret(True)
    code.ret(False)


def _by_slices(module: Module, dtype: DType) -> None:
    code = module.function("by_slices", BOOL, PTR, PTR, I64, public=False)
    context, address, work = code.parameters
    product = Product(address)
    m, n, c = product.m.get(), product.n.get(), product.c.get()
    count = _pieces(product.k.get(), _LONGEST_CHAIN)
    parts = code.call("ns_allocate", PTR, context, count * m * n * dtype.itemsize)
    with code.when(parts == 0):
        code.ret(True)
    product.c.set(parts)
    task = code.symbol("slices_task")
    with code.when(code.call("ns_parallel", BOOL, context, task, address, count, work)):
        code.ret(True)
    # Their sum is a product too, with a row of ones.
    one = code.stack(dtype.itemsize)
    one.store(code.constant(1, dtype))
    with code.count(0, m) as row:
        terms = parts.offset(row * n, dtype), m * n, 1
        total = c.offset(row * product.c_row.get()), n
        with code.when(_multiply(code, dtype, 1, n, count, one, 0, 0, *terms, *total)):
            code.ret(True)
    code.call("ns_release", None, context, parts)
    code.ret(False)


def _row_task(module: Module, tile: Tile) -> None:
    code = module.function("row_task", BOOL, PTR, PTR, I64, I64, public=False)
    _, product, start, stop = code.parameters
    with code.count(start, stop) as piece:
        code.call(tile.name, None, product, 0, piece * tile.columns, code.constant(0, PTR))
    code.ret(False)


def _panels_task(module: Module, dtype: DType, tiles: Tiles) -> None:
    code = module.function("panels_task", BOOL, PTR, PTR, I64, I64, public=False)
    _, address, start, stop = code.parameters
    product, tall, short = Product(address), tiles.tall, tiles.short
    m, panels = product.m.get(), _pieces(product.n.get(), tall.columns)
    packs, band_rows = _packing(product, dtype, tiles)
    panel = where(packs, code.stack(_LONGEST_CHAIN * PANEL_BYTES, LINE_BYTES), 0)

    with code.count(start, stop) as piece:
        top, column = piece / panels * band_rows, piece % panels * tall.columns
        with code.when(packs):
            code.call("pack", None, address, column, panel)
        row, bottom = code.variable(top), intrinsic("smin", top + band_rows, m)
        with code.loop() as done:
            left = bottom - row.get()
            # Seven or eight rows are two short tiles.
            is_short = (left <= short.rows) | ((left > tall.rows) & (left <= 2 * short.rows))
            tile = where(is_short, code.symbol(short.name), code.symbol(tall.name))
            code.call(tile, None, address, row.get(), column, panel)
            row.set(row.get() + where(is_short, short.rows, tall.rows))
            code.leave(done, row.get() >= bottom)
    code.ret(False)
