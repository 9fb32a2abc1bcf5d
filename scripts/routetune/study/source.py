"""Which model an engine was made from, so that another of the same name does not take its place."""

import os
import re
from pathlib import Path

from routetune.backends import model_of
from routetune.backends.base import MANIFEST
from routetune.errors import ConfigError
from routetune.files import Json, digest, file_digest, read_json_if_whole, write_json
from routetune.study.records import Source
from routetune.study.results import study_files
from routetune.study.study import Study
from routetune.written import RECEIPTS

_NOTE = f"{RECEIPTS}/source.json"  # for an engine whose manifest is gone, or has no source


def source_of(config: Json, identity: Json, tuned: str | None = None) -> Source:
    """`identity` stands for the content where the model is no local ONNX file.

    `tuned` is the file that is built from, which differs from the config's once a part is edited.
    """
    name = _named(config)
    source: Source = {**_place(name), "content": digest(identity)}
    if model_of(config).is_onnx and Path(name).expanduser().is_file():
        source["content"] = source["digest"] = model_digest(name)
    if tuned and (tuned != name or "digest" not in source):
        source["digest"] = model_digest(tuned)
    return source


def model_digest(name: str) -> str:
    """Of a model's file and its external weights."""
    from routetune.model.source import read_model  # onnx is slow to import

    try:
        files = read_model(name)[1]
    except ConfigError:
        if not (path := Path(name).expanduser()).is_file():
            raise
        files = [path]  # trtexec may read what onnx does not
    return digest([file_digest(path) for path in files])


def shown(name: str) -> str:
    """A path as a file that is sent to others may have it."""
    if name.startswith("hf://"):
        return name
    near = os.path.relpath(path := Path(name).expanduser())
    # From a folder such as /app, one step up already spells out an absolute path.
    far = near.startswith("../../" if len(Path.cwd().parts) > 2 else "../")
    return f"…/{path.name}" if far else near


def succession(study: Study) -> tuple[Source, str | None]:
    """The source to record with this run's engine, and what the user should be told of it.

    Refuses a run whose engine would replace another model's.
    """
    now, best = study.prepared.source, study.home / "best"
    if not (best / study.prepared.engine_file).exists() and not (best / MANIFEST).exists():
        return now, None
    manifest = read_json_if_whole(best / MANIFEST) or {}
    earlier = manifest.get("source") or read_json_if_whole(best.parent / _NOTE)
    stored = filter(None, map(study.store.manifest, study.store.engine_ids()))
    same = (earlier or {}).get("content") == now["content"] or any(
        engine["files"] == manifest.get("files") for engine in stored
    )
    if earlier is None:
        return now, None if same else f"{best} is of a model that is not recorded, and is replaced."
    both: Source = {**now, "places": sorted({*now["places"], *earlier["places"]})}
    news = f"the engine of {earlier['model']} in {best} is replaced by that of {now['model']}."
    own_policy = study.policy_file.resolve() == (best.parent / "policy.json").resolve()
    applied = study.settings.mode == "normal" and own_policy
    if applied and manifest.get("study", {}).get("mode") == "tuning":
        return both, f"{news} Another name would keep both."
    if same:
        return both, None
    if {*now["places"]} & {*earlier["places"]}:
        return now, None if now["model"] == earlier["model"] else news
    if applied:  # the same model, retrained
        return both, news
    raise ConfigError(
        f"{best} holds the engine of {earlier['model']}, which that of "
        f"{_named(study.request.config)} would replace. Give this study another name "
        f"(--name, or `name:`), or move {best} away."
    )


def note_source(home: Path, source: Source) -> None:
    study_files(home).adopt()
    write_json(home / _NOTE, source)


def note_earlier_source(run: Path) -> None:
    """Where a manifest has none, only the folder of the run that published it can tell."""
    request = read_json_if_whole(run / "request.json")
    if request and (run / "published.json").exists() and (run / "verdict.json").exists():
        home = run.parents[1] / request["name"]
        if home.is_dir() and not (home / _NOTE).exists():
            note_source(home, _place(_named(request["config"])))


def _named(config: Json) -> str:
    return model_of(config).path or "a model"


def _place(name: str) -> Source:
    """A project may move with its model or without. Digests, since a manifest is sent to others."""
    if name.startswith("hf://"):
        repository = re.sub(r"@[^/]*", "", name, count=1)
        return {"model": repository, "places": [digest(repository)]}
    path = Path(name).expanduser()
    spellings = {os.path.relpath(path), os.path.normpath(path.absolute()), os.path.realpath(path)}
    return {"model": shown(name), "places": sorted(map(digest, spellings))}
