"""Keeps a study and trtexec's files in step: the cache both ways, and the engines."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import cast

from routetune.backends.trtexec.cache import Cache, Row, record_of
from routetune.backends.trtexec.origin import ANEW, ORIGIN, OUR_ROWS, check_origin, origin_of
from routetune.backends.trtexec.tuner import Tuner
from routetune.errors import ConfigError, ExpressionError
from routetune.files import Json, read_record, replacing
from routetune.report.console import say
from routetune.search.base import Observation, Problem
from routetune.search.mixed import Mixed, MixedFast, positive_knobs
from routetune.space.expression import parse_terms
from routetune.space.route import Route, spell
from routetune.space.space import Space
from routetune.study.documents import TrialRecord
from routetune.study.records import Published
from routetune.study.study import Study
from routetune.study.trials import Trial

Trials = Mapping[Route, Trial]
_TWO_PHASES = {"mixed": Mixed, "mixed-fast": MixedFast}


class Sweep:
    def __init__(self, tuner: Tuner, begun: Cache | None) -> None:
        self._tuner, self._begun = tuner, begun
        self._cache = begun and Cache(begun.header, list(begun.rows))

    def take_in(self, study: Study) -> int:
        """Stores the rows that the study lacks, and gives their number."""
        assert self._begun and self._tuner.cache
        self._check_same_study(study, self._begun, self._tuner.cache)
        routes = [_route(row, study) for row in self._begun.rows]
        taken = 0
        for route, row in zip(routes, self._begun.rows, strict=True):
            if study.store.trials.read(route.id) is None:
                record = record_of(row, study.workload) | {"route": route.as_dict()}
                if "timing" in record:
                    record["timing"] |= {
                        "route_id": route.id,
                        "default_id": study.space.baseline.id,
                    }
                study.store.trials.write(route.id, cast(TrialRecord, record))
                taken += 1
        return taken

    def write_cache(self, study: Study, trials: Trials) -> None:
        """trtexec resumes by counting rows, so they stop at the first route that is not done."""
        if (path := self._tuner.cache) is None or study.repair:
            return  # a repaired default makes it another sweep than the one in the header
        cache = self._cache or Cache(self._header(study))
        done = len(cache.rows)
        for route in islice(in_trtexecs_order(study.space, self._tuner.search, trials), done, None):
            if route not in trials:
                break
            engine = _engine(study, route)
            cache.rows.append(
                _row_of(len(cache.rows), study.space.spell(route), trials[route], engine)
            )
        if len(cache.rows) > done:
            origin = origin_of(study.workload, study.probed.environment)
            cache.header = cache.header | {ORIGIN: origin, OUR_ROWS: len(cache.rows)}
            if self._cache is None:
                _keep_earlier(path, cache.header, study)
            self._cache = cache
            cache.write(path.resolve())

    def write_winner(self, study: Study) -> None:
        """Only once there is a verdict."""
        if (target := self._tuner.engine) is None:
            return
        published = read_record(study.folder.published, Published)
        if published and study.outputs.verdict.exists():
            _copy(Path(published.study["engine"]), target)
            say(f"  saved     {target}")

    def write_all_engines(self, study: Study, trials: Trials) -> None:
        """Those of rows that the cache already had are left as they are."""
        earlier = len(self._begun.rows) if self._begun else 0
        routes = in_trtexecs_order(study.space, self._tuner.search, trials)
        unseen = len(trials) + earlier
        for index, route in enumerate(routes):
            if route not in trials and (unseen := unseen - 1) < 0:
                break  # the sweep may be vast, and what was built is near its start
            target = Path(f"{self._tuner.engine}.iter{index}")
            if (engine := _engine(study, route)) and not (index < earlier and target.exists()):
                _copy(engine, target)

    def _header(self, study: Study) -> Json:
        defaults = spell({name: knob.default for name, knob in study.knobs.items()})
        return self._tuner.header(study.probed.knobs.get("tuner_version", ""), defaults)

    def _check_same_study(self, study: Study, cache: Cache, path: Path) -> None:
        version = self._header(study)["tuner_version"]
        if cache.header.get("tuner_version", version) != version:
            raise ConfigError(
                f"{path} is of tuner {cache.header['tuner_version']}, but this trtexec has "
                f"{version}, and their timings must not mix. {ANEW}."
            )
        check_origin(
            cache, path, study.workload, origin_of(study.workload, study.probed.environment)
        )


def in_trtexecs_order(space: Space, search: str, trials: Trials) -> Iterator[Route]:
    """With the routes that it would measure twice. A second phase needs the whole of the first."""
    if search == "full":
        yield from space.combinations(space.terms)
        return
    first = list(space.one_at_a_time())
    yield from first
    if search in _TWO_PHASES and all(route in trials for route in first):
        problem = Problem(space, min_gain=0)
        history = [Observation(r, trials[r].time_ms if trials[r].eligible else None) for r in first]
        if len(positive := positive_knobs(problem, history)) > 1:
            yield from _TWO_PHASES[search](problem).second_phase(positive)[0]


def _row_of(index: int, route: str, trial: Trial, engine: Path | None) -> Row:
    """trtexec takes a row for a success if it has a time and no error message."""
    measured = trial.record.get("accuracy", {}).get("losses", {})
    losses = {output: loss for output, by in measured.items() for loss in by.values()}
    row: Row = {
        "iter": index,
        "build_route": route,
        "crash": trial.time_ms is None,
        "error_message": "" if trial.eligible else trial.reason,
        "accuracy_loss": losses or None,
        "gpu_time": trial.time_ms,
    }
    return {**row, "engine_path": str(engine)} if engine and trial.eligible else row


def _route(row: Row, study: Study) -> Route:
    try:
        terms = parse_terms(row["build_route"], study.knobs)
    except ExpressionError as error:
        raise ConfigError(f"Iteration {row['iter']} of the cache: {error}") from error
    return Space(terms).baseline


def _engine(study: Study, route: Route) -> Path | None:
    if study.store.manifest(route.id) is None:
        return None
    return study.store.engine(route.id) / study.prepared.engine_file


def _copy(source: Path, target: Path) -> None:
    with replacing(target.resolve()) as temporary:
        shutil.copyfile(source, temporary)


def _keep_earlier(path: Path, header: Json, study: Study) -> None:
    """trtexec would empty it, but it may be the only record of a long sweep."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(ConfigError):
        earlier, stored = Cache.read(path), set(study.store.trials.names())
        same = earlier.header | {OUR_ROWS: 0} == header | {OUR_ROWS: 0}
        if same and stored >= {_route(row, study).id for row in earlier.rows}:
            return
    kept = next(name for n in count(1) if not (name := Path(f"{path}.{n}")).exists())
    path.rename(kept)
    say(f"routetune: the earlier {path} is kept as {kept}.")
