"""Times the finalists and the default afresh, alone on one device, and decides."""

import shutil
from pathlib import Path

from routetune.errors import ConfigError, MachineError
from routetune.files import digest, write_json
from routetune.study.confirming import confirm, is_ready
from routetune.study.finalists import finalists
from routetune.study.study import Study
from routetune.study.trial_line import announce
from routetune.study.verdicts import is_provisional, reach_verdict, stands, terms_of


def main(study: Study) -> None:
    store = study.store
    while True:  # a winner that fails on the held-out samples gives way to the other finalists
        judge, entries = study.judge(), study.search_state().entries
        trials = {t.route.id: t for entry in entries if (t := judge.trial(entry.route.id))}
        default = trials.get(study.space.baseline.id)
        if default is None:
            raise MachineError("The default route's result was deleted. Run again to make it anew.")
        ranked = finalists(trials.values(), default, len(entries))
        key = digest([[t.route.id for t in (default, *ranked)], *terms_of(study)])
        verdict = None if study.request.redo_verdict else store.verdicts.read(key)
        if verdict is None or is_provisional(verdict) or not stands(study, verdict):
            with study.backend() as backend:
                verdict = reach_verdict(study, backend, default, ranked)
            store.verdicts.write(key, verdict)
        if is_ready(study, judge, winner := trials[verdict["winner"]].route):
            break
        with study.backend() as backend:
            confirm(study, backend, winner)
        if (checked := study.judge().trial(winner.id)) and checked.refuted:
            announce(study, next(e.index for e in entries if e.route == winner), checked, True)
        if stands(study, verdict):
            break
    credit, changes = verdict.get("credit"), study.space.changes(winner)
    if changes and not (credit and not credit["unfinished"] and verdict["credited"] == changes):
        from routetune.study.crediting import with_credit  # scipy is slow to import

        with study.backend() as backend:
            verdict = with_credit(study, backend, verdict, list(trials.values()))
        store.verdicts.write(key, verdict)
        winner = trials[verdict["winner"]].route
    if verdict["winner"] == default.route.id and not default.eligible:
        raise ConfigError(
            f"No route is both within the limits and faster than the default, and {default.reason}."
        )
    latest, pair = store.latest.read("latest"), [default.route.id, winner.id]
    earlier = [other for other in latest["engines"] if other != pair] if latest else []
    store.latest.write("latest", {"engines": [*earlier[-8:], pair], "key": key})
    for name in verdict["files"][winner.id]:
        _link(store.engine(winner.id) / name, study.outputs.engine / name)
    write_json(study.outputs.verdict, verdict)


def _link(stored: Path, output: Path) -> None:
    """It takes no room, and outlasts the store's copy."""
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        output.hardlink_to(stored)
    except OSError:  # the store is on another file system, or the file is another user's
        shutil.copy(stored, output)
