import os
import shutil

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
def java():
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Java is not installed")


@pytest.fixture(scope="session")
def spark(java):
    from lakesieve.engine.choice import open_engine

    session = open_engine("spark", None, None).spark
    yield session
    session.stop()
