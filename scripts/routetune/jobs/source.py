"""Which model an engine was made from, so that another of the same name does not take its place."""

import os
import re
from contextlib import suppress
from pathlib import Path

from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json, digest, file_digest, read_json_if_whole, write_json
from routetune.jobs.run import RUNS, Run
from routetune.report.results import RESULTS, study_files
from routetune.study.store import MANIFEST
from routetune.written import RECEIPTS

_NOTE = f"{RECEIPTS}/source.json"  # for an engine whose manifest is gone, or has no source


def source_of(settings: Settings, identity: Json) -> Json:
    """`identity` stands for the content where the model is no local ONNX file."""
    from routetune.model.source import read_model  # onnx is slow to import

    name, content = _named(settings), digest(identity)
    if not settings.kernel and Path(name).expanduser().is_file():
        files = [Path(name).expanduser()]
        with suppress(ConfigError):  # trtexec may read what onnx does not
            files = read_model(name)[1]
        content = digest([file_digest(path) for path in files])
    return _place(name) | {"content": content}


def succession(run: Run) -> tuple[Json, str | None]:
    """The source to record with this run's engine, and what the user should be told of it.

    Refuses a run whose engine would replace another model's.
    """
    now, best = run.prepared["source"], RESULTS / run.name / "best"
    if not (best / run.prepared["engine_file"]).exists() and not (best / MANIFEST).exists():
        return now, None
    manifest = read_json_if_whole(best / MANIFEST) or {}
    earlier = manifest.get("source") or read_json_if_whole(best.parent / _NOTE)
    stored = filter(None, map(run.store.manifest, run.store.engine_ids()))
    same = (earlier or {}).get("content") == now["content"] or any(
        engine["files"] == manifest.get("files") for engine in stored
    )
    if earlier is None:
        return now, None if same else f"{best} is of a model that is not recorded, and is replaced."
    both = now | {"places": sorted({*now["places"], *earlier["places"]})}
    news = f"the engine of {earlier['model']} in {best} is replaced by that of {now['model']}."
    if same:
        return both, None
    if {*now["places"]} & {*earlier["places"]}:
        return now, None if now["model"] == earlier["model"] else news
    own_policy = run.policy_file.resolve() == (best.parent / "policy.json").resolve()
    if run.settings.mode == "normal" and own_policy:  # the same model, retrained
        return both, news
    raise ConfigError(
        f"{best} holds the engine of {earlier['model']}, which that of {_named(run.settings)} "
        f"would replace. Give this study another name (--name, or `name:`), or move {best} away."
    )


def note_source(study: str, source: Json) -> None:
    (files := study_files(study)).adopt()
    write_json(files.folder / _NOTE, source)


def note_earlier_sources() -> None:
    """Where a manifest has none, only the folder of the run that published it can tell."""
    for folder in (path.parent for path in RUNS.glob("*/published.json")):
        prepared = read_json_if_whole(folder / "workload.json")
        request = read_json_if_whole(folder / "request.json")
        if not (prepared and request and (folder / "verdict.json").exists()):
            continue
        if "source" not in prepared and (RESULTS / request["name"]).is_dir():
            keys = {
                k: v for k, v in request["config"].items() if k in ("model", "trtexec", "kernel")
            }
            note_source(request["name"], _place(_named(Settings(**keys))))


def _named(settings: Settings) -> str:
    flags = (word.partition("=")[2] for word in settings.trtexec if word.startswith("--onnx="))
    return str(settings.model or settings.kernel.get("source") or next(flags, "a model"))


def _place(name: str) -> Json:
    """A project may move with its model or without. Digests, since a manifest is sent to others."""
    if name.startswith("hf://"):
        repository = re.sub(r"@[^/]*", "", name, count=1)
        return {"model": repository, "places": [digest(repository)]}
    path = Path(name).expanduser()
    near = os.path.relpath(path)
    spellings = {near, os.path.normpath(path.absolute()), os.path.realpath(path)}
    shown = f"…/{path.name}" if near.startswith("../../") else near
    return {"model": shown, "places": sorted(map(digest, spellings))}
