"""`routetune convert`: the ONNX graph that a back end is handed at a route's precision."""

from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory

from routetune import axes
from routetune.backends import AUTO, backend_class
from routetune.backends.in_process import InProcess
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.report.console import say
from routetune.space.expression import without_comments
from routetune.space.precision import KEEP, ROOT, shapes_the_graph


def convert(config: Json, route: str, output: Path, force: bool, named: Path) -> None:
    """`named` is the model or the config that the command line has."""
    if config.get("backend", AUTO) == AUTO:
        raise ConfigError("Name the back end that the graph is for, with --backend.")
    config, *others = axes.studies(config)
    if others:
        raise ConfigError(
            "convert takes one model, set of shapes and back end, and these are several."
        )
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ConfigError(f"--output needs a file's name in a folder that exists, unlike {output}.")
    words = without_comments(route).split()
    own = [word for word in words if shapes_the_graph(word.partition("=")[0])]
    if not own:
        raise ConfigError("The route sets no precision. An example: --route=-precision=int8")
    for name in (word.partition("=")[0] for word in words if word not in own):
        if get_close_matches(name.partition(":")[0], [ROOT], cutoff=0.85):
            raise ConfigError(f"Unknown knob '{name}'. Did you mean {ROOT}?")
    _check_room([output], force)
    settings = Settings.of(config)
    if not issubclass(kind := backend_class(settings.backend), InProcess):
        raise ConfigError(
            f"The {settings.backend} back end converts no graph. Name one that builds from ONNX in "
            "Python. Its graph also serves that runtime's own tools."
        )
    # Beside the output, since a model may be too large for /tmp and a rename must not copy.
    with TemporaryDirectory(prefix=".routetune-", dir=output.absolute().parent) as name:
        scratch = Path(name)
        workload = kind(settings, scratch).prepare()
        (folder := scratch / "converted").mkdir()
        files, counts = kind(settings, scratch, workload).convert(
            " ".join(own), folder / output.name
        )
        places = [output.with_name(path.name) for path in files]
        inputs = {path.resolve() for path in (named, *map(Path, workload.files))}
        if read := {*map(Path.resolve, places)} & inputs:
            raise ConfigError(f"{min(read)} is an input. Name another file with --output.")
        _check_room(places, force)
        for path, place in reversed(list(zip(files, places, strict=True))):
            path.replace(place)
    if rest := [word for word in words if word not in own]:
        say(f"These do not change the graph, and are for the builder: {' '.join(rest)}")
    kinds = (f"{n} {'unchanged' if k == KEEP else f'in {k}'}" for k, n in counts.most_common())
    say(f"Wrote {' and '.join(map(str, places))}. Heavy operators: {', '.join(kinds)}.")
    say("Its accuracy is not checked, as `tune` would.")


def _check_room(paths: list[Path], force: bool) -> None:
    for path in paths:
        if (path.exists() or path.is_symlink()) and not force:
            raise ConfigError(f"{path} exists. Name another with --output, or add --force.")
