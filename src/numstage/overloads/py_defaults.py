"""Every hook, with the meaning that Python gives it. Your own hooks can fall back on these."""

from typing import Any

from ..conversion import defaults


def __getattr__(name: str) -> Any:
    return getattr(defaults, name)


def __dir__() -> list[str]:
    return dir(defaults)
