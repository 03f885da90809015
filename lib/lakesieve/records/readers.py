"""One reader for each file format: what its columns are, how it splits, and its chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, repeat, takewhile
from typing import Any, ClassVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.errors import InputError
from lakesieve.records import columns, csv_files, files, json_files, layouts, turns
from lakesieve.records.chunks import Chunk, TableForm
from lakesieve.records.files import Span
from lakesieve.records.json_rows import RowMaker
from lakesieve.records.layouts import LayoutError
from lakesieve.records.options import Reading
from lakesieve.records.problems import (
    MAX_RECORD_BYTES,
    Rejected,
    UnreadableError,
    decoded,
    oversized,
)
from lakesieve.records.runs import BATCH_BYTES, BATCH_ROWS, Parsed, Records, grouped
from lakesieve.storage import places
from lakesieve.storage.places import Place

SAMPLED_RECORDS = 200
SAMPLED_BYTES = 1 << 16
SEARCHED_RECORDS = 10_000


class UnknownLayoutError(InputError):
    """Nothing says where a source's text is."""


@dataclass(frozen=True)
class Reader:
    """The reader of a file with no records, and the base of the others."""

    whole: Span
    options: Reading
    # Whether each record becomes a Python object on its way.
    parses: ClassVar[bool] = True

    def fields(self) -> list[pa.Field]:
        """Columns whose types the file states."""
        return []

    def untyped(self) -> list[str]:
        """Those of the `fields` that are text only because the format has nothing else."""
        return []

    def kinds(self) -> list[tuple[str, str]]:
        """Columns and kinds of value in the first JSON records: a guess that reading checks."""
        return []

    @property
    def splits_by_line(self) -> bool:
        return False

    def spans(self, size: int, line_counts: Sequence[int]) -> list[Span]:
        """Of about that many bytes, where the format allows."""
        if not self.splits_by_line:
            return [self.whole]
        return [
            replace(self.whole, start=n * size, end=(n + 1) * size, records_before=before)
            for n, before in enumerate(accumulate(line_counts[:-1], initial=0))
        ]

    def chunks(self, span: Span, schema: pa.Schema) -> Iterator[Chunk]:
        return iter(())

    def notes(self) -> dict[str, int]:
        """What the summary should say of how the file was read."""
        return {}


@dataclass(frozen=True)
class JsonReader(Reader):
    by_line: bool

    def records(self, span: Span) -> Iterator[Records]:
        if self.by_line:
            return map(json_files.parsed_lines, files.lines(span))
        return grouped(json_files.stream_records(span))

    def first_records(self) -> Iterator[Parsed | Rejected]:
        """One at a time, so that sampling parses no more than it looks at."""
        if not self.by_line:
            yield from json_files.stream_records(self.whole)
            return
        for run in files.lines(self.whole, SAMPLED_BYTES):
            parsed = json_files.parsed_lines(run)
            yield from zip(parsed.numbers, parsed.raws, parsed.values, strict=True)
            yield from parsed.rejected

    def kinds(self) -> list[tuple[str, str]]:
        maker = RowMaker(pa.schema([]), self.options)
        unknown, seen = None, -1
        for seen, record in enumerate(islice(self.first_records(), SEARCHED_RECORDS)):
            if maker.plans and seen >= SAMPLED_RECORDS:
                break
            try:
                if not isinstance(record, Rejected):
                    maker.hashed_row(record[2], record[1])
            except LayoutError as problem:
                unknown = unknown or problem
            except UnreadableError:
                continue
        if unknown and not maker.plans:
            raise unknown_layout(str(self.whole.path), unknown)
        if seen == 0 and maker.plans and _is_by_column(record[2], self.options):
            raise InputError(
                f"{self.whole.path} holds columns, not records: save it with orient='records'"
            )
        return list(maker.kinds)

    @property
    def splits_by_line(self) -> bool:
        return self.by_line and files.can_split(self.whole)

    def chunks(self, span: Span, schema: pa.Schema) -> Iterator[Chunk]:
        return map(RowMaker(schema, self.options).chunk, self.records(span))


