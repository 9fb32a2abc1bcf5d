"""Turns the config and Snakemake's own options into one request for each study."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from routetune import axes
from routetune.backends import KINDS, choose, with_defaults
from routetune.config import Settings
from routetune.duplicates import check_keys
from routetune.errors import ConfigError, nearest
from routetune.files import Json, digest, read_user_text
from routetune.gpus import installed_gpus, visible_gpus
from routetune.jobs.devices import MOST_POOLS, Pool, cores_of_a_trial, local_cpu, local_gpus
from routetune.model.listing import listed

# Raise it when a finished run's files or judgement would no longer do. A checkout's version does
# not change with its code. The run is then made again from the store.
_REVISION = 1
_CLUSTER_THREADS = 4
_LOADER = ("LD_LIBRARY_PATH", "LD_PRELOAD")


class Requests:
    """Also tells Snakemake how many jobs each pool of devices takes at once."""

    def __init__(self, workflow: Any, say: Callable[[str], None]) -> None:
        self._workflow, self._say = workflow, say
        self._cluster: bool = workflow.non_local_exec
        self._cap: int | None = workflow.global_resources.get("gpu").value
        installed = installed_gpus()
        self._visible = visible_gpus(installed)
        self._gpus = len(self._visible) if installed else 0

    def of(self, config: Json) -> list[Json]:
        _check_duplicates(self._workflow)
        placed = [pair for study in axes.studies(config) for pair in self._placed(study)]
        axes.check_count(len(placed))
        names = [study["name"] for study, _ in placed]
        twice, times = Counter(map(str.casefold, names)).most_common(1)[0]
        if times > 1:
            raise ConfigError(f"Two studies are named {twice}. Give each model a name of its own.")
        sharing = Counter((KINDS[study["backend"]].needs_gpu, pool.model) for study, pool in placed)
        if len(sharing) > MOST_POOLS:
            raise ConfigError(f"One run takes at most {MOST_POOLS} models of device.")
        indices, versions = _indices(self._workflow.dag_settings.targets, names), _versions()
        if self._cluster:  # where no device is asked whether it still finds the same libraries
            versions |= {name: os.environ.get(name, "") for name in _LOADER}
        requests = []
        for study, pool in placed:
            needs_gpu = KINDS[study["backend"]].needs_gpu
            number = list(sharing).index((needs_gpu, pool.model))
            self._workflow.register_resource(f"pool_{number}", pool.size)
            request = {
                "config": study,
                "name": study["name"],
                "studies": len(placed),
                "indices": indices.get(study["name"], []),
                "retry": self._workflow.dag_settings.forceall,
                "cluster": self._cluster,
                "devices": pool.slots,
                "gpu": int(needs_gpu),
                "gpu_model": pool.model,
                "pool": number,
                "job_threads": self._job_threads(study, needs_gpu),
                # Studies fill each other's gaps, so each plans for twice its share and no more.
                "slots": min(pool.size, math.ceil(2 * pool.size / sharing[needs_gpu, pool.model])),
                "digest": digest([_REVISION, study, pool.model, versions, *_samples(study)]),
            }
            requests.append(request)
        return requests

    def _placed(self, study: Json) -> list[tuple[Json, Pool]]:
        settings = Settings.of(study)
        backend, why = choose(settings, self._gpus, self._cluster)
        self._say(f"routetune: the back end is {backend}, {why}.")
        study = with_defaults(backend, study) | {"backend": backend}
        study["threads"] = self._threads(study)
        pools = self._pools(backend, settings.devices)
        if len(pools) == 1:
            return [(study, pools[0])]
        labels = (axes.safe_name(pool.model.removeprefix("NVIDIA ")) for pool in pools)
        named = (study | {"name": f"{study['name']}-{label}"} for label in labels)
        return list(zip(named, pools, strict=True))

    def _pools(self, backend: str, wanted: list[str]) -> list[Pool]:
        needs_gpu, cap = KINDS[backend].needs_gpu, self._cap
        if needs_gpu and cap is not None and cap < 1:
            raise ConfigError(f"The {backend} back end needs a GPU, but --resources has gpu={cap}.")
        if wanted and not needs_gpu:
            raise ConfigError(f"devices lists models of NVIDIA GPU, which {backend} does not use.")
        if not self._cluster:
            return local_gpus(self._visible, cap, wanted) if needs_gpu else local_cpu()
        size = min(cap or self._workflow.nodes, self._workflow.nodes)
        return [Pool(model, size) for model in wanted or [""]]

    def _threads(self, study: Json) -> int:
        if KINDS[study["backend"]].needs_gpu:
            return 1
        if self._cluster:
            return int(study.get("threads", _CLUSTER_THREADS))
        given = cores_of_a_trial(self._workflow)
        if study.get("threads", given) > given:
            self._say(f"routetune: threads is lowered to {given}, the cores that a trial has.")
        return int(min(study.get("threads", given), given))

    def _job_threads(self, study: Json, needs_gpu: bool) -> int:
        if self._cluster:
            return _CLUSTER_THREADS if needs_gpu else int(study["threads"])
        # A trial on the CPU takes every core of the run, so that no other job disturbs its timing.
        return 1 if needs_gpu else self._workflow._cores or 1


def _samples(study: Json) -> list[object]:
    """What the folders and globs hold now, so that a new file is noticed."""
    try:
        return [listed(study.get(key, [])) for key in ("inputs", "references")]
    except (ConfigError, OSError):
        return [None]  # the study's first step says why, and the other studies go on


def _check_duplicates(workflow: Any) -> None:
    """Snakemake has parsed the config by now, so only its text can still show them."""
    for path in filter(Path.is_file, map(Path, workflow.configfiles)):  # a pipe is read only once
        check_keys(read_user_text(path), path)
    for name, _, value in (w.partition("=") for w in workflow.config_settings.config_args or ()):
        check_keys(value, f"--config {name}")


def _indices(targets: Iterable[str], studies: list[str]) -> dict[str, list[int]]:
    """By study, the trials that are asked for by name, where nothing else is."""
    matches = [re.fullmatch(r"results/([^/]+)/routes/([0-9]+)\.json", str(t)) for t in targets]
    found: dict[str, list[int]] = {}
    for match in filter(None, matches):
        if match[1] not in studies:
            hint = (
                f"This one is '{studies[0]}'." if len(studies) == 1 else nearest(match[1], studies)
            )
            raise ConfigError(f"There is no study '{match[1]}'. {hint}")
        found.setdefault(match[1], []).append(int(match[2]))
    return found if all(matches) else {}


def _versions() -> dict[str, str]:
    versions = {}
    for package in ("routetune", *(name for kind in KINDS.values() for name in kind.packages)):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
