"""The model's own score under `accuracy.evaluate`, and what the function read and ran to get it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from routetune.config import Settings
from routetune.errors import ConfigError, RouteError
from routetune.files import file_digest
from routetune.model.evaluation import files_read, score
from routetune.model.parts.running import Cpu
from routetune.model.tensors import Tensors

_MOST_SAMPLES, _MOST_BYTES = 64, 1e9


class Scoring:
    def __init__(
        self,
        settings: Settings,
        model: Path,
        plugins: Sequence[str],
        types: Mapping[str, str],
        fixed: Tensors,
    ) -> None:
        self.score: float | None = None  # None where the default route has to give it
        self.samples: list[Tensors] = []  # they serve where the config has no inputs
        self.files: list[Path] = []
        self.identity: list[str] = []
        if not (named := settings.accuracy.evaluate):
            return
        file, _, function = named.rpartition(":")
        try:
            run = Cpu(model.parent, plugins, settings.threads).open_file(model)
        except RouteError:
            self.files = [Path(file).expanduser()]
        else:

            def infer(inputs: Tensors) -> Tensors:
                self._keep({name: inputs[name] for name in types})
                return run(inputs)

            try:
                with files_read() as self.files:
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
