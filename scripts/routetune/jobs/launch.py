"""Starts a run, or finds that the last one still stands. This is all that the Snakefile imports."""

import fcntl
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path, PurePosixPath
from typing import Any

from routetune.backends import KINDS, choose, with_defaults
from routetune.config import Settings, checked
from routetune.errors import ConfigError, RoutetuneError
from routetune.files import (
    Json,
    digest,
    file_digest,
    file_stamp,
    read_json,
    read_json_if_whole,
    token,
    write_json,
)
from routetune.gpus import Gpu, installed_gpus, visible_gpus
from routetune.jobs.run import RUNS, SEAL
from routetune.report.console import describe
from routetune.report.results import RESULTS
from routetune.study.slots import lock
from routetune.study.store import remove_folder

_CLUSTER_THREADS = 4
_EXAMPLE = Path("config/config.yaml")


class Launch:
    """Snakemake does not know its executor while it parses, so all is worked out on first use."""

    def __init__(self, workflow: Any, config: Json) -> None:
        self._workflow, self._config = workflow, config
        self._locks: list[int] = []
        self._standing = False
        # Snakemake can be quiet about its scheduling only by being quiet about its errors too.
        if {"RULES", "PROGRESS"} <= {kind.name for kind in workflow.output_settings.quiet or ()}:
            logging.getLogger("snakemake.logging").addFilter(lambda r: r.levelno > logging.INFO)

    @cached_property
    def id(self) -> str:
        try:
            return self._start()
        except RoutetuneError as error:
            raise SystemExit(f"routetune: {error}") from None
        except OSError as error:
            raise SystemExit(f"routetune: cannot start: {error}") from None

    @property
    def folder(self) -> Path:
        return RUNS / self.id

    def request(self, run: str) -> Json:
        """A cluster's job parses the Snakefile again, and must not start a run of its own."""
        if self._workflow.is_main_process:
            return self._request
        return read_json(RUNS / run / "request.json")

    def _start(self) -> str:
        request = self._request
        if self._workflow.touch:
            raise ConfigError("--touch cannot stand in for a measurement. Run without it.")
        live = self._workflow.executor_plugin is not None and not self._workflow.dryrun
        if live:
            RUNS.mkdir(parents=True, exist_ok=True)
            self._take_over()
        seal = read_json_if_whole(SEAL)
        standing = str(seal["run"]) if seal and self._stands(seal) else None
        self._standing = standing is not None
        run = standing or token()
        if live and standing:
            say(describe(read_json(RESULTS / "summary.json")))
        elif live:
            SEAL.unlink(missing_ok=True)
            for earlier in filter(Path.is_dir, list(RUNS.iterdir())):
                remove_folder(earlier)
        if live:
            write_json(RUNS / run / "request.json", request | {"started": time.time()})
        if not standing:
            # Behind a checkpoint, Snakemake takes any result that exists for a finished one.
            self._workflow.dag.forcefiles.add(str(RUNS / run / "workload.json"))
        return run

    @cached_property
    def _request(self) -> Json:
        workflow, config = self._workflow, checked(self._config)
        if _EXAMPLE.exists() and not (workflow.configfiles or workflow.overwrite_configfiles):
            say(f"routetune: {_EXAMPLE} is not read, since --config names a model of its own.")
        name = config.get("name") or _study_name(config)
        cluster = workflow.non_local_exec
        installed = installed_gpus()
        visible = visible_gpus(installed)
        backend, why = choose(Settings.of(config), len(visible) if installed else 0, cluster)
        say(f"routetune: the back end is {backend}, {why}.")
        config = with_defaults(backend, config)
        needs_gpu = KINDS[backend].needs_gpu
        cap = workflow.global_resources.get("gpu").value
        if needs_gpu and cap is not None and cap < 1:
            raise ConfigError(f"The {backend} back end needs a GPU, but --resources has gpu={cap}.")
        if needs_gpu:
            config["threads"] = threads = 1
            devices = [] if cluster else _gpu_slots(visible, cap)
            if devices:
                workflow.register_resource("gpu", cap := min(cap or len(devices), len(devices)))
        elif cluster:
            threads, devices = config.setdefault("threads", _CLUSTER_THREADS), []
        else:
            # A trial takes every core of the run, so that no other job disturbs its timing.
            threads, devices = workflow._cores or 1, [{"key": "cpu", "variables": {}}]
            given = self._cores_given(threads)
            if config.get("threads", given) > given:
                say(f"routetune: threads is lowered to {given}, the cores that a trial has.")
            config["threads"] = min(config.get("threads", given), given)
        config["backend"] = backend
        return {
            "config": config,
            "name": name,
            "indices": _indices(workflow.dag_settings.targets, name),
            "retry": workflow.dag_settings.forceall,
            "devices": devices,
            "gpu": int(needs_gpu),
            "job_threads": threads,
            "slots": (cap if needs_gpu else None) or (workflow.nodes if cluster else 1),
            "digest": digest([config, _library_versions()]),
        }

    def _cores_given(self, cores: int) -> int:
        settings = self._workflow.resource_settings
        usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        override = getattr(settings.overwrite_threads.get("trial"), "value", None)
        return min(n for n in (cores, usable, settings.max_threads, override) if isinstance(n, int))

    def _take_over(self) -> None:
        """Snakemake's own lock outlives kill -9, so the profile turns it off in favour of these."""
        self._locks.append(os.open(RUNS / "run.lock", os.O_RDWR | os.O_CREAT, 0o666))
        if not lock(self._locks[0]):
            raise ConfigError(f"Another run is using {RESULTS.absolute()}. Wait for it to end.")
        with (RUNS / "jobs.lock").open("a+") as jobs:
            if not lock(jobs.fileno()):
                say("routetune: waiting for the jobs that an earlier run left behind.")
                fcntl.flock(jobs, fcntl.LOCK_EX)

    def _stands(self, seal: Json) -> bool:
        """Whether the settings, the files, the results and the device are as they were."""
        if seal.get("digest") != self._request["digest"] or self._request["retry"]:
            return False
        if any(file_stamp(Path(path)) != stamp for path, stamp in seal["stamps"].items()):
            return False
        for path, content in seal["digests"].items():
            if not Path(path).is_file() or file_digest(Path(path)) != content:
                return False
        devices = self._request["devices"]  # none on a cluster, where asking would take a job
        return not devices or _step("recheck", RUNS / seal["run"], devices[0]["variables"]) == 0

    def finish(self, succeeded: bool) -> None:
        """Ends the output with the result or, after a failure, with its cause."""
        error = self.folder / "error.txt"
        if not succeeded and not self._standing and (self.folder / "ledger.json").exists():
            _step("salvage", self.folder, {})
        if (self.folder / "published").exists() and (RESULTS / "summary.json").exists():
            say("\n" + describe(read_json(RESULTS / "summary.json")))
        if not succeeded and error.exists():
            say(f"\nroutetune: {error.read_text(encoding='utf-8')}")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _step(name: str, folder: Path, variables: dict[str, str]) -> int:
    log = folder / "logs" / f"{name}.log"
    command = [sys.executable, "-P", "-m", "routetune.steps", name, str(folder), str(log)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, env=os.environ | variables).returncode


