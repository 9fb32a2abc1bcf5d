"""`verify` and `apply` from Python. Every job imports this, so each imports little until called."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from routetune.errors import ConfigError, RoutetuneError

if TYPE_CHECKING:
    from routetune.report.checks import Verification
    from routetune.report.records import Summary

StrPath = str | os.PathLike[str]


def verify(folder: StrPath, *, skip: Collection[str] = (), **config: Any) -> "Verification":
    """Checks a delivered folder on this machine: its files, its accuracy and its speed.

    `config` takes the keys of a config, such as `inputs`, `model` and `accuracy`, which go before
    those that the folder records. `skip` may have "accuracy" and "speed". The result is true if
    all has passed. Only bad input raises, with RoutetuneError.
    """
    from routetune.study import verifying

    return verifying.verify(Path(folder), _plain(config), [skip] if isinstance(skip, str) else skip)


def apply(policy: StrPath, model: StrPath, **config: Any) -> "Summary":
    """Builds a saved policy for a model, into results/ in the working directory.

    `config` takes the keys of a config, such as `inputs` and `name`, which go before those that
    the policy records. It gives the study's entry in summary.json. It raises RoutetuneError if the
    policy does not fit, or the engine breaks the accuracy limit.
    """
    from routetune import axes
    from routetune.cli import workflow
    from routetune.study.applying import applying
    from routetune.study.records import Published
    from routetune.study.study import required

    whole = applying(Path(policy), _plain(config | {"model": model}))
    if len(axes.studies(whole)) > 1:
        raise ConfigError("apply takes one set of shapes, and these are several.")
    ending = workflow.run(whole, [], shown=False)
    if ending.status == 130:
        raise KeyboardInterrupt
    folders = [one.study.folder for one in ending.studies]
    if ending.status or not folders:
        errors = filter(None, (folder.failure() for folder in folders))
        raise RoutetuneError(next(errors, "\n".join(ending.unshown).strip() or "The run failed."))
    return required(folders[0].published, Published).study


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """As a config file would have it, with text for paths and lists for tuples."""
    try:
        plain: dict[str, Any] = json.loads(json.dumps(config, default=os.fspath))
    except TypeError as error:
        raise ConfigError(
            f"A setting takes text, numbers, paths, lists and dicts: {error}. "
            "Save arrays with numpy.savez, and name the files."
        ) from error
    return {key: value for key, value in plain.items() if value is not None}
