"""Starts a run of the workflow, and ends it with its results or its errors."""

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from routetune.backends.base import MANIFEST
from routetune.errors import ConfigError, RoutetuneError
from routetune.execution.locks import first_free
from routetune.execution.memory import ATTEMPT, RETRIES
from routetune.files import Json, is_token, read_record, remove_folder, write_json, write_record
from routetune.flow.dry_run import check_expression
from routetune.flow.failure import lock_results, locks_if_any, record_failure
from routetune.flow.freshness import is_current, summary_is_current, unchanged_probe
from routetune.flow.host import Host
from routetune.flow.requests import Requests, check_study
from routetune.processes import RUN_TOKEN
from routetune.report.console import describe, describe_contest, say
from routetune.steps.gather import gather
from routetune.study.contests import contests_of
from routetune.study.folders import Results
from routetune.study.partial import publish_partial
from routetune.study.records import Contested, Published, Request
from routetune.study.results import PAGE, TABLE, gathered_files, study_files, withdraw_summary
from routetune.study.source import note_earlier_source
from routetune.study.study import Study, required

_EXAMPLE = Path("config/config.yaml")


class Launch:
    """Nothing happens until a rule needs a study, since a workflow may not use its module."""

    def __init__(self, host: Host, config: Json) -> None:
        self.host, self._config = host, config
        self.outdated: set[str] = set()
        self.wanted: set[str] = set()  # the studies whose results are asked for
        self._lock: ExitStack | None = None

    @cached_property
    def results(self) -> Results:
        return Results(self.host.results)

    @cached_property
    def requests(self) -> dict[str, Request]:
        host = self.host
        if not host.is_main_process:
            return {
                run.path.name: required(run.request, Request) for run in self.results.latest_runs()
            }
        with self.refusing():
            if _EXAMPLE.exists() and not host.config_files:
                say(f"routetune: {_EXAMPLE} is not read, since --config names a model of its own.")
            requests = {request.name: request for request in Requests(host).of(self._config)}
            if host.touches:
                raise ConfigError("--touch cannot stand in for a measurement. Run without it.")
            if host.executes:
                self._take_over(next(iter(requests.values())).settings.budget.seconds_waiting)
            self.outdated = {name for name, one in requests.items() if not self._stands(one)}
            if host.executes:
                self._write(requests)
            for name in sorted(self.outdated) if host.dry_run else ():
                check_expression(requests[name], self.results.run_of(name))
        return requests

    def request(self, study: str) -> Request:
        if not self.host.is_main_process:
            os.environ[ATTEMPT] = str(self.host.attempt)
            return required(self.results.run_of(study).request, Request)
        if study not in self.requests:
            with self.refusing(record=False):
                check_study(study, list(self.requests))
        return self.requests[study]

    def want(self, *studies: str) -> None:
        """An earlier summary goes now, since nothing of ours runs after kill -9."""
        names = list(self.requests)
        if self.host.executes and not self.wanted:
            redone = self.outdated or self.requests[names[0]].redo_verdict
            if redone or not summary_is_current(self.results, names):
                withdraw_summary(self.results)
                self.host.forget_files()
        self.wanted.update(studies)

    @contextmanager
    def refusing(self, record: bool = True) -> Iterator[None]:
        """Ends Snakemake with the message alone, which an exception of another kind would not."""
        try:
            yield
        except (RoutetuneError, OSError) as error:
            message = f"cannot start: {error}" if isinstance(error, OSError) else str(error)
            self._release()
            if record and self.host.executes:
                record_failure(self.results, message)
            raise SystemExit(f"routetune: {message}") from None

    def _take_over(self, patience: float) -> None:
        self._lock = lock_results(self.results)
        (path := self.results.jobs_lock).touch()
        what = f"{self.results.path}/"
        with locks_if_any(), first_free([path], what, patience, lambda s: say(f"routetune: {s}")):
            pass  # the jobs that a killed run left behind have ended
        atexit.register(self._at_exit, Path.cwd())
        self.host.poll_steadily()
        self.host.allow_any_gpu_type()
        self.host.hide_closing_error(lambda: any(r.failure() for r in self.results.latest_runs()))

    def _stands(self, request: Request) -> bool:
        folder = self.results.run_of(request.name)
        if self.host.executes and (request.retry_failures or request.redo_trials):
            return False
        if not is_current(request, folder):
            return False
        return not request.redo_verdict or Study(folder).store.folder.exists()

    def _write(self, requests: dict[str, Request]) -> None:
        results = self.results
        os.environ[RUN_TOKEN] = next(iter(requests.values())).token
        os.environ[RETRIES] = str(self.host.retries if self.host.on_cluster else 0)
        gathered_files(results).adopt()
        for folder in list(results.runs.iterdir()):
            if is_token(folder.name) and not results.run_of(folder.name).settings.exists():
                note_earlier_source(folder)  # it is the run folder of an earlier release
                remove_folder(folder)
        for name, request in requests.items():
            run = results.run_of(name)
            if (results.path / name).is_dir():
                study_files(results.path / name).adopt()
            write_record(run.request, request)
            gone = [run.published, run.search, run.workload] if name in self.outdated else []
            gone += [run.published] * request.redo_verdict
            contested = read_record(run.contest, Contested)
            gone += [run.contest] * bool(contested and contested.contest["busy"])
            for path in (run.error, run.stopped, run.verified, *run.path.glob("*.flag"), *gone):
                path.unlink(missing_ok=True)
            if name in self.outdated:
                _not_in_the_future(results.path / name / "best" / MANIFEST, request.started)
                write_json(run.settings, {"config": request.config, "made": request.started})
        write_json(results.studies, {"studies": list(requests), "started": request.started})
        self.host.forget_files()

    def fail(self) -> None:
        """Publishes what was measured, and ends Snakemake before it adds its own exception."""
        if self._lock is None:
            return
        self.wanted = set(self.requests)
        self._publish_partial()
        with suppress(Exception):  # it must not hide the first error
            gather(self.results)
        raise SystemExit(1)

    def _publish_partial(self) -> None:
        """It also mends a manifest that Snakemake has put back beside a newer engine."""
        for run in map(self.results.run_of, self.wanted):
            with suppress(Exception):  # one study must not cost the others their summary
                if run.search.exists() and not run.published.exists():
                    publish_partial(Study(run))

    def _at_exit(self, folder: Path) -> None:
        """The only place that follows all of Snakemake's output, and that a module has too."""
        if self._lock is None:
            return
        with chdir(folder):  # Snakemake has left it, after --directory
            self._publish_partial()
            runs = {name: self.results.run_of(name) for name in self.requests}
            paths = (self.results.path / name for name in (TABLE, PAGE))
            table, page = (path if path.exists() else None for path in paths)
            loading = {}
            for name, run in runs.items():
                if name not in self.wanted or not (done := read_record(run.published, Published)):
                    continue
                if name in self.outdated or unchanged_probe(self.requests[name], run):
                    say("\n" + describe(done.study, table, page, done.loading))
                    loading[name] = done.loading
                else:  # the rule that makes its model has failed
                    withdraw_summary(self.results)
            for contest in contests_of(self.results) if self.wanted >= runs.keys() else ():
                say("\n" + describe_contest(contest, loading))
            for name, run in runs.items():
                if error := run.failure():
                    say(f"\nroutetune: {f'{name} failed: ' * (len(runs) > 1)}{error}")

    def _release(self) -> None:
        if self._lock is not None:
            self._lock.close()
        self._lock = None


def _not_in_the_future(output: Path, now: float) -> None:
    """Snakemake would never make it again. A copy from a machine with another clock may be."""
    if output.exists() and output.stat().st_mtime > now:
        os.utime(output, (now - 2, now - 2))
