import os
from pathlib import Path

import pytest

import routetune  # noqa: F401  (it turns off the telemetry of the libraries that tests import)
from tests.project import Project

# The tests are each other's load. Those that are about load remove this again.
os.environ["ROUTETUNE_IGNORE_LOAD"] = "1"


@pytest.fixture(scope="session")
def data():
    """The folder of outside data, which is no part of the project."""
    if not os.environ.get("ROUTETUNE_DATA"):
        pytest.skip("ROUTETUNE_DATA is not set, and this test reads outside data")
    return Path(os.environ["ROUTETUNE_DATA"])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project's {folder}")
