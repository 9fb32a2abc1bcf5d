"""Reads one side of a comparison: a results folder, a study's folder, best/, or a summary."""

from dataclasses import dataclass
from pathlib import Path

from routetune.backends.base import MANIFEST
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.measure.settings import SCORE
from routetune.measure.tolerance import Tolerance
from routetune.study.delivered import Delivered, decided, read_summary, tuned_from
from routetune.study.documents import Tuned
from routetune.study.results import SUMMARY
from routetune.study.terms import metric_of


@dataclass(frozen=True)
class Side:
    tuned: Tuned
    manifest: Json  # empty where only a summary is left
    evidence: Json  # and this is that summary's

    @property
    def model(self) -> str | None:
        digest: str | None = self.manifest.get("source", {}).get("digest")
        return digest

    @property
    def tolerance(self) -> Tolerance:
        given = self.tuned["settings"].get("accuracy", {})
        metric = SCORE if self.evidence.get("metric") == SCORE else metric_of(given)
        return Tolerance(metric, given.get("threshold"))

    @property
    def samples(self) -> int | None:
        count: int | None = (self.manifest.get("accuracy") or self.evidence).get("samples")
        return count

    def loss(self, tolerance: Tolerance) -> float | None:
        """A manifest has the loss by every metric, and a summary only by the study's."""
        if not (record := self.manifest.get("accuracy")):
            return self.evidence["loss"] if self.evidence["metric"] == tolerance.metric else None
        measured = all(tolerance.metric in by for by in record["losses"].values())
        return tolerance.loss(record) if measured or tolerance.metric == SCORE else None


def sides_in(path: Path) -> dict[str, Side | str]:
    """Each study by name, or the reason why there is nothing of it to compare."""
    if not (path := path.expanduser()).exists():
        raise ConfigError(f"{path} does not exist.")
    if path.name == MANIFEST or any((path / at / MANIFEST).is_file() for at in ("", "best")):
        delivered = Delivered.at(path)
        return {delivered.tuned["name"] if delivered.tuned else path.name: _side(delivered)}
    for folder in (path, path / "results"):
        if found := _of_results(folder):
            return found
    raise ConfigError(f"{path} holds no results. Name a results folder, or one study's folder.")


def _of_results(path: Path) -> dict[str, Side | str]:
    """A summary has only the latest run, while best/ outlasts the runs of other studies."""
    summary = read_summary(path if path.is_file() else path / SUMMARY)
    found: dict[str, Side | str] = {
        name: Side(tuned_from(entry, {}), {}, entry["accuracy"])
        for name, entry in decided(summary).items()
    }
    manifests = sorted(path.glob(f"[!.]*/best/{MANIFEST}"))
    found |= {manifest.parents[1].name: _side(Delivered.at(manifest)) for manifest in manifests}
    undecided = {one["name"] for one in summary.get("studies", ())} - decided(summary).keys()
    found |= dict.fromkeys(sorted(undecided), "its last run reached no verdict")
    for failure in summary.get("failures", ()):
        # Any engine that is there is an earlier run's. A config that is refused stops them all.
        names = [failure["name"]] if failure["name"] != "config" or not found else list(found)
        found |= dict.fromkeys(names, f"its last run failed: {failure['error'].splitlines()[0]}")
    return found


def _side(delivered: Delivered) -> Side | str:
    if not delivered.manifest:
        return f"its {MANIFEST} is damaged"
    if delivered.tuned is None:
        return f"it is from an earlier release, which has its timings only in {SUMMARY}"
    return Side(delivered.tuned, delivered.manifest, {})
