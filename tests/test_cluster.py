"""The tasks of jobs/databricks.yml, from the installed wheel, on catalog tables: on a standalone
cluster, and through a Spark Connect server that stands in for Databricks serverless."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import Distribution
from pathlib import Path

import oracle
import pyarrow as pa
import pyspark
import pytest
import yaml
from deltalake import write_deltalake
from lakes import ROOT, contents, read, writer_of
from lakesieve.cli.main import status_of
from lakesieve.engine import spark_session
from lakesieve.engine.spark import KEYS_SETTING
from servers import Servers, free_port, until
from test_leakage import question

pytestmark = pytest.mark.spark
SPARK = Path(pyspark.__file__).parent / "bin"
(JOB,) = yaml.safe_load((ROOT / "jobs" / "databricks.yml").read_bytes())["resources"][
    "jobs"
].values()
TASKS = {task["task_key"]: task["python_wheel_task"] for task in JOB["tasks"]}
TABLES = {"source": "raw.rows", "baseline": "raw.before", "test_set": "raw.test"}
SECRET = {"spark.authenticate": "true", "spark.authenticate.secret": os.urandom(16).hex()}
# Test items are planted in the source, so its audit fails.
STATUSES = {"leakage": 1}


class Site:
    """The wheel in an environment of its own, a catalog, and what the embedded engine makes."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        self.environment = os.environ | {
            "PYSPARK_PYTHON": str(self.bin / "python"),
            "SPARK_HOME": str(SPARK.parent),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(folder / "spark"),
        }
        self.environment.pop("SPARK_CONNECT_MODE_ENABLED", None)

    def install(self):
        build = [ROOT / "jobs" / "databricks_wheel.py", self.folder, "--no-isolation"]
        self.run(sys.executable, *build)
        self.run(sys.executable, "-m", "venv", "--without-pip", self.bin.parent)
        (wheel,) = self.folder.glob("*.whl")
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        self.run(*pip, "install", "--no-deps", "--no-index", wheel)
        (self.packages,) = self.bin.parent.glob("lib/*/site-packages")
        (self.packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        # The compiled kernels hold for sources of the same age, which spares a minute.
        kernels = Path("lakesieve", "kernels")
        shutil.copytree(ROOT / "lib" / kernels, self.packages / kernels, dirs_exist_ok=True)

    def create_tables(self):
        texts = oracle.families(seed=7, count=3000) + [question(n) for n in range(20)]
        texts += ["Write to ann.lee@gmail.com about it.", "请联系我们的客服，谢谢。"]
        random.Random(1).shuffle(texts)
        rows = pa.table({"id": range(len(texts)), "text": texts})
        items = pa.table({"text": [question(n) for n in range(50)]})
        statements = ["CREATE SCHEMA raw"]
        for name, table in zip(TABLES.values(), (rows, rows[:1500], items), strict=True):
            for part in table.to_batches(800):
                write_deltalake(self.folder / name, pa.table(part), mode="append")
            statements.append(f"CREATE TABLE {name} USING delta LOCATION '{self.folder / name}'")
        self.run(SPARK / "spark-sql", *self.settings(), "-e", "; ".join(statements))

    def settings(self, more=None):
        own = spark_session.DELTA | spark_session.PRIVATE | spark_session.delta_jars()
        own |= {
            "spark.sql.catalogImplementation": "hive",
            "spark.sql.shuffle.partitions": 3,
            "spark.databricks.delta.snapshotPartitions": 1,
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        }
        return [f"--conf={key}={value}" for key, value in (own | (more or {})).items()]

    def arguments(self, job, lakes, tables=""):
        values = {name: tables + table for name, table in TABLES.items()}
        values |= {"lakes": self.folder / lakes, "contract": ROOT / "contracts" / "documents.yaml"}
        filled = lambda match: str(values[match[1]])  # noqa: E731
        return [re.sub(r"\$\{var\.(\w+)\}", filled, own) for own in TASKS[job]["parameters"]]

    def lake(self, job, lakes):
        return Path(self.arguments(job, lakes)[-1].removeprefix("--out="))

    def start(self, *command, **variables):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = self.environment | variables
        return subprocess.Popen([*map(str, command)], cwd=self.folder, env=environment, **options)

    def run(self, *command):
        finish(self.start(*command))

    def assert_as_embedded(self, job, lakes):
        def named(lake):
            tables = contents(lake).items()
            return {n: sorted(r.replace(f"{self.folder}/", "") for r in own) for n, own in tables}

        if not (ours := self.lake(job, "embedded")).exists():
            arguments = self.arguments(job, "embedded", f"{self.folder}/")
            assert status_of([*arguments, "--engine=embedded"]) == STATUSES.get(job, 0)
        theirs = self.lake(job, lakes)
        assert named(theirs) == named(ours)
        (summary,) = theirs.glob("runs/*/*.json")
        assert json.loads(summary.read_bytes())["engine"] == "spark"
        assert not (theirs / "pending").exists()


def finish(process, status=0):
    output = process.communicate()[0]
    assert process.returncode == status, output[-5000:]


@pytest.fixture(scope="module")
def site(java, tmp_path_factory):
    own = Site(tmp_path_factory.mktemp("site"))
    own.install()
    own.create_tables()
    return own


def test_the_databricks_wheel_has_the_entry_point_and_no_engine(site):
    (wheel,) = Distribution.discover(path=[str(site.packages)])
    assert {(task["package_name"], task["entry_point"]) for task in TASKS.values()} == {
        (wheel.name, point.name) for point in wheel.entry_points
    }
    assert "deltalake" in str(wheel.requires)
    assert not re.search("pyspark|pysail", str(wheel.requires))


@pytest.fixture(scope="module")
def cluster(site):
    properties = site.folder / "cluster.conf"
    properties.write_text("".join(f"{key} {value}\n" for key, value in SECRET.items()))
    with properties.open("a") as file:
        file.write("spark.master.rest.enabled false\n")

    def daemon(name, *more):
        command = [SPARK / "spark-class", f"org.apache.spark.deploy.{name}"]
        command += ["--host", "127.0.0.1", "--port", "{port}", "--webui-port", free_port()]
        command += ["--properties-file", properties, *more]
        return servers.start(*command, env=site.environment)

    with Servers(site.folder) as servers:
        servers.master = f"spark://{daemon('master.Master')}"
        for name in "ab":
            work = site.folder / f"worker-{name}"
            daemon("worker.Worker", "--cores", 1, "--work-dir", work, servers.master)
        yield servers


def submit(site, cluster, job, settings=None):
    waiting = {"spark.cores.max": 2, "spark.scheduler.minRegisteredResourcesRatio": 1}
    flags = site.settings(SECRET | waiting | (settings or {}))
    launcher, arguments = ROOT / "jobs" / f"run_{job}.py", site.arguments(job, "cluster")[1:]
    master = f"--master={cluster.master}"
    return site.start(SPARK / "spark-submit", master, *flags, launcher, *arguments)


@pytest.mark.parametrize("job", ["drift", "leakage", "gate"])
def test_a_cluster_gives_the_embedded_engines_rows(site, cluster, job):
    finish(submit(site, cluster, job), STATUSES.get(job, 0))
    site.assert_as_embedded(job, "cluster")


def test_curate_outlives_executors_that_are_killed(site, cluster):
    """One dies as the rows are read, and one as they are compared. Spark does every join."""
    process = submit(site, cluster, "curate", {KEYS_SETTING: 0})
    lake, killed = site.lake("curate", "cluster"), []
    for worker, sign in zip(cluster.processes[1:], ("shards/*", "written"), strict=True):
        until(lambda sign=sign: any(lake.glob(f"pending/*/scratch/*/{sign}")), 300, 0.02)
        for executor in worker.children():
            executor.kill()
        killed.append(process.poll() is None)
    finish(process)
    assert killed == [True, True]
    site.assert_as_embedded("curate", "cluster")
    reasons = {row["reason"] for row in read(lake / "findings")}
    assert {"near_duplicate", "exact_duplicate", "email"} <= reasons


@pytest.fixture(scope="module")
def remote(site):
    settings = {
        "spark.sql.ansi.enabled": "true",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": "{port}",
    }
    server = ["--class=org.apache.spark.sql.connect.service.SparkConnectServer"]
    with Servers(site.folder) as servers:
        command = [SPARK / "spark-submit", *server, *site.settings(settings), "spark-internal"]
        token = os.urandom(16).hex()
        environment = site.environment | {"SPARK_CONNECT_AUTHENTICATE_TOKEN": token}
        port = servers.start(*command, env=environment).partition(":")[2]
        yield f"sc://localhost:{port}/;token={token}"


@pytest.mark.parametrize("job", TASKS)
def test_a_databricks_task(site, remote, job):
    variables = {"DATABRICKS_RUNTIME_VERSION": "client.5.0", "SPARK_REMOTE": remote}
    task = site.start(site.bin / "lakesieve", *site.arguments(job, "databricks"), **variables)
    finish(task, STATUSES.get(job, 0))
    site.assert_as_embedded(job, "databricks")
    assert "Apache-Spark" in writer_of(site.lake(job, "databricks") / "metrics")


def test_the_remote_option(site, remote):
    site.run(site.bin / "lakesieve", *site.arguments("gate", "remote"), f"--remote={remote}")
    site.assert_as_embedded("gate", "remote")
