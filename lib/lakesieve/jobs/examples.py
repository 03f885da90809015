"""A few rows of each kind of finding, for the report."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from lakesieve.engine.parts import Batches, Written, gathered
from lakesieve.lake.tables import FINDINGS, REFERENCE_ITEMS
from lakesieve.records import display
from lakesieve.records.display import Shown
from lakesieve.report.examples import Example, with_item
from lakesieve.stages.workspace import Workspace
from lakesieve.storage import places

KIND = ["check", "action", "reason"]
EACH, MOST_KINDS = 3, 60
Finding = dict[str, Any]


def examples(
    findings: DataFrame, written: Mapping[str, Written], workspace: Workspace
) -> list[Example]:
    """While the rows' text is still in the shards."""
    if not written[FINDINGS.name].rows:
        return []
    items = written.get(REFERENCE_ITEMS.name)
    found = chain(*workspace.engine.run_partitions(findings, _first_of_each))
    chosen = [
        *chain(*[*_by_kind(sorted(found, key=lambda own: own["_row"])).values()][:MOST_KINDS])
    ]
    addresses = {own[name] for own in chosen for name in ("_row", "related_row")} - {None}
    rows = _shown(addresses, workspace) if addresses and workspace.shards.has_text else {}
    questions = _questions(items, [own["related_id"] for own in chosen]) if items else {}
    made = (Example(own, rows.get(own["_row"]), rows.get(own["related_row"])) for own in chosen)
    return [with_item(own, questions) for own in made]


def _by_kind(findings: list[Finding]) -> dict[tuple[str, ...], list[Finding]]:
    kinds: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        own = kinds.setdefault(tuple(finding[name] for name in KIND), [])
        own += [finding] * (len(own) < EACH)
    return kinds


def _first_of_each(batches: Batches) -> list[Finding]:
    found: list[Finding] = []
    for table in gathered(batches):
        numbered = table.select(KIND).append_column("at", pa.array(np.arange(len(table))))
        lists = numbered.group_by(KIND, use_threads=False).aggregate([("at", "list")])["at_list"]
        found += table.take(pc.list_flatten(pc.list_slice(lists, 0, EACH))).to_pylist()
        found = [*chain(*_by_kind(found).values())]
    return found


def _shown(addresses: set[int], workspace: Workspace) -> dict[int, Shown]:
    shards, found = workspace.shards, {}
    for keys, rows in shards.fetch(pa.table({"_row": sorted(addresses)})):
        extras = rows.select(["_source", "_raw"]).to_pylist()
        if rows["_shape"].null_count:
            each = [Shown.of_text(own["_raw"] or "(Its bytes are not text.)") for own in extras]
        else:
            each = display.shown(rows.select(range(len(shards.schema))), workspace.options)
        for address, row, own in zip(keys["_row"].to_pylist(), each, extras, strict=True):
            found[address] = row._replace(source=own["_source"])
    return found


def _questions(items: Written, ids: list[str | None]) -> Mapping[str, str]:
    found: dict[str, str] = {}
    for file in items.files:
        with places.reader(file) as source:
            table = pq.ParquetFile(source).read(["_id", "question"])
        own = table.filter(pc.is_in(table["_id"], pa.array(ids, pa.string())))
        found |= zip(*own.to_pydict().values(), strict=True)
    return found
