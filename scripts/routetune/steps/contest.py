"""Times the winners of competing back ends in turns, in the first one's study."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from routetune.errors import MachineError
from routetune.files import digests_of, write_record
from routetune.measure.contest import compete
from routetune.report.records import Contest, Entrant
from routetune.study.contests import entrants_of
from routetune.study.records import Contested, Published
from routetune.study.retiming import Retimer
from routetune.study.study import Study, required

_BASELINE = "/default"  # which no study can be named


def main(first: Study) -> None:
    studies = [Study(run, first.log) for run in entrants_of(first.folder)]
    summaries = {one.name: required(one.folder.published, Published).study for one in studies}
    # Where the first default route has won, it is timed once.
    baseline = _BASELINE if summaries[first.name]["verdict"] == "faster" else first.name
    default = first.store.engine(first.space.baseline.id)
    if baseline == _BASELINE and not default.is_dir():
        raise MachineError("The default route's engine was deleted. Run again with -R verdict.")
    with first.backend() as backend:
        timers = {}
        for study in studies:
            engines = {_BASELINE: default, study.name: study.outputs.engine}
            timers[study.name] = Retimer(
                study, replace(backend, spec=study.spec), engines, study.name
            )
        timers[_BASELINE] = timers[first.name]

        def time_round(names: Sequence[str]) -> dict[str, float]:
            groups = groupby(names, timers.__getitem__)
            times = {name: ms for timer, some in groups for name, ms in timer([*some]).items()}
            if len(times) < len(names):
                raise MachineError(f"The default engine no longer runs. See {first.log}.")
            return times

        winner, placings = compete(baseline, list(summaries), time_round, first.settings.min_gain)
    rows = [
        Entrant(
            study=name,
            backend=summaries[name]["backend"],
            engine=summaries[name]["engine"],
            time_ms=placing.time_ms,
            speedup=placing.speedup,
            speedup_interval=list(placing.interval),
        )
        for name, placing in placings.items()
    ]
    busy = next(filter(None, (timer.busy for timer in timers.values())), None)
    # Load does not slow two runtimes alike, so no winner is named on it.
    contest = Contest(
        name=str(first.settings.contest), winner=None if busy else winner, busy=busy, entrants=rows
    )
    published = digests_of(study.folder.published for study in studies)
    write_record(first.folder.contest, Contested(contest, published))
