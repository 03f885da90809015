"""The same jobs on Apache Spark with delta-spark, and each engine on the other's lake."""

import os
import subprocess
import sys
from pathlib import Path

import lakesieve
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chat_models import chats, model
from exports import exported, manifest_of
from lakes import ROOT, SAMPLE, chat, comparable, contents, documents, tables_of, writer_of
from lakesieve import InputError
from lakesieve.engine import embedded, spark_session
from lakesieve.matching import candidates
from lakesieve.matching.leaks import references
from lakesieve.records import files
from test_agreement import NAMES, crowd
from test_labels import topics
from test_layouts import LAYOUTS
from test_leakage import question
from test_sources import typed_table

pytestmark = pytest.mark.spark


def test_both_engines_write_the_same_lake_and_read_each_others(lakes, spark, monkeypatch):
    rows = [record for _, record, _ in LAYOUTS] + documents(*oracle.families(seed=4, count=600))
    sources = [SAMPLE, lakes.file(rows)]
    options = {"duplicates": {"max_group_tokens": 2000}}
    ours = lakes.curate(sources, "数据 集% one", **options).lake
    monkeypatch.setattr(files, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(candidates, "LINKS_IN_TASK", 2000)
    theirs = lakes.curate(sources, "数据 集% two", spark=spark, **options).lake
    assert "Apache-Spark" in writer_of(theirs / "data")
    assert contents(theirs) == contents(ours)
    for table in tables_of(ours):
        by_spark = spark.read.format("delta").load(str(ours / table.name))
        by_sail = embedded.shared().read_delta(theirs / table.name, 0)
        for frame in (by_spark, by_sail):
            assert comparable(frame.toArrow().to_pylist()) == contents(ours)[table.name]


def test_both_engines_find_the_same_leaks(lakes, spark, monkeypatch):
    monkeypatch.setattr(references, "BLOCK_TOKENS", 4000)
    items = [chat(question(n), "1", user=f"u{n}", at="2024-06-01T00:00Z") for n in range(150)]
    rows = [{"text": f"{oracle.prose(n)} {question(n)}"} for n in range(0, 40, 4)]
    rows += [chat(question(1), "2", user="u2"), chat(question(200), "3", at="2025-01-01T00:00Z")]
    source, options = (
        lakes.file(rows),
        {"against": lakes.file(items), "group": "user", "time": "at"},
    )
    for job in ("leakage", "curate"):
        ours, theirs = (lakes.run(job, source, **options, **own) for own in ({}, {"spark": spark}))
        assert ours.metrics("leakage")["leaked_items"] == 11
        assert theirs.summary["checks"] == ours.summary["checks"]
        assert contents(theirs.lake) == contents(ours.lake)


@pytest.mark.parametrize("options", [{"label": "label"}, {"time": "at", "validation": 0.2}])
def test_both_engines_split_and_append_alike(lakes, spark, options):
    texts = oracle.families(seed=5, count=300)
    rows = [
        {"text": text, "user": n % 250, "label": n % 3, "at": 1_700_000_000 + n}
        for n, text in enumerate(texts)
    ]
    batches = [lakes.file(rows[:200]), lakes.file(rows[200:])]
    for out, engine in (("ours", {}), ("theirs", {"spark": spark})):
        for batch in batches:
            run = lakes.split(batch, out, group="user", append=True, **options, **engine)
    assert "joins_sides" in run.removed.values()
    assert contents(lakes.folder / "theirs") == contents(lakes.folder / "ours")


def test_both_engines_judge_labels_and_votes_alike(lakes, spark):
    votes = [
        dict(zip(NAMES.values(), own, strict=True)) for own in crowd([0.9, 0.7, 0.6, 0.5, 0.4])
    ]
    jobs = {"labels": (topics(400, 3, 0.1)[0], {"label": "label"}), "agreement": (votes, NAMES)}
    for job, (rows, options) in jobs.items():
        source = lakes.file(rows)
        ours, theirs = (lakes.run(job, source, **options, **own) for own in ({}, {"spark": spark}))
        assert theirs.summary["checks"] == ours.summary["checks"]
        assert contents(theirs.lake) == contents(ours.lake)


def test_engines_take_turns_on_one_lake(lakes, spark):
    lakes.dedup(documents("a", "A"), "lake")
    batch = [{"text": "a."}, {"text": "b", "new": 1}]
    second = lakes.dedup(batch, "lake", append=True, spark=spark)
    assert (second.result.data.count(), second.removed) == (2, {1: "exact_duplicate"})
    third = lakes.dedup([{"text": "B"}, {"text": "c", "odd name": 1}], "lake", append=True)
    assert sorted(row["text"] for row in third.data) == ["a", "b", "c"]
    assert spark.read.format("delta").load(str(third.lake / "quarantine")).count() == 3


@pytest.mark.parametrize("name", ["plain", "odd name"])
def test_column_types_and_names_on_spark(lakes, spark, name):
    table = typed_table().append_column(name, [[1, 2]])
    pq.write_table(table, path := lakes.folder / "typed.parquet")
    options = {"duplicates": {"enabled": False}}
    run = lakes.dedup(path, spark=spark, **options)
    assert run.data == lakes.dedup(path, **options).data
    assert run.result.data.count() == 2


def test_a_new_schema_that_needs_a_delta_feature_stays_readable(lakes, spark):
    lakes.dedup(documents("a", "a"), "lake")
    pq.write_table(pa.concat_tables([typed_table()] * 2), path := lakes.folder / "typed.parquet")
    lake = lakes.dedup(path, "lake", replace=True).lake
    for name, rows in (("data", 2), ("quarantine", 3)):
        assert (
            len(spark.read.format("delta").load(str(lake / name)).select("naive").collect()) == rows
        )


def test_a_catalog_table_and_a_dataframe(lakes, spark):
    frame = spark.createDataFrame([("a", 1), ("A", 2), ("b", 3)], "text string, n int")
    frame.write.format("delta").option("path", str(table := lakes.folder / "t")).saveAsTable("rows")
    expected = {(row["_id"], row["n"]) for row in lakes.dedup(table).data}
    for source, place in (("rows", "rows@v0"), (frame.repartition(3), "dataframe")):
        rows = lakes.dedup(source, spark=spark).result.data.collect()
        assert {(row["_id"], row.n) for row in rows} == expected
        assert rows[0]["_source"] == place


def test_a_lakes_tables_get_names_in_the_catalog(lakes, spark):
    spark.sql(f"CREATE SCHEMA named LOCATION '{lakes.folder / 'schema'}'")
    options = {"spark": spark, "catalog_schema": "named", "append": True}
    for rows in (documents("a", "A"), documents("b")):
        lakes.dedup(rows, "数据 %20", **options)
    assert (spark.table("named.data").count(), spark.table("named.quarantine").count()) == (2, 1)
    assert lakes.dedup("named.data@v0", spark=spark).records == documents("a")
    with pytest.raises(InputError, match=r"cannot read named\.data at version 9"):
        lakes.dedup("named.data@v9", spark=spark)
    with pytest.raises(InputError, match="is already the name of"):
        lakes.dedup(documents("c"), "other", **options)


def test_a_workers_error_reaches_the_user_as_one_line(lakes, spark):
    with pytest.raises(InputError, match=r"^--keep-by: column 'text' must hold numbers[^\n]*$"):
        lakes.dedup(documents("a"), keep_by="text", spark=spark)


def submit(*arguments):
    folder = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("SPARK_CONNECT_MODE_ENABLED", None)
    command = [folder / "spark-submit", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_spark_submit_gives_the_same_rows(lakes, java):
    ((key, jars),) = spark_session.delta_jars().items()
    job = [ROOT / "jobs" / "run_curate.py", SAMPLE, "--out", lake := lakes.folder / "lake"]
    done = submit("--conf", f"{key}={jars}", *job)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Apache-Spark" in writer_of(lake / "data")
    assert contents(lake) == contents(lakes.curate(SAMPLE).lake)


def test_both_engines_mix_check_and_export_alike(lakes, spark):
    scored = [own | {"score": n % 17 / 3} for n, own in enumerate(chats(400))]
    sources, folder = (
        [lakes.file(scored[:350]), lakes.file(scored[340:])],
        model(lakes.folder / "m"),
    )
    options = {"share": [1, 1], "by": "tokens", "repeat": 2, "reward": "score", "tokenizer": folder}
    for more in ({"resample": True}, {"top": 300}, {"mix": {"normalise": "zscore"}}):
        ours, theirs = (
            lakes.run("mix", sources, **options, **more, **own) for own in ({}, {"spark": spark})
        )
        assert contents(ours.lake) == contents(theirs.lake)
    settings = {"layout": "alpaca", "format": "parquet", "shard_mb": 0.02}
    export = exported(lakes, theirs.lake, spark=spark, **settings)
    assert (
        manifest_of(export)["shards"]
        == manifest_of(exported(lakes, ours.lake, **settings))["shards"]
    )
    lakesieve.forget(theirs.lake, source=sources[1], confirm=True)
    left = spark.read.format("delta").load(str(theirs.lake / "data")).collect()
    assert {row["_source"].rpartition(":")[0] for row in left} == {str(sources[0])}
