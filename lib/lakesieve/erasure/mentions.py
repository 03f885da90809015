"""Names and words in summaries, profiles and metrics that only the erased rows had."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.erasure.selection import LEAST_SOUGHT
from lakesieve.kernels.patterns import leaves, matching
from lakesieve.lake.runs import Summary
from lakesieve.profiles import profile
from lakesieve.profiles.measuring import terms_of
from lakesieve.profiles.profile import LONGEST_VALUE, Categories
from lakesieve.records import display
from lakesieve.records.content import content_of
from lakesieve.records.options import Reading

ERASED = "(erased)"
# The details of these checks hold no value from a row, and later runs read them.
UNQUOTING = (
    "contract",
    "decisions",
    "embedding_drift",
    "embeddings",
    "export",
    "leakage",
    "split",
    "template",
)
QUOTING_PARTS = ("details", "charts", "grids")
# The report and the exporter look these up, even if someone is called that.
STRUCTURE = {
    *("all", "slices", "steps", "rows_in", "rows_out", "out", "columns", "rows", "is_matrix"),
    *("counts", "features", "distance", "limit", "drifted", "by", "parts", "share", "wanted_share"),
}
ROWS_AT_ONCE = 200


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, value.partition("=")[2])
    elif isinstance(value, dict | list):
        for member in chain(value, value.values() if isinstance(value, dict) else ()):
            yield from strings_in(member)


def _values(batch: pa.RecordBatch) -> pa.Array:
    found = [pa.array([], pa.string())]
    for column in batch.drop_columns("_shape").columns:
        for own, _ in leaves(column, np.arange(len(batch))):
            if own.type != pa.binary():
                text = pc.utf8_slice_codeunits(own.cast(pa.string()), 0, LONGEST_VALUE).unique()
                found += [text, pc.utf8_trim_whitespace(text)]
    return pa.concat_arrays(found).drop_null().unique()


def _said(batch: pa.RecordBatch) -> pa.Array:
    return pc.utf8_lower(display.said(content_of(batch, Reading.model_construct())))


def _is_sought(value: str) -> bool:
    """Inside other text, a shorter one is more likely something else."""
    return len(value) >= (LEAST_SOUGHT if value.isascii() else 2)


@dataclass(frozen=True)
class Mentions:
    values: frozenset[str]
    terms: frozenset[str]

    @classmethod
    def of(
        cls,
        erased: Iterable[pa.RecordBatch],
        staying: Iterable[pa.RecordBatch],
        known: set[str],
        messages: str,
    ) -> "Mentions":
        """`known` are all the strings that the lake has derived from its rows."""
        values, terms = set[str](), set[str]()
        for batch in erased:
            own = _values(batch).to_pylist()
            values |= {v for v in own if v and (v in known or (_is_sought(v) and v in messages))}
            terms |= known.intersection(
                chain.from_iterable(map(terms_of, _said(batch).to_pylist()))
            )
        for batch in staying:
            if not (values or terms):
                break
            own = _values(batch)
            values -= {*own.filter(pc.is_in(own, pa.array(values, pa.string()))).to_pylist()}
            terms = _not_in(_said(batch), terms) if terms else terms
        return cls(frozenset(values), frozenset(terms))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return _any_of(filter(_is_sought, self.values))

    def is_in(self, name: str) -> bool:
        is_named = name in self.values or name.partition("=")[2] in self.values
        return is_named or bool(self._pattern.search(name))

    def summary(self, run: Summary, is_blind: bool) -> Summary:
        """Of a run whose rows are not known, all that might quote them goes."""
        checks, messages = {}, {}
        for name, own in run["checks"].items():
            checks[name] = self._check(name, own, is_blind)
            messages[own["message"]] = checks[name]["message"]
        return run | {"checks": checks, "messages": [messages.get(n, n) for n in run["messages"]]}

    def _check(self, name: str, check: dict[str, Any], is_blind: bool) -> dict[str, Any]:
        if name in UNQUOTING:
            return self._in_messages(check, self._pattern)  # type: ignore[no-any-return]
        if is_blind:
            bare = {key: own for key, own in check.items() if key not in QUOTING_PARTS}
            return bare | {"message": check["message"] and ERASED}
        # Its clusters are named by terms.
        own = Mentions(self.values | self.terms, self.terms) if name == "coverage" else self
        quoted = {key: own._scrubbed(check[key]) for key in QUOTING_PARTS if key in check}
        terms = {*strings_in(check.get("details"))} - {*strings_in(quoted.get("details"))}
        short = (repr(own) for own in terms if not _is_sought(own))
        pattern = _any_of([*filter(_is_sought, self.values), *terms & self.terms, *short])
        return self._in_messages(check | quoted, pattern)  # type: ignore[no-any-return]

    def _in_messages(self, value: Any, pattern: re.Pattern[str]) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: pattern.sub(ERASED, own)
            if key == "message" and isinstance(own, str)
            else self._in_messages(own, pattern)
            for key, own in value.items()
        }

    def _scrubbed(self, value: Any, has_terms: bool = False) -> Any:
        def goes(name: str) -> bool:
            return name in self.terms if has_terms else name not in STRUCTURE and self.is_in(name)

        if isinstance(value, dict):
            return {k: self._scrubbed(v, k == "moved") for k, v in value.items() if not goes(k)}
        if isinstance(value, list):
            return [self._scrubbed(member, has_terms) for member in value]
        return ERASED if isinstance(value, str) and goes(value) else value

    def profile(self, text: str) -> str:
        replace, before = msgspec.structs.replace, profile.loads(text)
        after = {}
        for name, rows in before.items():
            if not self.is_in(name):
                terms = {k: n for k, n in rows.text.terms.items() if k not in self.terms}
                columns = {
                    key: replace(own, categories=self._categories(own.categories))
                    for key, own in rows.columns.items()
                }
                after[name] = replace(rows, columns=columns, text=replace(rows.text, terms=terms))
        return text if after == before else profile.dumps(after)

    def _categories(self, own: Categories) -> Categories:
        return Categories(
            {k: n for k, n in own.values.items() if k not in self.values}, own.buckets
        )


def _not_in(texts: pa.Array, terms: set[str]) -> set[str]:
    """The first few rows have most of them, and few rows have one of the rest."""
    while terms and len(texts):
        terms = terms.difference(*map(terms_of, texts[:ROWS_AT_ONCE].to_pylist()))
        texts = texts[ROWS_AT_ONCE:]
        texts = texts.filter(matching(texts, "|".join(terms))) if terms else texts
    return terms


def _any_of(values: Iterable[str]) -> re.Pattern[str]:
    spelt = "|".join(map(re.escape, sorted(values, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9_])(?:{spelt})(?![A-Za-z0-9_])")