def _gpu_slots(visible: list[Gpu], cap: int | None) -> list[Json]:
    if not visible and "CUDA_VISIBLE_DEVICES" in os.environ:
        raise ConfigError("The back end needs a GPU, but CUDA_VISIBLE_DEVICES lists none.")
    gpus = visible or [Gpu(str(number)) for number in range(cap or 1)]
    models = sorted({gpu.name for gpu in gpus if gpu.name})
    if len(models) > 1:
        alike = ",".join(gpu.id for gpu in gpus if gpu.name == models[0])
        raise ConfigError(
            f"The GPUs are of different models ({', '.join(models)}), and their timings must not "
            f"mix. Choose one model, as with CUDA_VISIBLE_DEVICES={alike}."
        )
    # CUDA numbers the devices as nvidia-smi does only when told to.
    order = {"CUDA_DEVICE_ORDER": os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")}
    return [
        {"key": gpu.uuid or gpu.id, "variables": {"CUDA_VISIBLE_DEVICES": gpu.id} | order}
        for gpu in gpus
    ]


def _indices(targets: Iterable[str], study: str) -> list[int]:
    """The trials that are asked for by name, where nothing else is."""
    matches = [re.fullmatch(r"results/([^/]+)/routes/([0-9]+)\.json", str(t)) for t in targets]
    for match in matches:
        if match and match[1] != study:
            raise ConfigError(f"There is no study '{match[1]}'. This one is '{study}'.")
    return [int(match[2]) for match in matches if match and all(matches)]


def _study_name(config: Json) -> str:
    """The name of the kernel, the model's file or its Hub repository, made safe for a path."""
    flags = (word for word in config.get("trtexec", []) if word.startswith("--onnx="))
    model = config.get("model") or next(flags, "=model").partition("=")[2]
    hub = re.match(r"hf://[^/]+/([^/@]+)", model)
    name = hub[1] if hub else PurePosixPath(model).stem
    name = str(config.get("kernel", {}).get("entry", name))
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name).lstrip("._-")[:100] or "model"


def _library_versions() -> dict[str, str]:
    versions = {}
    for package in ("routetune", *(name for kind in KINDS.values() for name in kind.packages)):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
