import json
import os
import shutil
import signal
import subprocess
import sys
import time

import oracle
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from lakes import ROOT, SAMPLE, documents, read
from lakesieve import InputError
from lakesieve.engine import parts
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import TABLES
from lakesieve.records.columns import RESERVED

CONTENTS = "data findings lakesieve.json metrics profiles quarantine runs signals sketches".split()


def texts(lake):
    return sorted(row["text"] for row in read(lake / "data"))


def test_a_lake_has_its_tables_and_accounts_for_every_row(lakes):
    run = lakes.curate(SAMPLE, "数据 集%")
    assert sorted(os.listdir(lakes.folder / "数据 集%")) == CONTENTS
    assert os.listdir(lakes.folder) == ["数据 集%"]
    for table in (table for table in TABLES if table.name in CONTENTS):
        assert set(table.schema.names) <= set(run.table(table.name)[0])
    assert sorted([*run.kept, *run.removed]) == list(range(1, run.summary["rows"]["input"] + 1))
    assert [finding[:2] for finding in run.found("drop")] == list(run.removed.items())
    assert run.result.data.count() == run.summary["rows"]["kept"] == len(run.kept)
    (file,) = run.lake.glob("runs/*/*")
    assert json.loads(file.read_bytes()) == run.summary
    commit = next(iter(DeltaTable((run.lake / "data").as_uri()).history()))
    assert json.loads(commit["userMetadata"]) == {"run_id": run.summary["run_id"]}


def test_rows_that_do_not_add_up_are_not_published(lakes, monkeypatch):
    write = parts.PartWriter.write
    lossy = lambda self, rows: write(self, rows[1:] if "text" in self.schema.names else rows)  # noqa: E731
    monkeypatch.setattr(parts.PartWriter, "write", lossy)
    with pytest.raises(RuntimeError, match="2 read, 1 kept"):
        lakes.curate(documents("a", "b"), "lake")
    assert not (lakes.folder / "lake" / "data").exists()


def test_a_rerun_makes_a_new_version_and_old_results_stay_pinned(lakes):
    first = lakes.curate(lakes.file(documents("a", "a"), "rows.jsonl"), "lake")
    second = lakes.curate(lakes.file(documents("b"), "rows.jsonl"), "lake")
    assert (texts(second.lake), DeltaTable(second.lake / "data").version()) == (["b"], 1)
    assert [row.text for row in first.result.data.collect()] == ["a"]
    assert (first.result.quarantine.count(), second.result.quarantine.count()) == (1, 0)


def test_a_forgotten_append_replaces_nothing(lakes):
    old = lakes.file(documents("old"), "in/monday.jsonl")
    lake = lakes.curate(old.parent, "lake").lake
    old.unlink()
    lakes.file(documents("new"), "in/tuesday.jsonl")
    with pytest.raises(InputError, match=r"monday.jsonl.*--append.*--replace"):
        lakes.curate(old.parent, "lake")
    assert texts(lake) == ["old"]
    assert texts(lakes.curate(old.parent, "lake", append=True).lake) == ["new", "old"]
    with pytest.raises(InputError, match="--append"):
        lakes.curate(old.parent, "lake")
    assert texts(lakes.curate(old.parent, "lake", replace=True).lake) == ["new"]


def test_rows_that_another_tool_added_are_not_replaced_unasked(lakes):
    lake = lakes.curate(source := lakes.file(documents("a")), "lake").lake
    row = pa.table({"text": ["theirs"]} | dict.fromkeys(RESERVED, pa.nulls(1, pa.string())))
    write_deltalake(lake / "data", row, mode="append")
    with pytest.raises(InputError, match="another writer"):
        lakes.curate(source, "lake")
    lakes.file("", "lake/pending/.DS_Store")
    lakes.curate(documents("Theirs", "b"), "lake", append=True)
    assert texts(lake) == ["a", "b", "theirs"]


