import subprocess
import sys

import oracle
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from lakes import chat, documents, read
from lakesieve import InputError
from lakesieve.checks.duplicates import Duplicates


def texts(lake):
    return sorted(row["text"] for row in read(lake / "data"))


@pytest.fixture
def hashed(monkeypatch):
    """How many rows each batch that was sketched had."""
    sizes, describe = [], Duplicates.describe
    counting = lambda self, rows: sizes.append(len(rows)) or describe(self, rows)  # noqa: E731
    monkeypatch.setattr(Duplicates, "describe", counting)
    return sizes


@pytest.mark.parametrize(("job", "seed"), [("dedup", 3), ("curate", 8)])
def test_batches_give_the_rows_of_one_run_and_a_repeat_adds_nothing(lakes, job, seed):
    rows = documents(*dict.fromkeys(oracle.families(seed=seed, count=600)))
    for start in (0, 200, 400):
        last = lakes.run(job, batch := lakes.file(rows[start : start + 200]), "lake", append=True)
    assert texts(last.lake) == texts(lakes.run(job, rows).lake)
    again = lakes.run(job, batch, "lake", append=True).summary["rows"]
    assert (again["kept"], again["already_present"]) == (0, last.summary["rows"]["kept"])
    ids = [sorted(row["_id"] for row in last.table(name)) for name in ("sketches", "data")]
    assert ids[0] == ids[1]


def test_only_the_published_rows_that_a_batch_may_repeat_are_read(lakes, hashed):
    held = lakes.dedup(
        [*documents(*map(oracle.prose, range(300))), chat("Why?", "So.")], "lake"
    ).data
    DeltaTable(lakes.folder / "lake" / "data").optimize.compact()
    hashed.clear()
    batch = [*documents(f"{oracle.prose(7)} more", "new"), chat("Why?", "Because.")]
    run = lakes.dedup(batch, "lake", append=True)
    assert sum(hashed) == 3 + 2
    assert {(f["reason"], f["related_id"]) for f in run.table("findings")} == {
        ("near_duplicate", held[7]["_id"]),
        ("different_answer", held[300]["_id"]),
    }


def test_published_rows_win_and_new_columns_are_added(lakes):
    (held,) = lakes.dedup(documents(oracle.prose(1)), "lake").data
    batch = [{"text": f"{oracle.prose(1)} longer"}, {"text": "new", "a.b`": 2024}]
    run = lakes.dedup(batch, "lake", append=True, keep="longest")
    assert [finding["related_id"] for finding in run.table("findings")] == [held["_id"]]
    assert [row["a.b`"] for row in run.data] == [None, 2024]
    assert lakes.dedup(documents("New"), "lake", append=True).removed == {1: "exact_duplicate"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"k": 1, "text": "b"}, "id '1' with other content"),
        ({"k": "x", "text": "b"}, "'k' is int64"),
    ],
)
def test_an_append_that_contradicts_the_lake_is_refused(lakes, row, cause):
    lakes.curate([{"k": 1, "text": "a"}], "lake", id="k")
    with pytest.raises(InputError, match=cause):
        lakes.curate([row], "lake", id="k", append=True)


def test_changed_sketch_settings_are_refused_with_a_way_that_works(lakes):
    lake = lakes.dedup(documents("a", "b"), "lake").lake
    with pytest.raises(InputError, match=r"threshold 0.8, not 0.5.*dedup .*lake --out .*--replace"):
        lakes.dedup(documents("A", "c"), "lake", append=True, threshold=0.5)
    lakes.dedup(lake, "lake", replace=True, threshold=0.5)
    lakes.dedup(documents("A", "c"), "lake", append=True, threshold=0.5)
    assert texts(lake) == ["a", "b", "c"]


def test_rows_that_another_tool_changed_are_matched_as_they_are_now(lakes):
    table = lakes.dedup(documents("one", "two"), "lake").lake / "data"
    DeltaTable(table).delete("text = 'one'")
    assert lakes.dedup(documents("One", "Two"), "lake", append=True).removed == {
        2: "exact_duplicate"
    }
    DeltaTable(table).update({"text": "'three'"}, predicate="text = 'two'")
    write_deltalake(table, pa.table({"text": ["four"]}), mode="append", schema_mode="merge")
    for end in ".!":
        run = lakes.dedup(documents(f"three{end}", f"four{end}"), "lake", append=True)
        assert sorted(run.removed) == [1, 2]


def test_sketches_that_a_crash_lost_are_rebuilt(lakes, monkeypatch):
    lakes.dedup(documents("old"), "lake")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("lakesieve.engine.base.Engine.commit", lambda *_: 1 / 0)
        lakes.dedup(documents("new"), "lake", replace=True)
    assert lakes.dedup(documents("Old", "New"), "lake", append=True).removed == {
        1: "exact_duplicate"
    }


def test_two_appends_at_once_add_a_row_once(lakes):
    lake = lakes.dedup(documents("old"), "lake").lake
    commands = [
        [sys.executable, "-m", "lakesieve", "dedup", batch, "--out", lake, "--append"]
        for batch in map(lakes.file, (documents("new"), documents("NEW")))
    ]
    runs = [
        subprocess.Popen(c, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for c in commands
    ]
    assert sorted(run.wait() for run in runs) in ([0, 0], [0, 2])
    assert sorted(map(str.lower, texts(lake))) == ["new", "old"]
