"""Calls the user's own scoring function, which `accuracy.evaluate` names."""

import math
import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from routetune.config import Settings
from routetune.errors import ConfigError, RouteError, RoutetuneError, nearest
from routetune.files import file_digest, read_user_bytes
from routetune.model.tensors import Infer, Tensors, dtype_named
from routetune.model.unoptimized import open_model, session_options

_NOT_DATA = (sys.prefix, sys.base_prefix, "/dev/", "/etc/", "/proc/", "/sys/", "/usr/")
_MOST_SAMPLES, _MOST_BYTES = 64, 1e9


def score(named: str, infer: Infer, types: Mapping[str, str], fixed: Tensors) -> float:
    """`types` are those of the model's inputs, and `fixed` has those that may be left out."""

    def run(inputs: Mapping[str, Any]) -> Tensors:
        if not isinstance(inputs, Mapping) or set(fixed) | set(inputs) != set(types):
            given = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise ConfigError(f"{named} must give run() a dict of {list(types)}, but gave {given}.")
        typed = {
            name: np.array(a, dtype_named(types[name]), order="C") for name, a in inputs.items()
        }
        return {name: array.copy() for name, array in infer(fixed | typed).items()}

    file, _, name = named.rpartition(":")
    read_user_bytes(path := Path(file).expanduser(), 0)
    sys.path.insert(0, str(path.absolute().parent))
    sys.dont_write_bytecode = True  # its folder is the user's
    try:
        defined = runpy.run_path(str(path))
        if not callable(defined.get(name)):
            functions = (key for key, value in defined.items() if callable(value))
            raise ConfigError(f"{file} has no function '{name}'. {nearest(name, functions)}")
        result = defined[name](run)
    except RoutetuneError:
        raise
    except (Exception, SystemExit) as error:
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" at line {own[-1].lineno}" if own else ""
        raise ConfigError(f"{named} fails{line}: {type(error).__name__}: {error}") from error
    try:
        if math.isfinite(number := float(result)):
            return number
    except (TypeError, ValueError):
        pass
    raise ConfigError(f"{named} must return one finite number, but returned {result!r:.80}.")


@contextmanager
def _files_read() -> Iterator[list[Path]]:
    """The data and the modules that Python reads meanwhile, on which a score depends.

    The list is filled as the block ends. What is installed, or is also written, is left out.
    """
    opened: dict[bool, set[str]] = {False: set(), True: set()}
    watching, modules, found = True, set(sys.modules), list[Path]()

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if watching and event == "open" and not isinstance(arguments[0], int):
            written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            opened[written].add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100

    sys.addaudithook(watch)
    try:
        yield found
    finally:
        watching = False
    sources = (vars(sys.modules[name]).get("__file__") for name in set(sys.modules) - modules)
    for name in sorted((opened[False] | set(filter(None, sources))) - opened[True]):
        installed = name.startswith(_NOT_DATA) or "site-packages" in name
        if not installed and not name.endswith(".pyc") and Path(name).is_file():
            found.append(Path(name))


class Scoring:
    """The model's own score, and what the function read and ran to get it."""

    def __init__(
        self,
        settings: Settings,
        model: Path,
        plugins: Sequence[str],
        types: Mapping[str, str],
        fixed: Tensors,
    ) -> None:
        self.score: float | None = None
        self.samples: list[Tensors] = []  # they serve where the config has no inputs
        self.files: list[Path] = []
        self.identity: list[str] = []
        if not (named := settings.accuracy.evaluate):
            return
        file, _, function = named.rpartition(":")
        try:
            run = open_model(model, session_options(plugins, settings.threads))
        except RouteError:
            pass  # the default route has to give the score
        else:

            def infer(inputs: Tensors) -> Tensors:
                self._keep({name: inputs[name] for name in types})
                return run(inputs)

            try:
                with _files_read() as self.files:
                    self.score = score(named, infer, types, fixed)
            except RouteError as error:
                raise ConfigError(f"The model fails on what {named} gives it. {error}") from error
            if not self.samples:
                raise ConfigError(f"{named} never calls run(), so it says nothing of an engine.")
        self.files.append(Path(file).expanduser())
        self.identity = [function, repr(self.score), *sorted(set(map(file_digest, self.files)))]

    def _keep(self, inputs: Tensors) -> None:
        size = sum(array.nbytes for array in inputs.values())
        if len(self.samples) < _MOST_SAMPLES and len(self.samples) * size < _MOST_BYTES:
            self.samples.append(inputs)
