"""Asks the device for its identity and knobs, which settle the study and its space."""

from routetune.errors import ConfigError, ExpressionError, MachineError, RouteError, nearest
from routetune.files import Json, digest, write_json
from routetune.jobs.expression import settle
from routetune.jobs.run import Run
from routetune.measure.settings import POOLED
from routetune.space.expression import parse_terms
from routetune.space.knobs import knobs_of, read_database
from routetune.space.precision import KEEP
from routetune.study.slots import Slot, device_slot

# Raise it with any change to the package that makes new timings unlike the stored ones.
_METHOD = 1


def main(run: Run) -> None:
    with device_slot(run.request["devices"]) as slot:
        try:
            identity = run.work(slot, {"action": "identify"})
            run.probed = _study(run, identity)
            setup = _set_up(run, slot)
            run.probed |= _space(run, identity, setup)
            _check_measurable(run, setup)
            if setup["against_default"] and run.space.baseline.changes:
                # Fixed knobs change the default route, and with it what every loss is taken from.
                run.probed["study_id"] = digest([run.probed["study_id"], run.space.baseline.id])
                del run.store
                setup = _set_up(run, slot)
        except RouteError as error:
            raise MachineError(f"The back end does not start: {error}. See {run.log}.") from error
        run.probed["survey"] = _survey(run, slot)
    for note in setup["notes"]:
        run.say(note)
    kept = ("floors", "ceilings", "labels", "repairable", "notes")
    write_json(run.folder / "probe.json", run.probed | {key: setup[key] for key in kept})


def _set_up(run: Run, slot: Slot) -> Json:
    run.store.made()
    setup: Json = run.work(slot, {"action": "set_up"})
    run.store.open_up(*run.store.folder.iterdir())
    return setup


def _database(run: Run, identity: Json) -> Json:
    saved = run.prepared.get("knobs")
    database: Json = identity["knobs"] if saved is None else read_database(saved)
    return database


def _study(run: Run, identity: Json) -> Json:
    # A route is its differences from the defaults, so these must be known to be the same.
    saved = {} if knobs_of(identity["knobs"]) else knobs_of(_database(run, identity))
    defaults = {name: knob.default for name, knob in saved.items()}
    environment = identity["environment"]
    study = [_METHOD, run.settings.backend, run.workload.identity, environment, defaults]
    return {"study_id": digest(study), "environment": environment}


def _space(run: Run, identity: Json, setup: Json) -> Json:
    database = _database(run, identity)
    database = database | {"tuner_options": [*database["tuner_options"], *setup["knobs"]]}
    knobs, own = knobs_of(database), knobs_of(identity["knobs"])
    settled = settle(run, knobs)
    added = {entry["option"] for entry in setup["knobs"]}
    for term in parse_terms(settled["expression"], knobs) if own else ():
        if term.name in added:
            continue
        if term.name not in own:
            hint = nearest(term.name, own)
            raise ExpressionError(f"knob_file has {term.name}, but the back end does not. {hint}")
        if own[term.name].default != term.knob.default:
            raise ConfigError(f"knob_file and the back end differ on the default of {term.name}.")
    return settled | {"knobs": database, "constraints": setup["constraints"]}


def _check_measurable(run: Run, setup: Json) -> None:
    if run.policies.need_repeats and not run.layout.parts:
        raise ConfigError(f"The {run.settings.backend} back end does not measure reproducibility.")
    fixed = run.space.baseline.as_dict()
    applied = run.settings.mode == "normal" and "lossy" in run.policies.tree(fixed).attributes
    if setup["against_default"] and (applied or {*run.layout.choices(fixed).values()} - {KEEP}):
        raise ConfigError(
            "The one route to build trades accuracy, and would be checked against its own outputs. "
            "Give `references:`, or use accuracy.reference: auto if ONNX Runtime runs the model."
        )


def _survey(run: Run, slot: Slot) -> Json:
    """What lower precision does at each operator, where a search will steer by it."""
    settings = run.settings
    if not run.probed["steered"] or settings.search != "auto" or settings.mode != "tuning":
        return {}
    name = "predictions" if run.workload.algorithm in POOLED else "regions"  # what it steers by
    if (stored := run.store.read("surveys", name)) is None:
        try:
            stored = {"operators": run.work(slot, {"action": "survey"})}
        except RouteError as error:
            run.say(f"precision is tried for the whole model only, since its parts fail: {error}")
            return {}
        run.store.write("surveys", name, stored)
    operators: Json = stored["operators"]
    return operators
