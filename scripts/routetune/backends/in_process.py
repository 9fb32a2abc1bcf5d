"""The trial of every back end that runs an ONNX model in this process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import ClassVar, Self

from routetune.backends.base import Outcome, Setup, TrialSpec, Workload
from routetune.backends.loaded import LoadingBackend, Runner
from routetune.errors import ConfigError
from routetune.files import digest, file_digest, made_once
from routetune.measure.losses import identical
from routetune.measure.mix import blend
from routetune.measure.records import AccuracyRecord, TimingRecord
from routetune.measure.sampling import time_alone
from routetune.measure.steadiness import check_steady
from routetune.measure.tolerance import only_if_ruined
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.cautions import cautions
from routetune.model.checking import Checker
from routetune.model.derived import Derived
from routetune.model.precision.target import Target
from routetune.model.rounding import (
    ceilings_of,
    floors_of,
    quantizes_itself,
    with_given,
    with_steps,
)
from routetune.model.tensors import Infer, Tensors
from routetune.space.precision import SCREEN, Layout, Sensitivities, is_precision

_REPRODUCTIONS = 3
_REPEATED_SAMPLES = 8


class InProcess(LoadingBackend):
    # The narrowest type that the device may compute in although the model does not ask for it.
    computes_in: ClassVar[str] = "float64"
    target: ClassVar[Target] = Target(kinds=())
    takes_seeds: ClassVar[bool] = False  # whether a seeded operator draws as in the reference

    @property
    def case(self) -> Case:
        return Case(**self.workload.details)

    def prepare(self) -> Workload:
        from routetune.model.precision.layout import layout_of  # onnx is slow to import
        from routetune.model.prepare import prepare_case

        settings, accuracy = self.settings, self.settings.accuracy
        if settings.model is None or settings.trtexec:
            raise ConfigError(f"backend: {settings.backend} takes a model, and no trtexec key.")
        case, model = prepare_case(settings, self.scratch, self.target.runtime_plugins)
        if self._is_seeded(case) and not self.takes_seeds:
            raise ConfigError(
                f"accuracy.seed: the {settings.backend} back end ignores the seeds of random "
                "operators. Give `values:` that turn the noise off, or use accuracy.ignore."
            )
        checks = any(name not in (*accuracy.ignore, *case.unanswered) for name in case.outputs)
        real = bool(settings.inputs) or case.score is not None
        own = [sample for sample in (*case.samples, *case.held_out) if not case.is_made(sample)]
        return Workload(
            identity={
                "case": case.digest,
                "plugins": [file_digest(Path(plugin)) for plugin in case.plugins],
                "timing": asdict(settings.timing),
                "accuracy": [accuracy.atol, accuracy.rtol, accuracy.reference],
            }
            | ({"ignore": sorted(set(accuracy.ignore))} if accuracy.ignore else {}),
            files=[*case.sources, *case.plugins],
            algorithm=accuracy.metric,
            threshold=accuracy.threshold,
            lossy=accuracy.threshold is not None and real and (checks or bool(accuracy.evaluate)),
            operators=case.operators,
            details=asdict(case),
            layout=asdict(layout_of(model, self.target)),
            samples=len(own) if real else 0,
            confirms=bool(case.held_out or accuracy.evaluate),
            own_check=True,
        )

    def set_up(self, kept: Path) -> Setup:
        case, derived = self.case, self._derived
        varying = []
        if case.random and not self._is_seeded(case):
            twice = [sample for sample in case.samples[:_REPEATED_SAMPLES] for _ in range(2)]
            outputs = derived.unoptimized(case).outputs(twice)
            varying = self._check_steady(zip(outputs[::2], outputs[1::2], strict=True))
        own = derived.write_references(case, kept) == "default"
        accuracy, floors = self.settings.accuracy, self._floors(own)
        ceilings = ceilings_of(case, self.computes_in)
        checker, cpu = self._checker(kept), derived.unoptimized(case)
        if quantizes_itself(case):
            ceilings = with_steps(ceilings, checker, cpu, derived.nudged, kept)
        if case.references:
            ceilings = with_given(ceilings, accuracy, floors, checker, cpu, kept)
        return Setup(
            floors,
            ceilings,
            labels=case.learned,
            repairable=not (own and self.target.runtime_plugins and accuracy.reference == "auto"),
            against_default=own,
            knobs=[knob.entry() for knob in derived.layout.knobs()],
            notes=cautions(case, accuracy, varying, own),
        )

    def _floors(self, against_itself: bool) -> dict[str, float]:
        # Measured against itself, the default route does not show how much rounding there is.
        return floors_of(self.case, self.computes_in if against_itself else "float64")

    def _checker(self, kept: Path) -> Checker:
        return Checker(self.case, self.settings.accuracy, kept, self._floors(against_itself=False))

    def _is_seeded(self, case: Case) -> bool:
        return bool(case.random) and self.settings.accuracy.seed is not None

    def _check_steady(self, pairs: Iterable[tuple[Tensors, Tensors]]) -> list[str]:
        accuracy, floors = self.settings.accuracy, self._floors(against_itself=True)
        accuracy = replace(accuracy, ignore=[*accuracy.ignore, *self.case.unanswered])
        return check_steady(pairs, accuracy, floors, self.case.random, self.takes_seeds)

    def sensitivity(self, kept: Path) -> Sensitivities:
        return self._derived.sensitivities()

    def build_ahead(self, spec: TrialSpec, kept: Path) -> None:
        if SCREEN not in spec.route:
            self.variant(spec.route).build(_for_the_builder(spec.route), spec.folder)

    def trial(self, spec: TrialSpec, kept: Path) -> Outcome:
        began, route = perf_counter(), _for_the_builder(spec.route)
        if SCREEN not in spec.route:
            return self.variant(spec.route)._try(replace(spec, route=route), kept, began)
        part = self._derived.part(int(spec.route[SCREEN]))
        # The user's function scores whole models only.
        accuracy = replace(self.settings.accuracy, evaluate=None)
        unscored = type(self)(
            replace(self.settings, accuracy=accuracy), self.scratch, self.workload
        )
        home, plain = Path(part.model).parent, self._of(part)
        default = made_once(home / "default", lambda folder: plain.build({}, folder))
        lowered = unscored._of(self._derived.lowered(part, spec.route))
        outcome = lowered._try(replace(spec, route=route, default=default), home, began)
        return replace(outcome, accuracy=only_if_ruined(outcome.accuracy))

    def variant(self, route: Mapping[str, str]) -> Self:
        """The back end, over the model at a route's precision."""
        return self._of(self._derived.lowered(self.case, route))

    def _of(self, case: Case) -> Self:
        return type(self)(self.settings, self.scratch, replace(self.workload, details=asdict(case)))

    @property
    def _derived(self) -> Derived:
        layout = Layout.of(self.workload.layout)
        return Derived(self.case, layout, self.target, self.scratch, self.settings)

    def _try(self, spec: TrialSpec, kept: Path, began: float) -> Outcome:
        if not spec.built:
            self.build(spec.route, spec.folder)
        build_s = perf_counter() - began
        timed = tensors.load(Path(self.case.timed))
        seeded, accuracy = self._is_seeded(self.case), None
        screen = partial(self._checker(kept).screen, is_default=spec.default is None)
        if seeded:  # each run draws on, so the samples must come first, as for the reference
            with self.open(spec.folder) as runner:
                accuracy = screen(runner.infer)
        before = self.memory_in_use()
        with self.open(spec.folder) as runner:
            first = {name: array.copy() for name, array in runner.infer(timed).items()}
            memory = max(0, self.memory_in_use() - before)
            accuracy = accuracy or screen(runner.infer)
            again = (runner.infer(timed) for _ in range(_REPRODUCTIONS))
            other = next((outputs for outputs in again if not identical(first, outputs)), None)
            accuracy["reproducible"] = other is None
            if other is not None and spec.default is None and not seeded:
                for name in self._check_steady([(first, other)]):
                    print(f"Output '{name}' differs from run to run, within the limit.")
            structure = runner.fingerprint()
            fingerprint = structure and digest(structure)
            timing = spec.known_timing(fingerprint) if fingerprint else None
            if timing is None:
                began = perf_counter()
                timing = self._over_shapes(runner, partial(self._time, runner, spec))
                timing["timing_s"] = perf_counter() - began
        if spec.default is None or self._checker(kept).differs(accuracy):  # it may take minutes
            accuracy = self._scored(accuracy, spec.folder, kept)
        return Outcome(accuracy, timing, build_s, memory, fingerprint)

    def confirm(
        self, engine: Path, default: Path, kept: Path, hopeless: Callable[[AccuracyRecord], bool]
    ) -> AccuracyRecord:
        with ExitStack() as stack:

            def reference() -> Infer:
                cpu = self._derived.unoptimized(self.case)
                wanted = self.settings.accuracy.reference == "auto"
                if wanted and cpu.outputs(self.case.samples[:1]):
                    return cpu.open()
                return stack.enter_context(self.open(default)).infer

            infer = stack.enter_context(self.open(engine)).infer
            record = self._checker(kept).confirm(infer, reference, self.scratch, hopeless)
        return self._scored(record, engine, kept) if record["complete"] else record

    def _scored(self, record: AccuracyRecord, engine: Path, kept: Path) -> AccuracyRecord:
        """On an engine loaded afresh, since a seeded one must draw as the reference did."""
        if not self.settings.accuracy.evaluate or record["fault"]:
            return record
        with self.open(engine) as runner:
            return record | self._checker(kept).score(runner.infer)

    def retime(self, engines: Sequence[Path]) -> list[TimingRecord]:
        timings = []
        for engine in engines:
            with self.open(engine) as runner:
                timings.append(self._over_shapes(runner, partial(self._alone, runner)))
        return timings

    def _over_shapes(self, runner: Runner, time: Callable[[Tensors], TimingRecord]) -> TimingRecord:
        case, timings = self.case, []
        for path in [shape["timed"] for shape in case.mix] or [case.timed]:
            runner.infer(timed := tensors.load(Path(path)))
            timings.append(time(timed) | runner.notes())
        return blend(timings, case.mix) if case.mix else timings[0]

    def _alone(self, runner: Runner, _timed: Tensors) -> TimingRecord:
        return time_alone(runner, self.settings.timing)


def _for_the_builder(route: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in route.items() if k != SCREEN and not is_precision(k)}
