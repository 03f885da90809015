"""Lakes and sources in S3, against moto's server on loopback."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import boto3
import crashes
import lakesieve
import oracle
import psutil
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from exports import export, rebuild
from lakes import ROOT, SAMPLE, contents, documents, read
from lakesieve import GateError, Guard, InputError
from lakesieve.engine import embedded
from lakesieve.lake import locks
from lakesieve.lake.folder import Lake
from lakesieve.monitor.exporter import Watcher
from lakesieve.storage.places import place_of
from servers import Servers, until

NUMBERS = count()
CONTRACT = ROOT / "contracts" / "documents.yaml"


class Bucket:
    def __init__(self, folder):
        self.client, self.name, self.folder = boto3.client("s3"), f"bucket-{next(NUMBERS)}", folder
        self.client.create_bucket(Bucket=self.name)

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return self / key

    def keys(self, prefix=""):
        listed = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])
        return [own["Key"] for own in listed if not own["Key"].endswith("/")]

    def download(self, prefix):
        copy = self.folder / f"copy-{next(NUMBERS)}"
        for key in self.keys(f"{prefix}/"):
            (copy / key).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(self.name, key, copy / key)
        return copy / prefix


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("s3")) as servers, pytest.MonkeyPatch.context() as patch:
        address = servers.start(sys.executable, "-m", "moto.server", "-H127.0.0.1", "-p{port}")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_REGION", "us-east-1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        for name in ("AWS_PROFILE", "AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def bucket(server, tmp_path):
    return Bucket(tmp_path)


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3)


def job(name, source, out, **options):
    return getattr(lakesieve, name)(source, out, engine="embedded", **options)


def assert_same(bucket, lake):
    copy = bucket.download("lake")
    assert contents(copy) == contents(lake)
    assert {own.name for own in copy.iterdir()} == {own.name for own in lake.iterdir()}


@pytest.mark.parametrize("is_one_machine", [True, False])
def test_a_lake_in_s3_is_the_local_one(bucket, lakes, monkeypatch, is_one_machine):
    """On a cluster, scratch is in S3 too."""
    monkeypatch.setattr(embedded.EmbeddedEngine, "is_local", is_one_machine)
    texts = oracle.families(seed=2, count=300)
    batches = [[SAMPLE, lakes.file(documents(*texts[:200]))], lakes.file(documents(*texts[150:]))]
    for out in (lakes.folder / "lake", bucket / "lake"):
        for batch in batches:
            result = job("curate", batch, out, against=SAMPLE.with_name("test.csv"), append=True)
    assert_same(bucket, lakes.folder / "lake")
    assert result.data.count() == len(contents(lakes.folder / "lake")["data"])


def test_every_job_reads_and_writes_s3(bucket):
    source = bucket.put("原始 data/rows.jsonl", SAMPLE.read_bytes())
    first = job("dedup", source, lake := bucket / "lake").summary
    assert first["inputs"][0]["hash"] == f"sha256:{oracle.sha256(SAMPLE)}"
    results = [
        job("split", f"{lake}@v0", bucket / "split"),
        job("leakage", lake, bucket / "leaks", against=lake.replace("s3:", "s3a:")),
        job("drift", lake, bucket / "drift", baseline=f"{lake}/runs/{first['run_id']}"),
    ]
    assert {own.summary["rows"]["input"] for own in results} == {first["rows"]["kept"]}
    assert results[1].findings.count() > 0


def test_folders_and_globs(bucket):
    for key in ("in/part-10.jsonl", "in/part-2.jsonl", "in/a/b/more.jsonl", "in/.hidden.jsonl"):
        bucket.put(key, json.dumps({"text": key}))
    bucket.put("in/README.md", "Notes")
    for source, expected in {
        "in/": ["a/b/more", "part-2", "part-10"],
        "in/part-*.jsonl": ["part-2", "part-10"],
        "*/**/m*.jsonl": ["a/b/more"],
    }.items():
        inputs = job("dedup", bucket / source, None).summary["inputs"]
        assert [own["path"] for own in inputs] == [bucket / f"in/{n}.jsonl" for n in expected]


def test_a_guarded_table_and_the_exporter(bucket):
    spark, table = embedded.shared().spark, bucket / "orders"
    guard = Guard(CONTRACT, table)
    guard.write(rows := spark.createDataFrame([(1, "a"), (2, "b")], "id long, text string"))
    with pytest.raises(GateError):
        guard.write(rows)
    job("dedup", SAMPLE, lake := bucket / "lake")
    tables = {"orders": place_of(table), "gone": place_of("s3://no-such-bucket/table")}
    watcher = Watcher(tables, {"chats": place_of(lake)}, {})

    def scraped(name):
        samples = (own for family in watcher.collect() for own in family.samples)
        return {own.labels["table"]: own.value for own in samples if own.name == name}

    assert scraped("lakesieve_table_up") == {"orders": 1, "chats": 1, "gone": 0}
    more = pa.table({"id": [3], "text": ["c"]})
    write_deltalake(table, more, mode="append", storage_options={"allow_http": "true"})
    kept = len(pa.table(DeltaTable(bucket.download("lake") / "data").scan()))
    assert scraped("lakesieve_table_rows") == {"orders": 3, "chats": kept}


@pytest.mark.parametrize(
    ("source", "out", "cause"),
    [
        ("rows.jsonl", "s3://no-such-bucket/lake", "bucket does not exist"),
        ("rows.jsonl", "mine", "is not a lake"),
        ("rows.jsonl", "my lake", "cannot contain ' '"),
        ("rows.jsonl", "gs://bucket/lake", "gs:// is not supported"),
        ("other.jsonl", "lake", "no such file"),
    ],
)
def test_unusable_places_are_refused(bucket, source, out, cause):
    keys = [bucket.put(key, '{"text": "a"}') and key for key in ("mine/notes.txt", "rows.jsonl")]
    with pytest.raises(InputError, match=cause):
        job("dedup", bucket / source, out if ":" in out else bucket / out)
    assert bucket.keys() == keys


def test_writers_never_hold_the_lake_together(bucket):
    lake, holders = Lake.at(bucket / "lake"), []

    def write(_):
        try:
            with lake.locked():
                holders.append(None)
                time.sleep(0.3)
                together = len(holders)
                holders.pop()
        except InputError as error:
            return str(error)
        return together

    with ThreadPoolExecutor(4) as pool:
        outcomes = set(pool.map(write, range(8)))
    assert {1} <= outcomes <= {1, f"another run is writing to {lake.path}"}
    with lake.locked(), pytest.raises(InputError, match="another run is writing"):
        job("dedup", SAMPLE, bucket / "lake")
    assert bucket.keys() == []


@pytest.mark.parametrize(("step", "runs"), [(3, 1), (7, 2)])
def test_the_run_after_a_killed_one_takes_over(bucket, short_lease, step, runs):
    assert crashes.status(crashes.started("dedup", SAMPLE, bucket / "lake", step=step)) == -9
    rows = job("dedup", SAMPLE, bucket / "lake").summary["rows"]
    held = contents(copy := bucket.download("lake"))
    assert (len(held["data"]), len(held["quarantine"])) == (
        rows["kept"],
        runs * rows["quarantined"],
    )
    assert len([*copy.glob("runs/*")]) == len([*copy.glob("findings/run-*")]) == runs
    assert not [*copy.glob("pending"), *copy.glob("writer-*")]


@pytest.mark.parametrize("moment", ["after a commit", "inside the last commit"])
def test_a_stalled_run_that_lost_the_lake_changes_nothing(bucket, lakes, short_lease, moment):
    job("dedup", lakes.file(documents("a", "a")), lake := bucket / "lake")
    where = {"step": 2} if moment == "after a commit" else {"before_data": True}
    stalled = crashes.started("dedup", SAMPLE, lake, replace=True, stop=signal.SIGSTOP, **where)
    until(lambda: psutil.Process(stalled.pid).status() == psutil.STATUS_STOPPED)
    job("dedup", lakes.file(documents("b")), lake, append=True)
    before = bucket.keys()
    os.kill(stalled.pid, signal.SIGCONT)
    assert (crashes.status(stalled) != 0, bucket.keys()) == (True, before)
    assert sorted(row["text"] for row in read(bucket.download("lake") / "data")) == ["a", "b"]


def test_exports_and_erasure(bucket):
    lake, to = bucket / "lake", bucket / "export"
    lakesieve.curate(SAMPLE, lake, engine="embedded")
    rows = read(bucket.download("lake") / "data")
    for format in ("jsonl", "hdf5"):
        export(lake, to, format=format)
    assert [key for key in bucket.keys("export/") if key.count("/") > 1] == [
        "export/train/train-00000-of-00001.h5"
    ]
    rebuild(to)
    assert lakesieve.verify(to)["rows"] == len(rows)
    assert len(lakesieve.forget(lake, id=rows[0]["_id"], confirm=True)["exports"]) == 3
    assert rows[0]["_id"] not in str(contents(bucket.download("lake")))
