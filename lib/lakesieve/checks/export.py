"""Shards for a trainer."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.delivery import planning
from lakesieve.lake.tables import EXPORTS
from lakesieve.records import columns, groups
from lakesieve.records.content import Role
from lakesieve.records.dialogues import TOOL_KEYS
from lakesieve.records.options import Path, listed
from lakesieve.records.trainer_layouts import Needs
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import ORIGIN, STANDING, Matched, MatchStage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import place_of


def _by_pattern(given: Any) -> Any:
    """From flags: `MIT`, or `wiki*=CC-BY-SA-4.0`."""
    if isinstance(given, dict) or not isinstance(own := listed(given), list | tuple):
        return given
    return {pattern or "*": name for pattern, _, name in (str(n).rpartition("=") for n in own)}


class Export(Check, MatchStage):
    """Writes the rows as shards for a trainer. A row that the layout cannot hold is left out and
    listed. Only the `export` job runs it."""

    name = "export"
    advice = (
        "See `left_out.csv`. `--layout openai` holds most chats, and `--layout source` all rows."
    )
    sees_all: ClassVar[bool] = True
    to: Path = Field(None, description="The export's folder.")
    layout: Literal["alpaca", "sharegpt", "openai", "source"] = Field(
        "source", description="`alpaca`, `sharegpt`, `openai`, or `source` for each as it came."
    )
    format: Literal["jsonl", "parquet", "hdf5"] = Field(
        "jsonl", description="`jsonl`, `parquet` or `hdf5`."
    )
    shard_mb: float = Field(64, gt=0, le=1024, description="The text in a shard, in megabytes.")
    split_by: str | None = Field(
        None, description="The column that names each row's split; by default `split`, if any."
    )
    shuffle: bool | None = Field(None, description="Shuffle the rows. By default, those of a mix.")
    seed: int = Field(0, description="Another number gives another shuffle.")
    title: str | None = Field(None, description="The dataset's name; by default its folder's.")
    licences: Annotated[dict[str, str], BeforeValidator(_by_pattern)] = Field(
        {}, description="The sources' licences, as `pattern: licence`."
    )

    columns: ClassVar[pa.Schema] = pa.schema(
        [*planning.KEYS, (ORIGIN, pa.string()), *((f"_{own}", pa.bool_()) for own in Needs._fields)]
    )

    def needed_columns(self) -> Sequence[str]:
        return [self.split_by] if self.split_by else []

    def _split_column(self, schema: pa.Schema) -> str | None:
        return None if self.split_by == "" else columns.find(schema, self.split_by or "split")

    def describe(self, rows: Rows) -> dict[str, Any]:
        name = self._split_column(rows.batch.schema)
        sets = groups.single_values(rows.batch, name) if name else pa.nulls(len(rows), pa.string())
        keys = planning.keys_of(rows.batch, sets, rows.notes.get(ORIGIN))
        has_tools = any(columns.find(rows.batch.schema, own) for own in TOOL_KEYS)
        keys["_tools"] = np.full(len(rows), has_tools and self.layout == "sharegpt")
        if self.layout == "alpaca":
            content = rows.content
            keys["_system"] = content.having(content.roles == Role.SYSTEM)
            keys["_history"] = content.total(content.roles == Role.USER) > 1
            keys["_tools"] = np.full(len(rows), has_tools)
        return keys

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.delivery.destination import Destination
        from lakesieve.delivery.stage import delivered
        from lakesieve.delivery.writing import Writer

        (scratch := workspace.folder()).mkdir()
        to = Destination(place_of(self.to or ""))
        needs = Needs(
            *map(bool, rows.agg(*(F.max(f"_{own}") for own in Needs._fields)).collect()[0])
        )
        column = self._split_column(workspace.shards.schema)
        writer = Writer(
            workspace.shards, self.layout, self.format, needs, column, to.attempts, scratch
        )
        seed = self.seed if self.shuffle else None
        plan = planning.planned(rows, int(self.shard_mb * 1e6), seed, workspace)
        found = delivered(plan, writer, to, workspace)
        unfit = workspace.engine.read(found.left_out).where("NOT is_unread")
        findings = marked(unfit.withColumn("_published", F.lit(False)), F.col("reason"), "review")
        exported = workspace.without(rows.where(STANDING), unfit)
        return Matched(findings, Counter([(found, column)]), tables={EXPORTS.name: exported})

    def judge(self, evidence: Evidence) -> Outcome:
        ((found, column),) = evidence.state
        splits = Counter[str]()
        for shard in found.shards:
            splits[shard["split"]] += shard["rows"]
        exported, reasons = splits.total(), evidence.by_reason()
        if (
            exported + found.left_out.rows + evidence.figures["rows.not_sampled"]
            != evidence.input_rows
        ):
            raise RuntimeError("rows do not add up, so nothing was exported")
        metrics = {
            "exported": exported,
            "left_out": found.left_out.rows,
            "shards": len(found.shards),
        }
        details = {"shards": found.shards, "features": found.features, "reading": found.reading}
        details |= {"split_column": column, "counts": {"exported": dict(splits)}}
        note = None
        if reasons:
            note = (
                f"{evidence.count('review'):,} rows do not fit the {self.layout} layout and are "
                f"left out, most for {max(reasons, key=reasons.__getitem__)}"
            ) + "; --layout source holds every row" * (not exported)
        status: Any = "fail" if not exported else "warn" if note else "pass"
        return Outcome(status, metrics | reasons, note, details)
