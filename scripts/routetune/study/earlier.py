"""Knows our files by their content, in a folder from before there were receipts."""

from collections.abc import Iterator
from pathlib import Path

from routetune.backends.base import MANIFEST
from routetune.files import Json, file_digest, read_json_if_whole
from routetune.report.table import COLUMNS
from routetune.schemas import problem

_MARKS = {
    "trials.csv": ",".join(COLUMNS).encode(),
    "report.html": b'<p class="masthead"><b>routetune</b> report',
}


def of_results(folder: Path) -> dict[str, str]:
    """The last run's digests show if they were edited since. Without them, their form must do."""
    names = ["summary.json"] if _valid(folder / "summary.json", "summary") else []
    for name, mark in _MARKS.items():
        if (folder / name).is_file() and mark in (folder / name).read_bytes():
            names.append(name)
    digests = (_document(folder / ".runs/gathered.json") or {}).get("digests", {})
    return {name: digests.get(str(folder / name)) or file_digest(folder / name) for name in names}


def of_study(folder: Path) -> dict[str, str]:
    return dict([*_engine(folder), *_routes(folder), *_parts(folder)])


def _engine(folder: Path) -> Iterator[tuple[str, str]]:
    manifest = _document(folder / "best" / MANIFEST) or {}
    if not {"format", "files", "accuracy"} <= set(manifest):
        return
    yield f"best/{MANIFEST}", file_digest(folder / "best" / MANIFEST)
    for name, file in manifest["files"].items():
        yield f"best/{name}", file["sha256"]
    # Without an engine beside it, a policy was put here to be applied.
    if _valid(folder / "policy.json", "policy"):
        yield "policy.json", file_digest(folder / "policy.json")


def _routes(folder: Path) -> Iterator[tuple[str, str]]:
    for path in (folder / "routes").glob("[0-9]*.json"):
        trial = _document(path) or {}
        if str(trial.get("index")) == path.stem and {"format", "study", "route_id"} <= set(trial):
            yield f"routes/{path.name}", file_digest(path)


def _parts(folder: Path) -> Iterator[tuple[str, str]]:
    if not (index := _valid(folder / "parts/parts.json", "parts")):
        return
    yield "parts/parts.json", file_digest(folder / "parts/parts.json")
    for row in index["parts"]:
        yield from ((f"parts/{name}", content) for name, content in row["sha256"].items())
        for name in (f"parts/{sample}" for sample in row["samples"]):
            if (folder / name).is_file():
                yield name, file_digest(folder / name)


def _document(path: Path) -> Json | None:
    return read_json_if_whole(path) if path.is_file() else None


def _valid(path: Path, schema: str) -> Json | None:
    document = _document(path)
    return document if document and not problem(schema, document) else None
