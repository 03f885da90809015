"""Records that cannot be read or hold nothing."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.shingles import ANSWER, PROMPT
from lakesieve.records.content import Role
from lakesieve.records.problems import MAX_RECORD_BYTES, oversized
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import READING_CHECK, RowStage
from lakesieve.stages.rows import Flag, Rows

EMPTY_REASONS = ("empty_text", "empty_answer")
ADVICE = {
    "bad_bytes": "; if the file is not UTF-8, pass --encoding (gb18030, big5, cp1252...)",
    "bad_turn": "; if the rows are not chats, name their text with --text COL",
}


class Validity(Check, RowStage):
    """Quarantines records that cannot be read, with their raw text, and fails the run when most
    are like that: the fault is then in the file or the options rather than in single records."""

    name = READING_CHECK
    dimension = "validity"
    advice = "Mend these records in the source, and run again. They are in quarantine."
    max_unreadable: float = Field(
        0.5, ge=0, le=1, description="The run fails when a larger share of records is unreadable."
    )
    drop_empty: bool = Field(
        True, description="Drop blank documents and chats with a blank answer (`curate`)."
    )

    def reasons(self) -> Sequence[str]:
        return EMPTY_REASONS * self.drop_empty

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        if rows.options.as_is and not self.drop_empty:
            return rows, []
        content = rows.content
        found = {row: (e.reason, e.detail) for row, e in content.problems.items()}
        sizes = as_numpy(pc.binary_length(content.texts).fill_null(0))
        large = oversized(0, b"").problem
        for row in np.flatnonzero(content.total(sizes) > MAX_RECORD_BYTES).tolist():
            found[row] = (large.reason, large.detail)
        present = as_numpy(content.texts.is_valid())
        for row in self._lacking(rows, present, ~content.is_chat):
            found.setdefault(row, ("no_text", "the text is null"))
        if self.drop_empty:
            blank = as_numpy(pc.utf8_is_space(content.texts).fill_null(True)) | (sizes == 0)
            silent = (
                blank & content.is_turn & (content.roles == Role.ASSISTANT) & ~content.is_calling
            )
            for row in {
                *self._lacking(rows, ~blank, np.ones(len(rows), bool)),
                *content.owners[silent].tolist(),
            }:
                kind = "answer" if content.is_chat[row] else "text"
                found.setdefault(row, (f"empty_{kind}", f"the {kind} is blank"))
        return rows, [Flag(row, reason, "drop", detail) for row, (reason, detail) in found.items()]

    @staticmethod
    def _lacking(rows: Rows, good: Array, among: Array) -> list[int]:
        """Rows with no good text where it counts: a chat's answer, or anywhere in a document."""
        content = rows.content
        counts = content.parts == np.where(content.is_chat[content.owners], ANSWER, PROMPT)
        lacking: list[int] = np.flatnonzero(among & ~content.having(counts & good)).tolist()
        return lacking

    def judge(self, evidence: Evidence) -> Outcome:
        reasons = evidence.by_reason()
        causes = {reason: rows for reason, rows in reasons.items() if reason not in EMPTY_REASONS}
        unreadable = sum(causes.values())
        share = evidence.share(unreadable)
        metrics = {"unreadable": unreadable, "unreadable_share": share, **reasons}
        if not unreadable:
            return Outcome("pass", metrics)
        cause = max(causes, key=lambda reason: causes[reason])
        message = (
            f"{unreadable:,} of {evidence.input_rows:,} records are unreadable, most as {cause}"
        )
        message += ADVICE.get(cause, "")
        return Outcome("fail" if share > self.max_unreadable else "warn", metrics, message)
