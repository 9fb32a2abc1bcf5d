"""Where a run's files are. The rules spell the same paths, with wildcards."""

import re
from dataclasses import dataclass
from pathlib import Path

from routetune.files import read_json_if_whole, remove_folder

RUNS = ".runs"


@dataclass(frozen=True)
class Results:
    path: Path = Path("results")  # a module's prefix goes before it

    @property
    def runs(self) -> Path:
        return self.path / RUNS

    @property
    def gathered(self) -> Path:
        """Says which studies the summary is of, and what it held."""
        return self.runs / "gathered.json"

    @property
    def studies(self) -> Path:
        return self.runs / "studies.json"

    @property
    def jobs_lock(self) -> Path:
        return self.runs / "jobs.lock"

    def run_of(self, study: str) -> "RunFolder":
        return RunFolder(self.runs / study)

    def latest_runs(self) -> list["RunFolder"]:
        """One for each study of the config that was run last, in its order."""
        listed = read_json_if_whole(self.studies) or {}
        return [self.run_of(name) for name in listed.get("studies", ())]


class RunFolder:
    """One study's working files."""

    def __init__(self, path: Path) -> None:
        self.path, self.results = path, Results(path.parents[1])
        self.request = path / "request.json"  # written by every run
        self.settings = path / "settings.json"  # written only when the study is out of date
        self.workload = path / "workload.json"
        self.probe = path / "probe.json"
        self.search = path / "search.json"
        self.repair = path / "repair.json"
        self.published = path / "published.json"
        self.contest = path / "contest.json"  # in the first of several back ends' studies
        self.verified = path / "verified.json"  # there if this run has verified the engine
        self.error = path / "error.txt"
        self.stopped = path / "stopped"  # there once no more of the study's jobs should run
        self.scratch = (path / "scratch").absolute()

    @classmethod
    def around(cls, file: Path) -> "RunFolder":
        """A file that is beside the studies' folders counts as the first study's."""
        if file.parent.name == RUNS:
            return Results(file.parents[1]).latest_runs()[0]
        return cls(next(folder for folder in file.parents if folder.parent.name == RUNS))

    def start_afresh(self) -> None:
        for path in (self.search, self.repair, self.published):
            path.unlink(missing_ok=True)
        for folder in (*self.path.iterdir(), *self.path.glob("logs/*")):
            if re.fullmatch(r"scratch|[0-9a-f]{16}|\.[0-9a-f]{12}", folder.name):
                remove_folder(folder)
        self.scratch.mkdir()

    def failure(self) -> str | None:
        """A cluster may have tried a failed job again, and got to the end."""
        recovered = any(self.path.glob("*/verdict.json")) and not self.stopped.exists()
        return self.error.read_text("utf-8") if self.error.exists() and not recovered else None


class SearchFolder:
    """The outputs of a study's search. Its name is the study's identity."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.timings = path / "timings"
        self.verdict = path / "verdict.json"
        self.engine = path / "engine"

    def plan(self, wave: int) -> Path:
        return self.path / f"plan-{wave}.json"

    def plans(self) -> list[Path]:
        return [self.plan(wave) for wave in range(len(list(self.path.glob("plan-*.json"))))]

    def timing(self, route_id: str) -> Path:
        return self.timings / f"{route_id}.json"

    def confirmed(self, wave: int, route_id: str) -> Path:
        return self.path / f"confirmed-{wave}" / f"{route_id}.json"
