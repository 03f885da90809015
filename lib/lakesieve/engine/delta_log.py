"""Delta logs through `deltalake`, which needs no JVM."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import (
    CommitProperties,
    DeltaTable,
    Schema,
    TableFeatures,
    Transaction,
    write_deltalake,
)
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from lakesieve.engine.parts import Part, Written
from lakesieve.errors import InputError
from lakesieve.records.columns import storable
from lakesieve.storage import objects, places
from lakesieve.storage.objects import ObjectPath
from lakesieve.storage.places import Place

APP_ID = "lakesieve"
MAPPING = "delta.columnMapping.mode"
RUN_NOTE = re.compile(r'\{"run_id": "([^"]+)"')
HARMLESS_FEATURES = {"appendOnly", "invariants", "timestampNtz", "deletionVectors", "variantType"}


@dataclass(frozen=True)
class Commit:
    table: Place
    run_id: str
    overwrite: bool
    # Counts the table's commits by lakesieve. Unlike history, it survives the log's clean-up.
    serial: int
    writer: str = APP_ID
    # More to record in the commit.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Whether the table is a user's own, whose columns and properties are not ours to change.
    is_foreign: bool = False
    is_data: bool = False
    # Raises if the lake is no longer this run's.
    confirm: Callable[[], None] = lambda: None

    @property
    def properties(self) -> dict[str, str]:
        # By default the log would keep the start of each text column.
        return {"delta.dataSkippingNumIndexedCols": "0"}

    @property
    def note(self) -> str:
        return json.dumps({"run_id": self.run_id, **self.facts})

    @property
    def marks(self) -> CommitProperties:
        transaction = Transaction(self.writer, self.serial)
        return CommitProperties({"userMetadata": self.note}, app_transactions=[transaction])


def exists(table: Place) -> bool:
    return any(file.suffix in (".json", ".parquet") for file in (table / "_delta_log").glob("*"))


def _options(table: Place) -> dict[str, str]:
    return objects.rust_options() if isinstance(table, ObjectPath) else {}


def load(table: Place, version: int | None = None) -> DeltaTable:
    try:
        return DeltaTable(table.as_uri(), version, _options(table))
    except (DeltaError, OSError) as error:
        at = "" if version is None else f" at version {version}"
        cause = " ".join(str(error).split())[:500]
        if "error sending request" in cause.lower():
            raise ConnectionError(f"cannot reach {table}: {cause}") from None
        raise InputError(f"cannot read the Delta table {table}{at}: {cause}") from None


def lost_file(table: Place, loaded: DeltaTable) -> str | None:
    """A file of that version that was vacuumed or deleted."""
    files = files_of(table, loaded)
    found = places.each(lambda file: file.exists(), files)
    return next(
        (own.name for own, is_there in zip(files, found, strict=True) if not is_there), None
    )


def files_of(table: Place, loaded: DeltaTable) -> list[Place]:
    """Those that are inside the table's folder."""
    names = map(unquote, pa.table(loaded.get_add_actions())["path"].to_pylist())
    return [table / name for name in names if ":/" not in name]


def has_later(table: Place, version: int) -> bool:
    return exists(table) if version < 0 else (table / f"_delta_log/{version + 1:020}.json").exists()


def append_for_good(table: Place, rows: pa.Table) -> None:
    """Appends never conflict. Of two writers that both create the table, one fails harmlessly."""
    configuration = {"delta.appendOnly": "true", "delta.dataSkippingNumIndexedCols": "0"}
    if not exists(table):
        with suppress(DeltaError):
            schema, options = Schema.from_arrow(rows.schema), _options(table)
            DeltaTable.create(
                table.as_uri(), schema, configuration=configuration, storage_options=options
            )
    retrying = CommitProperties(max_commit_retries=100)
    write_deltalake(
        table.as_uri(),
        rows,
        mode="append",
        storage_options=_options(table),
        commit_properties=retrying,
    )


def schema_of(table: Place) -> pa.Schema:
    if not exists(table):
        return pa.schema([])
    return pa.schema(
        [(f.name, storable(f.type)) for f in pa.schema(load(table).schema().to_arrow())]
    )


def serial_of(table: Place, writer: str = APP_ID) -> int:
    return (load(table).transaction_version(writer) or 0) if exists(table) else 0


def row_count(loaded: DeltaTable) -> int:
    """By the files' statistics, which are optional: good enough to size a job by."""
    return int(pc.sum(pa.table(loaded.get_add_actions(flatten=True))["num_records"]).as_py() or 0)


def accepts_files(table: Place) -> bool:
    """Whether plain Parquet files can join the table as they are, with no rule left unchecked."""
    if not exists(table):
        return True
    loaded = load(table)
    protocol, metadata = loaded.protocol(), loaded.metadata()
    features = set(protocol.writer_features or ()) - HARMLESS_FEATURES
    constrained = not all(field.nullable for field in loaded.schema().fields)
    versioned = protocol.min_writer_version in (1, 2, 7)
    return versioned and not (features or constrained or metadata.partition_columns)


def run_folder(table: Place, run_id: str) -> Place:
    return table / f"run-{run_id}"


