"""The input, thread and resource functions of the rules. The Snakefile imports only this."""

import gc
import glob
import os
import re
import sys
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, cast

from snakemake.io import local

from routetune.backends import BACKENDS
from routetune.config import texts_in
from routetune.files import Json, Record, file_stamp
from routetune.flow.host import Host
from routetune.flow.launch import Launch
from routetune.flow.resources import RESOURCES, resource
from routetune.processes import SNAKEMAKE_PID
from routetune.study.folders import SearchFolder
from routetune.study.records import Job, Plan, Probed, SearchState
from routetune.study.results import GATHERED_NAMES, gathered_files, study_files
from routetune.study.study import required

Wildcards = Any
_NO_PATH = re.compile("^$|^-|^//|[=:,]")  # a flag, a part of an address, or several things
_NAME_FILES = ("model", "inputs", "references", "plugins", "route_file", "knob_file", "policy")


class Wiring:
    """Paths have any prefix already, so each is marked `local` to keep Snakemake from adding it."""

    def __init__(self, workflow: Any, rules: Any, checkpoints: Any, config: Json) -> None:
        self._host, self._checkpoints = Host(workflow, rules), checkpoints
        self.launch = Launch(self._host, config)
        self.device = {name: self._resource(name) for name in RESOURCES}
        self._records: dict[Path, tuple[object, Any]] = {}
        self._jobs: dict[tuple[str, str], Job] = {}  # by study and route, of the plans so far
        # Through the environment, these stay out of Snakemake's rerun triggers.
        os.environ["ROUTETUNE_PYTHON"] = "python" if self._host.in_conda else sys.executable
        os.environ[SNAKEMAKE_PID] = str(os.getpid())
        self._host.keep_only_errors_if_quiet()
        gc.freeze()  # so that a large DAG's garbage collections pass over all that is imported

    def settings(self, wildcards: Wildcards) -> list[str]:
        """A dry run writes nothing, so there may be no such file."""
        self.launch.request(wildcards.study)
        path = self.launch.results.run_of(wildcards.study).settings
        return _files(path) if path.exists() else []

    def digest(self, wildcards: Wildcards) -> str:
        """A parameter, through which a dry run shows what the settings file would bring about."""
        digest = self.launch.request(wildcards.study).digest
        return (
            "changed" if self._host.dry_run and wildcards.study in self.launch.outdated else digest
        )

    def made_by_rules(self, wildcards: Wildcards) -> list[str]:
        """The files that the config names and that a rule of the user's makes, or their folders."""
        config = self.launch.request(wildcards.study).config
        keys = (*_NAME_FILES, *BACKENDS[config["backend"]].file_keys)
        named = [*map(config.get, keys), config.get("accuracy", {}).get("evaluate")]
        return self._made(named)

    def made_to_verify(self, wildcards: Wildcards) -> list[str]:
        return self._made(self.launch.request(wildcards.study).settings.verify)

    def _made(self, named: object) -> list[str]:
        paths = (text for text in texts_in(named) if not _NO_PATH.search(text))
        made = (next(filter(self._host.makes, _spellings(path)), None) for path in paths)
        return _files(*map(Path, filter(None, dict.fromkeys(made))))

    def wave_before(self, wildcards: Wildcards) -> list[str]:
        if wildcards.wave == "0":
            return []
        return self._wave(wildcards.study, wildcards.identity, int(wildcards.wave) - 1)[1]

    def last_plan(self, wildcards: Wildcards) -> list[str]:
        return list(self._waves(wildcards.study))[-1][1]

    def whole_search(self, wildcards: Wildcards) -> list[str]:
        self.launch.request(wildcards.study)
        self.launch.want(wildcards.study)
        self._guard(wildcards.study, "best/manifest.json")
        files = [file for _, wave in self._waves(wildcards.study) for file in wave]
        folder = self._folder(wildcards.study)
        return [*files, *_files(folder.verdict, folder.engine)]

    def job_of_index(self, wildcards: Wildcards) -> list[str]:
        """The wave that has that route or, where the store has it, the first plan that lists it."""
        index = int(wildcards.index)
        self.launch.request(wildcards.study)
        self._guard(wildcards.study, f"routes/{index}.json", always=True)
        for plan, files in self._waves(wildcards.study):
            listed = any(entry.index == index for job in plan.jobs for entry in job.entries)
            if listed or index < plan.settled_below:
                return files if listed else files[:1]
        return files

    def of_each_study(self, name: str) -> Callable[[Wildcards], list[str]]:
        launch = self.launch
        return lambda _: _files(*(launch.results.runs / study / name for study in launch.requests))

    def entrants(self, wildcards: Wildcards) -> list[str]:
        launch, contest = self.launch, self.launch.request(wildcards.study).settings.contest
        names = (name for name, one in launch.requests.items() if one.settings.contest == contest)
        return _files(*(launch.results.run_of(name).published for name in names))

    def all_published(self, wildcards: Wildcards) -> list[str]:
        launch = self.launch
        files = self.of_each_study("published.json")(wildcards)
        first = {one.settings.contest: name for name, one in reversed(launch.requests.items())}
        files += _files(*(launch.results.run_of(n).contest for key, n in first.items() if key))
        # Where there is work to do, a first plan checks this.
        if self._host.is_main_process and not (launch.outdated and self._host.executes):
            with launch.refusing():
                gathered_files(launch.results).check(GATHERED_NAMES)
        launch.want()
        return files

    def all_timings(self, _: Wildcards) -> list[str]:
        """With those that came from the store or from another's job, which must not be forced."""
        files = []
        for study, request in self.launch.requests.items():
            if not (self._host.executes and (request.retry_failures or request.redo_trials)):
                list(self._waves(study))
                state = required(self.launch.results.run_of(study).search, SearchState)
                folder = self._folder(study)
                present = {path.stem for path in folder.timings.glob("*.json")}
                ids = (entry.route.id for entry in state.entries)
                files += _files(*(folder.timing(id) for id in ids if id in present))
        return files

    def threads(self, wildcards: Wildcards) -> int:
        return self.launch.request(wildcards.study).job_threads

    def earlier_first(self, wildcards: Wildcards) -> int:
        """A sweep that is stopped has then done its first routes, which trtexec's cache needs."""
        job = self._jobs.get((wildcards.study, wildcards.route))
        return -job.entries[0].index if job else 0

    def _resource(self, name: str) -> Callable[[Wildcards, int], int | str | None]:
        def value(wildcards: Wildcards, attempt: int) -> int | str | None:
            study, route = wildcards.study, wildcards.get("route")
            job = self._jobs.get((study, route))
            seconds = job.seconds if job else None if route is None else 0
            folder = self.launch.results.run_of(study)
            return resource(name, self.launch.request(study), folder, seconds, attempt)

        return value

    def _guard(self, study: str, name: str, always: bool = False) -> None:
        """Before Snakemake takes a file for its own. In a whole run, the first plan checks."""
        if self._host.is_main_process and (always or not self._host.executes):
            with self.launch.refusing():
                study_files(self.launch.results.path / study).check([name])

    def _read(self, path: Path, kind: type[Record]) -> Record:
        """Once, although input functions are called again after every checkpoint."""
        if (stamp := file_stamp(path)) != self._records.get(path, [0])[0]:
            self._records[path] = stamp, required(path, kind)
        return cast(Record, self._records[path][1])

    def _folder(self, study: str) -> SearchFolder:
        """Like `_wave`, this makes Snakemake wait for a checkpoint."""
        probe = Path(self._checkpoints.probe.get(study=study).output[0])
        return SearchFolder(probe.with_name(self._read(probe, Probed).identity))

    def _wave(self, study: str, identity: str, wave: int) -> tuple[Plan, list[str]]:
        """A plan, and its file with the output of each of its jobs."""
        folder = SearchFolder(self.launch.results.runs / study / identity)
        if not self._is_settled(study):
            self._checkpoints.plan.get(study=study, identity=identity, wave=wave)
        plan, files = self._read(folder.plan(wave), Plan), [folder.plan(wave)]
        for route, job in plan.job_of.items():
            self._jobs[study, route] = job
            files.append(folder.confirmed(wave, route) if job.again else folder.timing(route))
        return plan, _files(*files)

    def _is_settled(self, study: str) -> bool:
        """Whether its plans are those of a finished run that still holds. They are then read at
        once, since Snakemake would go over the whole DAG again for each checkpoint."""
        launch = self.launch
        if study in launch.outdated or self._host.forces("plan") or not self._host.is_main_process:
            return False
        probed = self._read(launch.results.run_of(study).probe, Probed)
        return probed.made < launch.request(study).started

    def _waves(self, study: str) -> Iterator[tuple[Plan, list[str]]]:
        """Walks forwards to the empty wave. Walking back from the last one would miss new ones."""
        identity = self._folder(study).path.name
        for wave in count():
            plan, files = self._wave(study, identity, wave)
            yield plan, files
            if not plan.jobs:
                return


def _spellings(text: str) -> Iterator[str]:
    """Of a path and then of its folders, as a rule's output may have them."""
    given = Path(text).expanduser()
    for path in (given, *given.parents[:-1]):
        if not glob.has_magic(str(path)):
            yield from (os.path.relpath(path), str(path.absolute()))


def _files(*paths: Path) -> list[str]:
    return [local(str(path)) for path in paths]
