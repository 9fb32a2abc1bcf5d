import pytest

from routetune.report.results import PAGE, publish_all
from tests.report.browser import CHROMIUM, browser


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
        assert PAGE in publish_all(studies, failures)
        return tab.open(PAGE, **window)

    yield shown
    assert tab.complaints == []
    assert tab.requests == [(here / PAGE).as_uri()]
