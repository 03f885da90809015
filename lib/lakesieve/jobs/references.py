"""Reading the tables that the sources are compared with."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.jobs import identity
from lakesieve.jobs.inputs import Inputs, located, open_inputs
from lakesieve.jobs.job import Job
from lakesieve.jobs.locations import Location
from lakesieve.jobs.reading import read_rows
from lakesieve.jobs.row_pass import RowPass
from lakesieve.lake.folder import Lake
from lakesieve.lake.tombstones import Tombstones
from lakesieve.records import columns
from lakesieve.records.options import Baseline, Reading, Reference
from lakesieve.records.readers import UnknownLayoutError
from lakesieve.stages.checks import named_stages
from lakesieve.stages.kinds import RowStage, SideTable, TableStage
from lakesieve.stages.shards import TASK_SHIFT
from lakesieve.stages.workspace import Workspace

# A record with one of these is a blank, which can leak nothing.
BLANKS = ("no_text",)


@dataclass
class References:
    job: Job
    lake: Lake
    workspace: Workspace
    # For the summary.
    described: list[dict[str, Any]] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    # Whether any reference has the text columns that were named for it.
    _used: dict[tuple[str, ...], bool] = field(default_factory=lambda: defaultdict(bool))

    @contextmanager
    def read(self, reference: Reference, stage: TableStage) -> Iterator[SideTable]:
        self.workspace.announce(f"reading {reference.path}")
        try:
            inputs, options = self._opened(reference)
            (scratch := self.workspace.folder()).mkdir()
            own = Workspace(
                self.workspace.workers,
                scratch,
                options,
                lambda _: None,
                answers=self.workspace.answers,
            )
            stages = named_stages(self.job.checks)
            editing = [(n, s) for n, s in stages if isinstance(s, RowStage) and s.edits]
            row_pass = RowPass(inputs.schema_plan(), options, [*editing, ("", stage)])
            if isinstance(reference, Baseline):
                row_pass = replace(row_pass, tombstones=Tombstones.of(self.lake))
            intake = read_rows(inputs, row_pass, own)
            self.described += inputs.described()
            self.ignored += inputs.ignored
            with own.engine.running():
                _require_readable(rows := intake.rows())
                if not isinstance(reference, Baseline):
                    rows = identity.with_unique_ids(rows, inputs.carries_ids, own)
                yield SideTable(rows.where(~F.col("_unread")), own)
        except InputError as error:
            if isinstance(reference, Baseline):
                raise InputError(f"baseline {reference.path}: {error}") from None
            # The readers' advice names the sources' flags.
            message = re.sub(r"(?<= )--(text|encoding)(?= )", r"--against-\1", str(error))
            message = message.replace(" --no-header ", " `header: false` in the config ")
            raise InputError(f"reference {reference.path}: {message}") from None

    def require_text_found(self) -> None:
        if unused := [text for text, used in self._used.items() if not used]:
            raise InputError(f"no reference has the column {unused[0][0]!r}")

    def _opened(self, reference: Reference) -> tuple[Inputs, Reading]:
        """The sources' `--text` and `--id` hold for a reference that has those columns too."""
        given = self.job.options
        source = self.job.frames.get(reference.path, reference.path)
        (found,) = located([source], self.lake.path)
        if isinstance(reference, Baseline):
            return self._open(found, given), given
        options = given.without_answers(
            text=reference.text,
            id=reference.id,
            label=None,
            encoding=reference.encoding or "utf-8",
            header=reference.header is not False,
        )
        inputs = None
        if shared := reference.text or given.text:
            # A file with a header has no `column_1`, and one without has nothing else.
            header = options.header and not shared[0].startswith("column_")
            alike = options.without_answers(text=shared, header=header)
            with suppress(UnknownLayoutError):
                inputs, options = self._open(found, alike), alike
        if reference.text:
            self._used[reference.text] |= inputs is not None
        if inputs is None:
            options = options.without_answers(text=())
            inputs = self._open(found, options)
        schema = inputs.schema_plan().schema
        columns.require(schema, filter(None, [reference.id]))
        if not options.id and given.id and columns.find(schema, given.id):
            options = options.without_answers(id=given.id)
        return inputs, options

    def _open(self, found: list[Location | DataFrame], options: Reading) -> Inputs:
        inputs = open_inputs([found], self.workspace.workers, options)
        # A JSON file's layout only shows when its columns are planned.
        inputs.schema_plan()
        return inputs


def _require_readable(rows: DataFrame) -> None:
    """An item that cannot be read would pass for clean."""
    unread = rows.where(F.col("_unread") & ~F.col("_reason").isin(*BLANKS))
    for row in unread.orderBy("_place").select("_place", "_findings").take(1):
        found = row["_findings"][0]
        number = row["_place"] % (1 << TASK_SHIFT)
        raise InputError(f"record {number} cannot be read: {found['detail']}")
