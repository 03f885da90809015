"""The stages that need the whole table, and each check's verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches, gathered
from lakesieve.stages.kinds import (
    Check,
    Evidence,
    MatchStage,
    Measure,
    Outcome,
    Survey,
    named_stages,
)
from lakesieve.stages.workspace import Workspace

STANDING = "_reason IS NULL"


@dataclass(frozen=True)
class Judged:
    # The run's own rows. Those with a `_reason` go to quarantine.
    rows: DataFrame
    findings: DataFrame
    evidence: dict[str, Evidence]

    def outcomes(self, checks: Sequence[Check]) -> dict[str, Outcome]:
        return {
            c.name: c.judge(self.evidence[c.name])
            if c.stages()
            else Outcome("skipped", {}, c.skipped_note)
            for c in checks
        }


def judge(
    rows: DataFrame, input_rows: int, checks: Sequence[Check], workspace: Workspace
) -> Judged:
    flagged = rows.select("_id", F.explode("_findings").alias("found")).select("_id", "found.*")
    nothing = F.lit(None)
    findings = flagged.withColumns(
        {"score": nothing.cast("double"), "related_id": nothing.cast("string")}
    )
    stages = named_stages(checks)
    for name, stage in stages:
        if isinstance(stage, MatchStage):
            found, count = workspace.stash(stage.match(rows.where(STANDING), workspace))
            if not count:
                continue
            rows = _with_drops(rows, found, name, workspace)
            own = found.drop("_row", "related_row").withColumn("check", F.lit(name))
            findings = findings.unionByName(own)
    rows = rows.where(~F.col("_published"))

    workspace.announce("measuring")
    evidence = {check.name: Evidence(input_rows, [c.name for c in checks]) for check in checks}
    for name, action, reason, count in (
        findings.groupBy("check", "action", "reason").count().collect()
    ):
        evidence[name].findings[action, reason] = count
    measures = [(name, stage) for name, stage in stages if isinstance(stage, Measure)]
    for (name, key), count in _measured(rows.where(STANDING), measures, workspace).items():
        evidence[name].state[key] = count
    for name, stage in stages:
        if isinstance(stage, Survey):
            evidence[name].state = stage.survey(rows, workspace)
    return Judged(rows, findings.where(F.col("action").isNotNull()), evidence)


def _with_drops(rows: DataFrame, found: DataFrame, check: str, workspace: Workspace) -> DataFrame:
    drops = workspace.stash(found.where(F.col("action") == "drop").select("_row", "reason"))
    if not drops.rows:
        return rows
    by = F.when(F.col("reason").isNull(), F.col("_check")).otherwise(check)
    marked = workspace.engine.attach(rows, drops.frame)
    return marked.withColumns({"_reason": F.coalesce("_reason", "reason"), "_check": by}).drop(
        "reason"
    )


def _measured(
    rows: DataFrame, measures: list[tuple[str, Measure]], workspace: Workspace
) -> Counter[tuple[str, str]]:
    """All measures in one scan of only the columns that they described."""
    if not measures:
        return Counter()
    described = rows.select(*(name for _, stage in measures for name in stage.columns.names))
    return sum(workspace.engine.run_partitions(described, partial(_measure, measures)), Counter())


def _measure(measures: list[tuple[str, Measure]], batches: Batches) -> Counter[tuple[str, str]]:
    state: Counter[tuple[str, str]] = Counter()
    for table in gathered(batches):
        for name, stage in measures:
            state.update({(name, key): count for key, count in stage.measure(table).items()})
    return state
