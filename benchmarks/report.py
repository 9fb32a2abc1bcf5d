"""What the report costs to write and to use, with made-up trials. It needs Chromium."""

import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.runs import table
from routetune.report.page.render import write_page
from tests.report.browser import Tab, browser
from tests.report.studies import PAGE, sweep

REPEATS = 5
FIRST = ":is(main, .study[open]) > article .trials"  # the first study's table
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def milliseconds(action: Callable[[], object], tab: Tab | None = None) -> str:
    """The median, up to the frame that shows the result."""
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        action()
        if tab:
            tab.run(PAINTED)
        times.append(time.perf_counter() - began)
    return f"{1000 * median(times):.0f} ms"


def costs(tab: Tab):
    for studies, trials in ((1, 100), (1, 10_000), (50, 200)):
        published = [sweep(trials, f"study-{number}") for number in range(studies)]
        yield [
            studies,
            f"{studies * trials:,}",
            milliseconds(partial(write_page, PAGE, published, [], PAGE.parent)),
            f"{PAGE.stat().st_size / 1e6:.2f} MB",
            milliseconds(partial(tab.open, PAGE), tab),
            milliseconds(partial(tab.click, f"{FIRST} th:last-child button"), tab),
            milliseconds(partial(tab.type, f"{FIRST} input", "switch_9"), tab),
        ]


def main() -> None:
    with TemporaryDirectory() as folder, chdir(folder), browser() as tab:
        table(
            ["Studies", "Trials", "Writing", "Size", "Opening", "Sorting", "Filtering"], costs(tab)
        )


if __name__ == "__main__":
    main()
