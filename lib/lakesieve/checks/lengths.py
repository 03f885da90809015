"""How long the kept rows are."""

from collections import Counter
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.shingles import ANSWER, EARLIER_ANSWERS, PROMPT
from lakesieve.profiles.charts import by_size, statistics
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import Measure
from lakesieve.stages.rows import Rows

TITLES = {
    "tokens": "Rows by length, in tokens",
    "prompt_tokens": "Prompts by length, in tokens",
    "answer_tokens": "Answers by length, in tokens",
}
SERIES = tuple(TITLES)


class Lengths(Check, Measure):
    """Profiles the length of the rows that a run keeps, in words, numbers, operators and CJK
    characters; for chats, of prompts and answers too. It removes nothing."""

    name = "lengths"
    enabled: bool = Field(True, description="Measure lengths.")

    columns: ClassVar[pa.Schema] = pa.schema({f"_length_{name}": pa.int64() for name in SERIES})

    def describe(self, rows: Rows) -> dict[str, Any]:
        content, sizes = rows.content, np.diff(rows.tokens.offsets)

        def total(*parts: int) -> pa.Array:
            counted = np.isin(content.parts, parts) if parts else 1
            sums = content.total(sizes * counted).astype(np.int64)
            return pa.array(sums, mask=~content.is_chat if parts else None)

        totals = (total(), total(PROMPT), total(EARLIER_ANSWERS, ANSWER))
        return dict(zip(self.columns.names, totals, strict=True))

    def measure(self, described: pa.Table) -> Counter[str]:
        """Exact counts: n tokens can have no more than √(2n) different lengths."""
        state: Counter[str] = Counter()
        for name in SERIES:
            lengths = as_numpy(described[f"_length_{name}"].drop_null())
            for length, rows in zip(*np.unique(lengths, return_counts=True), strict=True):
                state[f"{name} {length}"] = int(rows)
        return state

    def judge(self, evidence: Evidence) -> Outcome:
        metrics: dict[str, float] = {}
        charts = {}
        for name in SERIES:
            own = {int(k.split()[1]): n for k, n in evidence.state.items() if k.split()[0] == name}
            if own:
                metrics |= {f"{name}_{key}": value for key, value in statistics(own).items()}
                charts[TITLES[name]] = by_size(*np.array([*own.items()]).T)
        return Outcome("pass", metrics, charts=charts)
