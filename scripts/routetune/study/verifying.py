"""Checks a delivered folder here and now. The work on a device is the `examine` step's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from routetune import axes
from routetune.backends import BACKENDS, names_a_model
from routetune.backends.base import MANIFEST
from routetune.errors import ConfigError, RoutetuneError, nearest
from routetune.files import Json, digest, file_digest, read_user_bytes, write_record
from routetune.model.listing import listed
from routetune.report.checks import Check, Status, Verification
from routetune.study.apart import probed, run_step
from routetune.study.delivered import Delivered
from routetune.study.examining import Examination, Examined
from routetune.study.source import model_digest, shown
from routetune.study.study import required
from routetune.study.whereabouts import SAMPLES, Whereabouts
from routetune.validation import checked

MEASURED = ACCURACY, SPEED = "accuracy", "speed"


def verify(folder: Path, given: Json, skip: Collection[str] = ()) -> Verification:
    """`given` has keys of a config, which go before those that the folder records."""
    delivered = Delivered.at(folder)
    given, skip = _settled(given, skip)
    checks, tuned = {"files": _files(delivered)}, delivered.tuned
    settled = {name: Check(Status.SKIPPED, "It is left out, as asked.") for name in skip}
    if tuned and not tuned["faster"]:
        why = "The default route won its study, so there is no gain to check."
        settled.setdefault(SPEED, Check(Status.SKIPPED, why))
    wanted, found = [name for name in MEASURED if name not in settled], Examined()
    if not wanted:
        checks["model"] = Check(Status.SKIPPED, "Nothing is checked against it.")
    elif checks["files"].status is Status.FAILED:
        checks |= _unchecked(["model", *wanted], "A damaged engine is not loaded or examined.")
    else:
        where = Whereabouts(delivered, given)
        model, checks["model"] = _model(delivered, where, given)
        if checks["model"].status in (Status.PASSED, Status.SKIPPED):
            found = _measured(delivered, where, where.config(model), given, wanted)
        else:
            checks |= _unchecked(wanted, "It needs the source model.")
    checks |= found.checks | settled
    notes = [*_strangers(delivered), *_moved(delivered, found.environment), *found.notes]
    ordered = {name: checks[name] for name in ("files", "model", *MEASURED)}
    return Verification(str(folder), ordered, list(dict.fromkeys(notes)), found.environment)


def _settled(given: Json, skip: Collection[str]) -> tuple[Json, list[str]]:
    """The config with what it has under `verify` in place, and all that is to be skipped.

    A mistake in it is an error, and no finding about the engine.
    """
    given = {key: value for key, value in given.items() if value not in (None, [])}
    own = {key: given.pop(key) for key in (*SAMPLES, "verify") if key in given}
    own = checked({"model": MANIFEST} | own)
    fresh = own.get("verify", {})
    given |= {k: v for k, v in (fresh if fresh.get("inputs") else own).items() if k in SAMPLES}
    if not isinstance(given.get("accuracy", {}), dict):
        checked({"model": MANIFEST, "accuracy": given.pop("accuracy")})
    for name in set(skip) - set(MEASURED):
        raise ConfigError(f"There is no check '{name}' to skip. {nearest(name, MEASURED)}")
    if not isinstance(model := given.get("model", ""), str):
        raise ConfigError("verify takes one model, and the config has a list of them.")
    if model and not model.startswith("hf://"):
        read_user_bytes(Path(model).expanduser(), 0)
    for key in SAMPLES:
        for entry in listed(given.get(key, [])):
            if isinstance(entry, str) and not Path(entry).expanduser().exists():
                raise ConfigError(f"{key}: {entry} does not exist.")
    return given, [*skip, *fresh.get("skip", ())]


def _files(delivered: Delivered) -> Check:
    figures = {"manifest_sha256": file_digest(delivered.folder / MANIFEST)}
    if faults := delivered.damage():
        return Check(Status.FAILED, f"{'; '.join(faults)}.", figures | {"faults": faults})
    count = len(delivered.manifest["files"])
    return Check(Status.PASSED, f"All {count} are whole and unchanged.", figures)


def _model(delivered: Delivered, where: Whereabouts, given: Json) -> tuple[str | None, Check]:
    backend = where.backend()
    if (key := BACKENDS[backend].model_key) != "model":
        if names_a_model(where.config(None)):
            return None, Check(Status.SKIPPED, f"It is whatever the config's `{key}` key names.")
        text = f"The {backend} back end needs the study's config. Name it with --configfile."
        return None, Check(Status.UNCHECKED, text)
    source = delivered.manifest.get("source", {})
    local = not source.get("model", "").startswith("hf://")
    wanted, other = source.get("digest") or (local and source.get("content")), None
    absent = "The folder does not record where its source model is."
    if where.model:
        absent = f"The engine was made from {where.model}, which is not here."
    for model in where.models():
        figures = {"path": model}
        if not wanted:
            text = f"The folder is too old to record its model, so {shown(model)} is taken for it."
            return model, Check(Status.SKIPPED, text, figures)
        try:
            if _has_digest(model, wanted):
                text = f"{shown(model)} is the model that the engine was made from."
                return model, Check(Status.PASSED, text, figures)
            other = other or model
        except ConfigError as error:  # the Hub cannot be reached
            absent = f"{str(error).rstrip('.')}."
    advice = "Name the source model with --model."
    if other is None:
        return None, Check(Status.UNCHECKED, f"{absent} {advice}")
    text = f"{shown(other)} is not the model that the engine was made from: its bytes differ."
    return None, Check(Status.FAILED, text + f" {advice}" * ("model" not in given), {"path": other})


def _has_digest(model: str, wanted: str) -> bool:
    """Most models are one file, which need not be parsed to find the others."""
    path = Path(model).expanduser()
    return (path.is_file() and digest([file_digest(path)]) == wanted) or model_digest(
        model
    ) == wanted


def _measured(
    delivered: Delivered, where: Whereabouts, config: Json, given: Json, wanted: list[str]
) -> Examined:
    """Samples of other shapes than the study's take a second look, to time it at its own."""
    tuned = delivered.tuned
    new = where.has_new_samples
    task = Examination(str(delivered.folder), wanted, tuned, where.knows_limit, new)
    own = tuned["shapes"] if tuned and "shapes" not in given and "mix" not in config else {}
    found = _examined(config, replace(task, timed_at=own))
    if SPEED in wanted and SPEED not in found.checks:
        task = replace(task, checks=[SPEED])
        plain = {key: value for key, value in config.items() if key != "references"}
        timed = _examined(plain | {"shapes": own, "fit_inputs": True}, task)
        if not timed.environment:  # no sample can be brought to those shapes
            timed = _examined(plain, task)
            timed.notes.append("No sample fits the study's shapes, so the first one is timed.")
        found.checks.update(timed.checks)
        found.notes.extend(timed.notes)
    return found


def _examined(config: Json, task: Examination) -> Examined:
    study_config, *others = axes.studies(config)
    if others:
        raise ConfigError("verify takes one set of shapes, and these are several.")
    try:
        with probed(study_config | {"name": "verify"}) as study:
            write_record(path := study.folder.path / "examination.json", task)
            run_step(study, "examine", str(path))
            return required(study.folder.verified, Examined)
    except RoutetuneError as error:
        return Examined(_unchecked(task.checks, str(error)))


def _unchecked(names: Sequence[str], why: str) -> dict[str, Check]:
    return dict.fromkeys(names, Check(Status.UNCHECKED, why))


def _strangers(delivered: Delivered) -> list[str]:
    if not delivered.manifest or not (names := delivered.strangers()):
        return []
    more = f" and {len(names) - 5} more" * (len(names) > 5)
    return [f"These files were not delivered, and are not checked: {', '.join(names[:5])}{more}."]


def _moved(delivered: Delivered, here: dict[str, str]) -> list[str]:
    there = delivered.tuned["environment"] if delivered.tuned else {}
    return [
        f"It was tuned with {key} {value}, and is checked with {here[key]}."
        for key, value in there.items()
        if here.get(key, value) != value
    ]
