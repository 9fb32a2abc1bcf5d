"""Asks the device for its identity and knobs, which settle the study's identity and its space."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from routetune.backends.base import Identity, Setup
from routetune.errors import ConfigError, ExpressionError, MachineError, RouteError, nearest
from routetune.execution.remote import RemoteBackend
from routetune.execution.supervise import log_tail
from routetune.files import digest, write_record
from routetune.measure.settings import CHECK, POOLED
from routetune.search import SEARCHES
from routetune.space.expression import parse_terms
from routetune.space.knobs import Knobs, knobs_of, read_database
from routetune.space.precision import ANALYZED, KEEP, Sensitivities
from routetune.study.expression import settle
from routetune.study.quiet import forget_busy_timings
from routetune.study.records import Probed
from routetune.study.study import Study

# Raise it with any change to the package that makes new timings unlike the stored ones.
_METHOD = 1
# Raise it when a finished run's files or judgement would no longer do. It is then made again from
# the store. The package's version is not enough, since a checkout's does not follow its code.
_REVISION = 4
REVISIONS = (_METHOD, _REVISION, CHECK)
_SILENCE_S = 15


def main(study: Study) -> None:
    with study.backend(probing=True) as backend:
        try:
            device = backend.identify()
            text = study.prepared.knob_text
            database = device.knobs if text is None else read_database(text)
            identity = _identity(study, device, knobs_of(database))
            setup = _set_up(study, backend, identity)
            database = database | {"tuner_options": [*database["tuner_options"], *setup.knobs]}
            expression, steered = settle(study, knobs_of(database))
            study.probed = Probed(
                identity, device.environment, database, expression, steered, setup
            )
            _check_against_device(study, knobs_of(device.knobs))
            _check_measurable(study)
            if setup.against_default and study.space.baseline.changes:
                # Fixed knobs change the default route, and with it what every loss is taken from.
                identity = digest([identity, study.space.baseline.id])
                setup = _set_up(study, backend, identity)
                study.probed = replace(study.probed, identity=identity, setup=setup)
        except RouteError as error:
            raise MachineError(f"The back end does not start: {error}. See {study.log}.") from error
        sensitivity = _sensitivity(study, backend)
        forget_busy_timings(study, backend)
    for note in setup.notes:
        study.say(note)
    write_record(study.folder.probe, replace(study.probed, sensitivity=sensitivity))


def _identity(study: Study, device: Identity, listed: Knobs) -> str:
    # A route is its differences from the defaults, so these must be known to be the same.
    defaults = {} if knobs_of(device.knobs) else {name: k.default for name, k in listed.items()}
    backend, workload = study.settings.backend, study.workload.identity
    return digest([_METHOD, backend, workload, device.environment, defaults])


def _set_up(study: Study, backend: RemoteBackend, identity: str) -> Setup:
    store = study.store_of(identity)
    setup = backend.set_up(store.made())
    store.open_up(*store.folder.iterdir())
    return setup


def _check_against_device(study: Study, own: Knobs) -> None:
    added = {entry["option"] for entry in study.probed.setup.knobs}
    for term in parse_terms(study.probed.expression, study.knobs) if own else ():
        if term.name in added:
            continue
        if term.name not in own:
            hint = nearest(term.name, own)
            raise ExpressionError(f"knob_file has {term.name}, but the back end does not. {hint}")
        if own[term.name].default != term.knob.default:
            raise ConfigError(f"knob_file and the back end differ on the default of {term.name}.")


def _check_measurable(study: Study) -> None:
    settings, fixed = study.settings, study.space.baseline.as_dict()
    if study.policies.need_repeats and not study.layout.parts:
        raise ConfigError(f"The {settings.backend} back end does not measure reproducibility.")
    applied = settings.mode == "normal" and "lossy" in study.policies.tree(fixed).attributes
    lowered = {*study.layout.choices(fixed).values()} - {KEEP}
    if study.probed.setup.against_default and (applied or lowered):
        raise ConfigError(
            "The one route to build trades accuracy, and would be checked against its own outputs. "
            "Give `references:`, or use accuracy.reference: auto if ONNX Runtime runs the model."
        )


def _sensitivity(study: Study, backend: RemoteBackend) -> Sensitivities:
    """What lower precision does at each operator, where a search will steer by it."""
    settings, store = study.settings, study.store
    steers = study.probed.steered and SEARCHES[settings.search].uses_guide
    if not steers or settings.mode != "tuning":
        return {}
    name = "predictions" if study.workload.algorithm in POOLED else "regions"  # what it steers by
    if (stored := store.sensitivities.read(name)) is None:
        try:
            with _showing_progress(study, backend.log):
                stored = {"operators": backend.sensitivity(store.folder)}
        except RouteError as error:
            study.say(f"precision is tried for the whole model only, since its parts fail: {error}")
            return {}
        store.sensitivities.write(name, stored)
    return stored["operators"]


@contextmanager
def _showing_progress(study: Study, log: Path) -> Iterator[None]:
    """A timer does it, since a process that forks its workers must not have threads."""

    def show(*_: object) -> None:
        lines = [line for line in log_tail(log).splitlines() if line.startswith(ANALYZED)]
        study.say(lines[-1] if lines else "the sensitivity analysis is running.")

    before = signal.signal(signal.SIGALRM, show)
    signal.setitimer(signal.ITIMER_REAL, _SILENCE_S, _SILENCE_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
