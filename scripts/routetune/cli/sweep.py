"""Keeps a study and trtexec's files in step: the cache both ways, and the engines."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

from routetune.backends.trtexec.cache import Cache, record_of, row_of
from routetune.backends.trtexec.origin import ANEW, ORIGIN, VOUCHED, check_origin, origin_of
from routetune.backends.trtexec.tuner import Tuner
from routetune.errors import ConfigError, ExpressionError
from routetune.files import Json, read_json, replacing
from routetune.jobs.launch import say
from routetune.jobs.run import Run
from routetune.search.base import Observation, Problem
from routetune.search.mixed import Mixed, MixedFast, positive_knobs
from routetune.space.expression import parse_terms
from routetune.space.route import Route, spell
from routetune.space.space import Space
from routetune.study.trials import Trial

Trials = Mapping[Route, Trial]
_TWO_PHASES = {"mixed": Mixed, "mixed-fast": MixedFast}


class Sweep:
    def __init__(self, tuner: Tuner, begun: Cache | None) -> None:
        self._tuner, self._begun = tuner, begun
        self._cache = begun and Cache(begun.header, list(begun.rows))

    def take_in(self, run: Run) -> int:
        """Stores the rows that the study lacks, and gives their number."""
        assert self._begun and self._tuner.cache
        self._check_same_study(run, self._begun, self._tuner.cache)
        routes = [_route(row, run) for row in self._begun.rows]
        taken = 0
        for route, row in zip(routes, self._begun.rows, strict=True):
            if run.store.read("trials", route.id) is None:
                record = record_of(row, run.workload) | {"route": route.as_dict()}
                if "timing" in record:
                    record["timing"] |= {"route_id": route.id, "default_id": run.space.baseline.id}
                run.store.write("trials", route.id, record)
                taken += 1
        return taken

    def write_cache(self, run: Run, trials: Trials) -> None:
        """trtexec resumes by counting rows, so they stop at the first route that is not done."""
        if (path := self._tuner.cache) is None or run.repair:
            return  # a repaired default makes it another sweep than the one in the header
        cache = self._cache or Cache(self._header(run))
        done = len(cache.rows)
        for route in islice(in_trtexecs_order(run.space, self._tuner.search, trials), done, None):
            if route not in trials:
                break
            engine = _engine(run, route)
            cache.rows.append(
                row_of(len(cache.rows), run.space.spell(route), trials[route], engine)
            )
        if len(cache.rows) > done:
            origin = origin_of(run.workload, run.probed["environment"])
            cache.header = cache.header | {ORIGIN: origin, VOUCHED: len(cache.rows)}
            if self._cache is None:
                _keep_earlier(path, cache.header, run)
            self._cache = cache
            cache.write(path.resolve())

    def write_winner(self, run: Run) -> None:
        """Only once there is a verdict."""
        if (target := self._tuner.engine) is None:
            return
        if (run.folder / "verdict.json").exists() and run.published.exists():
            _copy(Path(read_json(run.published)["study"]["engine"]), target)
            say(f"  saved     {target}")

    def write_all_engines(self, run: Run, trials: Trials) -> None:
        """Those of rows that the cache already had are left as they are."""
        earlier = len(self._begun.rows) if self._begun else 0
        routes = in_trtexecs_order(run.space, self._tuner.search, trials)
        unseen = len(trials) + earlier
        for index, route in enumerate(routes):
            if route not in trials and (unseen := unseen - 1) < 0:
                break  # the sweep may be vast, and what was built is near its start
            target = Path(f"{self._tuner.engine}.iter{index}")
            if (engine := _engine(run, route)) and not (index < earlier and target.exists()):
                _copy(engine, target)

    def _header(self, run: Run) -> Json:
        defaults = spell({name: knob.default for name, knob in run.knobs.items()})
        return self._tuner.header(run.probed["knobs"].get("tuner_version", ""), defaults)

    def _check_same_study(self, run: Run, cache: Cache, path: Path) -> None:
        version = self._header(run)["tuner_version"]
        if cache.header.get("tuner_version", version) != version:
            raise ConfigError(
                f"{path} is of tuner {cache.header['tuner_version']}, but this trtexec has "
                f"{version}, and their timings must not mix. {ANEW}."
            )
        check_origin(cache, path, run.workload, origin_of(run.workload, run.probed["environment"]))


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


def _route(row: Json, run: Run) -> Route:
    try:
        terms = parse_terms(row["build_route"], run.knobs)
    except ExpressionError as error:
        raise ConfigError(f"Iteration {row['iter']} of the cache: {error}") from error
    return Space(terms).baseline


def _engine(run: Run, route: Route) -> Path | None:
    if run.store.manifest(route.id) is None:
        return None
    return run.store.engine(route.id) / str(run.prepared["engine_file"])


def _copy(source: Path, target: Path) -> None:
    with replacing(target.resolve()) as temporary:
        shutil.copyfile(source, temporary)


def _keep_earlier(path: Path, header: Json, run: Run) -> None:
    """trtexec would empty it, but it may be the only record of a long sweep."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(ConfigError):
        earlier, stored = Cache.read(path), set(run.store.names("trials"))
        same = earlier.header | {VOUCHED: 0} == header | {VOUCHED: 0}
        if same and stored >= {_route(row, run).id for row in earlier.rows}:
            return
    kept = next(name for n in count(1) if not (name := Path(f"{path}.{n}")).exists())
    path.rename(kept)
    say(f"routetune: the earlier {path} is kept as {kept}.")
