"""The user's list of sensitive words."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic import Field, field_serializer, model_validator

from lakesieve.kernels.phrases import phrase_hits
from lakesieve.records.options import Names
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Flag, Rows


class Safety(Check, RowStage):
    """Drops rows that hold a listed word or phrase: as whole words, whatever their case, spacing
    or punctuation. With no list, safety is not measured."""

    name = "safety"
    dimension = "text quality"
    skipped_note = "not measured"
    words: Names = Field((), description="Sensitive words and phrases.")
    words_file: Path | None = Field(None, description="A UTF-8 file of more, one on each line.")

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: Any) -> Any:
        """Once, here: workers may not have the file, and the summary has a hash of its words."""
        if not isinstance(given, dict) or not given.get("words_file"):
            return given
        try:
            lines = Path(given["words_file"]).read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise ValueError(f"cannot read words_file: {error}") from None
        if not (listed := [line.strip() for line in lines if line.strip()]):
            raise ValueError("words_file has no words")
        own = given.get("words") or []
        return given | {"words": [*([own] if isinstance(own, str) else own), *listed]}

    @field_serializer("words")
    def _hidden(self, words: tuple[str, ...]) -> list[str]:
        """The list may name people, and is no reading for whoever gets the summary."""
        return [f"sha256:{hashlib.sha256(repr(words).encode()).hexdigest()}"] if words else []

    def is_on(self) -> bool:
        return bool(self.words)

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        found: dict[int, dict[str, None]] = {}
        for text, word in phrase_hits(rows.tokens, self.words).tolist():
            found.setdefault(int(rows.content.owners[text]), {})[self.words[word]] = None
        return rows, [Flag(row, "sensitive_word", "drop", ", ".join(w)) for row, w in found.items()]

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.tally())
