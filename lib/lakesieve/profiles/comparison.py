"""Two profiles, feature by feature."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from lakesieve.profiles import statistics
from lakesieve.profiles.profile import WHOLE, Column, Profile, Rows, Text
from lakesieve.profiles.statistics import Difference

# New rows have later times and new ids, so only their nulls are compared. An id has many values.
TIME = re.compile(r"(?:^|[_ ])(?i:timestamp|ts|date|datetime)$|_at$")
IDENTIFIER = re.compile(r"(?:^|[_ ])(?i:id|uuid)$|[a-z]I[dD]$|^(?i:key|index|idx|column_1)$")
MANY_VALUES = 100


class Feature(NamedTuple):
    slice: str
    # A column's name, or `text`; and which of its traits, if not its values.
    column: str
    trait: str | None
    difference: Difference

    @property
    def name(self) -> str:
        own = self.column + (f".{self.trait}" if self.trait else "")
        return f"{own} where {self.slice}" if self.slice else own


class SchemaChange(NamedTuple):
    text: str
    is_addition: bool


def features(baseline: Profile, source: Profile, identifiers: Collection[str]) -> Iterator[Feature]:
    for part in sorted(baseline.keys() & source.keys()):
        old, new = baseline[part], source[part]
        for key in (key for key in new.columns if key in old.columns):
            name = new.columns[key].name
            is_identifier = key in identifiers or _is_identifier(old.columns[key])
            for trait, own in _of_column(
                old.columns[key], new.columns[key], (old.count, new.count), is_identifier
            ):
                yield Feature(part, name, trait, own)
        if old.text.weight and new.text.weight:
            yield from (Feature(part, "text", *own) for own in _of_text(old.text, new.text))


def not_compared(source: Profile, found: Iterable[Feature]) -> list[str]:
    """The columns of whose values nothing was compared."""
    compared = {own.column for own in found if own.trait is None}
    return [own.name for own in source[WHOLE].columns.values() if own.name not in compared]


def _is_identifier(column: Column) -> bool:
    values = max(len(column.numbers.bins(column.numbers.dropped)[0]), len(column.categories.values))
    is_varied = bool(column.categories.buckets) or values > min(MANY_VALUES, column.present / 2)
    return bool(TIME.search(column.name) or (IDENTIFIER.search(column.name) and is_varied))


def _of_column(
    old: Column, new: Column, rows: tuple[int, int], is_identifier: bool
) -> Iterator[tuple[str | None, Difference]]:
    sizes = old.present, new.present
    if sizes != rows:
        yield "nulls", statistics.of_shares(1 - sizes[0] / rows[0], 1 - sizes[1] / rows[1], rows)
    if is_identifier or not all(sizes) or _is_retyped(old, new):
        return
    if "number" in (old.sort, new.sort):
        strays = [1 - own.numbers.size / own.present for own in (old, new)]
        if any(strays):
            yield "non_numbers", statistics.of_shares(strays[0], strays[1], sizes)
        yield (
            None,
            statistics.of_numbers(old.numbers, new.numbers, (old.numbers.size, new.numbers.size)),
        )
    elif "text" in (old.sort, new.sort) and old.lengths.size and new.lengths.size:
        sizes = old.lengths.size, new.lengths.size
        if old.categories.buckets or new.categories.buckets:
            sides = (
                {str(n): c for n, c in enumerate(own.categories.hashed()) if c}
                for own in (old, new)
            )
            own = statistics.of_categories(next(sides), next(sides), sizes)
            yield (
                None,
                own._replace(figures={k: own.figures[k] for k in ("jensen_shannon", "chi_square")}),
            )
            yield "length", statistics.of_numbers(old.lengths, new.lengths, sizes)
        else:
            yield (
                None,
                statistics.of_categories(old.categories.values, new.categories.values, sizes),
            )


def _of_text(old: Text, new: Text) -> Iterator[tuple[str, Difference]]:
    sizes = old.size, new.size
    yield "length", statistics.of_numbers(old.lengths, new.lengths, sizes)
    if old.answer_lengths.size and new.answer_lengths.size:
        before, after = (own.size * own.answer_lengths.size / own.weight for own in (old, new))
        yield (
            "answer_length",
            statistics.of_numbers(old.answer_lengths, new.answer_lengths, (before, after)),
        )
    yield "language", statistics.of_categories(old.languages, new.languages, sizes)
    yield "kind", statistics.of_categories(old.kinds, new.kinds, sizes)
    if old.terms or new.terms:
        was, now = (
            {t: min(n / own.weight, 1) for t, n in own.trimmed().terms.items()}
            for own in (old, new)
        )
        yield "vocabulary", statistics.of_terms(was, now, sizes)


def schema_changes(
    baseline: Profile, source: Profile, ignored: Collection[str]
) -> Iterator[SchemaChange]:
    old, new = baseline[WHOLE], source[WHOLE]
    skipped = {*ignored, *old.content_columns, *new.content_columns}
    for key in (key for key in sorted(old.columns | new.columns) if key not in skipped):
        before, after = old.columns.get(key), new.columns.get(key)
        if before and not after and _is_usual(before, old, new):
            yield SchemaChange(f"column {before.name} is gone", False)
        elif after and not before and _is_usual(after, new, old):
            yield SchemaChange(f"column {after.name} is new", True)
        elif before and after and before.sort and after.sort and _is_retyped(before, after):
            yield SchemaChange(
                f"column {after.name} changed from {before.sort} to {after.sort}", False
            )
    if old.text.weight and not new.text.weight:
        yield SchemaChange("the rows no longer have text in a known layout", False)


def _is_usual(column: Column, rows: Rows, others: Rows) -> bool:
    """A field that few JSON records have can be missing from some rows by chance."""
    share = column.present / rows.count
    return share == 1 or statistics.of_shares(share, 0, (rows.count, others.count)).p_value < 1e-3


def _is_retyped(old: Column, new: Column) -> bool:
    """And not a mixed column that lies near the line between two sorts."""
    sorts = old.sorts.keys() | new.sorts.keys()
    return (
        any(
            abs(old.sorts.get(s, 0) / old.present - new.sorts.get(s, 0) / new.present) > 0.25
            for s in sorts
        )
        and old.sort != new.sort
    )
