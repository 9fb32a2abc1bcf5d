"""Reads a delivered folder, wherever it is now and whichever release wrote it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import msgspec

from routetune.backends.base import MANIFEST
from routetune.errors import ConfigError
from routetune.files import Json, file_digest, read_json_if_whole
from routetune.measure.settings import SCORE
from routetune.schemas import problem
from routetune.space.precision import is_precision
from routetune.space.route import Route
from routetune.study.documents import EngineFiles, Tuned
from routetune.study.folders import Results
from routetune.study.results import SUMMARY
from routetune.study.store import FORMAT
from routetune.study.terms import KEYS


@dataclass(frozen=True)
class Delivered:
    folder: Path  # absolute

    @classmethod
    def at(cls, path: Path) -> "Delivered":
        """From best/, its manifest, or its study's folder."""
        path = Path(os.path.normpath(path.expanduser().absolute()))
        for folder in (path.parent if path.name == MANIFEST else path, path / "best"):
            if (folder / MANIFEST).is_file():
                return cls(folder)
        fault = f"has no {MANIFEST}" if path.is_dir() else "is not a folder"
        inside = sorted(str(found.parent) for found in path.glob(f"*/best/{MANIFEST}"))
        usual = "an engine's folder, such as results/STUDY/best"
        remedy = f"one of {', '.join(inside)}" if inside else usual
        raise ConfigError(f"{path} {fault}. Name {remedy}.")

    @cached_property
    def manifest(self) -> Json:
        """Empty where it is damaged."""
        manifest = read_json_if_whole(self.folder / MANIFEST) or {}
        if isinstance(version := manifest.get("format"), int) and version > FORMAT:
            raise ConfigError(f"{self.folder} is from a later routetune, with format {version}.")
        try:
            files = msgspec.convert(manifest.get("files"), EngineFiles)
            msgspec.convert(manifest.get("study"), Tuned | None)
            msgspec.convert(manifest.get("source", {}), Json)
        except msgspec.ValidationError:
            return {}
        paths = map(PurePosixPath, files)
        within = not any(path.is_absolute() or ".." in path.parts for path in paths)
        return manifest if files and within else {}

    def damage(self) -> list[str]:
        """What is wrong with each file that is not as it was delivered."""
        if not self.manifest:
            return [f"{MANIFEST} is damaged"]
        faults = []
        for name, file in self.manifest["files"].items():
            if not (path := self.folder / name).is_file():
                faults.append(f"{name} is missing")
            elif (size := path.stat().st_size) != file["bytes"]:
                faults.append(
                    f"{name} has {size:,} bytes, and was delivered with {file['bytes']:,}"
                )
            elif file_digest(path) != file["sha256"]:
                faults.append(f"{name} has changed: its SHA-256 is not the manifest's")
        return faults

    def strangers(self) -> list[str]:
        """The files that the manifest does not list. Importing load.py leaves a __pycache__."""
        found = (
            p for p in self.folder.rglob("*") if p.is_file() and p.parent.name != "__pycache__"
        )
        names = {str(path.relative_to(self.folder)) for path in found}
        return sorted(names - {MANIFEST, *self.manifest.get("files", ())})

    @property
    def results(self) -> Results | None:
        """Those that it is still a part of."""
        above = self.folder.parent.parent
        in_place = Results(above).runs.is_dir() or (above / SUMMARY).is_file()
        return Results(above) if self.folder.name == "best" and in_place else None

    @cached_property
    def request(self) -> Json:
        """That of its study's last run. The first release did not name a run after its study."""
        paths = self.results.runs.glob("*/request.json") if self.results else ()
        requests = (read_json_if_whole(path) or {} for path in paths)
        own = (
            one for one in requests if one.get("config", {}).get("name") == self.folder.parent.name
        )
        return max(own, key=lambda one: one.get("started", 0), default={})

    @cached_property
    def tuned(self) -> Tuned | None:
        """An earlier release's manifest has none, but the results around it may tell."""
        if "study" in self.manifest:
            return msgspec.convert(self.manifest["study"], Tuned)
        entries = decided(read_summary(self.results.path / SUMMARY)) if self.results else {}
        entry = entries.get(self.folder.parent.name)
        return tuned_from(entry, self.request.get("config", {})) if entry else None


def read_summary(path: Path) -> Json:
    """Empty where the file is missing, or is no summary."""
    summary = read_json_if_whole(path) if path.is_file() else None
    return summary if summary and not problem("summary", summary) else {}


def decided(summary: Json) -> dict[str, Json]:
    """Its studies that have a verdict, by name."""
    return {one["name"]: one for one in summary.get("studies", ()) if one.get("confirmation")}


def tuned_from(entry: Json, config: Json) -> Tuned:
    """From a study's entry in a summary, and what is left of its config."""
    settings = {key: config[key] for key in KEYS if key in config}
    settings["objective"], accuracy = entry["objective"], entry["accuracy"]
    if accuracy["threshold"] is not None:
        metric = {} if accuracy["metric"] == SCORE else {"algorithm": accuracy["metric"]}
        limit = metric | {"threshold": accuracy["threshold"]}
        settings["accuracy"] = settings.get("accuracy", {}) | limit
    route, applied = entry["fixed"] | entry["changes"], entry["mode"] == "normal"
    timings = entry["confirmation"]["duel_ms"]
    # The paired test has the default route first, and then the candidate, whether that won or not.
    nearest = list(timings.values())[-1 if entry["verdict"] == "faster" else 0] if timings else []
    return Tuned(
        name=entry["name"],
        backend=entry["backend"],
        mode=entry["mode"],
        settings=settings,
        shapes={},
        route=route,
        default_route={} if applied else entry["fixed"],
        lossy=accuracy.get("lossy", any(map(is_precision, route))),
        faster=bool(route) if applied else entry["verdict"] == "faster",
        speedup=None if applied else entry["speedup"],
        speedup_interval=entry["speedup_interval"],
        best_ms=entry["best_ms"],
        times_ms=timings.get(Route.of(route).id, nearest),
        search_ms=None,
        busy=entry["confirmation"].get("busy"),
        environment=entry["environment"],
    )
