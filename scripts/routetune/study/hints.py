"""Finds the earlier studies that guide a search: those in `start_from`, and its own relatives."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

import msgspec

from routetune.errors import ConfigError
from routetune.files import Record, read_record
from routetune.search.base import Earlier, History, Observation
from routetune.space.route import Route
from routetune.study.store import Store, Table
from routetune.study.study import Study

# Each plan fits a model to each earlier study, so both their number and their length are bounded.
_MOST_RELATIVES, _MOST_GIVEN, _MOST_TRIALS = 3, 8, 600
_KIND = "hints"  # their folder in a store


class _Digest(TypedDict):
    """All that another study needs of one."""

    defaults: dict[str, str]
    trials: list[tuple[dict[str, str], float | None, str | None]]  # changes, time, fingerprint


class _Kin(TypedDict):
    """Studies are related if they share the back end and any of the marks of the model."""

    backend: str
    marks: list[str]
    trials: int


class _Used(TypedDict):
    start_from: list[str] | None
    given: list[_Digest]
    relatives: list[_Digest]
    ended: bool


class _Published(msgspec.Struct):
    """What is read of a file in routes/."""

    index: int
    route: str
    route_id: str
    changes: dict[str, str]
    status: Literal["ok", "inaccurate", "failed", "timeout", "skipped"]
    time_ms: float | None = None
    same_as: str | None = None


class Hints:
    """A search keeps its hints in the store.

    The folders are read once, since the study may overwrite them. Its relatives are read for each
    round, since they may be running too, until it ends: a rerun then has nothing new to try.
    """

    def __init__(self, study: Study, search_key: str) -> None:
        self._study, self._key = study, search_key
        named, used = study.settings.start_from, _read(study.store, search_key, _Used)
        if used is None and study.store.searches.read(search_key):  # by an earlier release
            used = _Used(start_from=None, given=[], relatives=[], ended=True)
        if used is None or used["start_from"] != named:
            given = [_published(folder) for folder in study_folders(named)]
            given = sorted(given, key=lambda one: len(one["trials"]))[-_MOST_GIVEN:]
            used = _Used(start_from=named, given=given[::-1], relatives=[], ended=False)
        if not used["ended"] and named != []:
            relatives = _relatives(study)
            used["relatives"] = [one for one in relatives if not _among(one, used["given"])]
        self._used = used

    @property
    def earlier(self) -> tuple[Earlier, ...]:
        return tuple(
            Earlier(
                one["defaults"],
                [Observation(Route.of(route), ms, None, mark) for route, ms, mark in one["trials"]],
            )
            for one in (*self._used["relatives"], *self._used["given"])
        )

    def save(self, ended: bool) -> None:
        self._used["ended"] |= ended
        _write(self._study.store, self._key, self._used)


def offer(study: Study, history: History) -> None:
    """Leaves a study's trials where its relatives look for them, unless more are there already."""
    space, store, history = study.space, study.store, history[:_MOST_TRIALS]
    if len(history) > (kin["trials"] if (kin := _read(store, "kin", _Kin)) else 1):
        trials = [(space.changes(seen.route), seen.time_ms, seen.fingerprint) for seen in history]
        _write(store, "trials", _Digest(defaults=space.values(space.baseline), trials=trials))
        backend = study.settings.backend
        _write(store, "kin", _Kin(backend=backend, marks=_marks(study), trials=len(trials)))


def study_folders(start_from: list[str] | None) -> list[Path]:
    """Each entry is a study's folder, or a results folder and so stands for all its studies."""
    folders = []
    for name in start_from or ():
        if not (path := Path(name).expanduser()).is_dir():
            raise ConfigError(f"start_from names {name}, which is not a folder.")
        near = [path, *sorted(path.glob("[!.]*")), *sorted(path.glob("results/[!.]*"))]
        if not (found := [folder for folder in near if any(_trial_files(folder))]):
            raise ConfigError(
                f"start_from names {name}, which holds no trials. Give the results folder of an "
                "earlier run, or the folder of one study in it."
            )
        folders += found
    return list(dict.fromkeys(folders))


def _trial_files(folder: Path) -> Iterator[Path]:
    return (folder / "routes").glob("[0-9]*.json")


def _published(folder: Path) -> _Digest:
    """A damaged file is passed over, as a hint less."""
    paths = sorted(_trial_files(folder), key=lambda path: (len(path.name), path.name))
    rows = (read_record(path, _Published) for path in paths[:_MOST_TRIALS])
    if not (tried := [row for row in rows if row and row.status != "skipped"]):
        raise ConfigError(f"start_from names {folder}, but no file in its routes/ is a trial.")
    plainest = min(tried, key=lambda row: len(row.changes))
    values = (word.partition("=") for word in plainest.route.split())
    return {
        "defaults": {name: value for name, _, value in values if name not in plainest.changes},
        "trials": [
            (row.changes, row.time_ms if row.status == "ok" else None, row.same_as or row.route_id)
            for row in tried
        ],
    }


def _relatives(study: Study) -> list[_Digest]:
    """Those with the most trials, in that order."""
    found, marks = [], set(_marks(study))
    for folder in sorted(set(study.store.folder.parent.iterdir()) - {study.store.folder}):
        kin = _read(store := Store(folder), "kin", _Kin)
        if kin and kin["backend"] == study.settings.backend and marks & {*kin["marks"]}:
            found.append((kin["trials"], store))
    found.sort(key=lambda pair: -pair[0])
    digests = (_read(store, "trials", _Digest) for _, store in found[:_MOST_RELATIVES])
    return list(filter(None, digests))


def _among(one: _Digest, others: list[_Digest]) -> bool:
    """A study that is both named and related must not count twice."""
    times = [[ms for _, ms, _ in study["trials"]] for study in (one, *others)]
    return times[0] in times[1:]


def _read(store: Store, name: str, kind: type[Record]) -> Record | None:
    with suppress(OSError):  # it may be another user's, or no study at all
        return read_record(Table(store, _KIND).path(name), kind)
    return None


def _write(store: Store, name: str, document: _Digest | _Kin | _Used) -> None:
    Table[object](store, _KIND).write(name, document)


def _marks(study: Study) -> list[str]:
    source = study.prepared.source
    return [source["content"], *source["places"]]
