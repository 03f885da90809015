"""Shards in the formats that have columns. The same rows give the same bytes."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.delivery import column_types
from lakesieve.delivery.column_types import JSON, Types
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.patterns import matching
from lakesieve.storage import places
from lakesieve.storage.places import Place

Batches = Iterator[pa.RecordBatch]
SUFFIXES = {"jsonl": "jsonl", "parquet": "parquet", "hdf5": "h5"}
CHUNK_ROWS = 1024


def write_parquet(file: Place, batches: Batches, types: Types, rows: int) -> None:
    with (
        places.writer(file) as opened,
        pq.ParquetWriter(
            opened,
            pa.schema(types),
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
        ) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)


def hdf5_type(column: pa.Array) -> pa.DataType:
    """HDF5 has no null, and its text ends at the first NUL."""
    kind = column.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    is_text = kind == pa.string() and not matching(column, r"\x00").any()
    return kind if (is_number or is_text) and not column.null_count else JSON


def write_hdf5(file: Place, batches: Batches, types: Types, rows: int) -> None:
    """One chunked dataset for each column. The library needs a file on a disk."""
    import h5py

    with tempfile.TemporaryDirectory() as folder:
        local = file if isinstance(file, Path) else Path(folder, file.name)
        with h5py.File(local, "w", track_order=True, locking=False) as opened:
            sets = {}
            for name, kind in types.items():
                is_text = kind in (JSON, pa.string())
                sets[name] = opened.create_dataset(
                    hdf5_name(name),
                    (rows,),
                    h5py.string_dtype() if is_text else kind.to_pandas_dtype(),
                    chunks=(min(rows, CHUNK_ROWS),),
                    track_times=False,
                )
                sets[name].attrs["encoding"] = "json" if kind == JSON else "plain"
            start = 0
            for batch in batches:
                for name, own in sets.items():
                    column = batch[name]
                    column = column.storage.fill_null("null") if column.type == JSON else column
                    own[start : start + len(batch)] = as_numpy(column)
                start += len(batch)
        if local != file:
            with local.open("rb") as source, places.writer(file) as copy:
                shutil.copyfileobj(source, copy)


def hdf5_name(key: str) -> str:
    """A slash would start a group."""
    escaped = key.replace("%", "%25").replace("/", "%2F").replace("\0", "%00")
    return {"": "%", ".": "%2E"}.get(escaped, escaped)


def stash(batch: pa.RecordBatch, file: Place) -> None:
    with places.writer(file) as opened, pa.ipc.new_file(opened, batch.schema) as writer:
        writer.write_batch(batch)


def stashed(files: list[Place], types: Types) -> Batches:
    for file in files:
        with places.mapped(file) as opened:
            yield column_types.conformed(pa.ipc.open_file(opened).get_batch(0), types)


WRITERS = {"parquet": write_parquet, "hdf5": write_hdf5}
