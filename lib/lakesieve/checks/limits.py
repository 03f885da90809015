"""Cut-offs on the signals, for those who want them."""

import numpy as np
from pydantic import Field, field_validator

from lakesieve.models.language import UNKNOWN, known_languages
from lakesieve.records.content_kinds import PROSE
from lakesieve.records.options import Names
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Flag, Rows

STRICT_PROSE = {
    "min_tokens": 50,
    "max_tokens": 5000,
    "min_sentences": 2,
    "min_type_token_ratio": 0.25,
    "max_special_share": 0.08,
    "min_language_confidence": 0.85,
}
# Below this, a row in another language is marked and not dropped.
SURE_OF_LANGUAGE = 0.75


class Limits(Check, RowStage):
    """Drops rows by cut-offs on their signals. None is set by default, since the customary ones
    remove good maths, code and short answers. `preset: strict-prose` sets them."""

    name = "limits"
    dimension = "text quality"
    min_tokens: int | None = Field(None, description="`strict-prose`: 50.")
    max_tokens: int | None = Field(None, description="`strict-prose`: 5,000.")
    min_sentences: int | None = Field(None, description="`strict-prose`: 2.")
    min_type_token_ratio: float | None = Field(None, le=1, description="`strict-prose`: 0.25.")
    max_special_share: float | None = Field(None, le=1, description="`strict-prose`: 0.08.")
    min_language_confidence: float | None = Field(None, le=1, description="`strict-prose`: 0.85.")
    max_repeated_lines: float | None = Field(None, le=1, description="A share of a row's bytes.")
    max_repeated_4grams: float | None = Field(None, le=1, description="A share of a row's 4-grams.")
    max_personal_data_density: float | None = Field(
        None, le=1, description="A share of characters."
    )
    languages: Names = Field(
        (),
        description="The allowed languages, such as `[en, zh]`. Prose that is surely in another "
        "is dropped, and doubtful prose is marked. Code, maths and rows too short to tell stay.",
    )

    @field_validator("languages", mode="before")
    @classmethod
    def _norwegian(cls, given: object) -> object:
        """YAML reads a bare `no` as false."""
        return [code or "no" for code in given] if isinstance(given, list) else given

    @field_validator("languages")
    @classmethod
    def _known(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        codes = tuple(code.lower().replace("_", "-").partition("-")[0] for code in given)
        if unknown := set(codes) - known_languages():
            raise ValueError(
                f"unknown language {min(unknown)!r}; use ISO 639 codes such as en or zh"
            )
        return codes

    def bounds(self) -> dict[str, float]:
        return self.model_dump(exclude={"languages"}, exclude_none=True)

    def is_on(self) -> bool:
        return bool(self.bounds() or self.languages)

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        flags = self._foreign(rows) if self.languages else []
        for setting, limit in self.bounds().items():
            side, signal = setting.split("_", 1)
            values = rows.notes[signal]
            for row in np.flatnonzero(values < limit if side == "min" else values > limit).tolist():
                detail = f"{signal} is {values[row]:.6g}, and {setting} is {limit:g}"
                flags.append(Flag(row, setting, "drop", detail))
        return rows, flags

    def _foreign(self, rows: Rows) -> list[Flag]:
        language, confidence = rows.notes["language"], rows.notes["language_confidence"]
        sure = confidence >= SURE_OF_LANGUAGE
        other = ~np.isin(language, [*self.languages, UNKNOWN]) & (rows.kinds == PROSE)
        return [
            Flag(row, "language", "drop" if sure[row] else "review", f"seems to be {language[row]}")
            for row in np.flatnonzero(other).tolist()
        ]

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.tally())
