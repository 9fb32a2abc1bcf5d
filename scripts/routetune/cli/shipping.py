"""The commands that follow a study: `verify`, `apply` and `compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from routetune.cli import options
from routetune.cli.samples import check_places
from routetune.cli.shapes import shapes_of
from routetune.files import Json, json_text

AsJson = Annotated[bool, Option("--json", help="Print the findings as JSON.")]


class Measured(StrEnum):
    ACCURACY = "accuracy"
    SPEED = "speed"


def verify(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="results/STUDY/best, or a copy.")],
    inputs: Annotated[
        list[str] | None,
        Option(
            metavar="PATH...",
            help="New samples: files, folders of them, or globs. [default: the study's own]",
        ),
    ] = None,
    references: options.References = None,
    model: Annotated[
        str | None,
        Option(metavar="FILE", help="The source model. [default: where it was when tuned]"),
    ] = None,
    skip: Annotated[
        list[Measured] | None, Option(help="A check to leave out. Repeatable.", show_default=False)
    ] = None,
    as_json: AsJson = False,
    threshold: Annotated[
        float | None, Option(metavar="LOSS", help="The largest loss. [default: the study's]")
    ] = None,
    metric: options.Metric = None,
    evaluate: options.Evaluate = None,
    shapes: options.Shapes = None,
    backend: options.Backend = None,
    configfile: options.ConfigFile = None,
) -> None:
    """Check a delivered engine on this machine: its files, its accuracy and its speed.

    The exit status is 0 only if every check has passed or is skipped. The folder is only read.
    """
    from routetune.study import verifying

    check_places([], [*(inputs or []), *(references or [])])
    config = options.from_file([configfile] if configfile else [], needed=False)
    if inputs:  # in place of all the samples that the config has, with their references
        config.pop("references", None)
        if isinstance(fresh := config.get("verify"), dict):
            config["verify"] = {"skip": fresh.get("skip")}
    given = {
        "model": model,
        "inputs": inputs or None,
        "references": references or None,
        "shapes": shapes_of(shapes or [], [], []),
        "accuracy": {"threshold": threshold, "algorithm": metric, "evaluate": evaluate},
        "backend": backend,
    }
    left_out = [name.value for name in skip or ()]
    found = verifying.verify(folder, options.overridden(config, given), left_out)
    print(json_text(found.as_json(), indent=2).strip() if as_json else found)
    raise typer.Exit(int(not found.passed))


@options.takes_config
def apply(
    context: typer.Context,
    policy: Annotated[
        Path, Argument(metavar="POLICY", help="results/STUDY/policy.json, or a copy.")
    ],
    config: Json,
    gpus: options.Gpus = None,
    cores: options.Cores = None,
    profile: options.Profile = None,
    verbose: options.Verbose = False,
) -> None:
    """Build a saved policy once, as for retrained weights, and check its accuracy.

    The back end, the shapes and the accuracy limit default to those that the policy was tuned
    with. Anything after -- goes to Snakemake.
    """
    from routetune.cli import workflow
    from routetune.study.applying import applying

    arguments = [*workflow.arguments_for(gpus, cores, profile), *context.obj]
    raise typer.Exit(workflow.run(applying(policy, config), arguments, verbose=verbose).status)


def compare(
    before: Annotated[Path, Argument(metavar="BEFORE", help="A results folder, or one study's.")],
    after: Annotated[Path, Argument(metavar="AFTER", help="Another.")],
    as_json: AsJson = False,
) -> None:
    """Set two results side by side: speed, accuracy, and the knobs that changed.

    The exit status is 1 on a regression beyond noise, and else 3 if they cannot be compared.
    """
    from routetune.report.differences import STATUSES, describe
    from routetune.study.comparing import compare

    found = compare(before, after)
    print(json_text(found, indent=2).strip() if as_json else describe(found))
    raise typer.Exit(STATUSES[found["outcome"]])
