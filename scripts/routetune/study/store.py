"""All that was measured for one study. It outlives runs, and no index or expression is in it.

Many writers on many machines may share it without locks, since all arrives by a rename.
"""

import errno
import os
import re
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, cast

from routetune.backends.base import MANIFEST, PORTABLE, TIMING_CACHE
from routetune.files import (
    Record,
    file_digest,
    is_token,
    read_json_if_whole,
    remove_folder,
    token,
    write_json,
)
from routetune.measure.records import AccuracyRecord, TimingRecord
from routetune.study import documents
from routetune.study.documents import EngineFile, EngineFiles, Manifest

FORMAT = 1
_ARRIVING, _LONGEST_ARRIVAL = ".arriving-", 24 * 3600
_DIGEST = re.compile("[0-9a-f]{16}")  # the names that we give. Anything else is the user's.


class Table(Generic[Record]):
    """A folder of JSON documents of one kind."""

    def __init__(self, store: "Store", kind: str) -> None:
        self._store, self.folder = store, store.folder / kind

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[!.]*.json"))

    def read(self, name: str) -> Record | None:
        """A damaged document counts as absent, and so is made again."""
        document = read_json_if_whole(self.path(name)) or {}
        return cast(Record, document) if document.pop("format", None) == FORMAT else None

    def write(self, name: str, document: Record) -> None:
        self._store.made(self.folder.name)
        write_json(self.path(name), {"format": FORMAT, **cast(dict[str, object], document)})
        self._store.open_up(self.path(name))

    def remove(self, which: Callable[[Record], object]) -> None:
        for name in self.names():
            if (document := self.read(name)) and which(document):
                self.path(name).unlink(missing_ok=True)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trials = Table[documents.TrialRecord](self, "trials")  # by route id
        self.timings = Table[TimingRecord](self, "timings")  # by the engine's fingerprint
        self.confirmations = Table[documents.Confirmation](self, "confirmations")
        self.verdicts = Table[documents.VerdictRecord](self, "verdicts")
        self.latest = Table[documents.LatestVerdicts](self, "verdicts")  # under the name "latest"
        self.searches = Table[documents.StoredSearch](self, "searches")
        self.repairs = Table[documents.StoredRepair](self, "repairs")
        self.sensitivities = Table[documents.Sensitivity](self, "surveys")
        self.leases = Table[documents.Lease](self, "claims")
        self.rebuilds = Table[documents.Rebuilt](self, "rebuilds")  # by the winning engine
        self.disturbed = Table[documents.Disturbed](self, "disturbed")  # by route id

    def made(self, kind: str = "") -> Path:
        """A folder in it, which all who may write to the store's own folder may write to."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        for folder in (self.folder, self.folder / kind):
            with suppress(FileExistsError):
                folder.mkdir()
                self.open_up(folder)
        return folder

    def open_up(self, *paths: Path) -> None:
        """Gives others what the store's own folder gives them. Files are replaced, not written."""
        root = self.folder.parent.stat()
        for path in paths:
            # It may be another's, or gone, and some file systems have no modes.
            with suppress(PermissionError, FileNotFoundError):
                status = path.stat()
                shared = root.st_mode & (0o077 if stat.S_ISDIR(status.st_mode) else 0o044)
                if root.st_mode & stat.S_IWGRP and status.st_gid != root.st_gid:
                    os.chown(path, -1, root.st_gid)
                if shared & ~status.st_mode:
                    path.chmod(stat.S_IMODE(status.st_mode) | shared)

    def log(self, route_id: str) -> Path:
        return self.folder / "logs" / f"{route_id}.log"

    def engine(self, route_id: str) -> Path:
        return self.folder / "engines" / route_id

    def engine_ids(self) -> list[str]:
        folders = (self.folder / "engines").glob("*")
        return sorted(path.name for path in folders if _DIGEST.fullmatch(path.name))

    def manifest(self, route_id: str) -> Manifest | None:
        """An engine's files and its own accuracy, or None where a file is gone or cut off."""
        folder = self.engine(route_id)
        manifest = read_json_if_whole(folder / MANIFEST)
        with suppress(OSError, KeyError):
            if manifest and all(
                (folder / name).stat().st_size == file["bytes"]
                for name, file in manifest["files"].items()
            ):
                return cast(Manifest, manifest)
        return None

    def add_engine(
        self, route_id: str, built: Path, accuracy: AccuracyRecord, stale: Manifest | None
    ) -> int:
        """Moves a built engine in, and gives its size in bytes.

        `stale` is the manifest that was there before the build. An engine that another writer
        has added since then stays, for that one may be using it.
        """
        files = files_in(built)
        write_json(built / MANIFEST, {"format": FORMAT, "files": files, "accuracy": accuracy})
        # The store may be on another file system, where a move is a copy and takes a while.
        draft = Path(shutil.move(built, self.made("engines") / f"{_ARRIVING}{token()}"))
        self.open_up(draft, *draft.rglob("*"))
        if self.engine(route_id).exists() and self.manifest(route_id) in (None, stale):
            self.remove_engine(route_id)
        try:
            draft.rename(self.engine(route_id))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            if self.manifest(route_id) is None:  # the folder was left for the user's files in it
                for name in (*files, MANIFEST):
                    (self.engine(route_id) / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).replace(self.engine(route_id) / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return size_of(files)

    def remove_engine(self, route_id: str) -> None:
        """Only the files that its manifest lists. All go at once, where it has no others."""
        folder = self.engine(route_id)
        listed = (read_json_if_whole(folder / MANIFEST) or {}).get("files", {})
        ours = [folder / name for name in (MANIFEST, *listed)]
        found = (path for path in folder.rglob("*") if path.parent.name != "__pycache__")
        with suppress(FileNotFoundError):  # another writer is doing the same
            if all(path in ours or path.is_dir() for path in found):
                remove_folder(folder)
            else:
                for path in ours:
                    path.unlink(missing_ok=True)

    def forget_failures(self) -> None:
        self.trials.remove(lambda trial: trial["status"] != "measured")
        self.confirmations.remove(lambda confirmation: confirmation["accuracy"]["fault"])

    def remove_damaged_engines(self) -> None:
        for route_id in self.engine_ids():
            with suppress(FileNotFoundError):  # another writer has just removed it
                manifest = self.manifest(route_id)
                if not (manifest and holds(self.engine(route_id), manifest["files"])):
                    self.remove_engine(route_id)
        for leftover in (self.folder / "engines").glob(".*"):
            with suppress(FileNotFoundError):
                young = time.time() - leftover.stat().st_ctime < _LONGEST_ARRIVAL
                ours = is_token(leftover.name.removeprefix(_ARRIVING).removeprefix("."))
                if ours and not (young and leftover.name.startswith(_ARRIVING)):
                    shutil.rmtree(leftover, ignore_errors=True)


def holds(folder: Path, files: EngineFiles) -> bool:
    """Whether a folder has each file of an engine, byte for byte."""
    return all(
        (folder / name).is_file() and file_digest(folder / name) == file["sha256"]
        for name, file in files.items()
    )


def files_in(folder: Path) -> EngineFiles:
    paths = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*"))}
    return {
        name: EngineFile(bytes=path.stat().st_size, sha256=file_digest(path))
        for name, path in paths.items()
        if path.is_file()
    }


def size_of(files: EngineFiles) -> int:
    extra = (PORTABLE, TIMING_CACHE)
    return sum(file["bytes"] for name, file in files.items() if Path(name).parts[0] not in extra)
