"""Annotators who do not agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.parts import Written
from lakesieve.errors import InputError
from lakesieve.records import cells, groups, times
from lakesieve.records.options import Names
from lakesieve.stages.checks import Check, Evidence, Grid, Outcome
from lakesieve.stages.kinds import MATCHES, Matched, MatchStage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import Place

if TYPE_CHECKING:
    from lakesieve.votes.tally import Tally

MOST_VOTES = 50_000_000
NEEDED = ("_item", "_annotator", "_vote")


class Agreement(Check, MatchStage):
    """Measures how far annotators agree, with each other and with themselves. It estimates each
    one's ability and each item's true label, and lists who should label which item next."""

    name = "agreement"
    advice = "Go over the most divided items with the annotators, and hand out the work list."
    item: str | None = Field(None, description="The column that names what was voted on.")
    annotator: str | None = Field(None, description="The column that names who voted.")
    gold: str | None = Field(None, description="A column with the right label, where it is known.")
    seconds: str | None = Field(None, description="A column with how long each vote took.")
    level: Literal["nominal", "ordinal", "interval"] = Field(
        "nominal", description="The labels' scale: `nominal`, `ordinal` or `interval`."
    )
    scale: Names = Field((), description="The labels in order, if they are not numbers.")
    window: Literal["hour", "day", "week", "month", "year"] | None = Field(
        None,
        description="`hour`, `day`, `week`, `month` or `year`. By default, what gives up to 60.",
    )
    load: int = Field(50, ge=1, description="The most items that the work list gives one person.")
    min_alpha: float = Field(0.7, le=1, description="Warn when Krippendorff's alpha is lower.")
    good_consensus: float = Field(
        0.95, ge=0, le=1, description="Warn when fewer items have a majority."
    )
    min_consensus: float = Field(0.8, ge=0, le=1, description="Fail when fewer items have one.")

    columns: ClassVar[pa.Schema] = pa.schema(
        dict.fromkeys([*NEEDED, "_gold"], pa.string())
        | {"_voted_at": pa.int64(), "_seconds": pa.float64()}
    )

    def needed_columns(self) -> Sequence[str]:
        return [*filter(None, [self.item, self.annotator, self.gold, self.seconds])]

    def describe(self, rows: Rows) -> dict[str, Any]:
        names = self.item, self.annotator, rows.options.label, self.gold
        named = zip([*NEEDED, "_gold"], names, strict=True)
        found = {key: groups.single_values(rows.batch, name) for key, name in named if name}
        if self.seconds:
            spelt = groups.single_values(rows.batch, self.seconds)
            found["_seconds"] = seconds = cells.parsed(spelt, pa.float64())
            for odd in (
                spelt.filter(pc.less(seconds, 0).fill_null(True)).drop_null()[:1].to_pylist()
            ):
                raise InputError(f"{self.seconds!r} holds {odd[:40]!r}, which is no duration")
        return found | {"_voted_at": times.of_rows(rows.batch, rows.options)}

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        if workspace.rows > MOST_VOTES:
            raise InputError(
                f"over {MOST_VOTES:,} votes do not fit in one task: take a part of the items"
            )
        workspace.announce("counting votes")
        votes = rows.dropna(subset=[*NEEDED]).select(
            "_place", *self.columns.names, F.lit(0).alias("_task")
        )
        found = workspace.run_groups(votes, 1, partial(self._counted, workspace.folder()))
        blank = rows.where(" OR ".join(f"{name} IS NULL" for name in NEEDED))
        blank = blank.withColumn(
            "detail", F.lit("It has no item, annotator or label, and is not counted.")
        )
        tables = {
            name: workspace.engine.read(own) for each in found for name, own in each.written.items()
        }
        return Matched(
            marked(blank, "incomplete_vote", "review").select(*MATCHES.names),
            Counter(found),
            tables=tables,
        )

    def _counted(self, folder: Place, votes: pa.Table) -> "_Counted":
        from lakesieve.votes import grids, tally

        level = "ordinal" if self.scale and self.level == "nominal" else self.level
        own = tally.tally(votes, level, self.scale, self.window, self.load)
        folder.mkdir(exist_ok=True)
        written = {
            name: parts.write_table(parts.attempt(folder), table, False)
            for name, table in own.tables.items()
        }
        return _Counted(own._replace(tables={}), grids.grids(own), written)

    def judge(self, evidence: Evidence) -> Outcome:
        from lakesieve.votes.verdict import Limits, outcome_of

        if not evidence.state:
            return Outcome("error", {}, "no row has an item, an annotator and a label")
        (found,) = evidence.state
        limits = Limits(self.min_alpha, self.good_consensus, self.min_consensus)
        return outcome_of(found.tally, found.grids, limits)


@dataclass(frozen=True, eq=False)
class _Counted:
    tally: "Tally"
    grids: dict[str, Grid]
    written: dict[str, Written]
