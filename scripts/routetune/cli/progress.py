"""How far each study is, read from the files that the workflow writes anyway."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from routetune.files import file_stamp, read_json_if_whole
from routetune.jobs.run import RUNS, Run
from routetune.space.route import Route
from routetune.study.ledger import Ledger
from routetune.study.trials import Trial


class Progress:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.ledger = Ledger()
        self.trials: dict[Route, Trial] = {}
        self.searched = False
        self._stamps: list[Any] = []
        self._began = self._latest = time.time()
        self._built = 0  # in this run

    def look(self) -> bool:
        """Whether there is news. Where there is none, it costs a few calls of stat."""
        run, ledger = self.run, self.run.folder / "ledger.json"
        if not ledger.exists():
            self._began = time.time()
            return False
        plans = len(list(run.folder.glob("plan-*.json")))
        revisions = [run.folder / "repair.json", run.store.folder / "confirmations"]
        stamps = [*map(file_stamp, [*revisions, ledger, run.store.folder / "trials"]), plans]
        if stamps == self._stamps:
            return False
        if stamps[:2] != self._stamps[:2]:  # the default route, or the judgement of a trial
            self.run = run = Run(run.folder, run.log)
            self.trials, self._built = {}, 0
        self._stamps, self.ledger = stamps, run.ledger()
        judge, stored = run.judge(), set(run.store.names("trials"))
        for route in (entry.route for entry in self.ledger.entries):
            if route in self.trials or route.id not in stored:
                continue
            if trial := judge.trial(route.id):
                self.trials[route] = trial
                self._count(run.store.path("trials", route.id))
        plan = read_json_if_whole(run.folder / f"plan-{plans - 1}.json")
        self.searched = plan is not None and not plan["jobs"]
        return True

    @property
    def over(self) -> bool:
        return self.run.published.exists() or self.run.stopped.exists()

    @property
    def left(self) -> int:
        """Of the routes that are planned so far."""
        return len(self.ledger.entries) - len(self.trials)

    def describe(self) -> str:
        if not self.ledger.entries:
            return f"{self.run.name}: checking the model and the device"
        parts = [f"{len(self.trials)} built"]
        if self.searched:
            parts.append("timing the finalists again")
        else:
            parts = [f"round {self.ledger.rounds}", *parts, f"{self.left} left"]
        return f"{self.run.name}: {', '.join([*parts, *self._best(), *self._time_left()])}"

    def _count(self, record: Path) -> None:
        stamp = file_stamp(record)
        if stamp and (written := stamp[1] / 1e9) > self.run.request["started"]:
            self._built, self._latest = self._built + 1, max(self._latest, written)

    def _best(self) -> list[str]:
        default = self.trials.get(self.run.space.baseline)
        times = [trial.time_ms for trial in self.trials.values() if trial.eligible]
        best = min(filter(None, times), default=None)
        if not (best and default and default.time_ms):
            return []
        return [f"best {best:.4g} ms ({default.time_ms / best:.2f}x)"]

    def _time_left(self) -> list[str]:
        """At the pace of this run, which takes in the scheduling and the number of devices."""
        settings = self.run.settings
        if self.searched or not self._built or not self.left:
            return []
        seconds = self.left * max(0, self._latest - self._began) / self._built
        deadline = self.run.request["started"] + (settings.budget.seconds or math.inf)
        allowed = max(0, deadline - time.time())
        last = settings.search in ("fast", "full") or self.ledger.spent == settings.budget.builds
        scope = "" if last or allowed < seconds else " in this round"
        return [f"about {duration(min(seconds, allowed))} to go{scope}"]


class Studies:
    """Those of the Snakemake that is started next."""

    def __init__(self, watch: Callable[[Progress], None]) -> None:
        self.found: list[Progress] = []
        self._watch, self._since = watch, time.time()

    def look(self) -> None:
        if not self.found:
            folders = [RUNS / run for run in _field(RUNS / "runs.json", "runs") or []]
            began = [_field(folder / "request.json", "started") or 0 for folder in folders]
            if began and min(began) >= self._since:
                self.found = [Progress(Run(one, one / "logs" / "command.log")) for one in folders]
        for study in self.found:
            if study.look():
                self._watch(study)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _field(path: Path, key: str) -> Any:
    return (read_json_if_whole(path) or {}).get(key)
