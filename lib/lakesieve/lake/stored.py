"""Reading a lake's rows back, with no engine."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from lakesieve.engine import delta_log
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import QUARANTINE, Table
from lakesieve.records import columns, display
from lakesieve.records.display import Shown
from lakesieve.records.options import Reading


def among(column: str, values: Iterable[str]) -> str:
    """A predicate in which each value stays text."""
    spelt = ", ".join("'" + value.replace("'", "''") + "'" for value in values)
    return f'"{column}" IN ({spelt})' if spelt else "false"


def read(lake: Lake, table: Table, where: str | None = None) -> pa.Table:
    """With the table's own columns, even if it was never written."""
    found = [*batches(lake, table, where)]
    return pa.Table.from_batches(found, None if found else table.schema)


def batches(
    lake: Lake, table: Table, where: str | None = None, names: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    if delta_log.exists(path := lake.table(table)):
        for batch in pa.RecordBatchReader.from_stream(delta_log.load(path).scan(names, where)):
            yield batch.cast(pa.schema([(f.name, columns.storable(f.type)) for f in batch.schema]))


def as_read(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Rows of `data` or `quarantine` as a run had them: the source's columns and `_shape`."""
    is_removed = "_raw" in rows.schema.names and "run_id" in rows.schema.names
    own = QUARANTINE.schema.names if is_removed else columns.RESERVED
    renamed = {f"source_{name}": name for name in own if name not in columns.RESERVED}
    kept = {renamed.get(name, name): rows[name] for name in rows.schema.names if name not in own}
    return pa.record_batch(kept | {"_shape": rows["_shape"].fill_null('{"keys":[]}')})


def shown(row: pa.RecordBatch, options: Reading, read: pa.RecordBatch | None = None) -> Shown:
    """Of one row, as it is stored or as it was `read` and then corrected."""
    source = row["_source"][0].as_py()
    if not is_readable(row):
        return Shown.of_text(row["_raw"][0].as_py() or "(Its bytes are not text.)", source)
    return display.shown(read or as_read(row), options)[0]._replace(source=source)


def is_readable(row: pa.RecordBatch) -> bool:
    return bool(row["_shape"][0].is_valid or "_raw" not in row.schema.names)
