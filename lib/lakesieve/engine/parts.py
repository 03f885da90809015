"""Files that the embedded engine's tasks write, sized in bytes where Sail would count rows."""

import uuid
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.kernels.buffers import as_numpy

Batches = Iterator[pa.RecordBatch]
GROUP_BYTES = 8 << 20
GROUPS_IN_FILE = 32
NOTHING = pa.schema({"unused": pa.int32()})
SPILLED = pa.schema({"task": pa.int64(), "file": pa.string(), "batch": pa.int64()})


def gathered(batches: Batches, size: int = GROUP_BYTES) -> Iterator[pa.Table]:
    """Small batches joined up, so that the fixed cost of handling one does not matter."""
    held: list[pa.RecordBatch] = []
    total = 0
    for batch in batches:
        if batch.num_rows:
            held.append(batch)
            total += batch.nbytes
        if total >= size:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held:
        yield pa.Table.from_batches(held)


def write_parts(folder: Path, schema: pa.Schema, final: bool, batches: Batches) -> Batches:
    """The last column is the partition's number, which names the files and so keeps their order."""
    tables = gathered(batches)
    for number in count():
        if (first := next(tables, None)) is None:
            break
        name = f"part-{first[-1][0].as_py():05}-{number:05}-{uuid.uuid4().hex[:8]}.parquet"
        with pa.OSFile(str(folder / name), "wb") as file, _writer(file, schema, final) as writer:
            for table in chain([first], islice(tables, GROUPS_IN_FILE - 1)):
                own = table.remove_column(len(schema)).rename_columns(schema.names)
                writer.write_table(own.cast(schema))
    yield from ()


def _writer(file: pa.NativeFile, schema: pa.Schema, final: bool) -> pq.ParquetWriter:
    # Statistics would copy text into footers, and take time.
    return pq.ParquetWriter(
        file,
        schema,
        compression="snappy" if final else "none",
        use_dictionary=final or [name for name in schema.names if name == "_shape"],
        dictionary_pagesize_limit=1 << 16,
        write_statistics=[name for name in schema.names if name == "run_id"],
        store_schema=False,
    )


def spill(folder: Path, batches: Batches) -> Batches:
    """Write batches sorted by `_task` to one file, and say which batch belongs to which task."""
    path, tasks = str(folder / f"{uuid.uuid4().hex}.arrow"), []
    writer = None
    for table in gathered(batches, 4 * GROUP_BYTES):
        writer = writer or pa.ipc.new_file(pa.OSFile(path, "wb"), table.schema)
        keys = as_numpy(table["_task"])
        order = np.argsort(keys, kind="stable")
        whole = table.combine_chunks()
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            for batch in whole.take(rows).to_batches():
                writer.write_batch(batch)
                tasks.append(int(keys[rows[0]]))
    if writer:
        writer.close()
        yield pa.record_batch([tasks, [path] * len(tasks), range(len(tasks))], schema=SPILLED)


def unspill(places: list[tuple[str, int]]) -> pa.Table:
    readers = {path: pa.ipc.open_file(pa.OSFile(path)) for path in dict(places)}
    return pa.Table.from_batches([readers[path].get_batch(number) for path, number in places])
