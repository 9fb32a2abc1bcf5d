"""Turns the config and Snakemake's own options into one request for each study."""

import math
import os
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from routetune import axes
from routetune.backends import BACKENDS
from routetune.duplicates import check_keys
from routetune.errors import ConfigError, nearest
from routetune.execution.placement import CLUSTER_THREADS, Placement
from routetune.execution.pools import Pool
from routetune.files import Json, digest, read_user_text, token
from routetune.flow.host import Host
from routetune.flow.resources import MOST_POOLS
from routetune.report.console import say
from routetune.steps.probe import REVISIONS
from routetune.study.records import Request

_THIS_RUN = token()  # one for all the modules of a workflow
_LOADER = ("LD_LIBRARY_PATH", "LD_PRELOAD")
_say_once = cache(say)  # however many studies it holds for


class Requests:
    """Also tells Snakemake how many jobs each pool of devices takes at once."""

    def __init__(self, host: Host) -> None:
        self._host, self._cluster = host, host.on_cluster
        if self._cluster:
            self._placement = Placement(host.most_jobs, host.most_gpus, say=_say_once)
        else:
            self._placement = Placement(None, host.most_gpus, host.most_threads, _say_once)

    def of(self, config: Json) -> list[Request]:
        host = self._host
        _check_duplicates(host)
        if host.asks_for("apply"):
            config = config | {"mode": "normal"}
        placed = [pair for study in axes.studies(config) for pair in self._placed(study)]
        axes.check_count(len(placed))
        names = [study["name"] for study, _ in placed]
        twice, times = Counter(map(str.casefold, names)).most_common(1)[0]
        if times > 1:
            raise ConfigError(f"Two studies are named {twice}. Give each model a name of its own.")
        sharing = Counter((BACKENDS[one["backend"]].needs_gpu, pool.model) for one, pool in placed)
        if len(sharing) > MOST_POOLS:
            raise ConfigError(f"One run takes at most {MOST_POOLS} models of device.")
        indices = _indices(host)
        # On a cluster, no device is asked whether it still finds the same libraries.
        loader = {name: os.environ.get(name, "") for name in _LOADER if self._cluster}
        requests = []
        for study, pool in placed:
            needs_gpu = BACKENDS[study["backend"]].needs_gpu
            number = list(sharing).index((needs_gpu, pool.model))
            host.set_resource(f"pool_{number}", pool.size)
            tuning = {key: value for key, value in study.items() if key != "verify"}
            request = Request(
                config=study,
                pool=pool,
                home=str(host.results / study["name"]),
                digest=digest([REVISIONS, tuning, pool.model, _versions(study["backend"]), loader]),
                token=_THIS_RUN,
                studies=len(placed),
                cluster=self._cluster,
                needs_gpu=needs_gpu,
                pool_number=number,
                # Studies fill each other's gaps, so each plans for twice its share and no more.
                slots=min(pool.size, math.ceil(2 * pool.size / sharing[needs_gpu, pool.model])),
                job_threads=self._job_threads(study, needs_gpu),
                indices=indices.get(study["name"], []),
                retry_failures=host.forces_all,
                redo_trials=host.forces("trial"),
                redo_verdict=host.forces_all or host.forces("trial") or host.forces("verdict"),
            )
            requests.append(request)
        return requests

    def _placed(self, study: Json) -> list[tuple[Json, Pool]]:
        study, pools = self._placement.of(study)
        if len(pools) == 1:
            return [(study, pools[0])]
        if study.get("contest"):
            raise ConfigError("Back ends compete on one model of GPU. Choose it with `devices`.")
        labels = (axes.safe_name(pool.model.removeprefix("NVIDIA ")) for pool in pools)
        named = (study | {"name": f"{study['name']}-{label}"} for label in labels)
        return list(zip(named, pools, strict=True))

    def _job_threads(self, study: Json, needs_gpu: bool) -> int:
        if self._cluster:
            return CLUSTER_THREADS if needs_gpu else int(study["threads"])
        # A trial on the CPU takes every core of the run, so that no other job disturbs its timing.
        return 1 if needs_gpu else self._host.cores


def _check_duplicates(host: Host) -> None:
    """Snakemake has parsed the config by now, so only its text can still show them."""
    for path in filter(Path.is_file, host.config_files):  # a pipe is read only once
        check_keys(read_user_text(path), path)
    for name, _, value in (word.partition("=") for word in host.config_arguments):
        check_keys(value, f"--config {name}")


def check_study(name: str, studies: list[str]) -> None:
    if name not in studies:
        hint = f"This one is '{studies[0]}'." if len(studies) == 1 else nearest(name, studies)
        raise ConfigError(f"There is no study '{name}'. {hint}")


def _indices(host: Host) -> dict[str, list[int]]:
    """By study, the trials that are asked for by name, where nothing else is."""
    pattern = rf"{re.escape(str(host.results))}/([^/]+)/routes/([0-9]+)\.json"
    matches = [re.fullmatch(pattern, target) for target in host.targets]
    found: dict[str, list[int]] = {}
    for match in filter(None, matches):
        found.setdefault(match[1], []).append(int(match[2]))
    return found if all(matches) else {}


@cache
def _versions(backend: str) -> dict[str, str]:
    """ONNX Runtime computes the references, whatever the back end."""
    own, versions = (BACKENDS.package(backend), *BACKENDS[backend].libraries), {}
    for package in ("routetune", "onnxruntime", *own):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
