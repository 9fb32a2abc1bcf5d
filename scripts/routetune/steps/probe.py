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
            run.probed = _settled(run, identity)
            checks = _set_up(run, slot)
            if checks["against_default"] and run.space.baseline.changes:
                # Fixed knobs change the default route, and with it what every loss is taken from.
                run.probed["study_id"] = digest([run.probed["study_id"], run.space.baseline.id])
                del run.store
                checks = _set_up(run, slot)
        except RouteError as error:
            raise MachineError(f"The back end does not start: {error}. See {run.log}.") from error
    write_json(run.folder / "probe.json", run.probed | {"floors": checks["floors"]})


def _set_up(run: Run, slot: Slot) -> Json:
    run.store.folder.mkdir(parents=True, exist_ok=True)
    checks: Json = run.work(slot, {"action": "set_up"})
    return checks


def _settled(run: Run, identity: Json) -> Json:
    saved = run.prepared.get("knobs")
    database = identity["knobs"] if saved is None else read_database(saved)
    knobs, own = knobs_of(database), knobs_of(identity["knobs"])
    expression = run.prepared["expression"]
    if expression is None:
        expression = default_expression(knobs, run.workload.lossy)
    for term in parse_terms(expression, knobs) if own else ():
        if term.name not in own:
            hint = nearest(term.name, own)
            raise ExpressionError(f"knob_file has {term.name}, but the back end does not. {hint}")
        if own[term.name].default != term.knob.default:
            raise ConfigError(f"knob_file and the back end differ on the default of {term.name}.")
    # A route is its differences from the defaults, so these must be known to be the same.
    defaults = {} if own else {name: knob.default for name, knob in knobs.items()}
    study = [
        _METHOD,
        run.settings.backend,
        run.workload.identity,
        identity["environment"],
        defaults,
    ]
    return {
        "study_id": digest(study),
        "environment": identity["environment"],
        "knobs": database,
        "expression": expression,
    }
