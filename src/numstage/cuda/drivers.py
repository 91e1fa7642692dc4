"""What a device must do for us: hold bytes, run kernels, and multiply matrices."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..codegen.grid import BLOCK, GridKernel

_KEPT_KERNELS = 1024


class Region(NamedTuple):
    """An array in device memory, which `owner` keeps alive."""

    owner: Any
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def interface(self) -> dict[str, Any]:
        described = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {"version": 3, "data": (self.address, False), **described}

    def on_host(self) -> np.ndarray:
        """For an address that is the host's."""
        return np.asarray(SimpleNamespace(__array_interface__=self.interface, owner=self.owner))


class Driver:
    def allocate(self, size: int) -> tuple[Any, int]:
        """An object that owns this many bytes, and their address."""
        raise NotImplementedError

    def upload(self, device: int, host: int, size: int) -> None:
        raise NotImplementedError

    def copy_of(self, array: np.ndarray) -> Region:
        """Of a contiguous array."""
        owner, address = self.allocate(array.nbytes)
        self.upload(address, array.ctypes.data, array.nbytes)
        return Region(owner, address, array.shape, array.strides, array.dtype)

    def download(self, host: int, device: int, size: int) -> None:
        """Waits for the kernels that have been launched."""
        raise NotImplementedError

    def launch(self, kernel: GridKernel, blocks: int, words: Sequence[int]) -> None:
        raise NotImplementedError

    def multiply(self, target: Region, a: Region, b: Region) -> None:
        raise NotImplementedError

    def region_of(self, array: Any) -> Region:
        """Of an object with `__cuda_array_interface__`."""
        raise NotImplementedError

    def array(self, region: Region) -> Any:
        raise NotImplementedError


class CuPy(Driver):
    """Everything goes on CuPy's current device and stream, and comes from its memory pool."""

    def __init__(self) -> None:
        try:
            import cupy

            cupy.cuda.Device().use()
        except ImportError as error:
            raise RuntimeError('device="cuda" needs CuPy: install numstage[cuda]') from error
        except Exception as error:
            raise RuntimeError(
                f'device="cuda" needs a GPU, and CuPy finds none: {error}'
            ) from error
        self.cupy = cupy
        self._function = functools.lru_cache(_KEPT_KERNELS)(self._load)

    def allocate(self, size: int) -> tuple[Any, int]:
        memory = self.cupy.cuda.alloc(size)
        return memory, memory.ptr

    def upload(self, device: int, host: int, size: int) -> None:
        self._copy(device, host, size, self.cupy.cuda.runtime.memcpyHostToDevice)

    def download(self, host: int, device: int, size: int) -> None:
        self._copy(host, device, size, self.cupy.cuda.runtime.memcpyDeviceToHost)

    def _copy(self, target: int, source: int, size: int, direction: int) -> None:
        stream = self.cupy.cuda.get_current_stream()
        self.cupy.cuda.runtime.memcpyAsync(target, source, size, direction, stream.ptr)
        stream.synchronize()

    def _load(self, kernel: GridKernel, device: int) -> Any:
        module = self.cupy.cuda.Module()
        module.load(kernel.ptx().encode())
        return module.get_function("kernel")

    def launch(self, kernel: GridKernel, blocks: int, words: Sequence[int]) -> None:
        function = self._function(kernel, self.cupy.cuda.get_device_id())
        function((blocks,), (BLOCK,), tuple(map(np.int64, words)))

    def multiply(self, target: Region, a: Region, b: Region) -> None:
        self.cupy.matmul(self.array(a), self.array(b), out=self.array(target))

    def region_of(self, array: Any) -> Region:
        x, address = self.cupy.asarray(array), array.__cuda_array_interface__["data"][0]
        # `asarray` may copy an array over from another GPU, and then writes to it would be lost.
        if x.size and (x.data.ptr, x.device.id) != (address, self.cupy.cuda.get_device_id()):
            raise ValueError("this array is on another GPU than CuPy's current one")
        return Region(x, x.data.ptr, x.shape, x.strides, x.dtype)

    def array(self, region: Region) -> Any:
        holder = SimpleNamespace(__cuda_array_interface__=region.interface, owner=region.owner)
        return self.cupy.asarray(holder)


class SimulatedArray:
    """An array in the simulator's memory."""

    def __init__(self, contents: np.ndarray) -> None:
        self.contents = contents
        self.__cuda_array_interface__ = contents.__array_interface__


class Simulator(Driver):
    """The same kernels as host code, on memory apart from the arrays' own. It is for testing."""

    def allocate(self, size: int) -> tuple[Any, int]:
        memory = np.full(size, 0xAB, np.uint8)  # so that a missing transfer shows
        return memory, memory.ctypes.data

    def upload(self, device: int, host: int, size: int) -> None:
        ctypes.memmove(device, host, size)

    def download(self, host: int, device: int, size: int) -> None:
        ctypes.memmove(host, device, size)

    def launch(self, kernel: GridKernel, blocks: int, words: Sequence[int]) -> None:
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)
        grid = signature(kernel.simulation.addresses["grid"])
        grid(blocks * BLOCK, (ctypes.c_int64 * len(words))(*words))

    def multiply(self, target: Region, a: Region, b: Region) -> None:
        with np.errstate(all="ignore"):
            np.matmul(a.on_host(), b.on_host(), out=target.on_host())

    def region_of(self, array: Any) -> Region:
        x = array.contents
        return Region(x, x.ctypes.data, x.shape, x.strides, x.dtype)

    def array(self, region: Region) -> Any:
        return SimulatedArray(region.on_host())


DRIVERS = {"cuda": CuPy, "simulated-cuda": Simulator}


@functools.cache
def driver(device: str) -> Driver:
    return DRIVERS[device]()
