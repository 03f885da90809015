"""A bounded run of records from a text file, on its way from bytes to values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lakesieve.records.problems import Rejected, UnreadableError

BATCH_BYTES = 8 << 20
BATCH_ROWS = 1 << 15
# A record's number in its file, its bytes, and its value.
Parsed = tuple[int, bytes, Any]


@dataclass
class Records:
    """Three lists side by side, which is far quicker than a tuple for each record."""

    numbers: list[int] = field(default_factory=list)
    raws: list[bytes] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)

    def add(self, number: int, raw: bytes, value: Any) -> None:
        self.numbers.append(number)
        self.raws.append(raw)
        self.values.append(value)

    def parsed(self, parse: Callable[..., Any], *arguments: Iterable[Any]) -> "Records":
        """With `parse` mapped over the arguments as values, and the records it refuses rejected."""
        values: list[Any] = []
        refused: dict[int, UnreadableError] = {}
        results = map(parse, *arguments)
        while len(values) < len(self.raws):
            try:
                values.extend(results)
            except UnreadableError as problem:
                refused[len(values)] = problem.with_traceback(None)
                values.append(None)
        if not refused:
            return Records(self.numbers, self.raws, values, self.rejected)
        good = Records(rejected=list(self.rejected))
        for at, record in enumerate(zip(self.numbers, self.raws, values, strict=True)):
            if at in refused:
                good.rejected.append(Rejected(*record[:2], refused[at]))
            else:
                good.add(*record)
        return good


def grouped(records: Iterable[Parsed | Rejected]) -> Iterator[Records]:
    run, size = Records(), 0
    for record in records:
        if isinstance(record, Rejected):
            run.rejected.append(record)
        else:
            run.add(*record)
        size += max(len(record[1]), BATCH_BYTES // BATCH_ROWS)
        if size >= BATCH_BYTES:
            yield run
            run, size = Records(), 0
    if size:
        yield run
