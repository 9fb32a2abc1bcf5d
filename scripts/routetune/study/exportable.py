"""Finds a finished study's engine, with the back end and the workload that it was tuned with."""

from pathlib import Path
from typing import cast

from routetune.backends import backend_class
from routetune.backends.base import MANIFEST, Backend
from routetune.backends.triton import Delivered
from routetune.errors import ConfigError
from routetune.files import read_json_if_whole, read_record
from routetune.measure.records import TimingRecord
from routetune.study.folders import Results
from routetune.study.records import Published
from routetune.study.store import holds
from routetune.study.study import Study


def home_of(path: Path) -> Path:
    """The study's folder of results, given that or its best/."""
    for home in (path, *[path.parent] * (path.name == "best")):
        if (home / "best" / MANIFEST).is_file():
            return home if home.name not in ("", "..") else home.resolve()
    inside = sorted(str(found.parents[1]) for found in path.glob(f"*/best/{MANIFEST}"))
    remedy = f"Name one of {', '.join(inside)}" if inside else "Name a folder such as results/STUDY"
    raise ConfigError(f"{path} has no best/{MANIFEST}, and so no finished engine. {remedy}.")


def delivered(home: Path, place: Path) -> tuple[Backend, Delivered]:
    run, best = Results(home.parent).run_of(home.name), home / "best"
    files = (read_json_if_whole(best / MANIFEST) or {}).get("files")
    if not (files and holds(best, files)):
        raise ConfigError(
            f"{best} no longer holds the engine that was measured, since a file of its {MANIFEST} "
            "is missing or changed. Move the changed files away, and run `routetune tune` again."
        )
    # A later run that did not finish leaves an earlier engine beside its own shapes and settings.
    done = read_record(run.published, Published)
    if not (done and done.study["confirmation"]):
        raise ConfigError(
            f"The export needs the records of a finished run in {run.path}. Run `routetune tune` "
            "again, which reuses the stored trials, and then export."
        )
    study = Study(run)
    index = next(row["index"] for row in done.trials if row["changes"] == done.study["changes"])
    trial = read_json_if_whole(home / "routes" / f"{index}.json")
    if trial is None:
        raise ConfigError(f"{home}/routes/{index}.json is gone. Run `routetune tune` again.")
    backend = backend_class(done.study["backend"])(study.settings, run.scratch, study.workload)
    return backend, Delivered(best, list(files), cast(TimingRecord, trial["timing"]), place)
