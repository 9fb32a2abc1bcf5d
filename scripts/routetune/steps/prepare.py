"""Reads and checks the model and its inputs. It needs no device."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from routetune.backends import BACKENDS, backend_class
from routetune.backends.base import Workload
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import Json, file_digest, read_user_text, stamps_of, write_record
from routetune.model.listing import listing_digest
from routetune.schemas import problem
from routetune.study.applying import read_policy
from routetune.study.hints import study_folders
from routetune.study.policy import POLICY_CACHE
from routetune.study.records import Prepared
from routetune.study.results import withdraw_summary
from routetune.study.source import source_of
from routetune.study.study import Study


def main(study: Study) -> None:
    if study.folder.published.exists():  # so a rule before this one has made a new model
        withdraw_summary(study.folder.results)
    study.folder.start_afresh()
    study_folders(study.settings.start_from)  # a wrong name must not wait for the first plan
    scratch, (settings, parts) = study.folder.scratch, _with_edited_parts(study)
    named = (settings.route_file, settings.knob_file)
    routes, knobs = (Path(path).expanduser() if path is not None else None for path in named)
    expression = read_user_text(routes) if routes else settings.routes
    knob_text = read_user_text(knobs) if knobs else None
    policy_file = study.policy_file if settings.mode == "normal" else None
    policy, listing = policy_file and _policy(policy_file), listing_digest(settings)
    backend = backend_class(settings.backend)(settings, scratch)
    workload = backend.prepare()
    if policy_file and not problem("policy", policy):  # the probe says what is wrong with one
        workload = _with_timing_cache(study, workload, cast(Json, policy).get("tuned", {}))
    files = [*(Path(path).expanduser() for path in workload.files), routes, knobs, policy_file]
    prepared = Prepared(
        workload=workload,
        expression=expression,
        knob_text=knob_text,
        policy=policy,
        source=source_of(study.request.config, workload.identity, settings.model),
        stamps=stamps_of(p for p in (*files, *parts) if p and scratch not in p.parents),
        listing=listing,
        implementation=BACKENDS[settings.backend].implementation,
        engine_file=backend.engine_file,
        beside_engine=list(backend.beside_engine),
        scratch=[path.name for path in scratch.iterdir()],
        builds_vary=backend.builds_vary,
    )
    write_record(study.folder.workload, prepared)


def _with_edited_parts(study: Study) -> tuple[Settings, list[Path]]:
    """The settings, with the merged parts as the model if any is edited, and the files read."""
    if study.settings.model is None or not (study.home / "parts").exists():
        return study.settings, []
    from routetune.study.parts import Parts  # onnx is slow to import

    parts = Parts(study, study.folder.scratch)
    if not parts.edited:
        return study.settings, parts.files if parts.current else []
    study.say(f"the model is {parts.folder} merged, since {', '.join(parts.edited)} is edited.")
    read = parts.merge(merged := study.folder.scratch / "merged" / "model.onnx")
    return replace(study.settings, model=str(merged)), [*read, *parts.source]


def _with_timing_cache(study: Study, workload: Workload, tuned: Json) -> Workload:
    """The policy's own, with which the builder chooses the kernels that won."""
    path = study.policy_file.with_suffix(Path(POLICY_CACHE).suffix)
    if not (wanted := tuned.get("timing_cache")):
        return workload
    if not path.is_file() or file_digest(path) != wanted:
        study.say(
            f"the policy's timing cache is not at {path}, so the builder may choose other kernels "
            f"than it did for the winner. Copy {POLICY_CACHE} along with a policy."
        )
        return workload
    return replace(
        workload,
        identity=workload.identity | {"timing_cache": wanted},
        files=[*workload.files, str(path)],
        timing_cache=str(path.absolute()),
    )


def _policy(path: Path) -> object:
    if not path.exists():
        raise ConfigError(
            f"mode: normal applies a saved policy, but there is no {path}. "
            "Name one with the policy key, or run with mode: tuning first."
        )
    return read_policy(path)
