import json
import shutil
import time

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from lakes import SHARED, cli, documents
from lakesieve.monitor import log_files
from lakesieve.monitor.exporter import Watcher
from test_gate import ORDERS, orders

CHANGED = "table_last_data_change_timestamp_seconds"


def scraped(watcher):
    """By name and then the labels' values."""
    return {
        (own.name.removeprefix("lakesieve_"), *own.labels.values()): own.value
        for family in watcher.collect()
        for own in family.samples
    }


def of_table(watcher, name="t"):
    return {key[0]: value for key, value in scraped(watcher).items() if key[1:] == (name,)}


def append(table, rows, days_ago=0, **options):
    write_deltalake(table, pa.table({"n": range(rows)}), **{"mode": "append"} | options)
    file = max((table / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for line in file.read_bytes().splitlines()]
    for info in (action["commitInfo"] for action in actions if "commitInfo" in action):
        info["timestamp"] -= int(days_ago * 86_400_000)
    file.write_text("\n".join(map(json.dumps, actions)))


def test_a_tables_figures_follow_its_commits_and_only_new_ones_are_read(tmp_path, monkeypatch):
    for rows, days in ((999, 9), (10, 3), (20, 2), (40, 1)):
        append(table := tmp_path / "t", rows, days)
    own = of_table(watcher := Watcher({"t": table}, {}, {}))
    names = ("rows", "files", "version", "last_write_rows", "mean_write_rows", "recent_writes")
    assert [own[f"table_{name}"] for name in names] == [1069, 4, 3, 40, 15, 2]
    assert own["table_size_bytes"] == sum(file.stat().st_size for file in table.glob("*.parquet"))
    assert own["table_stale_after_seconds"] == pytest.approx(2 * 86_400, abs=5)

    opened, actions = [], log_files.actions
    monkeypatch.setattr(
        log_files, "actions", lambda file: opened.append(file.name) or actions(file)
    )
    DeltaTable(table).delete("n >= 10")
    after = of_table(watcher)
    assert (after["table_rows"], after["table_last_write_rows"], opened) == (
        40,
        40,
        [f"{4:020}.json"],
    )
    assert after[CHANGED] == pytest.approx(time.time(), abs=60)
    assert after["table_last_commit_duration_seconds"] >= 0


def test_upkeep_does_not_make_a_stale_table_fresh(tmp_path):
    for _ in range(2):
        append(table := tmp_path / "t", 5, days_ago=3)
    before = of_table(watcher := Watcher({"t": table}, {}, {}))
    DeltaTable(table).optimize.compact()
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    DeltaTable(table).alter.set_table_properties({"lakesieve.staleAfterSeconds": "77"}, False)
    DeltaTable(table).create_checkpoint()
    for own in (of_table(watcher), of_table(Watcher({"t": table}, {}, {}))):
        assert [own[name] for name in (CHANGED, "table_rows", "table_files")] == [
            before[CHANGED],
            10,
            1,
        ]
        assert (before["table_stale_after_seconds"], own["table_stale_after_seconds"]) == (300, 77)
    for file in (table / "_delta_log").glob("*.json"):
        file.unlink()
    assert CHANGED not in of_table(watcher)
    assert of_table(watcher)["table_rows"] == 10


def test_one_broken_table_hides_no_other_and_comes_back(tmp_path):
    for name in "abc":
        append(tmp_path / name, 3)
    watcher = Watcher({name: tmp_path / name for name in "abcd"}, {"l": tmp_path / "l"}, {})
    scraped(watcher)
    (tmp_path / "b/_delta_log" / f"{1:020}.json").write_text("{")
    shutil.rmtree(tmp_path / "c")
    assert [of_table(watcher, name) for name in "bcd"] == [{"table_up": 0}] * 3
    assert (of_table(watcher, "a")["table_rows"], of_table(watcher, "l")) == (3, {"lake_up": 0})
    append(tmp_path / "c", 7)
    assert of_table(watcher, "c")["table_rows"] == 7


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
def test_other_writers_tables_give_their_true_rows_or_none():
    found = scraped(Watcher({path.name: path for path in (SHARED / "delta").iterdir()}, {}, {}))
    assert all(value for key, value in found.items() if key[0] == "table_up")
    assert {key[1]: value for key, value in found.items() if key[0] == "table_rows"} == {
        "table-with-dv-small": 8,
        "delta-1.2.1-only-struct-stats": 12,
        "checkpoints_vacuumed": 12,
        **{
            name: len(pa.table(DeltaTable(SHARED / "delta" / name).scan()))
            for name in ("cdc_ict_table", "table_with_column_mapping")
        },
    }


@pytest.mark.spark
def test_deletion_vectors_and_a_checkpoint_with_side_files(lakes, spark):
    name = f"delta.`{(table := lakes.folder / 't')}`"
    spark.sql(f"""CREATE TABLE {name} USING delta TBLPROPERTIES (
        'delta.enableDeletionVectors' = true,
        'delta.checkpointPolicy' = 'v2',
        'delta.checkpointInterval' = 1
    ) AS SELECT * FROM range(0, 50, 1, 1)""")
    scraped(watcher := Watcher({"t": table}, {}, {}))
    for bound in (3, 5):
        spark.sql(f"DELETE FROM {name} WHERE id < {bound}")
    assert any((table / "_delta_log/_sidecars").iterdir())
    for own in (watcher, Watcher({"t": table}, {}, {})):
        assert [of_table(own)[f"table_{n}"] for n in ("rows", "files", "last_write_rows")] == [
            45,
            1,
            50,
        ]


def test_a_lakes_runs_and_a_failure_that_keeps_the_last_success(lakes):
    sla = [{"property": "latency", "value": 9, "unit": "y", "element": "at"}]
    contract = ORDERS | {"slaProperties": sla}
    good = lakes.gate([row | {"at": "2030-01-01T00:00Z"} for row in orders(3)], contract, "lake")
    success = scraped(watcher := Watcher({}, {"l": good.lake}, {}))[
        "run_last_timestamp_seconds", "l", "gate"
    ]
    lakes.gate([{"id": 9, "price": -1, "code": "a"}], contract, "lake", append=True)
    own = scraped(watcher)
    assert own["run_last_timestamp_seconds", "l", "gate"] > success
    expected = {
        ("run_last_success_timestamp_seconds",): success,
        ("run_verdict", "fail"): 1,
        ("run_rows", "quarantined"): 1,
        ("run_removed_rows", "contract", "price.minimum"): 1,
        ("check_status", "contract", "pass"): 0,
        ("contract_rule_value", "price.minimum"): 1,
        ("contract_rule_limit", "price.minimum"): 0,
    }
    assert {key: own[key[0], "l", "gate", *key[1:]] for key in expected} == expected
    assert (own["table_rows", "l"], own["table_stale_after_seconds", "l"]) == (3, 9 * 365 * 86_400)
    assert not any(key[0] in ("duplicate_ratio", "run_overdue_after_seconds") for key in own)


def test_a_lake_that_was_only_audited_has_no_table_to_be_down(lakes):
    own = scraped(Watcher({}, {"l": lakes.leakage(documents("a"), documents("a")).lake}, {}))
    assert [value for key, value in own.items() if key[0] in ("table_up", "leakage_ratio")] == [1]


@pytest.mark.parametrize(
    "arguments", [[], ["--table", "x"], ["--lake", "a=b", "--stale-after", "c=1"]]
)
def test_bad_usage(arguments):
    done = cli("exporter", *arguments, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
