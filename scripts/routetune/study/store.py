"""All that was measured for one study. It outlives runs, and no index or expression is in it."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from routetune.files import Json, file_digest, read_json_if_whole, token, write_json

FORMAT = 1
MANIFEST = "manifest.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, kind: str, name: str) -> Json | None:
        """A damaged document counts as absent, and so is made again."""
        document = read_json_if_whole(self.path(kind, name))
        return document if document and document.get("format") == FORMAT else None

    def write(self, kind: str, name: str, document: Json) -> None:
        write_json(self.path(kind, name), {"format": FORMAT} | document)

    def path(self, kind: str, name: str) -> Path:
        return self.folder / kind / f"{name}.json"

    def names(self, kind: str) -> list[str]:
        return sorted(path.stem for path in (self.folder / kind).glob("[!.]*.json"))

    def log(self, route_id: str) -> Path:
        return self.folder / "logs" / f"{route_id}.log"

    def engine(self, route_id: str) -> Path:
        return self.folder / "engines" / route_id

    def engine_ids(self) -> list[str]:
        return sorted(path.name for path in (self.folder / "engines").glob("[!.]*"))

    def manifest(self, route_id: str) -> Json | None:
        """An engine's files and its own accuracy, or None where a file is gone or cut off."""
        folder = self.engine(route_id)
        manifest = read_json_if_whole(folder / MANIFEST)
        with suppress(OSError, KeyError):
            if manifest and all(
                (folder / name).stat().st_size == file["bytes"]
                for name, file in manifest["files"].items()
            ):
                return manifest
        return None

    def add_engine(self, route_id: str, built: Path, accuracy: Json) -> int:
        """Moves a built engine in, and gives its size in bytes."""
        files = dict(_described(built))
        write_json(built / MANIFEST, {"format": FORMAT, "files": files, "accuracy": accuracy})
        self.remove_engine(route_id)
        self.engine(route_id).parent.mkdir(parents=True, exist_ok=True)
        built.rename(self.engine(route_id))
        return sum(file["bytes"] for file in files.values())

    def remove_engine(self, route_id: str) -> None:
        remove_folder(self.engine(route_id))

    def forget_failures_and_verdicts(self) -> None:
        for name in self.names("trials"):
            if (self.read("trials", name) or {}).get("status") != "measured":
                self.path("trials", name).unlink()
        for name in self.names("verdicts"):
            if name != "latest":
                self.path("verdicts", name).unlink()

    def remove_damaged_engines(self) -> None:
        for route_id in self.engine_ids():
            if not holds(self.engine(route_id), self.manifest(route_id)):
                self.remove_engine(route_id)
        for leftover in (self.folder / "engines").glob(".*"):
            shutil.rmtree(leftover, ignore_errors=True)


def holds(folder: Path, manifest: Json | None) -> bool:
    """Whether a folder has each file of an engine, byte for byte."""
    return manifest is not None and all(
        (folder / name).is_file() and file_digest(folder / name) == file["sha256"]
        for name, file in manifest["files"].items()
    )


def remove_folder(folder: Path) -> None:
    """Renames it first, so that nobody finds it half removed."""
    hidden = folder.with_name(f".{token()}")
    with suppress(FileNotFoundError):
        folder.rename(hidden)
        shutil.rmtree(hidden, ignore_errors=True)


def _described(folder: Path) -> Iterator[tuple[str, Json]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            file = {"bytes": path.stat().st_size, "sha256": file_digest(path)}
            yield str(path.relative_to(folder)), file
