"""The NVIDIA GPUs that this process may use, found without any Python GPU package."""

import csv
import os
import subprocess
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path


@dataclass(frozen=True)
class Gpu:
    id: str  # as CUDA_VISIBLE_DEVICES takes it
    uuid: str | None = None
    name: str | None = None
    driver: str | None = None


def installed_gpus() -> list[Gpu]:
    query = ["nvidia-smi", "--query-gpu=index,uuid,name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return [Gpu(str(number)) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]
    rows = csv.reader(answer.stdout.splitlines(), skipinitialspace=True)
    return [Gpu(*row) for row in rows if len(row) == 4]


def visible_gpus(installed: list[Gpu]) -> list[Gpu]:
    """Those of CUDA_VISIBLE_DEVICES where it is set, whether nvidia-smi knows them or not."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return installed
    ids = [part.strip() for part in listed.split(",")]
    valid = takewhile(lambda id: id.isdigit() or id.startswith(("GPU-", "MIG-")), ids)  # as CUDA
    return [_described(id, installed) for id in dict.fromkeys(valid)]


def _described(id: str, installed: list[Gpu]) -> Gpu:
    for gpu in installed:
        if id == gpu.id or (gpu.uuid or "").startswith(id):
            return Gpu(id, gpu.uuid, gpu.name, gpu.driver)
    return Gpu(id)
