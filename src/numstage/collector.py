"""Keep the garbage collector from searching what cannot be garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """What is made in here joins the oldest generation, without being searched twice on the way."""
    if not gc.isenabled() or gc.get_freeze_count():  # The program has plans of its own.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()
