"""Clean and deduplicate LLM training data into a Delta lake, accounting for every row."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakesieve.errors import GateError, InputError
from lakesieve.memory import keep_freed_memory, rarely_collecting

if TYPE_CHECKING:
    from lakesieve.delivery.verifying import verify
    from lakesieve.erasure.forgetting import forget
    from lakesieve.jobs.api import (
        agreement,
        curate,
        dedup,
        drift,
        export,
        gate,
        labels,
        leakage,
        mix,
        publish,
        rebuild,
        split,
        template,
    )
    from lakesieve.jobs.guard import Guard
    from lakesieve.jobs.result import Result
    from lakesieve.report.story import explain

__all__ = [
    "GateError",
    "Guard",
    "InputError",
    "Result",
    "agreement",
    "curate",
    "dedup",
    "drift",
    "explain",
    "export",
    "forget",
    "gate",
    "labels",
    "leakage",
    "mix",
    "publish",
    "rebuild",
    "split",
    "template",
    "verify",
]
_HOMES = {
    "Guard": "jobs.guard",
    "explain": "report.story",
    "forget": "erasure.forgetting",
    "verify": "delivery.verifying",
}


def __getattr__(name: str) -> Any:
    """Load the engines only when a job is asked for, so that `--help` and workers start fast."""
    if name not in __all__:
        raise AttributeError(f"module 'lakesieve' has no attribute {name!r}")
    keep_freed_memory()
    with rarely_collecting():
        return getattr(import_module(f"lakesieve.{_HOMES.get(name, 'jobs.api')}"), name)
