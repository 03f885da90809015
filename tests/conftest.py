import os
import shutil

import pytest
from hypothesis import settings
from lakes import Lakes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
