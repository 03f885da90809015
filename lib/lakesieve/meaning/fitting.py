"""How well each answer fits its own prompt, and the prompts next to it in its file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import as_matrix, cosines
from lakesieve.stages.kinds import MATCHES
from lakesieve.stages.shards import TASK_SHIFT

IRRELEVANT, SHIFTED = "irrelevant_answer", "shifted_answer"
FITS = pa.schema([*MATCHES, ("_place", pa.int64()), ("step", pa.int64()), ("stretch", pa.int64())])
# One task takes 2^RUN_BITS neighbouring records.
RUN_BITS = 13
# A neighbour's answer fits clearly better by this margin. So many such rows are no chance.
MARGIN, LEAST_RUN, SWITCH_COST = 0.1, 5, 1.0


@dataclass(frozen=True)
class Fitter:
    least: float

    def fits(self, table: pa.Table) -> Batches:
        """A row for each chat. It has a `reason` only if its answer does not fit."""
        table = table.sort_by([("_place", "ascending"), ("_id", "ascending")])
        prompts, replies = as_matrix(table["vector"]), as_matrix(table["reply"])
        places, own = as_numpy(table["_place"]), cosines(prompts, replies)
        steps = np.zeros(len(table), np.int64)
        # A table's rows have no order.
        for step in (1, -1) if places[0] % (1 << TASK_SHIFT) else ():
            fits = cosines(prompts, np.roll(replies, -step, axis=0))
            is_shifted = _runs(fits - own - MARGIN) & (steps == 0)
            steps[is_shifted] = step
        is_off = (own < self.least) & as_numpy(table["_is_wordy"]) & (steps == 0)
        holders = np.arange(len(table)) + steps
        holders = pa.array(holders, mask=(steps == 0) | (holders < 0) | (holders >= len(table)))
        details = np.choose(
            steps + 1, [f"Its answer is in the {own} row." for own in ("previous", "", "next")]
        )
        found = {
            **{name: table[name] for name in ("_row", "_id", "_place")},
            "reason": pa.array(np.where(is_off, IRRELEVANT, SHIFTED), mask=~is_off & (steps == 0)),
            "action": ["review"] * len(table),
            "score": own,
            "related_row": table["_row"].take(holders),
            "related_id": table["_id"].take(holders),
            "detail": np.where(is_off, "The answer has little to do with the prompt.", details),
            "step": steps,
            # Where the rows with this step begin.
            "stretch": np.maximum.accumulate(places * (np.diff(steps, prepend=2) != 0)),
        }
        yield from pa.table(found).to_batches()


def _runs(gains: Array) -> Array:
    """The stretches whose gains outweigh the cost of starting and ending one (Viterbi)."""
    best, choices = [0.0, -SWITCH_COST / 2], []
    for gain in gains.tolist():
        choices.append((best[1] - SWITCH_COST > best[0], best[1] >= best[0] - SWITCH_COST))
        best = [max(best[0], best[1] - SWITCH_COST), max(best[1], best[0] - SWITCH_COST) + gain]
    inside, found = best[1] - SWITCH_COST / 2 > best[0], np.zeros(len(gains), bool)
    for at in reversed(range(len(gains))):
        found[at], inside = inside, choices[at][inside]
    for start, end in np.flatnonzero(np.diff(found, prepend=False, append=False)).reshape(-1, 2):
        found[start:end] = end - start >= LEAST_RUN
    return found
