"""Progress on the standard error: lines that redraw on a terminal, and plain ones elsewhere."""

import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from routetune.cli.progress import Progress

_MOST_ROWS = 8
_BETWEEN_LINES = 10  # seconds, within a round


class Display(AbstractContextManager["Display"]):
    def __init__(self, redraws: bool) -> None:
        """It cannot redraw where something else writes to the terminal too."""
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._redraws = redraws and sys.stderr.isatty() and self._console.is_interactive
        self._said: dict[str, tuple[object, int, float]] = {}

    def __enter__(self) -> Self:
        if self._redraws:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._live.stop()

    def print(self, line: str) -> None:
        with suppress(OSError):  # a run under nohup outlives its terminal
            if self._redraws:
                self._console.print(Text(line), soft_wrap=True)
            else:
                print(line, file=sys.stderr, flush=True)

    def show(self, studies: Sequence[Progress]) -> None:
        active = [study for study in studies if not study.over]
        if self._redraws:
            with suppress(OSError):
                self._live.update(self._table(active, len(studies)), refresh=True)
            return
        for study in (study for study in active if study.trials):
            stage, built, now = (
                (study.state.rounds, study.state.ended),
                len(study.trials),
                time.time(),
            )
            was, had, then = self._said.get(study.name, (None, 0, 0.0))
            if stage != was or (built != had and now - then >= _BETWEEN_LINES):
                self._said[study.name] = (stage, built, now)
                self.print(study.describe())

    def _table(self, active: Sequence[Progress], studies: int) -> Table:
        table = Table.grid(padding=(0, 1))
        for study in sorted(active, key=lambda study: not study.trials)[:_MOST_ROWS]:
            bar = ProgressBar(len(study.state.entries) or 1, len(study.trials), width=12)
            table.add_row(bar, Text(study.describe()))
        if active and studies > 1:
            table.add_row("", Text(f"{studies - len(active)} of {studies} studies are done"))
        return table
