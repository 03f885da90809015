import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from lakes import Lakes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share servers, and so a process. So do all that use the one Spark session."""
    for item in items:
        group = "session" if "spark" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    # The longest go first, so that both processes end together.
    items.sort(key=lambda item: not item.get_closest_marker("spark"))


@pytest.fixture
def lakes(tmp_path):
    return Lakes(tmp_path)


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Java is not installed")
    fetch_jars(tmp_path_factory.mktemp("jars"))


def fetch_jars(folder):
    """One process at a time: two that download into Spark's cache spoil each other's files."""
    from lakesieve.engine.spark_session import delta_jars

    (nothing := folder / "nothing.py").touch()
    settings = [part for pair in delta_jars().items() for part in ("--conf", "=".join(pair))]
    programs = Path(sys.executable).parent
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(
            [programs / "spark-submit", *settings, nothing],
            env=os.environ | {"PYSPARK_PYTHON": sys.executable},
            check=True,
        )


@pytest.fixture(scope="session")
def spark(java):
    from lakesieve.engine.choice import open_engine

    session = open_engine("spark", None, None).spark
    yield session
    session.stop()
