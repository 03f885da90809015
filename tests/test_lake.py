import json
import os
import shutil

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
    (file,) = run.lake.glob("runs/*/*.json")
    assert json.loads(file.read_bytes()) == run.summary
    commit = next(iter(DeltaTable((run.lake / "data").as_uri()).history()))
    assert json.loads(commit["userMetadata"]) == {"run_id": run.summary["run_id"]}


def test_rows_that_do_not_add_up_are_not_published(lakes, monkeypatch):
    write = parts.PartWriter.write
    lossy = lambda self, rows: write(self, rows[1:] if "text" in self.schema.names else rows)  # noqa: E731
    monkeypatch.setattr(parts.PartWriter, "write", lossy)
    with pytest.raises(RuntimeError, match="2 read, 0 generated, 1 kept"):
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
