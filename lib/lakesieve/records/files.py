"""Source files: their formats, their blocks, and their bytes."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.records.problems import MAX_RECORD_BYTES, oversized
from lakesieve.records.runs import BATCH_BYTES, BATCH_ROWS, Records
from lakesieve.storage import places
from lakesieve.storage.places import Place

FORMATS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".jsonlines"], "json"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".txt", ".text"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
BLOCK_BYTES = 16 << 20
# Small enough to stay in the processor's cache between reading, hashing and counting.
SURVEYED_BYTES = 1 << 19
BOM = b"\xef\xbb\xbf"
UTF_16_BOMS = (b"\xff\xfe", b"\xfe\xff")


def format_of(path: Place) -> str | None:
    name = path.name.removesuffix(path.suffix if path.suffix.lower() in CODECS else "")
    return FORMATS.get(os.path.splitext(name)[1].lower())


class Stamp(NamedTuple):
    """What changes when a file is written to or replaced."""

    size: int
    modified: int
    inode: int


def stamp(path: Place) -> Stamp:
    with naming_errors(path):
        status = path.stat()
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ino)


@dataclass(frozen=True)
class Span:
    """The part of a file that one task reads: bytes of a line file, row groups of Parquet."""

    path: Place
    encoding: str = "utf-8"
    start: int = 0
    end: int | None = None
    records_before: int = 0


def whole(path: Place, encoding: str) -> Span:
    """A file that starts with UTF-16's byte-order mark states its own encoding."""
    with opened(Span(path)) as file:
        is_marked = file.read(2) in UTF_16_BOMS
    return Span(path, "utf-16" if is_marked and encoding != "utf-32" else encoding)


def can_split(span: Span) -> bool:
    return span.encoding == "utf-8" and span.path.suffix.lower() not in CODECS


@contextmanager
def opened(span: Span) -> Iterator[BinaryIO]:
    """The file's bytes as UTF-8, from the start."""
    with naming_errors(span.path), places.reader(span.path) as file:
        stream = file
        if codec := CODECS.get(span.path.suffix.lower()):
            stream = pa.CompressedInputStream(stream, codec)
        if span.encoding != "utf-8":
            stream = pa.transcoding_input_stream(stream, span.encoding, "utf-8")
        reader = io.BufferedReader(stream, 1 << 20)
        if reader.peek(len(BOM)).startswith(BOM):
            reader.read(len(BOM))
        yield cast(BinaryIO, reader)


@contextmanager
def naming_errors(path: Place) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowInvalid) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def lines(span: Span, size: int = BATCH_BYTES) -> Iterator[Records]:
    """The non-blank lines that start in the span, numbered as in the file."""
    with opened(span) as file:
        number, end = span.records_before + 1, span.end
        if span.start and end:
            file.seek(span.start - 1)
            number += len(file.readline(end - span.start + 1)) > 1
        while block := file.read(min(size, max(end - file.tell(), 0)) if end else size):
            raws = block.split(b"\n")
            last = raws.pop()
            # A line longer than a block always reaches a block's end, so only this one can be huge.
            last = last and (last + file.readline(MAX_RECORD_BYTES + 2 - len(last)))
            too_long = len(last) > MAX_RECORD_BYTES + 1
            raws += [last] if last and not too_long else []
            for start in range(0, len(raws), BATCH_ROWS):
                yield _filled(number + start, raws[start : start + BATCH_ROWS])
            number += len(raws) + too_long
            if too_long:
                yield Records(rejected=[oversized(number - 1, last)])
                while last and not last.endswith(b"\n"):
                    last = file.readline(BATCH_BYTES)


def _filled(first: int, raws: list[bytes]) -> Records:
    filled = list(map(bytes.strip, raws))
    numbers = range(first, first + len(raws))
    return Records(list(compress(numbers, filled)), list(compress(raws, filled)))


def survey(path: Place, start: int, size: int, counts_lines: bool) -> tuple[bytes, int]:
    """The SHA-256 of each block in a span, and the lines from which later spans number theirs."""
    hashes, line_ends = b"", 0
    with naming_errors(path), places.reader(path) as file:
        step = SURVEYED_BYTES if isinstance(file, pa.OSFile) else BLOCK_BYTES
        for first in range(start, min(start + size, max(file.size(), 1)), BLOCK_BYTES):
            block, end = hashlib.sha256(), min(first + BLOCK_BYTES, file.size())
            for at in range(first, end, step):
                block.update(piece := file.read_at(min(step, end - at), at))
                if counts_lines:
                    line_ends += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
            hashes += block.digest()
    return hashes, line_ends


def hash_of(path: Place) -> str:
    return file_hash(survey(path, 0, max(stamp(path).size, 1), False)[0])


def file_hash(block_hashes: bytes) -> str:
    """Plain SHA-256 for one block. A longer file is hashed in parallel, as a hash of hashes."""
    if len(block_hashes) == hashlib.sha256().digest_size:
        return f"sha256:{block_hashes.hex()}"
    return f"sha256-of-blocks:{hashlib.sha256(block_hashes).hexdigest()}"
