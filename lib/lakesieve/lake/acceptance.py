"""The acceptance sample: which rows are drawn, and what checking them says of all the rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array, U, mixed
from lakesieve.lake.decisions import CHECK, SAMPLE, Decision, in_force
from lakesieve.records import json_text

FAULTS = ("wrong", "personal")
# For 95% confidence.
Z = 1.959964


def drawn(ids: pa.Array, strata: Array, size: int, seed: int) -> Array:
    """Every n-th row of a shuffle within strata, so each stratum gets its share and each row the
    same chance. They come in random order, and so any first few are a fair sample too."""
    lots, size = mixed(digests(ids)[:, 0] + mixed(np.array([seed], U))), min(size, len(ids))
    start = np.random.default_rng(seed).random()
    chosen = np.lexsort((lots, strata))[((np.arange(size) + start) * len(ids) / size).astype(int)]
    ordered: Array = chosen[np.argsort(mixed(lots[chosen]))]
    return ordered


def latest(decisions: Sequence[Decision]) -> tuple[list[Decision], dict[str, Decision]]:
    """The rows of the last draw, and by row the last verdict since."""
    live = in_force([own for own in decisions if own.action in (SAMPLE, CHECK) or own.undoes])
    last = next((own for own in reversed(live) if own.action == SAMPLE), None)
    rows = [own for own in live if last and own.batch == last.batch]
    ids = {own.row for own in rows}
    since = (own for own in live if own.action == CHECK and own.row in ids and own.at >= rows[0].at)
    return rows, {own.row: own for own in since}


def estimates(decisions: Sequence[Decision]) -> dict[str, Any] | None:
    rows, verdicts = latest(decisions)
    if not rows:
        return None
    found = [json_text.loads(own.value or "{}") for own in verdicts.values()]
    counts = {fault: sum(own[fault] for own in found) for fault in FAULTS if found}
    return {
        **json_text.loads(rows[0].value or "{}"),
        "run_id": rows[0].run_id,
        "drawn": len(rows),
        "checked": len(found),
        "rates": {fault: _rate(count, len(found)) for fault, count in counts.items()},
    }


def _rate(count: int, size: int) -> dict[str, float]:
    """With Wilson's interval. Strata can only narrow the true one, so it errs on the safe side."""
    middle = (count + Z**2 / 2) / (size + Z**2)
    reach = Z * math.sqrt(count * (size - count) / size + Z**2 / 4) / (size + Z**2)
    low, high = max(middle - reach, 0), min(middle + reach, 1)
    return {"rows": count, "rate": count / size, "low": low, "high": high}
