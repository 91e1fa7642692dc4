"""Between tensors and arrays, without a copy."""

from __future__ import annotations

import numpy as np
import torch


def to_array(tensor: torch.Tensor) -> np.ndarray | str:
    try:
        return (tensor.detach() if tensor.requires_grad else tensor).numpy()
    except (TypeError, RuntimeError) as error:
        return str(error)


def to_tensor(array: np.ndarray, is_detached: bool = False) -> torch.Tensor:
    # Only an expanded tensor is read-only to us, and `from_numpy` would warn of it.
    return torch.from_numpy(array) if array.flags.writeable else torch.from_dlpack(array)
