"""How widely the rows range, and those that are like no others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.lake.tables import COVERAGE
from lakesieve.stages.checks import Check, Evidence, Grid, Outcome, Score
from lakesieve.stages.kinds import MATCHES, Matched, MatchStage, marked
from lakesieve.stages.workspace import Workspace

ATYPICAL = "atypical"
LEAST_ROWS, SHOWN_CLUSTERS = 20, 30


class _Found(NamedTuple):
    clusters: list[dict[str, Any]]
    figures: dict[str, float]
    points: list[tuple[float, float, int]]


class Coverage(Check, MatchStage):
    """Clusters the rows by topic, measures how alike they are, and marks the least typical."""

    name = "coverage"
    advice = "Look at the clusters below: collect what is missing, and thin out what dominates."
    needs_held_rows = True
    enabled: bool = Field(False, description="Measure coverage. `semantic` turns it on.")
    clusters: int | None = Field(
        None, ge=1, le=1000, description="How many. By default √(rows / 2), and 100 at most."
    )
    atypical_share: float = Field(0.05, ge=0, le=1, description="The share of rows to mark.")
    max_mean_cosine: float = Field(0.6, description="Warn when the rows are more alike than this.")
    min_mean_cosine: float = Field(0.3, description="Below this, they are called scattered.")
    max_cluster_share: float = Field(
        0.5, ge=0, le=1, description="Warn when one of five or more clusters has more of the rows."
    )

    def reasons(self) -> Sequence[str]:
        return (ATYPICAL,)

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning import topics
        from lakesieve.meaning.embedding import embedder

        keys = rows.select("_row", "_id", "_published")
        vectors = embedder(workspace).vectors(rows, workspace)
        if (count := vectors.count()) < LEAST_ROWS:
            return Matched(workspace.engine.empty(MATCHES))
        workspace.announce("clustering")
        own = topics.clustered(keys.join(vectors, "_row"), count, self.clusters, workspace)
        places = keys.join(own.places, "_row").withColumn("cluster", F.col("cluster") + 1)
        sizes: dict[int, int]
        terms, sizes = (
            topics.telling_terms(own, workspace),
            dict(places.groupBy("cluster").count().collect()),
        )
        clusters = [
            {"cluster": number, "rows": size, "terms": terms.get(number - 1, [])}
            for number, size in sorted(sizes.items(), key=lambda pair: (-pair[1], pair[0]))
        ]
        totals = (
            F.sum(F.round(F.col(name) * 1e4).cast("long")) for name in COVERAGE.schema.names[-2:]
        )
        means = [total / 1e4 / count for total in places.agg(*totals).collect()[0]]
        figures = dict(zip(("mean_centroid_distance", "mean_cluster_distance"), means, strict=True))
        workspace.facts[self.name] = _Found(
            clusters, {"mean_cosine": own.mean_cosine} | figures, topics.mapped(own)
        )
        new = places.where("NOT _published")
        far = new.orderBy(F.desc("cluster_distance"), "_id").limit(
            int(self.atypical_share * new.count())
        )
        far = far.withColumns(
            {"score": F.col("cluster_distance"), "detail": F.lit("It is far from every cluster.")}
        )
        return Matched(marked(far, ATYPICAL, "review"), tables={COVERAGE.name: new})

    def judge(self, evidence: Evidence) -> Outcome:
        if not evidence.facts:
            return Outcome("skipped", {}, f"not measured: it needs {LEAST_ROWS} rows with text")
        clusters, figures, points = evidence.facts
        rows, cosine = sum(own["rows"] for own in clusters), figures["mean_cosine"]
        largest = clusters[0]["rows"] / rows
        reading = (
            "narrow"
            if cosine > self.max_mean_cosine
            else "scattered"
            if cosine < self.min_mean_cosine
            else "healthy"
        )
        notes = [f"the rows are much alike (mean cosine {cosine:.2f})"] * (reading == "narrow")
        notes += [f"one cluster has {largest:.0%} of the rows"] * (
            largest > self.max_cluster_share and len(clusters) >= 5
        )
        table = [
            [str(own["cluster"]), own["rows"], *[*own["terms"], *[""] * 5][:5]]
            for own in clusters[:SHOWN_CLUSTERS]
        ]
        shown = {"clusters": len(clusters), f"mean cosine ({reading})": cosine}
        return Outcome(
            "warn" if notes else "pass",
            {"clusters": len(clusters), "largest_cluster_share": largest, **figures}
            | evidence.by_reason(),
            "; ".join(notes) or None,
            {"reading": reading, "clusters": clusters, "counts": {"coverage": shown}},
            scores={
                "diversity": Score(min(1 - cosine, 1), "One less the mean cosine between two rows.")
            },
            grids={
                "The largest clusters": Grid(["Cluster", "Rows", "Telling terms", *[""] * 4], table)
            },
            maps={"A sample of the rows, on their two main axes": points},
        )
