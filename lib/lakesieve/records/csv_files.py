"""Rows from CSV and TSV files. Every cell stays text, so "007" keeps its zeros."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lakesieve.kernels.patterns import matching
from lakesieve.records import files, layouts
from lakesieve.records.files import Span
from lakesieve.records.options import Reading
from lakesieve.records.problems import (
    MAX_RECORD_BYTES,
    Rejected,
    UnreadableError,
    decoded,
    oversized,
)
from lakesieve.records.runs import BATCH_ROWS, Parsed

SEPARATORS = ",\t;|"
SEARCHED_LINES = 40
MAX_TITLE_ROWS = 10
PLAIN_BYTES = 1 << 20


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    # Lines before the first record: titles, empty rows and the header itself.
    lines: int
    # Whether a space follows each separator, as when a file is typed by hand.
    spaced: bool
    # How many of the next rows are as wide. The wrong separator gives ragged rows or one column.
    agreeing: int


def find_header(span: Span, options: Reading) -> Header | None:
    """The first row that names a known layout, under any separator; else the best-fitting one."""
    with files.opened(span) as file:
        head = list(islice(_text_lines(file), SEARCHED_LINES))
    order = "\t" + SEPARATORS if ".tsv" in span.path.name.lower() else SEPARATORS
    choices = [header for separator in order for header in _headers(head, separator)]
    if not choices:
        return None
    known = [header for header in choices if options.header and _is_known(header, options)]
    first = min((header.lines for header in known), default=0)
    known = [header for header in known if header.lines == first]
    # A spreadsheet pads a title with empty cells to the table's width.
    untitled = [own for own in choices if any(own.names[1:]) and options.header]
    best = max(known or untitled or choices, key=lambda own: (own.agreeing, len(own.names)))
    if options.header:
        return best
    names = [f"column_{number + 1}" for number in range(len(best.names))]
    return replace(best, names=names, lines=0, spaced=False)


def _headers(head: list[str], separator: str) -> Iterator[Header]:
    """Rows that could be the header: the first, and those under rows that look like a title."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error:
        return
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    for at, (line, row) in enumerate(rows[:MAX_TITLE_ROWS]):
        set_apart = at and (len(row) != len(rows[at - 1][1]) or line > rows[at - 1][0] + 1)
        if set_apart or max(filled[:at], default=0) < max(filled[at], 2):
            agreeing = sum(len(other) == len(row) for _, other in rows[at:]) * (len(row) > 1)
            spaced = head[line - 1].count(f"{separator} ") == len(row) - 1 > 0
            yield Header(separator, [name.strip() for name in row], line, spaced, agreeing)


def _is_known(header: Header, options: Reading) -> bool:
    try:
        return layouts.recognise(header.names, options).name != layouts.RECORD
    except UnreadableError:
        return False


def plain_rows(span: Span, header: Header) -> Iterator[pa.RecordBatch]:
    """The first records, for as long as each line is simply one. Arrow reads those far faster."""
    names = [*map(str, range(len(header.names)))]
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=2 * PLAIN_BYTES, column_names=names
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=header.separator, quote_char=False, ignore_empty_lines=False
    )
    typing = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    with files.opened(span) as file:
        above = b"".join(file.readline(PLAIN_BYTES) for _ in range(header.lines))
        if (
            header.spaced
            or len(names) < 2
            or len(above.splitlines()) != above.count(b"\n")
            or above.count(b"\n") != header.lines
        ):
            return
        while block := file.read(PLAIN_BYTES) + (end := file.readline(PLAIN_BYTES)):
            if b'"' in block or block.startswith(files.BOM) or len(end) == PLAIN_BYTES:
                return
            try:
                table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, typing)
            except pa.ArrowInvalid:
                return
            for batch in table.to_batches(BATCH_ROWS):
                is_filled = np.zeros(len(batch), bool)
                for column in batch.columns:
                    is_filled = is_filled | matching(column, r"[!-~\pL]", ~is_filled)
                if not is_filled.all():
                    return
                yield batch


def records(span: Span, header: Header, done: int = 0) -> Iterator[Parsed | Rejected]:
    """The rows under the header, after the plain ones that are `done`, numbered from 1. Rows with
    nothing in them are not records."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    numbers, width = count(done + 1), len(header.names)
    with files.opened(span) as file:
        source = _Lines(islice(_text_lines(file), header.lines + done, None))
        for text, cells in _rows(source, header):
            if cells is not None and not any(map(str.strip, cells)):
                continue
            number, raw = next(numbers), text.encode(errors="surrogateescape")
            if len(raw) > MAX_RECORD_BYTES:
                yield oversized(number, raw)
                continue
            try:
                decoded(raw)
                yield number, raw, _fitted(cells, width)
            except UnreadableError as problem:
                yield Rejected(number, raw, problem)


def _fitted(cells: list[str] | None, width: int) -> list[str]:
    if cells is None:
        raise UnreadableError("broken_row", "a quoted cell does not end properly")
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise UnreadableError("broken_row", f"{len(cells)} cells under a header of {width}")
    return cells[:width]


def _text_lines(file: Iterable[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")  # type: ignore[type-var]
    while line := text.readline(MAX_RECORD_BYTES + 1):
        yield line
        while len(line) > MAX_RECORD_BYTES and not line.endswith(("\n", "\r")):
            line = text.readline(MAX_RECORD_BYTES + 1)


class _Lines:
    """Lines that can be handed back, so that a stray quote costs one row and not all the rest."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines = lines
        self.taken: list[str] = []
        self.returned: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.taken.append(self.returned.pop() if self.returned else next(self.lines))
        return self.taken[-1]


def _rows(source: _Lines, header: Header) -> Iterator[tuple[str, list[str] | None]]:
    # With one column nothing is a separator, and nobody quotes a comma.
    separator = header.separator if len(header.names) > 1 else "\0"
    reader = csv.reader(source, delimiter=separator, skipinitialspace=header.spaced, strict=True)
    while True:
        source.taken = []
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        # Tab-separated files are often written with no quoting at all. Then a quote is only text,
        # and the lines that it seems to join are each a whole row.
        joined = len(source.taken) > 1 and separator == "\t"
        if joined and all(_is_whole(line, len(header.names)) for line in source.taken):
            cells = None
        if cells is None:
            line, *rest = source.taken
            source.returned += reversed(rest)
            yield line, line.rstrip("\r\n").split("\t") if header.separator == "\t" else None
        else:
            yield "".join(source.taken), cells


def _is_whole(line: str, width: int) -> bool:
    """A line that starts with a tab is an indented one, inside a quoted cell."""
    return line.count("\t") == width - 1 and not line.startswith("\t")