def _is_by_column(record: Any, options: Reading) -> bool:
    """As pandas and `to_dict` write a table: every field has one entry for each row."""
    if not record or (options.as_is and all(type(value) is list for value in record.values())):
        return False
    values = [[*v.values()] if type(v) is dict and "0" in v else v for v in record.values()]
    if not all(type(column) is list and len(column) == len(values[0]) > 1 for column in values):
        return False
    return not any(turns.is_turn(column[0]) for column in values)


@dataclass(frozen=True)
class TableReader(Reader):
    form: TableForm

    def fields(self) -> list[pa.Field]:
        return list(self.form.schema)

    def text_chunk(self, records: Records, cells: list[list[str]], schema: pa.Schema) -> Chunk:
        arrays = [pa.array(column, pa.string()) for column in cells]
        return replace(self.form.chunk(arrays, records.numbers, schema), rejected=records.rejected)


@dataclass(frozen=True)
class CsvReader(TableReader):
    header: csv_files.Header

    def untyped(self) -> list[str]:
        return list(self.form.schema.names)

    def notes(self) -> dict[str, int]:
        return {"header_line": self.header.lines}

    def chunks(self, span: Span, schema: pa.Schema) -> Iterator[Chunk]:
        done = 0
        for batch in csv_files.plain_rows(span, self.header):
            yield self.form.chunk(batch.columns, np.arange(len(batch)) + done + 1, schema)
            done += len(batch)
        for run in grouped(csv_files.records(span, self.header, done)):
            cells = [[row[at] for row in run.values] for at in range(len(self.header.names))]
            yield self.text_chunk(run, cells, schema)


@dataclass(frozen=True)
class TextReader(TableReader):
    @property
    def splits_by_line(self) -> bool:
        return self.options.plain_text == "lines" and files.can_split(self.whole)

    def chunks(self, span: Span, schema: pa.Schema) -> Iterator[Chunk]:
        by_line = self.options.plain_text == "lines"
        for run in files.lines(span) if by_line else [_whole_file(span)]:
            texts = map(bytes.rstrip, run.raws, repeat(b"\r\n" if by_line else b""))
            parsed = run.parsed(decoded, texts)
            yield self.text_chunk(parsed, [parsed.values], schema)


def _whole_file(span: Span) -> Records:
    with files.opened(span) as file:
        raw = file.read(MAX_RECORD_BYTES + 1)
    return (
        Records(rejected=[oversized(1, raw)])
        if len(raw) > MAX_RECORD_BYTES
        else Records([1], [raw])
    )


@dataclass(frozen=True)
class ParquetReader(TableReader):
    # The values of the columns that only the folders' names hold, as in `language=zh/`.
    partitions: list[str | None]
    parses: ClassVar[bool] = False

    def spans(self, size: int, line_counts: Sequence[int]) -> list[Span]:
        with files.naming_errors(self.whole.path), _parquet(self.whole.path) as file:
            metadata = file.metadata
        spans, start, held, before, rows = [], 0, 0, 0, 0
        for group in range(metadata.num_row_groups):
            held += metadata.row_group(group).total_byte_size
            rows += metadata.row_group(group).num_rows
            if held >= size or group == metadata.num_row_groups - 1:
                spans.append(replace(self.whole, start=start, end=group + 1, records_before=before))
                start, held, before = group + 1, 0, rows
        return spans

    def chunks(self, span: Span, schema: pa.Schema) -> Iterator[Chunk]:
        number = span.records_before + 1
        with files.naming_errors(span.path), _parquet(span.path) as file:
            groups = range(span.start, span.end or 0)
            sizes = [file.metadata.row_group(group) for group in groups]
            row_bytes = max(size.total_byte_size / max(size.num_rows, 1) for size in sizes)
            rows = int(min(BATCH_ROWS, BATCH_BYTES / max(row_bytes, 1) + 1))
            for batch in file.iter_batches(rows, list(groups), use_threads=False):
                batch.validate(full=True)
                fixed = [pa.repeat(pa.scalar(v, pa.string()), len(batch)) for v in self.partitions]
                numbers = range(number, number + len(batch))
                yield self.form.chunk([*batch.columns, *fixed], numbers, schema)
                number += len(batch)


def _parquet(path: Place) -> pq.ParquetFile:
    # Buffered, so that one huge row group is not read whole.
    return pq.ParquetFile(
        places.reader(path), buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
    )


