"""Asks the device for its identity and knobs, which settle the study and its space."""

from routetune.errors import ConfigError, ExpressionError, MachineError, RouteError, nearest
from routetune.files import Json, digest, write_json
from routetune.jobs.run import Run
from routetune.space.expression import parse_terms
from routetune.space.knobs import default_expression, knobs_of, read_database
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
            if setup["against_default"] and run.space.baseline.changes:
                # Fixed knobs change the default route, and with it what every loss is taken from.
                run.probed["study_id"] = digest([run.probed["study_id"], run.space.baseline.id])
                del run.store
                setup = _set_up(run, slot)
        except RouteError as error:
            raise MachineError(f"The back end does not start: {error}. See {run.log}.") from error
    for note in setup["notes"]:
        run.say(note)
    write_json(run.folder / "probe.json", run.probed | {"floors": setup["floors"]})


def _set_up(run: Run, slot: Slot) -> Json:
    run.store.folder.mkdir(parents=True, exist_ok=True)
    setup: Json = run.work(slot, {"action": "set_up"})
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
    expression = run.prepared["expression"]
    if expression is None:
        expression = default_expression(knobs, run.workload.lossy)
    added = {entry["option"] for entry in setup["knobs"]}
    for term in parse_terms(expression, knobs) if own else ():
        if term.name in added:
            continue
        if term.name not in own:
            hint = nearest(term.name, own)
            raise ExpressionError(f"knob_file has {term.name}, but the back end does not. {hint}")
        if own[term.name].default != term.knob.default:
            raise ConfigError(f"knob_file and the back end differ on the default of {term.name}.")
    return {"knobs": database, "expression": expression, "constraints": setup["constraints"]}
