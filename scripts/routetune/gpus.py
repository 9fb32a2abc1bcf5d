"""The NVIDIA GPUs that this process may use, found without any Python GPU package."""

import csv
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from routetune.errors import MachineError
from routetune.programs import output_of

_CARD_OR_SLICE = re.compile(r"^GPU (\d+):|^\s+MIG (\S+)\s+Device .*\(UUID: (MIG-\S+)\)", re.M)


@dataclass(frozen=True)
class Gpu:
    """A card or, where MIG divides one, a slice of it."""

    id: str  # as CUDA_VISIBLE_DEVICES takes it
    uuid: str | None = None
    name: str | None = None  # a slice's ends in its size, as CUDA's name for it does
    driver: str | None = None
    card: "Gpu | None" = None  # that a slice is part of


def query(*fields: str) -> list[list[str]]:
    """A row for each card. It raises MachineError with nvidia-smi's words if that fails."""
    answer = output_of(["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"])
    rows = csv.reader(answer.splitlines(), skipinitialspace=True)
    return [row for row in rows if len(row) == len(fields)]


def listed_gpus() -> list[Gpu]:
    """As `installed_gpus`, but it raises MachineError where nvidia-smi fails."""
    rows = query("index", "uuid", "name", "driver_version")
    cards = [Gpu(id, uuid, name, driver) for id, uuid, name, driver in rows]
    slices = _slices({card.id: card for card in cards}) if cards else []
    return [gpu for card in cards for gpu in [s for s in slices if s.card == card] or [card]]


def installed_gpus() -> list[Gpu]:
    try:
        return listed_gpus()
    except MachineError:
        return [Gpu(str(number)) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


def visible_gpus(installed: list[Gpu]) -> list[Gpu]:
    """Those of CUDA_VISIBLE_DEVICES where it is set, whether nvidia-smi knows them or not."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return installed
    ids = [part.strip() for part in listed.split(",")]
    valid = takewhile(lambda id: id.isdigit() or id.startswith(("GPU-", "MIG-")), ids)  # as CUDA
    return list(dict.fromkeys(_described(id, installed) for id in valid))


def _slices(cards: dict[str, Gpu]) -> list[Gpu]:
    """--query-gpu knows only whole cards. This listing has each card's slices below it."""
    found, card = [], None
    with suppress(MachineError):
        for index, size, uuid in _CARD_OR_SLICE.findall(output_of(["nvidia-smi", "-L"])):
            if index:
                card = cards.get(index)
            elif card:
                found.append(Gpu(uuid, uuid, f"{card.name} MIG {size}", card.driver, card))
    return found


def _described(id: str, installed: list[Gpu]) -> Gpu:
    for gpu in installed:
        # A divided card stands for its first slice, which is then asked for by its own id.
        if any(
            one and (id == one.id or (one.uuid or "").startswith(id)) for one in (gpu, gpu.card)
        ):
            return gpu if gpu.card else replace(gpu, id=id)
    return Gpu(id)
