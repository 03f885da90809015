"""Sides for training and testing that share nothing."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import blobs, listed
from lakesieve.kernels.digests import digests
from lakesieve.kernels.patterns import leaves
from lakesieve.kernels.sketches import banding
from lakesieve.matching.features import Features
from lakesieve.matching.leaks.findings import NO_TIME
from lakesieve.matching.sides.placing import JOINS_SIDES, Placed, Plan, placed
from lakesieve.matching.sides.shares import SIDES, TEST, TRAIN, VALIDATION
from lakesieve.matching.sides.ties import as_ties, ties
from lakesieve.matching.sketches import sketches
from lakesieve.records import columns, groups, times
from lakesieve.records.options import Reading, Time
from lakesieve.records.originals import require_free
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import Matched, Sketching, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

# A side may miss its size by this much of it, or by one row, before the run warns.
TOLERANCE = 0.2


class Split(Check, Sketching):
    """Gives each row a side. Rows that share a group or a prompt, or are near copies, get the
    same one. Only the `split` job runs it."""

    name = "split"
    can_be_overruled: ClassVar[bool] = False
    guarding_flag = "`split`"
    test: float = Field(0.1, gt=0, lt=1, description="The share of the rows to test on.")
    validation: float = Field(0, ge=0, lt=1, description="The share to validate on.")
    seed: int = Field(0, description="Another number gives another split.")
    stratify: bool = Field(True, description="Give each label its share of each side.")
    cutoff: Time = Field(
        None, description="Rows with a later `time` are for testing. By default, the latest share."
    )
    prompts: bool = Field(
        True,
        description="Keep chats with the same or a similar prompt together, whatever they answer.",
    )
    threshold: float = Field(
        0.8, ge=0.2, le=1, description="The least Jaccard similarity of near copies."
    )
    column: str = Field("split", description="The column to write.")
    max_group_tokens: int = Field(
        50_000_000, ge=1, description="The most tokens of similar rows that one task compares."
    )

    columns: ClassVar[pa.Schema] = pa.schema(
        {
            **dict.fromkeys(["_nearby", "_tokens", "_stratum", "_time"], pa.int64()),
            "_merit": pa.float64(),
            "_bands": pa.binary(),
            "_ties": pa.list_(pa.int64()),
            "_side": pa.string(),
        }
    )

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.test + self.validation >= 1:
            raise ValueError("the test and validation shares leave nothing to train on")
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.column):
            raise ValueError("the column's name can have small letters, digits and _")
        return self

    @property
    def shares(self) -> dict[str, float]:
        return {TEST: self.test} | ({VALIDATION: self.validation} if self.validation else {})

    def added_columns(self) -> Mapping[str, pa.DataType]:
        return {self.column: pa.string()}

    def describe(self, rows: Rows) -> dict[str, Any]:
        features, each = Features(rows), np.arange(len(rows))
        keys, nearby = features.prompt_bands(banding(self.threshold))
        hashes = [(each[own != 0], own[own != 0]) for own in features.prompts() * self.prompts]
        hashes += [
            (o, digests(v)[:, 0]) for v, o in leaves(groups.of_rows(rows.batch, rows.options), each)
        ]
        tied = [(owners, pa.array(as_ties(own))) for owners, own in hashes]
        return {
            "_nearby": nearby,
            "_tokens": features.shingles[1].sum(axis=1),
            "_stratum": rows.content.label.view(np.int64) * self.stratify,
            "_time": times.of_rows(rows.batch, rows.options),
            "_merit": np.zeros(len(rows)),
            "_bands": blobs(keys, np.arange(len(rows) + 1)),
            "_ties": listed([(each[:0], pa.array([], pa.int64())), *tied], len(rows)),
            "_side": self._stored_sides(rows),
        }

    def _stored_sides(self, rows: Rows) -> pa.Array:
        """A column of that name is an earlier split's, unless the records came with it."""
        if not (name := columns.find(rows.batch.schema, self.column)):
            return pa.nulls(len(rows))
        require_free(rows.batch, name, "name the new one with --column")
        return columns.as_text(rows.batch, name)

    def sketch_settings(self, options: Reading) -> dict[str, Any]:
        own = {"threshold": self.threshold, "prompts": self.prompts, "column": self.column}
        time = {"time": tuple(filter(None, [options.time])), "timezone": options.timezone}
        return own | time | {"text": options.text, "group": tuple(sorted(options.group))}

    def sketches(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        return sketches(rows, F.col("_ties"), workspace)

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        plan = self._plan(workspace)
        is_timeless = F.col("_time").isNull() & F.lit(bool(workspace.options.time))
        timeless = rows.where(is_timeless).withColumn("detail", F.lit("the time is blank"))
        own = rows.where(~is_timeless).withColumn(
            "_side", F.when(F.col("_published"), F.col("_side"))
        )
        tied = ties(own, self.threshold, self.prompts, self.max_group_tokens, workspace)
        sides = placed(own, tied.where("tie IS NOT NULL"), plan, workspace)
        refused = sides.refused.join(own.select("_row", "_id", "_published"), "_row")
        findings = marked(timeless, NO_TIME, "drop").union(marked(refused, JOINS_SIDES, "drop"))
        state = _state(sides, plan)
        state["unfinished"] = tied.where("tie IS NULL").count()
        return Matched(
            findings, state, sides.rows.select("_row", F.col("side").alias(f"_added_{self.column}"))
        )

    def _plan(self, workspace: Workspace) -> Plan:
        cutoff, held = times.cutoff(self.cutoff, workspace.options), Counter[str]()
        if workspace.held is not None:
            if self.column in workspace.held.columns:
                held.update(dict(workspace.held.groupBy(self.column).count().collect()))
            if workspace.held_rows and (not held or held.keys() - set(SIDES)):
                raise InputError("the lake has rows with no side: give `split` a new --out")
        earlier = workspace.earlier_checks.get(self.name, {}).get("details", {}) if held else {}
        stored = earlier.get("cutoffs", {})
        cuts = {side: times.cutoff(time, workspace.options) or 0 for side, time in stored.items()}
        if TEST in cuts and cutoff not in (None, cuts[TEST]):
            raise InputError(f"the lake was cut at {stored[TEST]}: append without --cutoff")
        is_told = {"test", "validation"} & self.model_fields_set
        shares = self.shares if is_told else earlier.get("shares", self.shares)
        return Plan(shares, self.seed, cutoff, held, cuts)

    def judge(self, evidence: Evidence) -> Outcome:
        state = evidence.state
        shares = {key[1]: state[key] for key in state if key[0] == "share"}
        sizes = {side: state[side] for side in SIDES if state[side] or side in (TRAIN, *shares)}
        total = max(sum(sizes.values()), 1)
        metrics: dict[str, float] = {f"{side}_rows": rows for side, rows in sizes.items()}
        metrics |= {f"{side}_share": rows / total for side, rows in sizes.items()}
        metrics |= {"largest_group": state["largest"], **evidence.by_reason()}
        cutoffs = {key[1]: times.shown(state[key]) for key in state if key[0] == "cut"}
        notes = _missed_sizes(sizes, shares, state)
        if state["unfinished"]:
            metrics["not_fully_compared"] = state["unfinished"]
            notes.append(
                f"{state['unfinished']:,} rows have too many similar ones to compare with all"
            )
        if cutoffs and notes:
            notes.append("a group goes to the side of its latest row")
        if timeless := evidence.findings["drop", NO_TIME]:
            notes.append(f"{timeless:,} rows have no time, and so no side")
        details = {"counts": {"sides": sizes}, "shares": shares, "cutoffs": cutoffs}
        return Outcome("warn" if notes else "pass", metrics, "; ".join(notes) or None, details)


def _missed_sizes(
    sizes: dict[str, int], shares: Mapping[str, float], state: Counter[Any]
) -> list[str]:
    total = sum(sizes.values())
    # A cut-off that was given or stored decides the sizes.
    wanted = {} if state["fixed_cut"] else shares
    missed = [f"{side} is empty" for side, rows in sizes.items() if total and not rows] + [
        f"{side} has {sizes[side] / total:.1%} of the rows, not {share:.1%}"
        for side, share in wanted.items()
        if sizes[side] and abs(sizes[side] - share * total) > max(TOLERANCE * share * total, 1)
    ]
    largest = state["largest"]
    if largest > max(total / 2, 1) or (missed and largest > max(total / 50, 1)):
        missed.append(f"one group of {largest:,} rows ({largest / total:.0%}) has to stay together")
    return missed


def _state(sides: Placed, plan: Plan) -> Counter[Any]:
    """Rows by side, those of the lake included, the largest new family, and the cuts."""
    sizes = sides.rows.groupBy("side", "family").count().groupBy("side")
    state: Counter[Any] = Counter(plan.held)
    for side, rows, largest in sizes.agg(F.sum("count"), F.max("count")).collect():
        state[side], state["largest"] = state[side] + rows, max(state["largest"], largest)
    state["fixed_cut"] = int(bool(plan.held_cuts) or plan.cutoff is not None)
    state.update({("share", side): share for side, share in plan.shares.items()})
    state.update({("cut", side): time for side, time in sides.cuts.items()})
    return state
