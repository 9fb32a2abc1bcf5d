"""What the checks of a delivered engine share: their task, a device, and the default engine."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from routetune.backends.base import TrialSpec
from routetune.errors import MachineError, RouteError
from routetune.execution.remote import RemoteBackend
from routetune.files import Json, remove_folder
from routetune.measure.records import TimingRecord
from routetune.report.checks import Check
from routetune.study.documents import Tuned
from routetune.study.study import Study


@dataclass(frozen=True)
class Examination:
    engine: str
    checks: list[str]
    tuned: Tuned | None
    knows_limit: bool
    own_inputs: bool  # whether the user has named samples that are not the study's
    timed_at: Json = field(default_factory=dict)  # at other shapes, the speed is left for later


@dataclass(frozen=True)
class Examined:
    checks: dict[str, Check] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


def usual_shapes(profiles: Json) -> dict[str, list[int]]:
    """Those that are timed."""
    return {name: profile["opt"] for name, profile in profiles.items()}


class Bench:
    """`study` has been probed, with the settings that the engine was tuned on."""

    def __init__(self, study: Study, backend: RemoteBackend, task: Examination) -> None:
        workload, settings = replace(study.workload, delivered=task.engine), study.settings
        self.backend = replace(backend, spec=replace(backend.spec, workload=workload))
        self.study, self.task, self.engine = study, task, Path(task.engine)
        # The default route's trial gives the references and the score that nothing else does.
        self.needs_trial = "accuracy" in task.checks and bool(
            study.probed.setup.against_default or settings.references or settings.accuracy.evaluate
        )
        self._built: Path | None = None

    def default(self) -> Path:
        """The default route's engine, which is built here when it is first needed."""
        try:
            self._built = self._built or self._build()
        except RouteError as error:
            raise MachineError(f"The default route does not build here: {error}") from error
        return self._built

    def _build(self) -> Path:
        """With no trial where that will do, since one would also time it six times."""
        study, route, kept = self.study, self.study.space.baseline, self.study.store.folder
        remove_folder(folder := study.store.engine(route.id))
        folder.mkdir(parents=True)
        untimed = dict[str, TimingRecord]().get
        spec = TrialSpec(route.as_dict(), study.space.spell(route), folder, None, untimed)
        outcome = self.backend.build_ahead(spec, kept, study.log)
        built = any(folder.iterdir())
        if not outcome and (self.needs_trial or not built):
            self.backend.trial(replace(spec, built=built), kept, study.log)
        return folder
