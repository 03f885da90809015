"""Guarded writes to tables that are not lakes."""

import json

import lakesieve
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from lakes import field, odcs, read
from lakesieve.engine import embedded
from lakesieve.lake import publish
from test_gate import ORDERS, orders, parquet
from test_parity import contents

COLUMNS = "id long, price double, code string"


@pytest.fixture(params=["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def session(request):
    return (
        embedded.shared().spark if request.param == "embedded" else request.getfixturevalue("spark")
    )


@pytest.fixture
def contract(lakes):
    return lakes.file(json.dumps(ORDERS), "orders.json")


def ids(table):
    return sorted(row["id"] for row in read(table))


def test_a_partitioned_table_gets_checked_rows_and_no_new_columns(lakes, session, contract):
    write_deltalake(
        table := lakes.folder / "orders", pa.Table.from_pylist(orders(2)), partition_by="code"
    )
    guard = lakesieve.Guard(contract, table, tolerance=0.4)
    result = guard.write(
        session.createDataFrame([(2, 1.0, "a"), (3, 1.0, "b"), (1, 1.0, "c")], COLUMNS)
    )
    assert (ids(table), result.data.count(), result.lake.name) == ([0, 1, 2, 3], 4, "orders.gate")
    assert result.quarantine.first()["reason"] == "primaryKey"
    with pytest.raises(lakesieve.GateError, match=r"price\.minimum") as refusal:
        guard.write(session.createDataFrame([(9, -1.0, "a")], COLUMNS))
    assert (refusal.value.result.findings.count(), DeltaTable(table).version()) == (1, 1)
    with pytest.raises(lakesieve.InputError, match="no column 'more'"):
        guard.write(session.createDataFrame([(9, 1.0, "a", 1)], f"{COLUMNS}, more int"))
    guard.write(
        session.createDataFrame([(1, 1.0, "a")], "ID int, price double, code string"), "overwrite"
    )
    loaded = DeltaTable(table)
    assert (read(table), loaded.metadata().partition_columns) == (
        [{"id": 1, "price": 1, "code": "a"}],
        ["code"],
    )
    assert json.loads(next(iter(loaded.history()))["userMetadata"])["contract"]["id"] == "orders"


def test_a_new_table_keeps_a_column_named_like_one_of_ours(lakes):
    guard = lakesieve.Guard(
        lakes.file('{"required": ["_id"]}', "own.json"), table := lakes.folder / "new"
    )
    for value in "ab":
        guard.write(embedded.shared().spark.createDataFrame([(value,)], "_id string"))
    assert sorted(map(dict.popitem, read(table))) == [("_id", "a"), ("_id", "b")]


@pytest.mark.spark
def test_a_stream_writes_each_row_once_across_restarts(lakes, spark, contract, monkeypatch):
    table = lakes.folder / "orders"
    spark.sql(f"CREATE TABLE streamed ({COLUMNS}) USING delta LOCATION '{table}'")
    guard = lakesieve.Guard(contract, "streamed")

    def run(source, checkpoint):
        rows = spark.readStream.schema(COLUMNS).json(str(lakes.folder / source))
        writer = rows.writeStream.foreachBatch(
            guard.batches(place := (lakes.folder / checkpoint).as_uri())
        )
        writer.option("checkpointLocation", place).trigger(
            availableNow=True
        ).start().awaitTermination()

    lakes.file(orders(3), "in/1.json")
    # The rows are committed, but Spark never hears of it.
    with monkeypatch.context() as patch, pytest.raises(Exception, match="ZeroDivisionError"):
        patch.setattr(publish, "_finish", lambda _: 1 / 0)
        run("in", "checkpoint")
    assert ids(table) == [0, 1, 2]
    lakes.file(orders(2, 3), "in/2.json")
    run("in", "checkpoint")
    lakes.file(orders(1, 5), "other/1.json")
    run("other", "new")
    assert (ids(table), len(list(lakes.folder.glob("orders.gate/runs/*")))) == (list(range(6)), 3)


@pytest.mark.spark
def test_both_engines_gate_alike(lakes, spark):
    words = ["abc", "abc\n", "ａｂｃ", "é", "", "a1", "١", "1", None, "abc"]
    suite = {
        "type": "expect_column_values_to_be_between",
        "kwargs": {"min_value": 1, "mostly": 0.5},
    }
    rule = {"type": "custom", "engine": "greatExpectations", "implementation": suite}
    contract = odcs(
        field("a.b `c`", "string", {"pattern": r"^(?!a1)(\w*|\d)$"}, unique=True),
        field("n", quality=[rule]),
    )
    source, path = (
        parquet(lakes, **{"a.b `c`": words, "n": range(10)}),
        lakes.file(json.dumps(contract), "c.json"),
    )
    ours, theirs = (lakes.gate(source, path, tolerance=1, **own) for own in ({}, {"spark": spark}))
    assert ours.kept == [5, 8, 9]
    assert contents(theirs.lake) == contents(ours.lake)
