"""A run's sources, opened: their columns, their hashes, and the tasks that read them."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from lakesieve.engine import catalog
from lakesieve.engine.base import Engine, arrow_schema
from lakesieve.errors import InputError
from lakesieve.jobs.locations import CatalogName, DeltaPath, Ignored, Location, locate, missing
from lakesieve.records import files
from lakesieve.records.chunks import TableForm
from lakesieve.records.options import Reading
from lakesieve.records.readers import Reader, reader_of, table_form
from lakesieve.records.schemas import SchemaPlan
from lakesieve.storage.places import Place

Source = str | os.PathLike[str] | DataFrame
# Up to this many blocks, hashing them here is quicker than starting a job to do it.
BLOCKS_ON_DRIVER = 128
# Larger inputs get larger tasks, so that the driver has no more of them to keep track of.
MOST_TASKS = 4096


@dataclass
class FileInput:
    reader: Reader
    stamp: files.Stamp
    hash: str = ""
    spans: Sequence[files.Span] = ()

    @property
    def name(self) -> str:
        return str(self.reader.whole.path)

    def described(self) -> dict[str, Any]:
        return {
            "path": self.name,
            "bytes": self.stamp.size,
            "hash": self.hash,
        } | self.reader.notes()

    def require_unchanged(self) -> None:
        if files.stamp(self.reader.whole.path) != self.stamp:
            raise InputError(f"{self.name} changed while it was being read")


@dataclass
class TableInput:
    # A DataFrame has no name, so it never counts as a source that the lake already holds.
    name: str | None
    version: int | None
    frame: DataFrame
    form: TableForm
    # True of the rows that the lake holds, when a run appends to them.
    published: bool = False
    # The lake's own table that they are from, when a run goes over them to apply decisions.
    revised: str = ""

    @property
    def source(self) -> str:
        return (self.name or "dataframe") + ("" if self.version is None else f"@v{self.version}")

    def described(self) -> dict[str, Any]:
        return {"path": self.name, "version": self.version}


@dataclass
class Inputs:
    sources: list[FileInput | TableInput]
    ignored: list[str] = field(default_factory=list)
    # For each source, which of the user's names led to it.
    given: list[int] = field(default_factory=list)

    @property
    def files(self) -> list[FileInput]:
        return [source for source in self.sources if isinstance(source, FileInput)]

    @property
    def tables(self) -> list[TableInput]:
        return [source for source in self.sources if isinstance(source, TableInput)]

    @property
    def carries_ids(self) -> bool:
        return any(table.form.is_lake for table in self.tables)

    def described(self) -> list[dict[str, Any]]:
        return [source.described() for source in self.sources]

    def schema_plan(self, held: Iterable[pa.Field] = ()) -> SchemaPlan:
        stated = [*held, *(f for table in self.tables for f in table.form.schema)]
        stated += [f for file in self.files for f in file.reader.fields()]
        kinds = [kind for file in self.files for kind in file.reader.kinds()]
        return SchemaPlan.of(stated, kinds)


def located(sources: Sequence[Source], out: Place) -> list[list[Location | DataFrame]]:
    """What each of them names."""
    for source in sources:
        if not isinstance(source, str | os.PathLike | DataFrame):
            raise InputError(
                f"a source is a path or a Spark DataFrame, not {type(source).__name__}"
            )
    return [[own] if isinstance(own, DataFrame) else [*locate(own, out)] for own in sources]


def outlined(sources: Sequence[Source], out: Place) -> list[dict[str, Any]]:
    """As a summary would describe them, as far as that needs no engine and no reading."""
    found: list[dict[str, Any]] = []
    for own in chain(*located(sources, out)):
        if isinstance(own, DeltaPath):
            found.append({"path": str(own.path), "version": own.version})
        elif isinstance(own, DataFrame | CatalogName):
            found.append({"path": own.name if isinstance(own, CatalogName) else None})
        elif not isinstance(own, Ignored):
            found.append({"path": str(own)})
    return found


def open_inputs(
    found: Iterable[Iterable[Location | DataFrame]], engine: Engine, options: Reading
) -> Inputs:
    inputs, seen = Inputs([]), set()
    for number, locations in enumerate(found):
        for location in locations:
            if isinstance(location, DataFrame):
                inputs.sources.append(table_input(None, None, location, options))
            elif location not in seen:
                seen.add(location)
                if isinstance(location, Ignored):
                    inputs.ignored.append(str(location.path))
                else:
                    inputs.sources.append(_opened(location, engine, options))
        inputs.given += [number] * (len(inputs.sources) - len(inputs.given))
    return inputs


def _opened(
    location: Place | DeltaPath | CatalogName, engine: Engine, options: Reading
) -> FileInput | TableInput:
    if isinstance(location, Place):
        stamp = files.stamp(location)
        return FileInput(reader_of(location, options), stamp)
    if isinstance(location, DeltaPath):
        frame = engine.read_delta(location.path, location.version)
        return table_input(str(location.path), location.version, frame, options)
    if table := catalog.read(engine, location.name, location.version):
        return table_input(location.name, table[1], table[0], options)
    raise missing(location.name)


def table_input(
    name: str | None, version: int | None, frame: DataFrame, options: Reading, revised: str = ""
) -> TableInput:
    form = table_form(arrow_schema(frame), name or "the DataFrame", options)
    return TableInput(name, version, frame, form, revised=revised)


def survey(inputs: Inputs, engine: Engine) -> None:
    """Hash every file and count its lines, in parallel, and cut it into spans."""
    blocks = sum(file.stamp.size for file in inputs.files) // files.BLOCK_BYTES
    size = (blocks // max(MOST_TASKS, 4 * engine.slots) + 1) * files.BLOCK_BYTES
    spans = [
        [(file.reader.whole.path, start, size, file.reader.splits_by_line) for start in starts]
        for file in inputs.files
        for starts in [range(0, max(file.stamp.size, 1), size)]
    ]
    if blocks <= BLOCKS_ON_DRIVER:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            surveyed = dict(pool.map(_survey, chain(*spans)))
    else:
        surveyed = dict(engine.run_tasks([*chain(*spans)], _survey))
    for file, own in zip(inputs.files, spans, strict=True):
        hashes, line_counts = zip(*map(surveyed.__getitem__, own), strict=True)
        file.hash = files.file_hash(b"".join(hashes))
        file.spans = file.reader.spans(size, line_counts)


def _survey(span: tuple[Place, int, int, bool]) -> tuple[Any, tuple[bytes, int]]:
    return span, files.survey(*span)
