"""The findings that speak of a lake as it is now, the most doubtful first."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.lake import runs, stored
from lakesieve.lake.folder import Lake
from lakesieve.lake.runs import Summary
from lakesieve.lake.tables import DATA, FINDINGS, QUARANTINE, REFERENCE_ITEMS
from lakesieve.review.rows import Ids, RowStore

ACTIONS = pa.array(["review", "drop", "edit"])


class Query(NamedTuple):
    action: str = ""
    # As `CHECK:REASON`.
    reason: str = ""
    # `open`, `decided`, or empty for both.
    state: str = "open"
    words: str = ""


class Findings:
    """Of the runs behind `data`, and of the latest run if it published nothing."""

    def __init__(self, lake: Lake, latest: Summary, more_ids: Iterable[str]) -> None:
        self.lake, self.latest, self.options = lake, latest, runs.reading_of(latest)
        behind, own = runs.behind_data(lake), [latest] * (not latest["published"])
        self.sources = [(QUARANTINE, _of(behind)), (DATA, None), (QUARANTINE, _of(own))]
        table = stored.read(lake, FINDINGS, _of(behind + own))
        named = [*table["_id"].chunks, *table["related_id"].drop_null().chunks]
        self.ids = Ids(pa.chunked_array([*named, pa.array([*more_ids], pa.string())]))
        self.rows = RowStore(lake, self.options, self.ids, self.sources)
        self.table = _by_doubt(table.filter(self._are_current(table, behind)))
        self.owners = self.ids.numbers(self.table["_id"])
        self.related = self.ids.numbers(self.table["related_id"].fill_null(""))
        self.actions = as_numpy(pc.index_in(self.table["action"], ACTIONS))
        named_reasons = pc.binary_join_element_wise(self.table["check"], self.table["reason"], ":")
        reasons = named_reasons.combine_chunks().dictionary_encode()
        self.reasons, self.reason_names = as_numpy(reasons.indices), reasons.dictionary.to_pylist()
        self.items = stored.read(lake, REFERENCE_ITEMS, _of(behind + own)).select(
            ["_id", "question"]
        )
        self._saying = lru_cache(8)(self._search)

    def _are_current(self, table: pa.Table, behind: list[Summary]) -> Array:
        """A revision looked at the published rows anew, so its findings replace earlier ones."""
        since = max((own["run_id"] for own in behind if own.get("revision")), default="")
        is_new = as_numpy(pc.greater_equal(table["run_id"], since))
        is_published = self.rows.are_published()[self.ids.numbers(table["_id"])]
        actions = as_numpy(pc.index_in(table["action"], ACTIONS))
        again = Ids(table["_id"].filter(is_new))
        is_gone = (actions == 1) & ~is_published & (again.numbers(table["_id"]) == len(again))
        return is_new | is_gone | (actions == 2)  # type: ignore[no-any-return]

    def matching(self, query: Query, decided: Array) -> Array:
        """`decided` is by the id's number."""
        chosen = np.ones(len(self.table), bool)
        if query.action:
            chosen &= self.actions == ACTIONS.index(query.action).as_py()
        if query.reason:
            known = query.reason in self.reason_names
            chosen &= self.reasons == (self.reason_names.index(query.reason) if known else -1)
        if query.state:
            chosen &= decided[self.owners] == (query.state == "decided")
        return chosen & self._saying(query.words) if query.words else chosen

    def _search(self, words: str) -> Array:
        found = self.rows.saying(words)[self.owners]
        found |= as_numpy(pc.starts_with(self.table["_id"], words))
        return found

    def names(self, row: str) -> bool:
        return bool(self.ids.numbers(pa.array([row]))[0] < len(self.ids))

    def questions(self, ids: Iterable[str | None]) -> dict[str, str]:
        own = self.items.filter(pc.is_in(self.items["_id"], pa.array([*ids], pa.string())))
        return dict(zip(*own.to_pydict().values(), strict=True))


def _of(summaries: list[Summary]) -> str:
    return stored.among("run_id", (own["run_id"] for own in summaries))


def _by_doubt(table: pa.Table) -> pa.Table:
    """Marks come first, the strongest on top. Then removals, those on the least evidence first."""
    actions = pc.index_in(table["action"], ACTIONS)
    score = table["score"]
    doubt = pc.if_else(pc.equal(actions, 0), pc.negate(score.fill_null(0.5)), score.fill_null(1.0))
    keys = pa.table({"action": actions, "doubt": doubt, "id": table["_id"]})
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.schema.names])
    return table.take(order).combine_chunks()
