"""Keeping Python's cycle collector out of a job's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_BETWEEN = 200_000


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
