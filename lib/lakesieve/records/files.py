"""Source files: their formats, their blocks, and their bytes."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.records.problems import MAX_RECORD_BYTES, oversized
from lakesieve.records.runs import BATCH_BYTES, BATCH_ROWS, Records

FORMATS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".jsonlines"], "json"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".txt", ".text"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
BLOCK_BYTES = 16 << 20
BOM = b"\xef\xbb\xbf"


def format_of(path: Path) -> str | None:
    name = path.with_suffix("") if path.suffix.lower() in CODECS else path
    return FORMATS.get(name.suffix.lower())


@dataclass(frozen=True)
class Span:
    """The part of a file that one task reads: bytes of a line file, row groups of Parquet."""

    path: Path
    encoding: str = "utf-8"
    start: int = 0
    end: int | None = None
    records_before: int = 0


def can_split(span: Span) -> bool:
    return span.encoding == "utf-8" and span.path.suffix.lower() not in CODECS


@contextmanager
def opened(span: Span) -> Iterator[BinaryIO]:
    """The file's bytes as UTF-8, from the start."""
    with naming_errors(span.path), pa.OSFile(str(span.path)) as file:
        stream = file
        if codec := CODECS.get(span.path.suffix.lower()):
            stream = pa.CompressedInputStream(stream, codec)
        if span.encoding != "utf-8":
            stream = pa.transcoding_input_stream(stream, span.encoding, "utf-8")
        reader = io.BufferedReader(stream, 1 << 20)
        start = reader.peek(4)
        if start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{span.path} is not UTF-8 but UTF-16: pass --encoding utf-16")
        if start.startswith(BOM):
            reader.read(len(BOM))
        yield cast(BinaryIO, reader)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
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


def blocks(size: int) -> range:
    return range(0, max(size, 1), BLOCK_BYTES)


def survey(path: Path, start: int) -> tuple[bytes, int]:
    """One block's SHA-256, and its line count, from which later blocks number their records."""
    with naming_errors(path), path.open("rb") as file:
        file.seek(start)
        block = file.read(BLOCK_BYTES)
    line_ends = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return hashlib.sha256(block).digest(), int(line_ends)


def file_hash(block_hashes: list[bytes]) -> str:
    """Plain SHA-256 for one block. A longer file is hashed in parallel, as a hash of hashes."""
    if len(block_hashes) == 1:
        return f"sha256:{block_hashes[0].hex()}"
    return f"sha256-of-blocks:{hashlib.sha256(b''.join(block_hashes)).hexdigest()}"
