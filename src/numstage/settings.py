"""`numstage.config`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

_CHOICES = {"on_opt_error": ("warn", "raise", "ignore")}  # The first is the default.

_assigned = {name: choices[0] for name, choices in _CHOICES.items()}
_changed: ContextVar[Mapping[str, str]] = ContextVar("flags", default=MappingProxyType({}))


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name."""
    import difflib  # here, because only errors need it

    near = difflib.get_close_matches(name, list(known), n=1)
    return f": is {near[0]!r} meant?" if near else ""


class Config:
    """Assignment sets a flag for the process, and `change_flags` for one block of one thread."""

    on_opt_error: str  # what a rewrite that fails leads to

    def __getattr__(self, name: str) -> str:
        _choices(name)
        return _changed.get().get(name, _assigned[name])

    def __setattr__(self, name: str, value: str) -> None:
        _check(name, value)
        if name in _changed.get():
            _changed.set({**_changed.get(), name: value})
        else:
            _assigned[name] = value

    @contextmanager
    def change_flags(self, **flags: str) -> Iterator[None]:
        for name, value in flags.items():
            _check(name, value)
        token = _changed.set({**_changed.get(), **flags})
        try:
            yield
        finally:
            _changed.reset(token)

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={getattr(self, name)!r}' for name in _CHOICES)})"


def _choices(name: str) -> tuple[str, ...]:
    if name not in _CHOICES:
        raise AttributeError(f"there is no flag {name!r}{suggestion(name, _CHOICES)}")
    return _CHOICES[name]


def _check(name: str, value: Any) -> None:
    if value not in _choices(name):
        raise ValueError(f"{name} must be one of {_choices(name)}, not {value!r}")


config = Config()
