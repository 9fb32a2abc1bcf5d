"""Starts each study's run, or finds that its last one stands. The Snakefile imports only this."""

import fcntl
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from routetune.errors import ConfigError, RoutetuneError
from routetune.files import Json, digest, is_token, read_json, remove_folder, token, write_json
from routetune.jobs import cluster
from routetune.jobs.devices import MOST_POOLS
from routetune.jobs.failure import NO_LOCKS, lock_results, record_failure, withdraw_summary
from routetune.jobs.requests import Requests
from routetune.jobs.run import GATHERED, RUNS, error_of
from routetune.jobs.seal import is_intact, terms_of
from routetune.jobs.source import note_earlier_sources
from routetune.report.console import describe
from routetune.report.results import GATHERED_NAMES, SUMMARY, gathered_files, study_files
from routetune.study.slots import lock
from routetune.written import Written

_EXAMPLE = Path("config/config.yaml")
RESOURCES = ("gpu", "gpu_model", "runtime", "mem_mb", *(f"pool_{n}" for n in range(MOST_POOLS)))


class Launch:
    """Snakemake does not know its executor while it parses, so all is worked out on first use."""

    def __init__(self, workflow: Any, config: Json) -> None:
        self._workflow, self._config = workflow, config
        self._locks: list[int] = []
        self._said: set[str] = set()
        self._standing: set[str] = set()
        self._rechecked: dict[str, bool] = {}
        self._done = False
        if workflow.modifier.path_modifier.modify("results") != "results":
            raise SystemExit("routetune: a module prefix is not supported. It writes to results/.")
        # Snakemake can be quiet about its scheduling only by being quiet about its errors too.
        if {"RULES", "PROGRESS"} <= {kind.name for kind in workflow.output_settings.quiet or ()}:
            logging.getLogger("snakemake.logging").addFilter(lambda r: r.levelno > logging.INFO)

    @cached_property
    def runs(self) -> dict[str, Json]:
        """Each study's request, by the id of its run."""
        try:
            return self._start()
        except (RoutetuneError, OSError) as error:
            self._refuse(error)

    @cached_property
    def to_gather(self) -> list[str]:
        """The runs that the summary waits for. Asking means that this run is to write one."""
        unfinished = [run for run in self.runs if run not in self._standing]
        # A study's first plan checks this too, but --delete-all-output would never get there.
        if not unfinished or self._workflow.executor_plugin is None:
            self._check(gathered_files(), GATHERED_NAMES)
        if self._live and not self._done:
            # Now, since nothing of ours runs after kill -9, or after a failure within a module.
            withdraw_summary()
            self._workflow.iocache.clear()
        return unfinished or list(self.runs)

    @property
    def done(self) -> bool:
        """Whether every study stands, and the summary is of just these."""
        # With no executor, as for --report, the whole DAG is what is asked for.
        return bool(self.runs) and self._done and self._workflow.executor_plugin is not None

    @property
    def _live(self) -> bool:
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    def check_route(self, study: str, index: int) -> None:
        """Before Snakemake takes the file for its own."""
        self._check(study_files(study), [f"routes/{index}.json"])

    def _check(self, files: Written, names: Iterable[str]) -> None:
        try:
            files.check(names)
        except (RoutetuneError, OSError) as error:
            self._refuse(error)

    def _refuse(self, error: Exception) -> NoReturn:
        message = f"cannot start: {error}" if isinstance(error, OSError) else str(error)
        if self._live:
            while self._locks:
                os.close(self._locks.pop())
            record_failure(message)
        raise SystemExit(f"routetune: {message}") from None

    def run_of(self, study: str) -> str:
        return next(run for run, request in self.runs.items() if request["name"] == study)

    def request(self, run: str) -> Json:
        """A cluster's job parses the Snakefile again, and must not start runs of its own."""
        if self._workflow.is_main_process:
            return self.runs[run]
        return read_json(RUNS / run / "request.json")

    def resource(self, name: str, run: str, route: str | None, attempt: int) -> int | str | None:
        """Of a job that holds a device. None leaves it unset."""
        request = self.request(run)
        if name == "gpu":
            return int(request["gpu"])
        if name.startswith("pool_"):
            return 1 if name == f"pool_{request['pool']}" else None
        if not request["cluster"]:
            return 0 if name == "mem_mb" else None  # a size cannot be unset
        if name == "runtime":
            return cluster.runtime(request, RUNS / run, route, attempt)
        return cluster.mem_mb(RUNS / run, attempt) if name == "mem_mb" else request[name] or None

    def _start(self) -> dict[str, Json]:
        workflow = self._workflow
        if _EXAMPLE.exists() and not (workflow.configfiles or workflow.overwrite_configfiles):
            self._say(
                f"routetune: {_EXAMPLE} is not read, since --config names a model of its own."
            )
        requests = Requests(workflow, self._say).of(self._config)
        if workflow.touch:
            raise ConfigError("--touch cannot stand in for a measurement. Run without it.")
        if self._live:
            self._take_over()
        sealed = {str(terms_of(path)): path.parent for path in RUNS.glob("*/seal.json")}
        runs = {}
        for request in requests:
            if (folder := sealed.get(request["digest"])) and self._stands(folder, request):
                self._standing.add(folder.name)
                runs[folder.name] = request
            else:
                runs[run := token()] = request
                # Behind a checkpoint, Snakemake takes any result that exists for a finished one.
                workflow.dag.forcefiles.add(str(RUNS / run / "workload.json"))
        self._done = terms_of(GATHERED) == list(runs) and is_intact(GATHERED)
        if not self._done:
            workflow.dag.forcefiles.add(str(SUMMARY))
        if self._live:
            self._write(runs)
            if workflow.non_local_exec:
                cluster.poll_when_jobs_end(workflow.executor_plugin.executor)
        return runs

    def _write(self, runs: dict[str, Json]) -> None:
        gathered_files().adopt()
        note_earlier_sources()
        for request in runs.values():
            if (files := study_files(request["name"])).folder.is_dir():
                files.adopt()
        for folder in filter(Path.is_dir, list(RUNS.iterdir())):
            if is_token(folder.name.removeprefix(".")) and folder.name not in self._standing:
                remove_folder(folder)
        write_json(RUNS / "runs.json", {"runs": list(runs)})
        for run, request in runs.items():
            write_json(RUNS / run / "request.json", request | {"started": time.time()})
            for note in ("error.txt", "stopped"):
                (RUNS / run / note).unlink(missing_ok=True)
        if self._done:
            say(describe(read_json(SUMMARY)))
        else:
            GATHERED.unlink(missing_ok=True)

    def _take_over(self) -> None:
        self._locks.append(lock_results())
        try:
            with (RUNS / "jobs.lock").open("a+") as jobs:
                if not lock(jobs.fileno()):
                    say("routetune: waiting for the jobs that an earlier run left behind.")
                    fcntl.flock(jobs, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise

    def _stands(self, folder: Path, request: Json) -> bool:
        """Whether the settings, the files, the results and the device are as they were."""
        if request["retry"] or not is_intact(folder / "seal.json"):
            return False
        if not request["devices"]:
            return True  # on a cluster, asking would take a job
        variables = request["devices"][0]["variables"]
        environment = read_json(folder / "probe.json")["environment"]
        program = request["config"].get("trtexec", [])[:1]
        key = digest([request["config"]["backend"], program, variables, environment])
        if key not in self._rechecked:
            self._rechecked[key] = _step("recheck", folder, variables) == 0
        return self._rechecked[key]

    def finish(self, succeeded: bool) -> None:
        """Ends the output with the results and then, after a failure, with its causes."""
        if "runs" not in vars(self):
            return  # a workflow that has this one as a module has not needed it
        runs = self.runs
        if not succeeded:
            _step("salvage", RUNS / next(iter(runs)), {})
        if GATHERED.exists() and not self._done:
            say("\n" + describe(read_json(SUMMARY)))
        for run, request in () if succeeded else runs.items():
            if error := error_of(RUNS / run):
                study = f"{request['name']} failed: " if len(runs) > 1 else ""
                say(f"\nroutetune: {study}{error}")

    def _say(self, text: str) -> None:
        """Once, however many studies it holds for."""
        if text not in self._said:
            self._said.add(text)
            say(text)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _step(name: str, folder: Path, variables: dict[str, str]) -> int:
    log = folder / "logs" / f"{name}.log"
    command = [sys.executable, "-P", "-m", "routetune.steps", name, str(folder), str(log)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, env=os.environ | variables).returncode
