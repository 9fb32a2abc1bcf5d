"""The user's settings, with their defaults filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from routetune.files import Json
from routetune.measure.settings import Accuracy, Timing

Entry = str | Json  # a sample: a file or a folder, or by name a file or the values


@dataclass(frozen=True)
class Budget:
    builds: int | None = None
    seconds: float | None = None
    seconds_per_build: float = 1800
    seconds_waiting: float = 7200  # for a device that another run is using
    seconds_busy: float = 30  # for other programs to leave the device alone
    rebuilds: int | None = None  # that show which of the winner's changes gain time

    @property
    def most_rebuilds(self) -> int:
        """Who allows a search few builds does not expect many more after it."""
        return min(max(self.builds or 64, 12), 64) if self.rebuilds is None else self.rebuilds


@dataclass(frozen=True)
class Limits:
    memory_mb: float | None = None
    engine_mb: float | None = None
    slowdown: float = 0.05  # at any one shape of a mix


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    name: str | None = None
    backend: str = "auto"
    shapes: Json = field(default_factory=dict)
    mix: list[float] = field(default_factory=list)
    fit_inputs: bool = False  # set for a study of an axis, whose inputs serve other shapes too
    contest: str | None = None  # set for a study of a list of back ends: the name that they share
    devices: list[str] = field(default_factory=list)
    store: str | None = None  # None: .store among the results
    seconds_per_job: float = 300
    inputs: list[Entry] = field(default_factory=list)
    values: Json = field(default_factory=dict)
    references: list[Entry] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)
    routes: str | None = None
    route_file: str | None = None
    knob_file: str | None = None
    constraints: list[str] = field(default_factory=list)
    search: str = "auto"
    start_from: list[str] | None = None  # None: only the related studies in the store
    screen_on: str = "part"
    mode: str = "tuning"
    policy: str | None = None
    require: list[str] = field(default_factory=list)
    forbid: list[str] = field(default_factory=list)
    seed: int = 0
    min_gain: float | None = None
    objective: str = "median"
    threads: int = 1
    keep_engines: str = "best"
    budget: Budget = field(default_factory=Budget)
    accuracy: Accuracy = field(default_factory=Accuracy)
    timing: Timing = field(default_factory=Timing)
    limits: Limits = field(default_factory=Limits)
    verify: Json = field(default_factory=dict)  # the samples of that target
    options: Json = field(default_factory=dict)  # the keys that belong to a back end

    @classmethod
    def of(cls, config: Json) -> "Settings":
        """The settings of a config that `checked` has passed."""
        sections: Json = {
            "budget": Budget(**config.get("budget", {})),
            "accuracy": Accuracy(**config.get("accuracy", {})),
            "timing": Timing.of(config.get("timing", {}), config.get("objective") == "p99"),
            "limits": Limits(**config.get("limits", {})),
        }
        common = {one.name for one in fields(cls)} - {"options"}
        sections["options"] = {key: value for key, value in config.items() if key not in common}
        return cls(**{key: config[key] for key in common & set(config)} | sections)


def texts_in(setting: object) -> Iterator[str]:
    """Each text that may name a file, also within one such as --loadInputs=x:x.bin."""
    if isinstance(setting, str):
        yield from dict.fromkeys([setting, setting.partition("=")[2], *re.split("[=:,]", setting)])
    elif isinstance(setting, dict | list):
        for item in setting.values() if isinstance(setting, dict) else setting:
            yield from texts_in(item)
