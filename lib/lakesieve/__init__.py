"""Clean and deduplicate LLM training data into a Delta lake, accounting for every row."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakesieve.errors import GateError, InputError
from lakesieve.memory import keep_freed_memory, rarely_collecting

if TYPE_CHECKING:
    from lakesieve.jobs.api import curate, dedup, drift, gate, leakage, split
    from lakesieve.jobs.guard import Guard
    from lakesieve.jobs.result import Result

__all__ = [
    "GateError",
    "Guard",
    "InputError",
    "Result",
    "curate",
    "dedup",
    "drift",
    "gate",
    "leakage",
    "split",
]


def __getattr__(name: str) -> Any:
    """Load the engines only when a job is asked for, so that `--help` and workers start fast."""
    if name not in __all__:
        raise AttributeError(f"module 'lakesieve' has no attribute {name!r}")
    keep_freed_memory()
    with rarely_collecting():
        return getattr(
            import_module(f"lakesieve.jobs.{'guard' if name == 'Guard' else 'api'}"), name
        )
