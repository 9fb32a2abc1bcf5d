import pytest

from tests.project import Project


@pytest.fixture
def plain_project(tmp_path):
    """The plugin does not quote the working directory in all of its commands."""
    return Project(tmp_path / "project")
