"""The commands and their help. Each imports what it needs when it runs, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from routetune.cli import shipping
from routetune.cli.options import (
    CONFIG_FILE,
    Backend,
    Cores,
    Gpus,
    Inputs,
    KnobFile,
    Profile,
    Shapes,
    Verbose,
    config_of,
    takes_config,
)
from routetune.cli.samples import spread
from routetune.errors import RoutetuneError
from routetune.files import Json

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # importing rich would double the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# A knob's name and trtexec's flags begin with a dash, and must not be read as our options.
_DASHED_ARGUMENTS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_RUN_SNAKEMAKE = ("tune", "apply", "trtexec")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print(f"routetune {version('routetune')}")
        except PackageNotFoundError:
            print("routetune, from a checkout that is not installed")
        raise typer.Exit


@app.callback()
def routetune(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Finds the fastest way to build an inference engine, and proves that the gain is real.

    To begin: routetune tune model.onnx
    """


@app.command()
@takes_config
def tune(
    context: typer.Context,
    config: Json,
    gpus: Gpus = None,
    cores: Cores = None,
    profile: Profile = None,
    verbose: Verbose = False,
) -> None:
    """Tune a model, and leave the best engine in results/.

    Stop it at any time: the same command carries on. Anything after -- goes to Snakemake.
    """
    from routetune.cli import workflow

    arguments = [*workflow.arguments_for(gpus, cores, profile), *context.obj]
    raise typer.Exit(workflow.run(config, arguments, verbose=verbose).status)


for _command in (shipping.verify, shipping.apply, shipping.compare):
    app.command()(_command)


@app.command()
@takes_config
def routes(
    config: Json,
    limit: Annotated[
        int, Option(min=0, metavar="N", help="The most routes to list; 0 for all.")
    ] = 1000,
) -> None:
    """List the routes that `tune` would try, and build nothing."""
    from routetune.cli.routes import list_routes

    list_routes(config, limit or None)


@app.command()
def convert(
    model: Annotated[
        str, Argument(metavar="MODEL", help="An ONNX file, hf://OWNER/REPO/PATH, or a config.")
    ],
    route: Annotated[str, Option(metavar="TEXT", help="Such as -precision=int8, or a winner's.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    backend: Backend = None,
    inputs: Inputs = None,
    shapes: Shapes = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write the ONNX graph that a back end builds at a precision. It needs no GPU.

    trtexec takes the graphs of --backend tensorrt.
    """
    from routetune.cli.convert import convert

    config = config_of([model], shapes=shapes, inputs=inputs, backend=backend)
    convert(config, route, output, force, Path(model))


@app.command(context_settings=_DASHED_ARGUMENTS)
def knobs(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="A knob, or text in its name or its help.")
    ] = None,
    backend: Backend = None,
    knob_file: KnobFile = None,
    model: Annotated[
        str | None,
        Option(metavar="FILE", help="A model or a config file, whose own knobs are added."),
    ] = None,
    shapes: Shapes = None,
    as_json: Annotated[
        bool, Option("--json", help="Print them as trtexec --helpBuildRoute does.")
    ] = False,
) -> None:
    """Show the knobs that a back end has."""
    from routetune.cli.knobs import database_of, show_knobs

    config: Json = {"backend": backend or "auto", "knob_file": knob_file}
    if model:
        config = config_of([model], shapes=shapes, backend=backend, knob_file=knob_file)
    show_knobs(database_of(config, with_workload=bool(model)), name, as_json)


@app.command()
def init(
    model: Annotated[str, Argument(metavar="MODEL", help="An ONNX file, or hf://OWNER/REPO/PATH.")],
    shapes: Shapes = None,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")] = CONFIG_FILE,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented config, with the model's inputs filled in."""
    from routetune.cli.init import write_config

    write_config(model, shapes or [], output, force)


@app.command()
def doctor(
    backends: Annotated[
        list[str] | None,
        Argument(metavar="[BACKEND]...", help="Try only these, and fail if one is absent."),
    ] = None,
) -> None:
    """Check what this machine can run, and print the fix for what it cannot."""
    from routetune.cli.doctor import examine

    raise typer.Exit(examine(backends or []))


@app.command(context_settings=_DASHED_ARGUMENTS)
def trtexec(
    context: typer.Context,
    words: Annotated[
        list[str],
        Argument(
            metavar="FLAGS",
            help="trtexec's flags, after its path if it is not on the PATH.",
        ),
    ],
) -> None:
    """Run a trtexec tuning command on all visible GPUs.

    It takes the command unchanged, and leaves the engine at --saveEngine and a cache that trtexec
    can continue. --continue carries on from a cache that either has written. A command that does
    not tune goes to trtexec as it is. Anything after -- goes to Snakemake.
    """
    from routetune.cli.drop_in import run_trtexec

    raise typer.Exit(run_trtexec(words, context.obj))


@app.command()
def export(
    study: Annotated[Path, Argument(metavar="RESULTS", help="A study's folder: results/STUDY.")],
    triton: Annotated[Path, Option(metavar="FOLDER", help="The model repository to write in.")],
    name: Annotated[
        str | None, Option(metavar="TEXT", help="The model's name. [default: the study's]")
    ] = None,
    via: Annotated[
        str,
        Option(metavar="WAY", help="Triton's `native` back end, or its `python` one with load.py."),
    ] = "auto",
) -> None:
    """Write a study's engine as a model for Triton Inference Server."""
    from routetune.cli.export import export

    export(study, triton, name, via)


def main() -> None:
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words and words[0] in _RUN_SNAKEMAKE else len(words)
    try:
        ours = words[:cut] if words[:1] == ["trtexec"] else spread(words[:cut])
        app(ours, prog_name="routetune", obj=words[cut + 1 :])
    except (RoutetuneError, OSError) as error:
        if words[0] in _RUN_SNAKEMAKE:
            from routetune.cli.workflow import note_refusal

            note_refusal(words, error)
        sys.exit(f"routetune: {error}")
