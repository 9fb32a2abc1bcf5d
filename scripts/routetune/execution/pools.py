"""The devices that studies run on. A pool is those of one model, whose timings may mix."""

import os
from dataclasses import dataclass, field

from routetune.errors import ConfigError
from routetune.gpus import Gpu


@dataclass(frozen=True)
class Slot:
    """One device."""

    key: str = ""  # the same for every run on this machine
    variables: dict[str, str] = field(default_factory=dict)  # for the processes that use it


@dataclass(frozen=True)
class Pool:
    model: str  # empty where it is not known, or is the CPU
    size: int  # jobs at once
    slots: list[Slot] = field(default_factory=list)  # none on a cluster, which hands them out


def local_gpus(visible: list[Gpu], cap: int | None, wanted: list[str]) -> list[Pool]:
    if not visible and "CUDA_VISIBLE_DEVICES" in os.environ:
        raise ConfigError("The back end needs a GPU, but CUDA_VISIBLE_DEVICES lists none.")
    gpus = visible or [Gpu(str(number)) for number in range(cap or 1)]
    models = list(dict.fromkeys(gpu.name or "" for gpu in gpus))
    if len(models) > 1 and "" in models:  # an id that nvidia-smi does not list
        models.remove("")
    # CUDA numbers the devices as nvidia-smi does only when told to.
    order = {"CUDA_DEVICE_ORDER": os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")}
    pools = []
    for model in dict.fromkeys(_matching(text, models) for text in wanted) or models:
        slots = [
            Slot(gpu.uuid or gpu.id, {"CUDA_VISIBLE_DEVICES": gpu.id} | order)
            for gpu in gpus
            if len(models) == 1 or gpu.name == model
        ]
        pools.append(Pool(model, min(cap or len(slots), len(slots)), slots))
    return pools


def local_cpu() -> list[Pool]:
    return [Pool("", 1, [Slot("cpu")])]


def _matching(text: str, models: list[str]) -> str:
    found = [model for model in models if text.casefold() == model.casefold()]
    found = found or [model for model in models if text.casefold() in model.casefold()]
    if len(found) != 1:
        listed = ", ".join(filter(None, models)) or "of no known model"
        how = "several" if found else "none"
        raise ConfigError(
            f"devices: '{text}' matches {how} of the visible GPUs, which are {listed}."
        )
    return found[0]
