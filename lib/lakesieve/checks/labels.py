"""Labels that are likely to be wrong."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.fingerprints import combined
from lakesieve.kernels.patterns import matching
from lakesieve.matching.features import Features
from lakesieve.records import spellings
from lakesieve.stages.checks import Check, Evidence, Grid, Outcome, Score
from lakesieve.stages.kinds import MATCHES, SUGGESTED, Matched, MatchStage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

REASON = "label_error"
MOST_CLASSES, LEAST_IN_CLASS, READ_CHARACTERS = 1000, 20, 2000
LEAST_INFORMEDNESS = 0.3
SHOWN_CLASSES, SHOWN_PAIRS = 10, 20
UNLEARNT = "the classifier can hardly tell the classes apart"
MULTI_LABEL = "a row has several labels, and multi-label data is not supported"


class Labels(Check, MatchStage):
    """Marks the rows whose label may well be wrong, and suggests another. It learns
    from the other rows' text, or takes your own probabilities. It never changes a label."""

    name = "labels"
    advice = "Relabel the marked rows in `lakesieve review`, and sharpen the most confused classes."
    enabled: bool | None = Field(
        None, description="Look for wrong labels. By default, given `label`."
    )
    probabilities: str | None = Field(
        None,
        description="The column, or the start of the columns' names, of your own probabilities.",
    )
    semantic: bool = Field(False, description="Learn from vectors too. `semantic` turns it on.")
    min_accuracy: float = Field(0.95, ge=0, le=1, description="Warn when fewer labels seem right.")

    columns: ClassVar[pa.Schema] = pa.schema(
        {"_given": pa.string(), "_fold": pa.int64(), "_characters": pa.int64()}
    )

    def is_on(self) -> bool:
        return bool(self.enabled)

    def reasons(self) -> tuple[str]:
        return (REASON,)

    def describe(self, rows: Rows) -> dict[str, Any]:
        content, labels = rows.content, rows.content.label_texts
        is_blank = matching(labels, spellings.BLANK)
        sizes = content.total(as_numpy(pc.utf8_length(content.texts).fill_null(0)))
        return {
            "_given": pc.if_else(is_blank, None, labels),
            "_fold": combined(Features(rows).parts),
            "_characters": np.minimum(sizes, READ_CHARACTERS).astype(np.int64),
        }

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.labelling.suspects import suspects

        workspace.announce("learning the labels")
        counted = (
            rows.dropna(subset="_given").groupBy("_given").agg(F.count("*"), F.sum("_characters"))
        )
        found = sorted(counted.limit(MOST_CLASSES + 1).collect(), key=lambda own: _order(own[0]))
        least = 1 if self.probabilities else LEAST_IN_CLASS
        sizes = {name: size for name, size, _ in found if size >= least}
        if hindrance := _hindrance([own[0] for own in found], len(sizes)):
            if hindrance == MULTI_LABEL and workspace.job == self.name:
                raise InputError(
                    f"{MULTI_LABEL}: give each label a column, and check one at a time"
                )
            return Matched(workspace.engine.empty(MATCHES), Counter([hindrance]))
        rows, vectors = self._embedded(rows, workspace)
        own = suspects(rows, sizes, sum(own[2] for own in found), self.probabilities, workspace)
        if own.informedness < LEAST_INFORMEDNESS:
            return Matched(workspace.engine.empty(MATCHES), Counter([UNLEARNT]))
        pairs = {(a, b): n for a, b, n in own.rows.groupBy("given", "suggested").count().collect()}
        small = [name for name, _, _ in found if name not in sizes]
        detailed = own.rows.withColumns(
            {"detail": F.concat(F.lit(SUGGESTED), "suggested"), "_published": F.lit(False)}
        )
        findings = marked(detailed, REASON, "review")
        if vectors is not None:
            from lakesieve.meaning.label_clusters import dissenters

            others = dissenters(rows.drop("vector"), vectors, workspace)
            findings = findings.union(workspace.without(others, own.rows).select(*MATCHES.names))
        return Matched(findings, Counter([_Found(sizes, small, pairs, *own[1:])]))

    def _embedded(
        self, rows: DataFrame, workspace: Workspace
    ) -> tuple[DataFrame, DataFrame | None]:
        """The labelled rows that have text, each with its `vector`, if that is wanted."""
        if not self.semantic or self.probabilities:
            return rows, None
        from lakesieve.meaning.embedding import as_topics, embedder

        labelled = rows.dropna(subset="_given")
        vectors = embedder(workspace).vectors(labelled, workspace)
        return labelled.join(as_topics(vectors, workspace), "_row"), vectors

    def judge(self, evidence: Evidence) -> Outcome:
        (found,) = evidence.state
        if isinstance(found, str):
            return Outcome("skipped", {}, f"not measured: {found}")
        metrics = {
            "label_errors": evidence.findings["review", REASON],
            "label_accuracy": found.accuracy,
            "classifier_informedness": found.informedness,
            "sampled_rows": found.sampled,
        }
        notes = [f"about {1 - found.accuracy:.1%} of the labels seem wrong"] * (
            found.accuracy < self.min_accuracy
        )
        ranked = sorted(found.pairs.items(), key=lambda own: (-own[1], own[0]))
        confused = [{"label": a, "suggested": b, "rows": n} for (a, b), n in ranked[:SHOWN_PAIRS]]
        formula = "The share of right labels, as a cross-validated classifier estimates it."
        return Outcome(
            "warn" if notes else "pass",
            metrics,
            "; ".join(notes) or None,
            {"most_confused": confused, "classes_too_small": found.small}
            | {"counts": {"labels": {"estimated accuracy": found.accuracy}}},
            scores={"labels": Score(found.accuracy, formula)},
            grids=_confusion(found.pairs, [pair for pair, _ in ranked]),
        )


@dataclass(frozen=True, eq=False)
class _Found:
    sizes: dict[str, int]
    small: list[str]
    # Rows by their label and the suggested one.
    pairs: dict[tuple[str, str], int]
    sampled: int
    accuracy: float
    informedness: float


def _order(label: str) -> tuple[float, str]:
    """Numbers go by size, as scikit-learn orders its classes."""
    return float(label) if re.fullmatch(r"-?\d+(?:\.\d+)?", label) else math.inf, label


def _hindrance(labels: list[str], learnable: int) -> str | None:
    if matching(pa.array(labels, pa.string()), spellings.SEVERAL).any():
        return MULTI_LABEL
    if len(labels) > MOST_CLASSES:
        return f"there are over {MOST_CLASSES:,} different labels"
    if len(labels) < 2:
        return "all rows have the same label" if labels else "no row has a label"
    return f"fewer than two classes have {LEAST_IN_CLASS} rows" if learnable < 2 else None


def _confusion(pairs: dict[tuple[str, str], int], ranked: list[tuple[str, str]]) -> dict[str, Grid]:
    names = sorted(
        [*dict.fromkeys(name for pair in ranked for name in pair)][:SHOWN_CLASSES], key=_order
    )
    rows = [[given, *(pairs.get((given, own)) for own in names)] for given in names]
    title = "Likely errors among the most confused classes: each label, and the one suggested"
    return {title: Grid(["", *names], rows, is_matrix=True)} if names else {}
