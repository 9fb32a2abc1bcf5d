"""The result: a table of launch sizes, keyed by kernel, shapes and device."""

import re
from dataclasses import asdict, fields
from pathlib import Path

from routetune.backends.kernel.description import Kernel, Launch, by
from routetune.backends.kernel.device import KernelDevice
from routetune.backends.kernel.sizes import in_three
from routetune.errors import RouteError
from routetune.files import read_json_if_whole, write_json, write_text

FORMAT = 1
JSON_FILE, CLTUNER_FILE = "launch.json", "cltuner.csv"


def write_table(folder: Path, kernel: Kernel, device: KernelDevice, launch: Launch) -> None:
    arrays = kernel.of_kind("array")
    shapes = [f"{one.type}_{by(one.shape)}" for one in arrays]
    words = [kernel.entry, *shapes, device.name, f"MP{device.units}"]
    key = "_".join(re.sub(r"[^A-Za-z0-9_.-]+", "-", word).strip("-") for word in words)
    row = {
        "key": key,
        "kernel": kernel.entry,
        "shapes": {one.name: one.shape for one in arrays},
        "types": {one.name: one.type for one in kernel.arguments},
        "scalars": {one.name: one.value for one in kernel.of_kind("scalar")},
        "device": device.name,
        "compute_units": device.units,
        "options": kernel.options,
    }
    write_json(folder / JSON_FILE, {"format": FORMAT, "launches": [row | asdict(launch)]}, indent=2)
    x, y, z = in_three(launch.local_size) if launch.local_size else (0, 0, 0)
    write_text(folder / CLTUNER_FILE, f"lws\n{key};{x};{y};{z}\n")


def read_launch(folder: Path) -> Launch:
    table = read_json_if_whole(folder / JSON_FILE)
    if table is None:
        raise RouteError(f"{folder / JSON_FILE} is missing or damaged")
    return Launch(**{field.name: table["launches"][0][field.name] for field in fields(Launch)})
