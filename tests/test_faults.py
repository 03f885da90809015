"""Whatever stops a run, `data` is wholly old or wholly new, and a rerun gives a clean lake."""

import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count

import crashes
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from lakes import Lakes, comparable, documents, read, tables_of
from lakesieve import InputError
from lakesieve.jobs.row_pass import RowPass
from lakesieve.storage import temporary
from servers import until


class Story:
    """A lake of one batch, and what it holds once a second one has been appended."""

    def __init__(self, folder):
        texts, self.lakes = oracle.families(seed=3, count=900), Lakes(folder)
        self.batch = self.lakes.file(documents(*texts[300:], "Mail ann.lee@gmail.com today."))
        self.start = self.lakes.curate(documents(*texts[:300]), "start").lake
        self.old = comparable(read(self.start / "data"))
        self.seconds = crashes.timed("curate", self.batch, clean := self.copy(), append=True)
        self.new = comparable(read(clean / "data"))
        self.files = sorted(os.listdir(clean))
        self.removed = {row["_id"] for row in read(clean / "quarantine")}

    def copy(self):
        return shutil.copytree(self.start, self.lakes.folder / f"lake-{next(self.lakes.numbers)}")

    def rerun(self, lake):
        """Returns whether the run before it had published."""
        held = comparable(read(lake / "data"))
        assert held in (self.old, self.new)
        rows = self.lakes.curate(self.batch, lake, append=True).summary["rows"]
        added = len(self.new) - len(self.old)
        assert rows["kept"] == (0 if held == self.new else added)
        assert comparable(read(lake / "data")) == self.new
        assert {row["_id"] for row in read(lake / "quarantine")} == self.removed
        assert_tidy(lake)
        assert sorted(os.listdir(lake)) == self.files
        assert len(os.listdir(lake / "runs")) == 2 + (held == self.new)
        return held == self.new


def assert_tidy(lake):
    """Every row and file belongs to a finished run, and the summaries add up to the tables."""
    runs = {
        run.name: json.loads((run / "summary.json").read_bytes()) for run in lake.glob("runs/*")
    }
    removed = Counter({name: run["rows"]["quarantined"] for name, run in runs.items()})
    assert Counter(row["run_id"] for row in read(lake / "quarantine")) == removed
    ids = sorted(row["_id"] for row in read(lake / "data"))
    assert sorted(row["_id"] for row in read(lake / "sketches")) == ids
    assert len(ids) == sum(run["rows"]["kept"] for run in runs.values())
    for table in (lake / own.name for own in tables_of(lake)):
        assert {row.get("run_id") for row in read(table)} <= {None, *runs}
        assert set(os.listdir(table)) <= {"_delta_log", *(f"run-{name}" for name in runs)}
        assert all(file.suffix == ".json" for file in (table / "_delta_log").iterdir())


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    return Story(tmp_path_factory.mktemp("story"))


def test_kill_at_30_random_moments(story):
    rng, statuses = random.Random(7), Counter()
    while statuses[-signal.SIGKILL] < 30:
        process = crashes.started("curate", story.batch, lake := story.copy(), append=True)
        time.sleep(rng.random() * story.seconds)
        process.kill()
        statuses[crashes.status(process)] += 1
        assert set(statuses) <= {0, -signal.SIGKILL}
        story.rerun(lake)


def test_kill_at_each_commit_boundary(story):
    published = []
    for step in count(1):
        process = crashes.started(
            "curate", story.batch, lake := story.copy(), append=True, step=step
        )
        if not crashes.status(process):
            break
        published.append(story.rerun(lake))
    # The staged summary and six tables come before `data`, and the summary's move after it.
    assert published == [False] * 7 + [True] * 2


@pytest.mark.parametrize("step", [1, 4])
def test_kill_while_an_earlier_run_is_undone(story, step):
    lake = story.copy()
    for own in (7, step):
        assert crashes.status(crashes.started("curate", story.batch, lake, append=True, step=own))
    assert not story.rerun(lake)


def test_kill_in_a_first_run(story, lakes):
    assert crashes.status(crashes.started("curate", story.batch, lakes.folder / "new", step=4))
    assert_tidy(lakes.curate(story.batch, "new").lake)


def test_a_killed_process_leaves_no_temporary_folder_for_long(story, lakes, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(lakes.folder))
    monkeypatch.setattr(tempfile, "tempdir", str(lakes.folder))
    stopped = crashes.started("curate", story.batch, step=1, stop=signal.SIGSTOP)
    (folder,) = until(lambda: [*lakes.folder.glob(f"{temporary.PREFIX}*")])
    lakes.dedup(documents("a"))
    assert folder.exists()
    stopped.kill()
    crashes.status(stopped)
    lakes.dedup(documents("a"))
    assert not folder.exists()


