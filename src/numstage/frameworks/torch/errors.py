"""The error for what PyTorch itself forbids, where we cannot be sure that it would notice."""

from ...errors import StagingError


class Rejected(StagingError, RuntimeError):
    """It is a `RuntimeError` as PyTorch's is, and a refusal where PyTorch would have gone on."""
