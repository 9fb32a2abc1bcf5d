"""How far each study is, read from the files that the workflow writes anyway."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from routetune.files import file_stamp, read_json_if_whole
from routetune.search import SEARCHES
from routetune.space.route import Route
from routetune.study.folders import Results
from routetune.study.records import SearchState
from routetune.study.study import Study
from routetune.study.trials import Trial


class Progress:
    def __init__(self, study: Study) -> None:
        self.study, self.name = study, study.name
        self.state = SearchState()
        self.trials: dict[Route, Trial] = {}
        self._stamps: list[Any] = []
        self._began = self._latest = time.time()
        self._built = 0  # in this run

    def look(self) -> bool:
        """Whether there is news. Where there is none, it costs a few calls of stat."""
        study, folder = self.study, self.study.folder
        if not folder.search.exists():
            self._began = time.time()
            return False
        store = study.store
        watched = [folder.repair, store.confirmations.folder, folder.search, store.trials.folder]
        stamps = list(map(file_stamp, watched))
        if stamps == self._stamps:
            return False
        if stamps[:2] != self._stamps[:2]:  # the default route, or the judgement of a trial
            self.study = study = Study(folder)
            self.trials, self._built = {}, 0
        self._stamps, self.state = stamps, study.search_state()
        judge, stored = study.judge(), set(store.trials.names())
        for route in (entry.route for entry in self.state.entries):
            if route in self.trials or route.id not in stored:
                continue
            if trial := judge.trial(route.id):
                self.trials[route] = trial
                self._count(store.trials.path(route.id))
        return True

    @property
    def over(self) -> bool:
        return self.study.folder.published.exists() or self.study.folder.stopped.exists()

    @property
    def left(self) -> int:
        """Of the routes that are planned so far."""
        return len(self.state.entries) - len(self.trials)

    def describe(self) -> str:
        if not self.state.entries:
            return f"{self.study.name}: checking the model and the device"
        parts = [f"{len(self.trials)} built"]
        if self.state.ended:
            tunes = self.study.settings.mode == "tuning"
            parts.append("timing the finalists again" if tunes else "timing it again")
        else:
            parts = [f"round {self.state.rounds}", *parts, f"{self.left} left"]
        return f"{self.study.name}: {', '.join([*parts, *self._best(), *self._time_left()])}"

    def _count(self, record: Path) -> None:
        stamp = file_stamp(record)
        if stamp and (written := stamp[1] / 1e9) > self.study.request.started:
            self._built, self._latest = self._built + 1, max(self._latest, written)

    def _best(self) -> list[str]:
        default = self.trials.get(self.study.space.baseline)
        times = [trial.time_ms for trial in self.trials.values() if trial.eligible]
        best = min(filter(None, times), default=None)
        if not (best and default and default.time_ms):
            return []
        return [f"best {best:.4g} ms ({default.time_ms / best:.2f}x)"]

    def _time_left(self) -> list[str]:
        """At the pace of this run, which takes in the scheduling and the number of devices."""
        settings = self.study.settings
        if self.state.ended or not self._built or not self.left:
            return []
        seconds = self.left * max(0, self._latest - self._began) / self._built
        deadline = self.study.request.started + (settings.budget.seconds or math.inf)
        allowed = max(0, deadline - time.time())
        last = SEARCHES[settings.search].one_round or self.state.spent == settings.budget.builds
        scope = "" if last or allowed < seconds else " in this round"
        return [f"about {duration(min(seconds, allowed))} to go{scope}"]


class Studies:
    """Those of the Snakemake that is started next."""

    def __init__(self, watch: Callable[[Progress], None]) -> None:
        self.found: list[Progress] = []
        self._watch, self._since = watch, time.time()

    def look(self) -> None:
        if not self.found:
            results = Results()
            if (read_json_if_whole(results.studies) or {}).get("started", 0) >= self._since:
                self.found = [Progress(Study(run)) for run in results.latest_runs()]
        for study in self.found:
            if study.look():
                self._watch(study)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
