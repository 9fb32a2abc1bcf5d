"""One study's run of the workflow, as its steps see it.

Snakemake sees only a run's own files, which are new each time that anything has changed. What is
costly is in the store, keyed by identity, so no rerun trigger decides what is reused.
"""

import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from routetune.backends.base import Workload
from routetune.config import Settings
from routetune.errors import MachineError
from routetune.files import Json, file_stamp, read_json, read_json_if_whole
from routetune.jobs.supervise import run_worker
from routetune.measure.tolerance import Tolerance
from routetune.report.results import RESULTS
from routetune.space.expression import parse_terms
from routetune.space.knobs import Knobs, knobs_of
from routetune.space.precision import Layout
from routetune.space.route import Route
from routetune.space.space import Space
from routetune.study.claims import Claims
from routetune.study.coverage import Coverage
from routetune.study.ledger import Ledger
from routetune.study.policy import Policies
from routetune.study.slots import Slot
from routetune.study.store import Store
from routetune.study.trials import Judge

RUNS = RESULTS / ".runs"
GATHERED = RUNS / "gathered.json"  # the seal of the summary and the table
ENDED = RUNS / "ended"  # a cluster's job touches it as it ends


class Run:
    def __init__(self, folder: Path, log: Path) -> None:
        self.folder, self.log = folder, log
        self.scratch = (folder / "scratch").absolute()
        self.published = folder / "published.json"  # its part of the summary and the table
        self.stopped = folder / "stopped"  # there once no more of its jobs should run
        self.request = read_json(folder / "request.json")
        self.settings = Settings.of(self.request["config"])
        self.name: str = self.request["name"]

    @cached_property
    def prepared(self) -> Json:
        return read_json(self.folder / "workload.json")

    @cached_property
    def workload(self) -> Workload:
        return Workload(**self.prepared["workload"])

    @cached_property
    def probed(self) -> Json:
        return read_json(self.folder / "probe.json")

    @cached_property
    def knobs(self) -> Knobs:
        return knobs_of(self.probed["knobs"])

    @cached_property
    def repair(self) -> Json:
        """What `jobs.repair` has changed in a default route that does not work, or nothing."""
        return read_json_if_whole(self.folder / "repair.json") or {}

    @cached_property
    def space(self) -> Space:
        return self.declared_space.fixing(self.repair.get("changes", {}), self.knobs)

    @cached_property
    def declared_space(self) -> Space:
        return Space(parse_terms(self.probed["expression"], self.knobs))

    @cached_property
    def store(self) -> Store:
        return Store(Path(self.settings.store).expanduser().absolute() / self.probed["study_id"])

    @cached_property
    def claims(self) -> Claims:
        return Claims(self.store, self.name)

    @cached_property
    def tolerance(self) -> Tolerance:
        workload, probed = self.workload, self.probed
        return Tolerance(
            workload.algorithm,
            workload.threshold,
            probed["floors"],
            probed["ceilings"],
            self.settings.accuracy.margin,
            probed["labels"],
            workload.samples,
        )

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.workload.layout)

    @cached_property
    def policies(self) -> Policies:
        return Policies(self.settings, self.knobs, self.layout)

    @property
    def policy_file(self) -> Path:
        """The one that a tuning run writes, and that `mode: normal` reads unless told another."""
        return Path(self.settings.policy or RESULTS / self.name / "policy.json").expanduser()

    @property
    def parts_folder(self) -> Path:
        return RESULTS / self.name / "parts"

    def judge(self, baseline: Route | None = None) -> Judge:
        baseline = self.space.baseline if baseline is None else baseline
        coverage = Coverage(self.workload.outputs, self.knobs, baseline)
        return Judge(self.store, self.settings, self.tolerance, baseline, self.policies, coverage)

    def failures(self, route_id: str) -> Path:
        """Of a default route. They last for this run only, since the machine may be at fault."""
        return self.folder / "failures" / f"{route_id}.json"

    def ledger(self) -> Ledger:
        return Ledger.of(read_json_if_whole(self.folder / "ledger.json"))

    def member(self, route_id: str) -> Path:
        """Says which entry of the ledger a route is. Only those with a job or an engine have it."""
        return self.folder / "members" / f"{route_id}.json"

    def say(self, sentence: str) -> None:
        """On the console and in the step's log."""
        with self.log.open("a", encoding="utf-8") as log:
            for stream in (log, sys.stderr):
                print(f"routetune: {self.label(sentence)}", file=stream)

    def error(self) -> str | None:
        return error_of(self.folder)

    def label(self, line: str) -> str:
        """With the study's name, where there are several."""
        return line if self.request["studies"] == 1 else f"{self.name}: {line}"

    def out_of_time(self) -> bool:
        seconds = self.settings.budget.seconds
        return seconds is not None and time.time() > self.request["started"] + seconds

    def check_files(self) -> None:
        """A result must never be stored under the identity of other bytes."""
        for path, stamp in self.prepared["stamps"].items():
            if file_stamp(Path(path)) != stamp:
                raise MachineError(f"{path} changed during the run. Run again to tune the new one.")

    def work(self, slot: Slot, task: Json, log: Path | None = None, times: int = 1) -> Any:
        """Has the back end carry out a task in a process of its own."""
        self.scratch.mkdir(exist_ok=True)
        task = {"config": self.request["config"], "scratch": str(self.scratch)} | task
        if task["action"] != "identify":
            task = {
                "workload": self.prepared["workload"],
                "environment": self.probed["environment"],
                "store": str(self.store.folder),
            } | task
        seconds = times * self.settings.budget.seconds_per_build
        if task["action"] != "trial":
            seconds = max(seconds, 120)  # a tight limit is meant for builds
        return run_worker(task, slot, log or self.log, seconds)


def error_of(folder: Path) -> str | None:
    """Why a run failed. A cluster may have tried a failed job again, and got to the verdict."""
    path = folder / "error.txt"
    recovered = (folder / "verdict.json").exists() and not (folder / "stopped").exists()
    return path.read_text(encoding="utf-8") if path.exists() and not recovered else None


def all_runs(log: Path) -> list[Run]:
    """One for each study of the config, in its order."""
    return [Run(RUNS / name, log) for name in read_json(RUNS / "runs.json")["runs"]]
