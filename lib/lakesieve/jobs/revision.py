"""A run whose sources are the lake's own rows, so that decisions need no source to be applied."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from lakesieve.engine import delta_log, parts
from lakesieve.engine.base import arrow_schema, quoted
from lakesieve.engine.parts import gathered
from lakesieve.jobs.inputs import Inputs, table_input
from lakesieve.lake import decisions, runs, stored
from lakesieve.lake.decisions import DecisionLog
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA, DECISIONS, FINDINGS, QUARANTINE
from lakesieve.records import columns
from lakesieve.stages.workspace import Workspace


def inputs_of(lake: Lake, workspace: Workspace) -> Inputs:
    """All of `data`, and then the removed rows that decisions may bring back."""
    engine, path = workspace.workers, lake.table(DATA)
    version = delta_log.load(path).version()
    data = engine.read_delta(path, version)
    frames = {DATA.name: (version, data)}
    if (removed := _returning(lake)) is not None:
        held = arrow_schema(data)
        # A contract gave these a type, and gives it again.
        untyped = (columns.find(held, f.name) for f in removed.schema if f.type == pa.string())
        cast = {name: F.col(quoted(name)).cast("string") for name in untyped if name}
        frames[DATA.name] = version, data.withColumns(cast) if cast else data
        written = parts.write_table(workspace.folder(), removed, compress=False)
        frames[QUARANTINE.name] = (
            delta_log.load(lake.table(QUARANTINE)).version(),
            engine.read(written),
        )
    tables = (
        table_input(str(lake.path / name), *own, workspace.options, revised=name)
        for name, own in frames.items()
    )
    return Inputs([*tables])


def _candidates(lake: Lake, published: str) -> pa.Array:
    """Rows that were decided on, the copies of dropped or edited ones, and those that went with a
    dropped one. None that is in `data` or is to be dropped."""
    (log := DecisionLog(lake.table(DECISIONS))).refresh()
    ids = {own.row for own in log.decisions if own.action in decisions.FATES + decisions.EDITS}
    changed = pa.array(
        [d.row for d in log.decisions if d.action in (decisions.DROP, *decisions.EDITS)],
        pa.string(),
    )
    removals = f"{published} AND action = 'drop' AND \"check\" IN ('duplicates', 'decisions')"
    for batch in (
        stored.batches(lake, FINDINGS, removals, ["_id", "related_id"]) if len(changed) else ()
    ):
        ids |= {*batch[0].filter(pc.is_in(batch[1].fill_null(changed[0]), changed)).to_pylist()}
    ids -= {
        row for row, own in decisions.fates(log.decisions).items() if own.action == decisions.DROP
    }
    found = pa.array([*ids], pa.string())
    for table in gathered(stored.batches(lake, DATA, names=["_id"])) if ids else ():
        found = found.filter(pc.invert(pc.is_in(found, table["_id"].combine_chunks())))
    return found


def _returning(lake: Lake) -> pa.Table | None:
    published = stored.among("run_id", (own["run_id"] for own in runs.behind_data(lake)))
    ids = _candidates(lake, published)
    removed = stored.batches(lake, QUARANTINE, f"{published} AND _shape IS NOT NULL")
    found = [own.filter(pc.is_in(own["_id"], ids)) for own in (removed if len(ids) else ())]
    if not sum(map(len, found)):
        return None
    rows = pa.concat_batches(found).sort_by("run_id")
    rows = rows.take([*{name: at for at, name in enumerate(rows["_id"].to_pylist())}.values()])
    read = stored.as_read(rows)
    # The table has the columns of all runs.
    filled = {name: read[name] for name in read.schema.names if read[name].null_count < len(read)}
    return pa.table(filled | {name: rows[name] for name in ("_id", "_source")})
