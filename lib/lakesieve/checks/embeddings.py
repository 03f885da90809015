"""The vectors that the checks of meaning share."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from lakesieve.models.encoder import MULTILINGUAL
from lakesieve.models.neural import Model, require_extra
from lakesieve.records.options import Path
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import FitStage, SideReader, Stage
from lakesieve.stages.workspace import Workspace

if TYPE_CHECKING:
    from lakesieve.meaning.embedding import Embedder


class _Facts(NamedTuple):
    embedder: "Embedder"
    computed: Counter[str]


class Embeddings(Check, FitStage):
    """Turns each distinct document, prompt and answer into a vector, once, for the checks that go
    by meaning. It runs whenever one of those does, and the lake keeps the vectors."""

    name = "embeddings"
    enabled: bool = Field(False, description="Follows the checks that need vectors.")
    model: Path = Field(MULTILINGUAL, description="A sentence-transformers model, or its folder.")
    column: str | None = Field(None, description="A column of your own vectors, in its place.")

    def needed_columns(self) -> Sequence[str]:
        return [self.column] if self.column and self.enabled else []

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        require_extra("--semantic")
        from lakesieve.meaning.embedding import Embedder

        model = None if self.column else Model.located(self.model or MULTILINGUAL)
        workspace.facts[self.name] = _Facts(
            Embedder(model, self.column), workspace.answers.computed
        )
        return Stage()

    def judge(self, evidence: Evidence) -> Outcome:
        from lakesieve.meaning.embedding import LACKING

        embedder, computed = evidence.facts
        details = embedder.model.described() if embedder.model else {"column": self.column}
        metrics = {"encoded_texts": computed[embedder.tag], LACKING: (lacking := computed[LACKING])}
        note = f"{lacking:,} rows have no vector, and were not compared" if lacking else None
        return Outcome("warn" if note else "pass", {**metrics}, note, details)
