"""Keeping memory management out of a job's way."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_BETWEEN = 200_000


def keep_freed_memory() -> None:
    """Arrow and Sail would give each batch's memory back to the system, which clears it again for
    the next. They read this as they are imported."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10000")


@contextmanager
def rarely_collecting() -> Iterator[None]:
    """Parsed records and modules being imported hold no garbage, yet by default they are searched
    for it again and again, which costs a quarter of the time."""
    before = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_BETWEEN)
    try:
        yield
    finally:
        gc.set_threshold(*before)