def test_quarantine_holds_rows_of_runs_with_different_columns(lakes):
    lakes.dedup([{"text": "a", "n": 1, "reason": "mine"}] * 2, "lake")
    run = lakes.dedup([{"Text": "b", "n": "one"}] * 2, "lake", replace=True)
    rows = sorted(read(run.lake / "quarantine"), key=lambda row: row["run_id"])
    names = ("text", "n", "n_2", "source_reason", "reason")
    assert [tuple(row[name] for name in names) for row in rows] == [
        ("a", 1, None, "mine", "exact_duplicate"),
        ("b", None, "one", None, "exact_duplicate"),
    ]


def test_a_folder_that_is_not_a_lake_is_never_written_into(lakes):
    mine = lakes.file("notes", "mine/data/notes.txt").parents[1]
    with pytest.raises(InputError, match="is not a lake"):
        lakes.curate(documents("a"), mine, replace=True)
    assert [path.name for path in mine.rglob("*")] == ["data", "notes.txt"]


def test_one_writer_at_a_time(lakes):
    with Lake.at(lakes.folder / "lake").locked(), pytest.raises(InputError, match="another run"):
        lakes.curate(documents("a"), "lake")


def test_a_lake_of_the_first_release_opens_whole_and_takes_an_append(lakes):
    shutil.unpack_archive(
        ROOT / "tests" / "data" / "lake-format-1.zip", lake := lakes.folder / "v1"
    )
    held = sorted(row["_id"] for row in read(lake / "data"))
    assert sorted(row["_id"] for row in lakes.curate(lake).data) == held
    for text in ("Something quite new.", "Another new text."):
        rows = lakes.curate([SAMPLE, lakes.file(documents(text))], "v1", append=True).summary[
            "rows"
        ]
        assert (rows["kept"], rows["already_present"]) == (1, len(held))
    assert len(read(lake / "sketches")) == len(read(lake / "data")) == len(held) + 2


def test_a_lake_of_a_newer_format_is_refused(lakes):
    lakes.file('{"format_version": 99}', "lake/lakesieve.json")
    with pytest.raises(InputError, match="newer lakesieve"):
        lakes.curate(documents("a"), "lake")


KILLED = """
import os, sys, lakesieve
from lakesieve.engine import delta_log
commit_files = delta_log.commit_files
def commit_and_die(written, commit):
    commit_files(written, commit)
    if commit.table.name == sys.argv[3]:
        os.kill(os.getpid(), 9)
delta_log.commit_files = commit_and_die
lakesieve.curate(sys.argv[1], sys.argv[2], replace=True)
"""


@pytest.mark.parametrize(
    ("last_commit", "left", "runs"),
    [("quarantine", "old", 2), ("sketches", "old", 2), ("metrics", "old", 2), ("data", "new", 3)],
)
def test_kill_at_a_commit_boundary(lakes, last_commit, left, runs):
    lake, source = (
        lakes.curate(documents("old", "old"), "lake").lake,
        lakes.file(documents("new") * 2),
    )
    killed = subprocess.run([sys.executable, "-c", KILLED, source, lake, last_commit], check=False)
    assert (killed.returncode, texts(lake)) == (-9, [left])
    lakes.curate(source, "lake", replace=True)
    finished = sorted(file.parent.name for file in lake.glob("runs/*/summary.json"))
    assert (len(finished), sorted(os.listdir(lake))) == (runs, CONTENTS)
    assert sorted(row["run_id"] for row in read(lake / "quarantine")) == finished
    assert sorted({row["run_id"] for row in read(lake / "metrics")}) == finished


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_while_reading_leaves_data_whole(lakes, stop, status):
    lake = lakes.curate(documents("old"), "lake").lake
    source = lakes.file(f'{{"question": "{oracle.prose(1, 5)}", "answer": "a"}}\n' * 1_000_000)
    command = [sys.executable, "-m", "lakesieve", "curate", source, "--out", lake, "--replace"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        while process.poll() is None and not any(lake.glob("pending/*/scratch/*/shards/*")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, texts(lake)) == (status, ["old"])
    if stop == signal.SIGKILL:
        lakes.curate(documents("new"), "lake", replace=True)
    assert sorted(os.listdir(lake)) == CONTENTS
