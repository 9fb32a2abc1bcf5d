"""Starts each study's run, or finds that its last one stands. The Snakefile imports only this."""

import errno
import fcntl
import logging
import os
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from routetune.errors import ConfigError, RoutetuneError
from routetune.files import Json, digest, read_json, remove_folder, token, write_json
from routetune.jobs import cluster
from routetune.jobs.devices import MOST_POOLS
from routetune.jobs.requests import Requests
from routetune.jobs.run import GATHERED, RUNS, error_of
from routetune.jobs.seal import is_intact, terms_of
from routetune.report.console import describe
from routetune.report.results import RESULTS, SUMMARY
from routetune.study.slots import lock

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
        except RoutetuneError as error:
            raise SystemExit(f"routetune: {error}") from None
        except OSError as error:
            raise SystemExit(f"routetune: cannot start: {error}") from None

    @property
    def unfinished(self) -> list[str]:
        return [run for run in self.runs if run not in self._standing]

    @property
    def done(self) -> bool:
        """Whether every study stands, and the summary is of just these."""
        # With no executor, as for --report, the whole DAG is what is asked for.
        return bool(self.runs) and self._done and self._workflow.executor_plugin is not None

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
        live = workflow.executor_plugin is not None and not workflow.dryrun
        if live:
            RUNS.mkdir(parents=True, exist_ok=True)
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
        if live:
            self._write(runs)
            if workflow.non_local_exec:
                cluster.poll_when_jobs_end(workflow.executor_plugin.executor)
        return runs

    def _write(self, runs: dict[str, Json]) -> None:
        for folder in filter(Path.is_dir, list(RUNS.iterdir())):
            if folder.name not in self._standing:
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
        """Snakemake's own lock outlives kill -9, so the profile turns it off in favour of these."""
        self._locks.append(os.open(RUNS / "run.lock", os.O_RDWR | os.O_CREAT, 0o666))
        try:
            if not lock(self._locks[0]):
                raise ConfigError(f"Another run is using {RESULTS.absolute()}. Wait for it to end.")
            with (RUNS / "jobs.lock").open("a+") as jobs:
                if not lock(jobs.fileno()):
                    say("routetune: waiting for the jobs that an earlier run left behind.")
                    fcntl.flock(jobs, fcntl.LOCK_EX)
        except OSError as error:  # a cluster's file system may have no locks
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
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
        if not succeeded and not self._done:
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
