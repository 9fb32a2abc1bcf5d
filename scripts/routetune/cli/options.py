"""The options that describe a study, and the config that they come to."""

import inspect
import io
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from routetune.backends import AUTO, BACKENDS
from routetune.cli.samples import CONFIG_SUFFIXES, check_places
from routetune.cli.shapes import shapes_of
from routetune.errors import ConfigError
from routetune.files import Json, read_user_text
from routetune.schemas import schema
from routetune.search import SEARCHES

CONFIG_FILE = Path("routetune.yaml")
_METRICS = schema("config")["properties"]["accuracy"]["properties"]["algorithm"]["enum"]


def _one_of(names: Iterable[str]) -> str:
    return f"One of {', '.join(names)}."


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Shapes = Annotated[
    list[str] | None,
    _option(
        "NAME:SHAPE,...",
        "As in trtexec: x:1x3x224x224. Repeatable. A list of sizes, x:[1,8]x128, tunes each.",
        *("--shapes", "--optShapes"),
    ),
]
Inputs = Annotated[
    list[str] | None,
    _option(
        "PATH...",
        "Real samples: files, folders of them, or globs. Some hundreds are best. "
        "[default: generated]",
    ),
]
Backend = Annotated[str | None, _option("NAME", _one_of([AUTO, *BACKENDS]))]
KnobFile = Annotated[str | None, _option("FILE", "Saved output of trtexec --helpBuildRoute.")]
References = Annotated[
    list[str] | None,
    _option("PATH...", "The expected outputs, one for each sample, given in the same ways."),
]
Metric = Annotated[str | None, _option("NAME", f"Of --threshold. {_one_of(_METRICS)}")]
Evaluate = Annotated[
    str | None,
    _option("FILE.py:FUNCTION", "Your own score of an engine. --threshold is its largest drop."),
]
ConfigFile = Annotated[str | None, _option("FILE", "A config, whatever its suffix.")]
Gpus = Annotated[
    int | None, Option(min=1, metavar="N", help="The most GPUs at once. [default: all]")
]
Cores = Annotated[int | None, Option(min=1, metavar="N", help="The most CPU cores. [default: all]")]
Profile = Annotated[str | None, _option("NAME", "`slurm`, or a Snakemake profile of your own.")]
Verbose = Annotated[
    bool, Option("--verbose", help="Show Snakemake's log in place of the progress.")
]


def config_of(
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="MODEL",
            help="An ONNX file or hf://OWNER/REPO/PATH, or a .yaml or .json config, which the "
            f"options override. [default: {CONFIG_FILE}]",
            show_default=False,
        ),
    ] = None,
    shapes: Shapes = None,
    min_shapes: Annotated[
        list[str] | None,
        _option("NAME:SHAPE,...", "The least shapes to serve.", "--min-shapes", "--minShapes"),
    ] = None,
    max_shapes: Annotated[
        list[str] | None,
        _option("NAME:SHAPE,...", "The greatest shapes to serve.", "--max-shapes", "--maxShapes"),
    ] = None,
    inputs: Inputs = None,
    references: References = None,
    routes: Annotated[
        str | None, _option("TEXT", "Such as '-a=[on|off] -b=2'. [default: every safe knob]")
    ] = None,
    route_file: Annotated[str | None, _option("FILE", "A file that holds the routes.")] = None,
    knob_file: KnobFile = None,
    search: Annotated[str | None, _option("NAME", _one_of(SEARCHES))] = None,
    start_from: Annotated[
        list[str] | None, _option("FOLDER", "Earlier results that guide the search. Repeatable.")
    ] = None,
    builds: Annotated[int | None, _option("N", "The most routes to build.")] = None,
    seconds: Annotated[float | None, _option("S", "How long to go on starting builds.")] = None,
    threshold: Annotated[
        float | None, _option("LOSS", "The largest loss. With --inputs, it lets precision drop.")
    ] = None,
    metric: Metric = None,
    evaluate: Evaluate = None,
    backend: Backend = None,
    name: Annotated[
        str | None, _option("NAME", "The study's folder in results/.", "--name")
    ] = None,
    seed: Annotated[int | None, _option("N", "Seeds the search.")] = None,
    configfile: ConfigFile = None,
) -> Json:
    check_places(models or [], [*(inputs or []), *(references or [])])
    files = [word for word in models or [] if word.lower().endswith(CONFIG_SUFFIXES)]
    models = [word for word in models or [] if word not in files]
    config = from_file([*files, *filter(None, [configfile])], needed=not models)
    if routes is not None or route_file is not None:
        config = {key: v for key, v in config.items() if key not in ("routes", "route_file")}
    given = {
        "model": models[0] if len(models) == 1 else models or None,
        "shapes": shapes_of(shapes or [], min_shapes or [], max_shapes or []),
        "inputs": inputs or None,
        "references": references or None,
        "routes": routes,
        "route_file": route_file,
        "knob_file": knob_file,
        "search": search,
        "start_from": start_from or None,
        "budget": {"builds": builds, "seconds": seconds},
        "accuracy": {"threshold": threshold, "algorithm": metric, "evaluate": evaluate},
        "backend": backend.split(",") if backend and "," in backend else backend,
        "name": name,
        "seed": seed,
    }
    return overridden(config, given)


def overridden(config: Json, given: Json) -> Json:
    """`given` has None for each option that was left out."""
    for key, value in given.items():
        if isinstance(value, dict):
            section = {inner: item for inner, item in value.items() if item is not None}
            earlier = config.get(key)
            value = section and (earlier if isinstance(earlier, dict) else {}) | section
        if value not in (None, {}):
            config[key] = value
    return config


def takes_config(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `config_of` in place of its parameter `config`."""
    shared = inspect.signature(config_of).parameters

    @wraps(command)
    def with_options(**given: Any) -> None:
        config = config_of(**{name: given.pop(name) for name in shared})
        command(config=config, **given)

    parameters = [
        parameter
        for own in inspect.signature(command).parameters.values()
        for parameter in (shared.values() if own.name == "config" else [own])
    ]
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_options


def from_file(files: list[str], needed: bool) -> Json:
    if len(files) > 1:
        raise ConfigError(f"Give one config file, not both {files[0]} and {files[1]}.")
    if not files and not needed:
        return {}
    if not files and not CONFIG_FILE.exists():
        raise ConfigError(f"Name a model or a config file, since there is no {CONFIG_FILE} here.")
    from snakemake.common.configfile import load_configfile
    from snakemake_interface_common.exceptions import WorkflowError

    from routetune.duplicates import check_keys

    path = Path(files[0]) if files else CONFIG_FILE
    check_keys(text := read_user_text(path), path)
    try:
        return dict(load_configfile(io.StringIO(text)))
    except WorkflowError as error:
        # Snakemake's message leaves out the line, which the parser's has.
        raise ConfigError(f"{path} is not a valid config: {error.__context__ or error}") from error
