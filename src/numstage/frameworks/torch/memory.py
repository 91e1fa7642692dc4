"""Between tensors and arrays, without a copy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch


def to_array(tensor: torch.Tensor) -> np.ndarray | str:
    try:
        return (tensor.detach() if tensor.requires_grad else tensor).numpy()
    except (TypeError, RuntimeError) as error:
        return str(error)


def in_order(array: np.ndarray, ranks: Sequence[int]) -> np.ndarray:
    """With each axis at its rank in memory. Only a new buffer, in C order, can have another."""
    if array is None or not ranks or min(ranks) < 0 or not array.flags.c_contiguous:
        return array
    order = np.argsort(ranks)
    stored = array.transpose(order)
    return array if stored.flags.c_contiguous else stored.copy().transpose(np.argsort(order))


def to_tensor(array: np.ndarray | None, is_detached: bool = False, *ranks: int) -> torch.Tensor:
    if array is None:  # This call has taken a path that gives something else.
        return torch.empty(0)
    array = in_order(array, ranks) if ranks else array
    # `from_numpy` would warn of an array that is read-only.
    return torch.from_numpy(array) if array.flags.writeable else torch.from_dlpack(array)


def contents_of(tensor: torch.Tensor) -> bytes:
    """Autograd does not count a write through `.data` or NumPy, so only these show one."""
    return tensor.numpy(force=True).tobytes()


class Storages:
    """The tensors whose memory the results of one call may lie in."""

    def __init__(self, *tensors: torch.Tensor) -> None:
        self.bases = [x.detach() if x.requires_grad else x for x in tensors]

    def view(self, array: np.ndarray | None) -> torch.Tensor:
        """A tensor that shares its count of writes with the others over the same buffer."""
        if array is None or not array.size:
            return to_tensor(array)
        owner, address = array, array.ctypes.data
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        base = next((x for x in self.bases if _holds(x.untyped_storage(), address)), None)
        if base is None:
            self.bases.append(base := to_tensor(owner))
        if array is owner and not isinstance(owner.base, torch.Tensor):
            return base.detach()
        offset = (address - base.untyped_storage().data_ptr()) // array.itemsize
        strides = [max(n, 0) // array.itemsize for n in array.strides]
        return base.as_strided(array.shape, strides, offset)


def _holds(storage: torch.UntypedStorage, address: int) -> bool:
    return 0 <= address - storage.data_ptr() < storage.nbytes()