def reader_of(path: Place, options: Reading) -> Reader:
    span, kind = files.whole(path, options.encoding), files.format_of(path)
    if kind == "json":
        return JsonReader(span, options, json_files.is_line_file(span))
    if kind == "parquet":
        return _parquet_reader(span, options)
    return _csv_reader(span, options) if kind == "csv" else _text_reader(span, options)


def _text_reader(span: Span, options: Reading) -> Reader:
    with files.opened(span) as file:
        head = file.read(SAMPLED_BYTES).strip()
    if options.plain_text == "lines" and b"\r" in head and b"\n" not in head:
        raise InputError(f"{span.path}: its lines end in CR alone; save it with LF or CRLF")
    return TextReader(span, options, table_form(_text_schema(["text"]), str(span.path), options))


def _parquet_reader(span: Span, options: Reading) -> Reader:
    with files.naming_errors(span.path), _parquet(span.path) as file:
        own = file.schema_arrow
    folders = takewhile(lambda name: "=" in name, reversed(span.path.parent.parts))
    pairs = [tuple(map(unquote, name.split("=", 1))) for name in folders]
    fixed = {name: value for name, value in reversed(pairs) if not columns.find(own, name)}
    form = table_form(pa.schema([*own, *_text_schema(list(fixed))]), str(span.path), options)
    values = [None if value == "__HIVE_DEFAULT_PARTITION__" else value for value in fixed.values()]
    return ParquetReader(span, options, form, values)


def _csv_reader(span: Span, options: Reading) -> Reader:
    if not (header := csv_files.find_header(span, options)):
        return Reader(span, options)
    try:
        decoded("".join(header.names).encode(errors="surrogateescape"))
    except UnreadableError as problem:
        raise InputError(f"{span.path}: in the header, {problem.detail}") from None
    if not options.needs_answers and not options.text and (names := _exam_columns(header)):
        header = replace(header, names=names, lines=0, spaced=False)
    form = table_form(_text_schema(header.names), str(span.path), options, "csv")
    return CsvReader(span, options, form, header)


def _exam_columns(header: csv_files.Header) -> list[str] | None:
    """MMLU and its kin have no header: a question, its options, and the right one's letter."""
    *options, last = header.names[1:] or [""]
    letters = list("ABCDE")[: len(options)]
    if len(letters) == len(options) > 1 and last in letters and " " in header.names[0]:
        return ["question", *letters, "answer"]
    return None


def _text_schema(names: list[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def table_form(
    schema: pa.Schema, name: str, options: Reading, origin: str | None = None
) -> TableForm:
    """A lake's own table brings its ids and shapes with it. Any other needs a known layout."""
    is_lake = set(columns.RESERVED) <= set(schema.names)
    named = zip(columns.distinct_names(schema.names), schema.types, strict=True)
    usable = [name for name, kind in named if _is_usable(name, kind, options)]
    try:
        layout = layouts.recognise(usable, options)
    except LayoutError as problem:
        if not is_lake:
            advice = ", and --no-header if the first row is data" * (origin == "csv")
            found = LayoutError("", f"no known layout; {layouts.listed(schema.names)}")
            raise unknown_layout(
                name, problem if len(usable) == len(schema) else found, advice
            ) from None
        layout = layouts.Layout("unknown")
    return TableForm.of_lake(schema, layout) if is_lake else TableForm.of(schema, layout, origin)


def _is_usable(name: str, kind: pa.DataType, options: Reading) -> bool:
    """For a layout. In a table that need have none, a number named `output` is only a number."""
    is_nested, name = pa.types.is_nested(kind), layouts.folded(name)
    if not options.needs_layout and columns.storable(kind) != pa.string():
        holds_turns = name in layouts.TURNS or any(name in pair for pair in layouts.PAIRS)
        return (
            holds_turns
            if is_nested
            else name in (*layouts.LABELS[:-1], layouts.folded(options.label or ""))
        )
    return bool(options.text or is_nested or not layouts.needs_list(name))


def unknown_layout(name: str, problem: UnreadableError, advice: str = "") -> InputError:
    return UnknownLayoutError(f"{name}: {problem.detail}. Name the text with --text COL{advice}.")
