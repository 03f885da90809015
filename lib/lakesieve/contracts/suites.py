"""Running a contract's expectations on the candidate rows."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.contracts import expectations
from lakesieve.contracts.breaches import Checker
from lakesieve.contracts.expectations import Verdict
from lakesieve.contracts.values import Records, by_form
from lakesieve.engine import parts
from lakesieve.errors import InputError
from lakesieve.kernels.patterns import matching
from lakesieve.records import cells, columns
from lakesieve.records.layouts import folded
from lakesieve.stages.kinds import MATCHES, Matched
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import Place

if TYPE_CHECKING:
    import pandas as pd

# One task holds the columns that the suite names.
MAX_CELLS = 200_000_000


def expected(rows: DataFrame, count: int, checker: Checker, workspace: Workspace) -> Matched:
    """The state has each rule's `Verdict`, without its rows."""
    names = _needed(checker, workspace.shards)
    if count * len(names) > MAX_CELLS:
        raise InputError(
            f"Great Expectations would need {count * len(names):,} values in one task, and the "
            f"limit is {MAX_CELLS:,}: write these rules in ODCS or JSON Schema, which have none"
        )
    workspace.announce("running Great Expectations")
    (folder := workspace.folder()).mkdir()
    run = partial(_run, checker, workspace.shards, names, folder)
    keys = rows.select("_row", "_id", "_place", F.lit(0).alias("_task"))
    nothing = pa.table(
        {
            "_row": pa.array([], pa.int64()),
            "_id": pa.array([], pa.string()),
            "_place": pa.array([], pa.int64()),
        }
    )
    ((verdicts, files),) = workspace.run_groups(keys, 1, run) if count else [run(nothing)]
    state: Counter[Any] = Counter({("expectation", *own): 1 for own in verdicts})
    return Matched(workspace.engine.read(parts.written(folder, MATCHES, files)), state)


def _needed(checker: Checker, shards: Shards) -> list[str]:
    """Every column, if an expectation is about the columns themselves or has a condition."""
    given = checker.contract.expectations.values()
    if any(
        "table_column" in own["type"]
        or "to_exist" in own["type"]
        or own["kwargs"].get("row_condition")
        for own in given
    ):
        return list(shards.schema.names[:-1])
    named = dict.fromkeys(name for own in given for name in expectations.columns_of(own["kwargs"]))
    held = {_field(checker, name) for name in shards.schema.names}
    return [name for name in named if _field(checker, name) in held]


def _field(checker: Checker, name: str) -> str:
    """The same for a field's name and its physical name."""
    return folded(checker.view.names.get(folded(name), name))


def _run(
    checker: Checker, shards: Shards, names: list[str], folder: Place, keys: pa.Table
) -> tuple[list[tuple[str, bool, str, bool]], list[str]]:
    own, frame = _frame(checker, shards, names, keys)
    writer, verdicts = parts.PartWriter(folder, MATCHES, False), []
    for name, verdict in expectations.verdicts(checker.contract.expectations, frame):
        verdicts.append((name, verdict.passed, verdict.note[:300], verdict.crashed))
        writer.write(_findings(checker, name, verdict, own))
    return verdicts, writer.close()


def _findings(checker: Checker, name: str, verdict: Verdict, keys: pa.Table) -> pa.RecordBatch:
    given, own = checker.contract.expectations[name], keys.take(pa.array(verdict.rows, pa.int64()))
    fields = ", ".join(expectations.columns_of(given["kwargs"]))
    terms = {k: v for k, v in given["kwargs"].items() if "column" not in k and k != "mostly"}
    detail = f"{fields}: it breaks {given['type']} {str(terms or '')[:200]}".strip()
    fixed = {"reason": name, "action": checker.contract.rules[name].action, "detail": detail}
    found = {key: pa.repeat(value, len(own)) for key, value in fixed.items()}
    found |= {key: own[key].combine_chunks() for key in ("_row", "_id")}
    return columns.conformed(found, len(own), MATCHES)


def _frame(
    checker: Checker, shards: Shards, names: list[str], keys: pa.Table
) -> tuple[pa.Table, "pd.DataFrame"]:
    """The keys and their rows, in the sources' order."""
    import pandas as pd

    wanted = {_field(checker, name): name for name in names}
    spelt = {folded(own): wanted.get(_field(checker, own), own) for own in shards.schema.names}
    view = checker.view._replace(names=spelt, nulls_are_absent=True)
    ordered, pieces = [keys[:0]], {name: [] for name in names}  # type: ignore[var-annotated]
    for own, rows in shards.fetch(keys):
        for places, records in by_form(rows.select(shards.schema.names), view):
            ordered.append(pa.table(own.take(places)))
            for name in names:
                pieces[name].append(_piece(records, name))
    found = pa.concat_tables(ordered)
    order = pc.sort_indices(found, [("_place", "ascending"), ("_id", "ascending")])
    series = {
        name: _series(
            own, checker.view.schemas.field(checker.view.names.get(folded(name), name)).types
        )
        .iloc[order.to_numpy()]
        .reset_index(drop=True)
        for name, own in pieces.items()
    }
    return found.take(order), pd.DataFrame(series, index=pd.RangeIndex(len(found)))


class _Cells(list[pa.Array]):
    """A CSV file's column, whose type only shows once all of it is there."""


def _piece(records: Records, name: str) -> Any:
    column = records.column(name)
    if records.is_nested(name) or pa.types.is_nested(column.type):
        return records.values(name)
    return (
        _Cells([column]) if records.form.origin == "csv" and column.type == pa.string() else column
    )


def _series(pieces: list[Any], types: frozenset[str]) -> "pd.Series":
    """Cells are read as the contract's `types`, or else as pandas would, on which the suite will
    have been made."""
    import pandas as pd

    texts = pa.chunked_array(
        [own[0] for own in pieces if type(own) is _Cells], pa.string()
    ).combine_chunks()
    # 007 is a code.
    is_code = matching(texts, r"^0\d").any()
    fitting = (
        kind
        for kind in cells.TYPES.values()
        if cells.parsed(texts, kind).null_count == texts.null_count
    )
    stated = (kind for name, kind in reversed(cells.TYPES.items()) if name in types)
    kind = next(stated, None) if types - {"null"} else None if is_code else next(fitting, None)
    made = []
    for own in pieces:
        if type(own) is _Cells:
            own = cells.parsed(own[0], kind) if kind else own[0]
        made.append(pd.Series(own, dtype=object) if type(own) is list else _from_arrow(own))
    return pd.concat(made, ignore_index=True) if made else pd.Series([], dtype=object)


def _from_arrow(column: pa.Array) -> "pd.Series":
    """A field that these rows lack must not turn the others' numbers into objects."""
    import pandas as pd

    is_empty = column.null_count == len(column)
    own = pa.nulls(len(column), pa.float64()) if is_empty else column
    # As floats, 12345 would be 12345.0, and large ids would be equal.
    exact = {own.type: pd.Int64Dtype()} if pa.types.is_integer(own.type) and own.null_count else {}
    return own.to_pandas(types_mapper=exact.get)
