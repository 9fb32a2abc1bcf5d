"""Finds a finished study's engine, with the back end and the workload that it was tuned with."""

from pathlib import Path
from typing import cast

from routetune.backends import backend_class
from routetune.backends.base import Backend
from routetune.backends.triton import Delivered
from routetune.errors import ConfigError
from routetune.files import read_json_if_whole, read_record
from routetune.measure.records import TimingRecord
from routetune.study.delivered import Delivered as Folder
from routetune.study.folders import Results
from routetune.study.records import Published
from routetune.study.study import Study


def home_of(path: Path) -> Path:
    """The study's folder of results, given that or its best/."""
    best = Folder.at(path).folder
    if best.name != "best":
        raise ConfigError(f"{path} is a copy. Export from results/STUDY, where it was tuned.")
    return best.parent


def delivered(home: Path, place: Path) -> tuple[Backend, Delivered]:
    run, best = Results(home.parent).run_of(home.name), home / "best"
    if faults := (folder := Folder(best)).damage():
        raise ConfigError(
            f"{best} no longer holds the engine that was measured, since {faults[0]}. "
            "Move the changed files away, and run `routetune tune` again."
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
    files = list(folder.manifest["files"])
    return backend, Delivered(best, files, cast(TimingRecord, trial["timing"]), place)