def commit_files(written: Written, commit: Commit) -> None:
    """Move Parquet files into the table and commit them."""
    if not accepts_files(commit.table):
        raise InputError(
            f"{commit.table} has constraints or Delta features that need --engine spark"
        )
    (home := run_folder(commit.table, commit.run_id)).mkdir(parents=True)
    places.each(lambda file: places.transfer(file, home / file.name), written.files)
    actions = [_add_action(home, part) for part in written.parts]
    delta_schema = Schema.from_arrow(written.schema)
    table = load(commit.table) if exists(commit.table) else None
    # After the upload, and after the table is read: whoever takes over from here on `fence`s it.
    try:
        commit.confirm()
    except InputError:
        places.remove_tree(home)
        raise
    if table is None:
        create_table_with_add_actions(
            commit.table.as_uri(),
            delta_schema,
            actions,
            configuration=commit.properties,
            storage_options=_options(commit.table),
            commit_properties=commit.marks,
        )
        return
    # deltalake would commit the column without the feature, and no reader could open the table.
    features = table.protocol().reader_features or ()
    if '"timestamp_ntz"' in delta_schema.to_json() and "timestampNtz" not in features:
        table.alter.add_feature(TableFeatures.TimestampWithoutTimezone, True)
    known = {field.name for field in table.schema().fields}
    added = [field for field in delta_schema.fields if field.name not in known]
    if added and not commit.overwrite:
        table.alter.add_columns(added)
    mode = "overwrite" if commit.overwrite else "append"
    table.create_write_transaction([*actions], mode, delta_schema, commit_properties=commit.marks)


def hindrance_to_rewriting(table: Place) -> str | None:
    """Why its files do not hold just its rows, under their own names."""
    metadata = (loaded := load(table)).metadata()
    if metadata.partition_columns or metadata.configuration.get(MAPPING, "none") != "none":
        return "another tool has given it partitions or column mapping"
    has_vectors = "deletionVectors" in (loaded.protocol().reader_features or ())
    if has_vectors and len(pa.table(loaded.deletion_vectors())):
        return "it has deletion vectors; first run REORG TABLE ... APPLY (PURGE) in Spark"
    return None


def replace_files(old: list[Place], new: Written, commit: Commit, changes_data: bool) -> None:
    (home := run_folder(commit.table, commit.run_id)).mkdir(exist_ok=True)
    places.each(lambda file: places.transfer(file, home / file.name), new.files)
    table, now = load(commit.table), int(time.time() * 1000)
    names = ("/".join(file.parts[len(commit.table.parts) :]) for file in old)
    actions: list[Any] = [RemoveAction(name, changes_data, now) for name in names]
    actions += [_add_action(home, part) for part in new.parts]
    commit.confirm()
    marks = CommitProperties({"userMetadata": commit.note}, max_commit_retries=100)
    table.create_write_transaction(actions, "append", table.schema(), commit_properties=marks)


def runs_after(table: Place, version: int) -> list[str]:
    """The ids of the runs that committed later versions, as far as the log still tells."""
    later = (own for own in load(table).history() if own.get("version", 0) > version)
    return [found[1] for own in later if (found := RUN_NOTE.match(own.get("userMetadata", "")))]


def commit_copy(written: Written, commit: Commit) -> None:
    """Have `deltalake` write the rows anew, with the table's partitions, checks and statistics."""
    files = (pq.ParquetFile(places.reader(file)) for file in written.files)
    batches = (batch.cast(written.schema) for file in files for batch in file.iter_batches())
    rows = pa.RecordBatchReader.from_batches(written.schema, batches)
    mode: Any = "overwrite" if commit.overwrite else "append"
    # Merging fills in the columns that the rows lack. They have none that the table lacks.
    merging: Any = "merge" if exists(commit.table) else None
    try:
        write_deltalake(
            commit.table.as_uri(),
            rows,
            mode=mode,
            schema_mode=merging,
            storage_options=_options(commit.table),
            commit_properties=commit.marks,
        )
    except DeltaError as error:
        raise InputError(f"{commit.table} refused the rows: {str(error).splitlines()[0]}") from None


def _add_action(home: Place, part: Part) -> AddAction:
    path, now = f"{home.name}/{part.name}", int(time.time() * 1000)
    return AddAction(path, part.size, {}, now, True, json.dumps({"numRecords": part.rows}))


def rows_of_run(table: Place, run_id: str) -> Any:
    """As an Arrow stream."""
    return load(table).scan(predicate=f"run_id = '{run_id.replace(chr(39), '')}'")


def delete_run(table: Place, run_id: str) -> None:
    load(table).delete(f"run_id = '{run_id}'")


def fence(table: Place, run_id: str) -> None:
    """Make a commit fail that the run has begun, should it only be stalled. A change of properties
    conflicts with every commit that did not see it."""
    if isinstance(table, ObjectPath) and exists(table):
        load(table).alter.set_table_properties({"lakesieve.fencedRun": run_id}, False)


def remove_unfinished(table: Place) -> None:
    """The files of a commit that was cut off before it got its name."""
    for file in (table / "_delta_log").glob("*"):
        if "#" in file.name or file.suffix == ".tmp":
            file.unlink(missing_ok=True)
