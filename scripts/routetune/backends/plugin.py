"""What is known of a back end without importing its libraries."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from string import Template
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from routetune.files import Json
from routetune.report.records import Snippet

_BRIEF_TIMING = {"warmup_seconds": 0.01, "max_seconds": 0.05}


class Model(NamedTuple):
    """What a config asks to have tuned."""

    path: str  # as the config spells it, or empty
    name: str = ""  # for the study, where the path's stem would not do
    is_onnx: bool = True


class BackendPlugin:
    """An entry point of `routetune.backends` names a subclass, which is never instantiated.

    Parsing the Snakefile imports its module, so that must import nothing heavy.
    """

    implementation: ClassVar[str]  # its subclass of Backend, as MODULE:CLASS
    needs_gpu: ClassVar[bool] = False  # whether each job needs an NVIDIA GPU to itself
    # These must import. Their versions matter, and their exceptions count against a route.
    libraries: ClassVar[tuple[str, ...]] = ()
    remedy: ClassVar[str] = ""  # a sentence that says how to get them
    # For each program that it runs, a command that shows whether that starts.
    programs: ClassVar[tuple[tuple[str, ...], ...]] = ()
    memory_mb: ClassVar[int] = 4000  # that a cluster's job needs, whatever the model's size
    # The JSON Schema of each config key of its own, with any "default".
    keys: ClassVar[Mapping[str, Json]] = MappingProxyType({})
    file_keys: ClassVar[tuple[str, ...]] = ()  # those of its keys that may name files
    model_key: ClassVar[str] = "model"  # the key that says what to tune
    lists_all_knobs: ClassVar[bool] = False  # whether `set_up` adds none but those of precision
    # For the report: Python that loads $engine, or runs the $loader beside it, and a remark.
    snippet: ClassVar[str] = "engine = $engine"
    note: ClassVar[str] = (
        "Copy the folder as a whole, and do not rebuild the route: it may come out differently."
    )

    def __init_subclass__(cls) -> None:
        """Every run reads these, so a mistake must fail the plugin's import, and not those runs."""
        if not isinstance(cls.keys, Mapping) or cls.model_key not in ("model", *cls.keys):
            raise TypeError("keys must map each key to its schema, and have any own model_key")

    @classmethod
    def normalized(cls, config: Json) -> Json:
        """The config with any shorthand for its keys written out, before it is validated."""
        return config

    @classmethod
    def with_defaults(cls, config: Json) -> Json:
        """A valid config with the defaults filled in. It may raise ConfigError."""
        return {k: rules["default"] for k, rules in cls.keys.items() if "default" in rules} | config

    @classmethod
    def model(cls, config: Json) -> Model:
        return Model(str(config.get(cls.model_key) or ""))

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str] | None:
        """A rank and a reason, if `backend: auto` may pick it. The highest rank wins.

        `gpus` is the number of visible NVIDIA GPUs, or None on a cluster, where it is not known.
        """
        return None

    @classmethod
    def missing(cls) -> list[str]:
        return [library for library in cls.libraries if find_spec(library) is None]

    @classmethod
    def advice(cls) -> str:
        """What to change in this machine's install, if it can tell more than `remedy` does."""
        return ""

    @classmethod
    def example(cls, folder: Path) -> Json | None:
        """The config of a tiny workload for `routetune doctor`, whose files it writes there."""
        if cls.model_key != "model":
            return None
        from routetune.backends.example import write_model

        return {"model": write_model(folder), "timing": _BRIEF_TIMING}

    @classmethod
    def loading(cls, engine: Path) -> Snippet:
        """`engine` is the path of the engine's main file."""
        paths = {"engine": engine, "loader": engine.with_name("load.py")}
        # Python reads a JSON string as the same text.
        literals = {key: json.dumps(str(path), ensure_ascii=False) for key, path in paths.items()}
        return Snippet(code=Template(cls.snippet).safe_substitute(literals), note=cls.note)
