"""The stages that need the whole table, and each check's verdict."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches, gathered
from lakesieve.jobs.job import Job
from lakesieve.jobs.reading import Intake
from lakesieve.lake.tables import ANSWERS, FINDINGS
from lakesieve.stages.checks import Evidence, Outcome
from lakesieve.stages.kinds import (
    KEPT_IDS,
    READING_CHECK,
    REPEAT,
    SETTLED,
    STANDING,
    MatchStage,
    Measure,
    Survey,
)
from lakesieve.stages.workspace import Workspace


@dataclass
class Judged:
    # The run's rows. Those with a `_reason` go to quarantine, unless the job is an audit.
    rows: DataFrame
    # By the name of the lake's table.
    tables: dict[str, DataFrame]
    evidence: dict[str, Evidence]
    not_sampled: int = 0
    generated: int = 0

    def settled_marks(self) -> int:
        """How many findings for review are on rows that a reviewer has decided on."""
        if SETTLED not in self.rows.columns:
            return 0
        marks = self.tables[FINDINGS.name].where(F.col("action") == "review")
        own = marks.select("_row", "check", "reason").distinct()
        return self.rows.where(F.col(SETTLED)).select("_row").join(own, "_row").count()

    def outcomes(self, job: Job, counts: Mapping[str, int]) -> dict[str, Outcome]:
        figures: dict[str, float] = {f"rows.{name}": count for name, count in counts.items()}
        outcomes = {}
        for check in job.checks:
            own = Outcome("skipped", {}, check.skipped_note)
            if check.stages():
                own = check.judge(replace(self.evidence[check.name], figures=figures))
                metrics = dict.fromkeys(check.reasons(), 0.0) | own.metrics
                figures |= {f"{check.name}.{name}": value for name, value in metrics.items()}
            if job.revises and any(getattr(stage, "edits", False) for stage in check.stages()):
                own = Outcome("skipped", {}, "the rows were edited when they came in")
            # A check that only measures leaves the verdict to the contract.
            is_excused = own.status == "fail" and check.name in job.measuring
            outcomes[check.name] = replace(own, status="warn") if is_excused else own
        return outcomes


def judge(job: Job, rows: DataFrame, intake: Intake) -> Judged:
    stages, workspace = intake.row_pass.stages, intake.workspace
    steps = [check.name for check in job.checks]
    # What reading removes is gone even where its check only measures.
    reporting = set(steps) if job.audit else job.measuring - {READING_CHECK}
    evidence = {
        name: Evidence(
            intake.input_rows,
            steps,
            name in reporting,
            job.as_is,
            workspace.earlier_checks.get(name, {}),
            {},
        )
        for name in steps
    }
    judged = Judged(rows, {FINDINGS.name: _flagged(rows)}, evidence)
    for name, stage in stages:
        if isinstance(stage, MatchStage):
            _match(judged, name, stage, job.audit, workspace)
    own, findings = judged.rows.where(~F.col("_published")), judged.tables[FINDINGS.name]

    workspace.announce("measuring")
    kinds = ["check", "action", "reason"]
    # A row can have a reason for several items, but ids only tell rows apart once they are unique.
    each = findings if job.is_summary else findings.select("_id", *kinds).distinct()
    for name, action, reason, count in each.groupBy(*kinds).count().collect():
        evidence[name].findings[action, reason] = count
    measures = [(name, stage) for name, stage in stages if isinstance(stage, Measure)]
    for (name, key), count in _measured(own.where(STANDING), measures, workspace).items():
        evidence[name].state[key] = count
    for name, stage in stages:
        if isinstance(stage, Survey):
            evidence[name].state = stage.survey(judged.rows, workspace)
    findings = findings.where(F.col("action").isNotNull())
    if reporting:
        reports = F.col("check").isin(*reporting)
        findings = findings.where(~reports | (F.col("action") != "edit"))
        findings = findings.withColumn(
            "action", F.when(reports, "review").otherwise(F.col("action"))
        )
    judged.tables[FINDINGS.name] = findings
    if answers := workspace.answers.new:
        judged.tables[ANSWERS.name] = reduce(DataFrame.union, map(workspace.engine.read, answers))
    for name, facts in workspace.facts.items():
        evidence[name].facts = facts
    return judged


def _flagged(rows: DataFrame) -> DataFrame:
    """The findings of the row stages."""
    flagged = rows.select("_row", "_id", F.explode("_findings").alias("found"))
    absent = {"score": "double", "related_row": "long", "related_id": "string"}
    nulls = (F.lit(None).cast(kind).alias(name) for name, kind in absent.items())
    return flagged.select("_row", "_id", "found.*", *nulls)


def _match(
    judged: Judged, name: str, stage: MatchStage, is_audit: bool, workspace: Workspace
) -> None:
    own_drops = (F.col("_check") == name) & F.lit(stage.sees_own_drops) | F.lit(stage.sees_all)
    matched = stage.match(judged.rows.where(F.expr(STANDING) | own_drops), workspace)
    judged.evidence[name].state = matched.state
    judged.tables |= matched.tables
    if matched.added is not None:
        judged.rows = workspace.engine.attach(judged.rows, matched.added)
    findings = matched.findings
    if stage.can_be_overruled and KEPT_IDS in judged.rows.columns:
        findings = _overruled(findings, judged.rows, workspace)
    found, count = workspace.stash(findings)
    if count:
        own = found.withColumn("check", F.lit(name))
        judged.tables[FINDINGS.name] = judged.tables[FINDINGS.name].unionByName(own)
        if is_audit or not judged.evidence[name].audit:
            judged.rows = _with_drops(judged.rows, found, name, not is_audit, workspace)
    if matched.copies is not None:
        _sample(judged, matched.copies, workspace)


def _sample(judged: Judged, copies: DataFrame, workspace: Workspace) -> None:
    """A duplicate has to name a kept row, so it is not sampled either if its keeper is not."""
    findings = judged.tables[FINDINGS.name]
    passed = workspace.without(judged.rows.where(STANDING), copies).select("_row")
    related = passed.toDF("related_row").join(findings, "related_row")
    gone = workspace.stash(passed.union(related.where("action = 'drop'").select("_row")).distinct())
    orphans = gone.frame.toDF("related_row").withColumn("_is_orphan", F.lit(True))
    findings = workspace.engine.attach(
        workspace.without(findings, gone.frame), orphans, "related_row"
    )
    judged.tables[FINDINGS.name] = findings.where("_is_orphan IS NULL").drop("_is_orphan")
    rows = workspace.without(judged.rows, gone.frame)
    numbers = F.explode(F.sequence(F.lit(2).cast("long"), "_copies")).alias("_copy")
    repeats = workspace.stash(copies.where("_copies > 1").select("_row", numbers))
    if repeats.rows:
        name = F.concat("_id", F.lit(REPEAT), F.col("_copy").cast("string"))
        rows = rows.unionByName(
            repeats.frame.join(rows, "_row").withColumn("_id", name).drop("_copy")
        )
    judged.rows, judged.not_sampled, judged.generated = (
        workspace.stash(rows).frame,
        gone.rows,
        repeats.rows,
    )


def _overruled(findings: DataFrame, rows: DataFrame, workspace: Workspace) -> DataFrame:
    kept = rows.where(F.array_contains(KEPT_IDS, F.col("_id"))).select(
        "_row", F.lit(True).alias("kept")
    )
    action = F.when(F.col("kept") & (F.col("action") == "drop"), "review").otherwise(
        F.col("action")
    )
    return workspace.engine.attach(findings, kept).withColumn("action", action).drop("kept")


def _with_drops(
    rows: DataFrame, found: DataFrame, check: str, removes: bool, workspace: Workspace
) -> DataFrame:
    """In an audit, a row only gets the `_check` that would have removed it."""
    dropping = found.where(F.col("action") == "drop").groupBy("_row")
    drops = workspace.stash(dropping.agg(F.min("reason").alias("reason")))
    if not drops.rows:
        return rows
    by = F.when(F.col("reason").isNull(), F.col("_check")).otherwise(check)
    marked = workspace.engine.attach(rows, drops.frame)
    reason = F.coalesce("_reason", "reason") if removes else F.col("_reason")
    return marked.withColumns({"_reason": reason, "_check": by}).drop("reason")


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
