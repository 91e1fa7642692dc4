"""Keep the garbage collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_collections() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def lasting_objects() -> Iterator[None]:
    """What is made in here joins the oldest generation, without being searched twice on the way."""
    if not gc.isenabled() or gc.get_freeze_count():  # The program has plans of its own.
        yield
        return
    with no_collections():
        try:
            yield
        finally:
            gc.freeze()
            gc.unfreeze()
