"""Lists in memory: a counted header, which points to a block of items that doubles as it fills."""

from __future__ import annotations

from ..graph import Type
from . import runtime
from .llvm import BOOL, I64, PTR, Code, Module, Reg, intrinsic
from .records import OWNER, record_bytes
from .runtime.records import Field, Record


class Header(Record):
    items = Field(PTR)
    capacity = Field()
    used = Field()


def item_type(list_type: Type) -> Type:
    return list_type._replace(nesting=list_type.nesting - 1)


def item_bytes(item: Type) -> int:
    return (
        item.dtype.itemsize
        if item.is_scalar
        else record_bytes(0 if item.nesting else len(item.shape))
    )


def release(code: Code, context: Reg, owner: Reg, type: Type) -> None:
    code.call(
        _releaser(code.module, item_type(type)) if type.nesting else "ns_release",
        None,
        context,
        owner,
    )


def _releaser(module: Module, item: Type) -> str:
    name = f"release_list_{item.nesting}_{len(item.shape)}_{int(item.is_reference)}"
    if name not in module.functions:
        code = module.function(name, None, PTR, PTR, public=False)
        context, address = code.parameters
        header = Header(address)
        with code.when(address != 0), code.when(address.load(I64, runtime.COUNT_OFFSET) == 1):
            items = header.items.get()
            if not item.is_scalar:
                with code.count(0, header.used.get()) as k:
                    release(
                        code, context, items.offset(k * item_bytes(item)).load(PTR, OWNER), item
                    )
            code.call("ns_release", None, context, items)
        code.call("ns_release", None, context, address)
        code.ret()
    return name


def vacater(module: Module, item: Type) -> str:
    """`place = vacate(context, header, position)` for an array or a list, or null on failure."""
    name = f"vacate_{item.nesting}_{len(item.shape)}_{int(item.is_reference)}"
    if name not in module.functions:
        code = module.function(name, PTR, PTR, PTR, I64, public=False)
        context, address, position = code.parameters
        header = Header(address)
        with (
            code.when(position == header.capacity.get()),
            code.when(grow(code, context, header, item)),
        ):
            code.ret(0)
        place, used = header.items.get().offset(position * item_bytes(item)), header.used.get()
        with code.when(position < used):
            release(code, context, place.load(PTR, OWNER), item)
        header.used.set(intrinsic("smax", used, position + 1))
        code.ret(place)
    return name


def grow(code: Code, context: Reg, header: Header, item: Type) -> Reg:
    """Returns whether it failed."""
    return code.call(_grower(code.module), BOOL, context, header.address, item_bytes(item))


def _grower(module: Module) -> str:
    """`failed = grow_list(context, header, item bytes)`"""
    if "grow_list" not in module.functions:
        code = module.function("grow_list", BOOL, PTR, PTR, I64, public=False)
        context, address, size = code.parameters
        header = Header(address)
        old, capacity = header.items.get(), header.capacity.get()
        new = code.call("ns_allocate", PTR, context, (2 * capacity + 16) * size)
        with code.when(new == 0):
            code.ret(True)
        code.call("memcpy", PTR, new, old, capacity * size)
        code.call("ns_release", None, context, old)
        header.items.set(new)
        header.capacity.set(2 * capacity + 16)
        code.ret(False)
    return "grow_list"
