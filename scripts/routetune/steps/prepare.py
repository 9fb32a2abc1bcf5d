"""Reads and checks the model and its inputs. It needs no device."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from routetune.backends import backend_class
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json, file_stamp, read_user_text, write_json
from routetune.jobs.run import Run
from routetune.jobs.source import source_of


def main(run: Run) -> None:
    run.scratch.mkdir(exist_ok=True)
    settings, parts = _with_edited_parts(run)
    named = {"expression": settings.route_file, "knobs": settings.knob_file}
    paths = {key: Path(path).expanduser() for key, path in named.items() if path is not None}
    texts: Json = {"expression": settings.routes} | {k: read_user_text(p) for k, p in paths.items()}
    if settings.mode == "normal":
        paths["policy"], texts["policy"] = run.policy_file, _policy(run.policy_file)
    backend = backend_class(settings.backend)(settings, run.scratch)
    workload = backend.prepare()
    files = [*(Path(path).expanduser() for path in workload.files), *paths.values(), *parts]
    stamps = {str(path): file_stamp(path) for path in files if run.scratch not in path.parents}
    write_json(
        run.folder / "workload.json",
        texts
        | {"workload": asdict(workload), "stamps": stamps, "engine_file": backend.engine_file}
        | {"beside_engine": backend.beside_engine}
        | {"source": source_of(run.settings, workload.identity)},
    )


def _with_edited_parts(run: Run) -> tuple[Settings, list[Path]]:
    """The settings, with the merged parts as the model if any is edited, and the files read."""
    if run.settings.model is None or not run.parts_folder.exists():
        return run.settings, []
    from routetune.jobs.parts import Parts  # onnx is slow to import

    parts = Parts(run)
    if not parts.edited:
        return run.settings, parts.files if parts.current else []
    run.say(f"the model is {parts.folder} merged, since {', '.join(parts.edited)} is edited.")
    read = parts.merge(merged := run.scratch / "merged" / "model.onnx")
    return replace(run.settings, model=str(merged)), [*read, *parts.source]


def _policy(path: Path) -> object:
    if not path.exists():
        raise ConfigError(
            f"mode: normal applies a saved policy, but there is no {path}. "
            "Name one with the policy key, or run with mode: tuning first."
        )
    text = read_user_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The policy {path} is cut off, or is not JSON: {error}.") from error
