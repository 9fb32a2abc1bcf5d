"""The user's settings, checked and with their defaults filled in."""

import json
import math
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from routetune.errors import ConfigError
from routetune.files import Json
from routetune.measure.settings import Accuracy, Timing
from routetune.schemas import problem, schema

_FOLDED_COMMENT = re.compile(r"[^#\n]*#\s*[^-\s][^\n]*\s-[\w:.]+=[^\n]*")


@dataclass(frozen=True)
class Budget:
    builds: int | None = None
    seconds: float | None = None
    seconds_per_build: float = 1800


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
    devices: list[str] = field(default_factory=list)
    store: str = "results/.store"
    seconds_per_job: float = 300
    inputs: list[str] = field(default_factory=list)
    values: Json = field(default_factory=dict)
    references: list[str] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)
    trtexec: list[str] = field(default_factory=list)
    kernel: Json = field(default_factory=dict)  # its back ends check it
    launch: str = "normal"
    routes: str | None = None
    route_file: str | None = None
    knob_file: str | None = None
    constraints: list[str] = field(default_factory=list)
    search: str = "auto"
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

    @classmethod
    def of(cls, config: Json) -> "Settings":
        """The settings of a config that `checked` has passed."""
        sections: Json = {
            "budget": Budget(**config.get("budget", {})),
            "accuracy": Accuracy(**config.get("accuracy", {})),
            "timing": Timing.of(config.get("timing", {}), config.get("objective") == "p99"),
            "limits": Limits(**config.get("limits", {})),
        }
        return cls(**config | sections)


def checked(config: Json) -> Json:
    """The config with each value in the type that its key takes. Refuses a faulty one."""
    if isinstance(config.get("trtexec"), str):
        try:
            config = config | {"trtexec": shlex.split(config["trtexec"])}
        except ValueError as error:
            raise ConfigError(f"trtexec: {error}.") from error
    if isinstance(config.get("routes"), list):
        config = config | {"routes": "\n".join(map(str, config["routes"]))}
    tidy: Json = _typed(config, schema("config"))
    if fault := problem("config", tidy):
        raise ConfigError(f"The config is not valid. {fault}")
    for key, value in tidy.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{key} may hold only text and finite numbers: {error}.") from error
    if _FOLDED_COMMENT.fullmatch(tidy.get("routes", "").strip()):
        raise ConfigError(
            "routes is one line, so its # comment hides the knobs after it. "
            "Write `routes: |` to keep the line breaks, or remove the comment."
        )
    if not {"model", "trtexec", "kernel"} & set(tidy):
        raise ConfigError("The config names no model. Add a line such as `model: model.onnx`.")
    if "routes" in tidy and "route_file" in tidy:
        raise ConfigError("The config has both routes and route_file. Keep one of them.")
    if "policy" in tidy and tidy.get("mode") != "normal":
        raise ConfigError("policy names a policy to apply, which needs `mode: normal` as well.")
    for attribute in set(tidy.get("require", [])) & set(tidy.get("forbid", [])):
        raise ConfigError(f"{attribute} is under both require and forbid.")
    if len(tidy.get("references", [])) not in (0, len(tidy.get("inputs", []))):
        raise ConfigError("references needs one file for each file of inputs, in the same order.")
    return tidy


def _typed(value: Any, rules: Json) -> Any:
    """YAML reads 1e-3 as text, as Snakemake does with all that is nested in --config."""
    kind = rules.get("type")
    if isinstance(value, dict):
        keys = rules.get("properties", {})
        return {
            str(key): _typed(item, keys.get(key, {}))
            for key, item in value.items()
            if item is not None or key not in keys  # a key left empty keeps its default
        }
    if kind == "array":
        return [_typed(item, rules["items"]) for item in _listed(value)]
    if isinstance(value, bool):
        return value
    if kind == "string" and isinstance(value, int | float):
        return str(value)
    if kind in ("number", "integer") and isinstance(value, str | int | float):
        with suppress(ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number):
                return int(number) if number.is_integer() else number
        return str(value)
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
