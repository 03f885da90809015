"""Records from JSON files: one on each line, in an array, or one after another."""

import io
import re
from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import Any, TextIO

from lakesieve.errors import InputError
from lakesieve.records import files, json_text
from lakesieve.records.files import Span
from lakesieve.records.problems import (
    MAX_RECORD_BYTES,
    Rejected,
    UnreadableError,
    decoded,
    oversized,
    too_deep,
)
from lakesieve.records.runs import Parsed, Records

BETWEEN = re.compile(r"[\s,\]\ufeff]*")
FIRST_KEY = re.compile(r'\{\s*("(?:[^"\\]|\\.){0,200}")')
WINDOW = 1 << 20


def is_line_file(span: Span) -> bool:
    """Go by the content, since `.json` and `.jsonl` are both used for both."""
    with files.opened(span) as file:
        head = file.read(WINDOW)
    first, second, *_ = [*islice(filter(bytes.strip, io.BytesIO(head)), 2), b"", b""]
    if not first.lstrip().startswith((b"{", b"[")):
        return True
    if b"\n" not in head:
        return first.startswith(b"{") and b"\r" not in head and len(head) == WINDOW
    if json_text.structure(first.decode(errors="replace")) is not None:
        return bool(second) or first.lstrip().startswith(b"{")
    # The first line is cut short: it is a broken record if the next one starts afresh.
    return first.lstrip().startswith(b"{") and len(first.strip()) > 1 and second[:1] in b"{"


def parsed_lines(run: Records) -> Records:
    # Joining files leaves byte-order marks at the start of lines, and pasting leaves commas.
    texts = map(bytes.removeprefix, run.raws, repeat(files.BOM))
    return run.parsed(json_text.loads, map(bytes.rstrip, texts, repeat(b", \r\n")))


def stream_records(span: Span) -> Iterator[Parsed | Rejected]:
    """The members of a top-level array, or values in a row, holding only one at a time."""
    with files.opened(span) as file:
        stream = _Stream(io.TextIOWrapper(file, "utf-8", "surrogateescape", newline=""))
        for number in count(1):
            if not stream.reach_record():
                break
            yield stream.record(number)
        if stream.unclosed:
            raise InputError(f"{span.path} is cut short: its array has no closing ]")


class _Stream:
    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at = file, "", 0
        self.unclosed = False
        self.next_record: re.Pattern[str] | None = None

    def more(self) -> bool:
        """Read at least as much again as is waiting, so that a long record takes linear time."""
        added = self.file.read(max(WINDOW, len(self.text) - self.at))
        if added:
            self.text, self.at = self.text[self.at :] + added, 0
        return bool(added)

    def reach_record(self) -> bool:
        while True:
            gap = BETWEEN.match(self.text, self.at)
            assert gap
            self.at, self.unclosed = gap.end(), self.unclosed and "]" not in gap[0]
            if self.at == len(self.text):
                if not self.more():
                    return False
            elif self.text[self.at] == "[" and not self.unclosed:
                self.at, self.unclosed = self.at + 1, True
            else:
                return True

    def record(self, number: int) -> Parsed | Rejected:
        if self.next_record is None:
            self.next_record = _start_like(self.text, self.at)
        while True:
            try:
                value, end = json_text.LENIENT.raw_decode(self.text, self.at)
            except RecursionError:
                return self.skip(number, too_deep())
            except ValueError as error:
                # An error near the end of what was read may only mean that the rest is unread.
                cut = getattr(error, "pos", 0) > len(self.text) - 16 or "Unterm" in str(error)
                if cut and len(self.text) - self.at <= MAX_RECORD_BYTES and self.more():
                    continue
                return self.skip(number, json_text.broken(error, self.at))
            if end < len(self.text) or not self.more():
                return _checked(number, self.take(end), value)

    def take(self, end: int) -> bytes:
        raw, self.at = self.text[self.at : end], end
        return raw.encode(errors="surrogateescape")

    def skip(self, number: int, problem: UnreadableError) -> Rejected:
        """Give up on a record, and resume where the text next looks like the start of one."""
        assert self.next_record
        start = b""
        while not (found := self.next_record.search(self.text, self.at + 1)):
            if len(self.text) - self.at > MAX_RECORD_BYTES:
                dropped = self.take(len(self.text) - 1024)
                start = start or dropped
            if not self.more():
                break
        raw = self.take(found.start() if found else len(self.text)).rstrip()
        if not found and self.unclosed and raw.endswith(b"]"):
            raw, self.unclosed = raw[:-1].rstrip(), False
        if start or len(raw) > MAX_RECORD_BYTES:
            return oversized(number, start or raw)
        return Rejected(number, raw.removesuffix(b","), problem)


def _start_like(text: str, at: int) -> re.Pattern[str]:
    """How later records start: with the first one's indentation, or else with its first key."""
    indent = text[text.rfind("\n", 0, at) + 1 : at]
    if indent.isspace():
        return re.compile(rf"\n{indent}(?=\{{)")
    key = FIRST_KEY.match(text, at)
    return re.compile(rf"(?<=[,\n])[ \t]?(?=\{{\s*{re.escape(key[1]) if key else ''})")


def _checked(number: int, raw: bytes, value: Any) -> Parsed | Rejected:
    if len(raw) > MAX_RECORD_BYTES:
        return oversized(number, raw)
    try:
        decoded(raw)
    except UnreadableError as problem:
        return Rejected(number, raw, problem)
    return number, raw, value
