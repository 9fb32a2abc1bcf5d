"""Settles a study's back end, its threads and the pools of devices that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from routetune.backends import BACKENDS, choose
from routetune.errors import ConfigError
from routetune.execution.pools import Pool, local_cpu, local_gpus
from routetune.files import Json
from routetune.gpus import Gpu, installed_gpus, visible_gpus
from routetune.measure.cores import usable_cores

CLUSTER_THREADS = 4


@dataclass(frozen=True)
class Placement:
    """The defaults stand for the whole of this machine."""

    cluster_jobs: int | None = None  # at once, where they go to a cluster
    most_gpus: int | None = None
    most_threads: int | None = None
    say: Callable[[str], None] = lambda _: None
    installed: list[Gpu] = field(default_factory=installed_gpus)

    @property
    def gpus(self) -> int:
        """How many are visible here."""
        return len(visible_gpus(self.installed)) if self.installed else 0

    def of(self, config: Json) -> tuple[Json, list[Pool]]:
        """The config with its back end, that one's defaults and its threads, and its pools."""
        backend, why = choose(config, self.gpus, cluster=self.cluster_jobs is not None)
        self.say(f"routetune: the back end is {backend}, {why}.")
        plugin = BACKENDS[backend]
        config = plugin.with_defaults(config) | {"backend": backend}
        config["threads"] = 1 if plugin.needs_gpu else self._threads(config.get("threads"))
        return config, self._pools(backend, config.get("devices", []))

    def _pools(self, backend: str, wanted: list[str]) -> list[Pool]:
        needs_gpu, cap = BACKENDS[backend].needs_gpu, self.most_gpus
        if needs_gpu and cap is not None and cap < 1:
            raise ConfigError(f"The {backend} back end needs a GPU, but --resources has gpu={cap}.")
        if wanted and not needs_gpu:
            raise ConfigError(f"devices lists models of NVIDIA GPU, which {backend} does not use.")
        if (most := self.cluster_jobs) is not None:
            for model in (model for model in wanted if ":" in model):
                raise ConfigError(
                    f"devices: '{model}' is more than a type of GPU. "
                    "Where sinfo prints gpu:a100-80gb:4, the type is a100-80gb."
                )
            return [Pool(model, min(cap or most, most)) for model in wanted or [""]]
        return local_gpus(visible_gpus(self.installed), cap, wanted) if needs_gpu else local_cpu()

    def _threads(self, asked: int | None) -> int:
        if self.cluster_jobs is not None:
            return asked or CLUSTER_THREADS
        cores = usable_cores()
        given = min(self.most_threads or cores, cores)
        if asked and asked > given:
            self.say(f"routetune: threads is lowered to {given}, the cores that a trial has.")
        return min(asked or given, given)
