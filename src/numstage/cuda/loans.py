"""CuPy's and PyTorch's device arrays as arguments. Compiled code gets a NumPy array for each."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Source, StagingError
from .mirrors import Mirrors


class Loans:
    def __init__(self, mirrors: Mirrors) -> None:
        self.mirrors = mirrors
        self.arrays: list[Any] = []  # the caller's
        # By identity, and with the object itself, so that no identity is used twice.
        self._to_host: dict[int, tuple[Any, Any]] = {}
        self._to_device: dict[int, tuple[Any, Any]] = {}

    def _pair(self, theirs: Any, ours: Any) -> None:
        self._to_host[id(theirs)], self._to_device[id(ours)] = (theirs, ours), (ours, theirs)

    def lent(self, x: Any) -> Any:
        if id(x) not in self._to_host:
            if _is_on_device(x):
                self.arrays.append(x)
                self.mirrors.keeps_results = True
                stand_in = self.mirrors.borrow(self.mirrors.driver.region_of(x))
                _, is_read_only = x.__cuda_array_interface__["data"]
                if is_read_only:
                    stand_in.flags.writeable = False
                self._pair(x, stand_in)
            elif isinstance(x, np.ndarray):
                self._pair(x, x)  # It stays on the host, in whatever container.
            elif isinstance(x, tuple | list | dict):
                self._pair(x, x)  # It may contain itself.
                self._pair(x, _mapped(self.lent, x))
            else:
                return x
        return self._to_host[id(x)][1]

    def returned(self, x: Any, at: Source | None = None) -> Any:
        """With each array on the device. Given a place to blame, it refuses what may hide one."""
        if id(x) in self._to_device:
            return self._to_device[id(x)][1]
        if isinstance(x, np.ndarray):
            self._pair(self._like_the_first(self.mirrors.driver.array(self.mirrors.result(x))), x)
            return self.returned(x)
        if isinstance(x, tuple | list | dict):
            return _mapped(lambda item: self.returned(item, at), x)
        if at and not (x is None or isinstance(x, int | float | complex | str | np.generic)):
            reason = f"a {type(x).__name__} cannot be returned beside arrays on the device"
            raise StagingError(reason, "return arrays and numbers, in tuples, lists or dicts", at)
        return x

    def _like_the_first(self, array: Any) -> Any:
        torch, first = sys.modules.get("torch"), self.arrays[0]
        is_tensor = torch and isinstance(first, torch.Tensor)
        return torch.as_tensor(array, device=first.device) if torch and is_tensor else array

    def update_containers(self) -> None:
        """Do to the caller's lists and dicts what the call did to the copies of them."""
        for theirs, ours in list(self._to_host.values()):
            if theirs is not ours and isinstance(theirs, list):
                theirs[:] = map(self.returned, ours)
            elif theirs is not ours and isinstance(theirs, dict):
                entries = {key: self.returned(x) for key, x in ours.items()}
                theirs.clear()
                theirs.update(entries)


def look_alikes(x: Any) -> Any:
    """With NumPy's arrays, of no particular contents, in place of the device's."""
    if _is_on_device(x):
        return np.zeros(x.__cuda_array_interface__["shape"], x.__cuda_array_interface__["typestr"])
    return _mapped(look_alikes, x) if isinstance(x, tuple | list | dict) else x


def _is_on_device(x: Any) -> bool:
    return not isinstance(x, type) and hasattr(x, "__cuda_array_interface__")


def _mapped(function: Callable[[Any], Any], container: Any) -> Any:
    """A container in which nothing changes stays itself."""
    old = list(container.values() if isinstance(container, dict) else container)
    new = list(map(function, old))
    if all(a is b for a, b in zip(old, new)):
        return container
    if isinstance(container, dict):
        return dict(zip(container, new))
    return getattr(container, "_make", type(container))(new)
