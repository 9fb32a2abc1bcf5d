import pytest

from routetune.study.folders import Results
from routetune.study.results import publish_all
from tests.report.browser import CHROMIUM, browser
from tests.report.studies import PAGE


@pytest.fixture(scope="session")
def tab():
    if CHROMIUM is None:
        pytest.skip("there is no Chromium on PATH; `make chromium` installs one")
    with browser() as opened:
        yield opened


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Results go under the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def show(tab, here):
    """Publishes studies and opens their page, which must raise no error and fetch nothing."""

    def shown(*studies, failures=(), **window):
        publish_all(Results(), studies, failures)
        return tab.open(PAGE, **window)

    yield shown
    assert tab.complaints == []
    assert tab.requests == [(here / PAGE).as_uri()]
