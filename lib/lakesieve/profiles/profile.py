"""What is known of a table's rows. Two profiles add up to that of all their rows."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.profiles.histograms import Histogram

# With more values than this, or a longer one, a column is counted in buckets by hash.
MOST_VALUES, LONGEST_VALUE, BUCKETS = 1000, 200, 256
MOST_TERMS = 3000
WHOLE = ""
Part = TypeVar("Part", float, "Column", "Rows")


class Categories(msgspec.Struct, frozen=True):
    values: dict[str, int] = {}
    buckets: list[int] = []

    @classmethod
    def of(cls, values: pa.Array, counts: Array, are_short: bool = True) -> "Categories":
        if are_short and len(values) <= MOST_VALUES:
            return cls(dict(zip(values.to_pylist(), counts.tolist(), strict=True)))
        places = (digests(values)[:, 0] % BUCKETS).astype(np.int64)
        return cls(buckets=np.bincount(places, counts, BUCKETS).astype(np.int64).tolist())

    def hashed(self) -> list[int]:
        values, counts = pa.array(self.values, pa.string()), np.array([*self.values.values()], int)
        return self.buckets or Categories.of(values, counts, False).buckets

    def __add__(self, other: "Categories") -> "Categories":
        both = Counter(self.values) + Counter(other.values)
        if not (self.buckets or other.buckets) and len(both) <= MOST_VALUES:
            return Categories(dict(both))
        return Categories(buckets=np.add(self.hashed(), other.hashed()).tolist())


class Column(msgspec.Struct, frozen=True):
    name: str
    # How many values are of each sort: number, text, time or nested.
    sorts: dict[str, int] = {}
    numbers: Histogram = Histogram()
    categories: Categories = msgspec.field(default_factory=Categories)
    lengths: Histogram = Histogram()

    @property
    def present(self) -> int:
        return sum(self.sorts.values())

    @property
    def sort(self) -> str | None:
        """Stray words do not make text of a column of numbers."""
        usual = (sort for sort, count in self.sorts.items() if count > self.present / 2)
        return next(usual, "text") if self.present else None

    def __add__(self, other: "Column") -> "Column":
        sorts = dict(Counter(self.sorts) + Counter(other.sorts))
        parts = (self.numbers + other.numbers, self.categories + other.categories)
        return Column(self.name, sorts, *parts, self.lengths + other.lengths)


class Text(msgspec.Struct, frozen=True):
    """From a sample. Each sampled row counts for as many rows as it stands for."""

    weight: float = 0
    squared_weight: float = 0
    languages: dict[str, float] = {}
    kinds: dict[str, float] = {}
    # The rows that have each term.
    terms: dict[str, float] = {}
    lengths: Histogram = Histogram()
    answer_lengths: Histogram = Histogram()

    @property
    def size(self) -> float:
        """The plain sample that it is worth."""
        return self.weight**2 / self.squared_weight if self.weight else 0

    def __add__(self, other: "Text") -> "Text":
        languages, kinds = added(self.languages, other.languages), added(self.kinds, other.kinds)
        terms = added(self.terms, other.terms)
        weights = self.weight + other.weight, self.squared_weight + other.squared_weight
        lengths = self.lengths + other.lengths, self.answer_lengths + other.answer_lengths
        return Text(*weights, languages, kinds, terms, *lengths)

    def trimmed(self) -> "Text":
        commonest = sorted(self.terms.items(), key=lambda own: (-own[1], own[0]))[:MOST_TERMS]
        return msgspec.structs.replace(self, terms=dict(commonest))


class Rows(msgspec.Struct, frozen=True):
    count: int = 0
    # By folded name. Those that hold the content are described by `text` instead.
    columns: dict[str, Column] = {}
    content_columns: frozenset[str] = frozenset()
    text: Text = msgspec.field(default_factory=Text)

    def __add__(self, other: "Rows") -> "Rows":
        content = self.content_columns | other.content_columns
        columns = {
            n: own for n, own in added(self.columns, other.columns).items() if n not in content
        }
        return Rows(self.count + other.count, columns, content, self.text + other.text)


# By slice, as `column=value`; all rows are under `WHOLE`.
Profile = dict[str, Rows]


def added(one: Mapping[str, Part], other: Mapping[str, Part]) -> dict[str, Part]:
    return {**one, **{key: one[key] + own if key in one else own for key, own in other.items()}}


def dumps(profile: Profile) -> str:
    trimmed = {
        k: msgspec.structs.replace(own, text=own.text.trimmed()) for k, own in profile.items()
    }
    return msgspec.json.encode(trimmed, order="deterministic").decode()


def loads(text: str) -> Profile:
    return msgspec.json.decode(text, type=Profile)
