"""Figures about each row, for users to query and for later checks."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from lakesieve.kernels import text_counts as counted
from lakesieve.kernels.buffers import byte_spans
from lakesieve.kernels.jit import Array
from lakesieve.kernels.repetition import REPEATED_GRAMS, distinct_tokens
from lakesieve.lake.tables import SIGNAL_COLUMNS
from lakesieve.models.language import SAMPLE_BYTES, language_of
from lakesieve.records.content import Content, Role
from lakesieve.records.content_kinds import KINDS
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Flag, Rows

WINDOWS = 3


class Signals(Check, RowStage):
    """Measures each row, without its system prompt, into the table `signals`. `limits`,
    `outliers` and the slices by language need it."""

    name = "signals"
    enabled: bool = Field(True, description="Measure rows.")

    columns: ClassVar[pa.Schema] = SIGNAL_COLUMNS

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        content, sizes = rows.content, np.diff(rows.tokens.offsets)

        def total(values: Array) -> Array:
            return content.total(values * (content.roles != Role.SYSTEM))

        def share(part: Array, whole: Array) -> Array:
            return np.divide(part, whole, out=np.zeros(len(rows)), where=whole > 0).clip(0, 1)

        counts = [total(column) for column in rows.counts.T]
        tokens, characters = total(sizes), counts[counted.CHARACTERS]
        grams = total(rows.repetition[:, REPEATED_GRAMS]), total(np.maximum(sizes - 3, 0))
        languages, confidences = zip(*map(language_of, _samples(content)), strict=True)
        rows.notes.update(
            tokens=tokens,
            sentences=counts[counted.SENTENCES],
            type_token_ratio=share(distinct_tokens(rows.tokens, rows.segments), tokens),
            special_share=share(counts[counted.SPECIAL], characters),
            repeated_lines=share(counts[counted.REPEATED], counts[counted.LINE_BYTES]),
            repeated_4grams=share(*grams),
            language=np.array(languages),
            language_confidence=np.array(confidences),
            personal_data_density=share(rows.notes.get("_redacted_characters", 0), characters),
            content_kind=KINDS.take(rows.kinds),
        )
        return rows, []

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", {})


def _samples(content: Content) -> list[str]:
    """Up to `SAMPLE_BYTES` of what each row says, from its start, middle and end."""
    data, bounds = byte_spans(content.texts)
    said = np.flatnonzero(np.isin(content.roles, (Role.DOCUMENT, Role.USER, Role.ASSISTANT)))
    budgets = SAMPLE_BYTES // np.bincount(content.owners[said], minlength=1).clip(1, 8)
    view, samples = data.data, [bytearray() for _ in content.is_chat]
    spans = np.column_stack([content.owners[said], bounds[said], bounds[said + 1]])
    for (row, start, end), budget in zip(
        spans.tolist(), budgets[spans[:, 0]].tolist(), strict=True
    ):
        windows = 1 if end - start <= budget or budget < SAMPLE_BYTES else WINDOWS
        for window in range(windows if len(samples[row]) < SAMPLE_BYTES else 0):
            at = start + (end - start) * window // windows
            samples[row] += view[at : min(at + budget // windows, end)]
            samples[row] += b" "
    return [sample.decode(errors="ignore") for sample in samples]