def test_of_runs_that_start_together_each_publishes_or_is_refused(story):
    lake = story.copy()
    runs = [crashes.started("curate", story.batch, lake, append=True) for _ in range(3)]
    statuses = Counter(map(crashes.status, runs))
    assert statuses[0] and statuses[0] + statuses[2] == 3
    assert comparable(read(lake / "data")) == story.new
    assert len(os.listdir(lake / "runs")) == 1 + statuses[0]
    assert_tidy(lake)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_while_reading(story, lakes, stop, status):
    source = lakes.file(f'{{"question": "{oracle.prose(1, 25)}", "answer": "a"}}\n' * 1_000_000)
    lake = story.copy()
    command = [sys.executable, "-m", "lakesieve", "curate", source, "--out", lake, "--replace"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        until(lambda: any(lake.glob("pending/*/scratch/*/shards/*")), pause=0.01)
        process.send_signal(stop)
        # The pipe closes only when its helpers have ended too.
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status
    assert not story.rerun(lake)


FULL_DISK = """
import os, shutil, subprocess, sys
from lakesieve.cli.main import status_of
start, batch, disk, *spare = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
for size in spare:
    lake = shutil.copytree(start, f"{disk}/lake")
    with open(f"{disk}/filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - int(size))
    status = status_of(["curate", batch, "--out", lake, "--append"])
    os.remove(filler.name)
    shutil.move(lake, f"{disk}-{size}-{status}")
"""


def test_a_full_disk(story, lakes):
    isolated = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*isolated, "true"]):
        pytest.skip("needs a mount namespace for a small disk")
    (disk := lakes.folder / "disk").mkdir()
    spare = [0, 8192, *range(200_000, 3_000_000, 400_000), 20_000_000]
    command = [*isolated, sys.executable, "-c", FULL_DISK, story.start, story.batch, disk, *spare]
    errors = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stderr
    failed = [*lakes.folder.glob("disk-*-3")]
    assert (len(failed) > 3, len(failed) + len([*lakes.folder.glob("disk-*-0")])) == (True, 10)
    assert errors.count("No space left on device") == len(failed)
    for lake in lakes.folder.glob("disk-*"):
        assert not any(lake.glob("pending/*/scratch/*/*"))
        assert story.rerun(lake) == (lake not in failed)


def test_a_commit_that_fails_is_undone_at_once(story, monkeypatch):
    commit = DeltaTable.create_write_transaction

    def refusing(table, *given, **named):
        if table.table_uri.rstrip("/").endswith("/data"):
            raise OSError(28, "No space left on device")
        commit(table, *given, **named)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(DeltaTable, "create_write_transaction", refusing)
        story.lakes.curate(story.batch, lake := story.copy(), append=True)
    assert_tidy(lake)
    assert not story.rerun(lake)


def _replace(file):
    """With a file of the same size and age."""
    shutil.copy2(file, other := file.with_suffix(".new"))
    other.rename(file)


CHANGES = {
    "grown": lambda file: file.write_bytes(file.read_bytes() * 2),
    "cut": lambda file: os.truncate(file, 100),
    "replaced": _replace,
    "deleted": os.remove,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_a_source_that_changes_while_it_is_read(story, lakes, monkeypatch, change, suffix):
    source, run = lakes.file(story.batch.read_bytes(), f"rows{suffix}"), RowPass.run
    if suffix == ".parquet":
        pq.write_table(pa.table({"text": ["a", "b"]}), source)

    def changing(*arguments):
        CHANGES[change](source)
        return run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"rows\.") as error:
        patch.setattr(RowPass, "run", changing)
        lakes.curate(source, lake := story.copy(), append=True)
    assert ("No such file" if change == "deleted" else "changed while") in str(error.value)
    assert (comparable(read(lake / "data")), (lake / "pending").exists()) == (story.old, False)


@pytest.mark.parametrize("name", ["rows.jsonl.gz", "rows.jsonl.zst", "rows.parquet"])
def test_a_file_that_is_cut_anywhere_publishes_nothing(story, lakes, name):
    lines, lake = story.batch.read_bytes(), story.copy()
    table = pa.Table.from_pylist([*map(json.loads, lines.splitlines())])
    pq.write_table(table, stream := pa.BufferOutputStream(), row_group_size=100)
    whole = {
        "gz": gzip.compress(lines),
        "zst": pa.compress(lines, "zstd", asbytes=True),
        "parquet": stream.getvalue().to_pybytes(),
    }[name.rpartition(".")[2]]
    for end in (1, 12, len(whole) // 2, len(whole) - 9, len(whole) - 1):
        with pytest.raises(InputError, match=f"cannot read .*{name}"):
            lakes.curate([story.batch, lakes.file(whole[:end], name)], lake, append=True)
    assert not story.rerun(lake)
