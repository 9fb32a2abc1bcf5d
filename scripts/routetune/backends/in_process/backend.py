"""A model's trial: its build at the route's precision, the check of its outputs, its timing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import ClassVar, Self

from routetune.backends.base import Outcome, Setup, TrialSpec, Workload
from routetune.backends.in_process.converting import checked_route
from routetune.backends.in_process.references import References
from routetune.backends.loaded import LoadingBackend, Runner
from routetune.files import digest, made_once
from routetune.measure.losses import identical
from routetune.measure.mix import blend
from routetune.measure.records import AccuracyRecord, TimingRecord
from routetune.measure.tolerance import only_if_ruined
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.cautions import reach_sentence
from routetune.model.derived import Derived
from routetune.model.precision.target import Target
from routetune.model.tensors import Infer, Tensors
from routetune.space.precision import SCREEN, Layout, Sensitivities, shapes_the_graph

_REPRODUCTIONS = 3


class InProcess(LoadingBackend):
    # The narrowest type that the device may compute in although the model does not ask for it.
    computes_in: ClassVar[str] = "float64"
    target: ClassVar[Target] = Target(kinds=())
    takes_seeds: ClassVar[bool] = False  # whether a seeded operator draws as in the reference
    idle: Sequence[str] = ()  # `build` may name the knobs that found nothing to do

    @property
    def case(self) -> Case:
        return Case(**self.workload.details)

    def prepare(self) -> Workload:
        from routetune.backends.in_process.workload import workload_of  # onnx is slow to import

        return workload_of(self.settings, self.scratch, self.target, self.takes_seeds)

    def kinds_lacking(self) -> list[str]:
        """Those of the target's kinds that this device does not have."""
        return []

    def set_up(self, kept: Path) -> Setup:
        setup = self._references.set_up(self._derived_here, self.target, kept)
        shares = self.workload.reach
        return replace(setup, notes=[*setup.notes, *([reach_sentence(shares)] if shares else [])])

    def sensitivity(self, kept: Path) -> Sensitivities:
        return self._derived_here.sensitivities()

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

    def convert(self, expression: str, path: Path) -> tuple[list[Path], Counter[str]]:
        """Writes the model at the precision of a route, with no device.

        Gives its files, and how many heavy operators have each kind.
        """
        route, counts = checked_route(expression, self._derived.layout, self.workload.samples > 0)
        return self._derived.write_lowered(route, path), counts

    def _of(self, case: Case) -> Self:
        return type(self)(self.settings, self.scratch, replace(self.workload, details=asdict(case)))

    @property
    def _derived(self) -> Derived:
        layout = Layout.of(self.workload.layout)
        return Derived(self.case, layout, self.target, self.scratch, self.settings)

    @property
    def _derived_here(self) -> Derived:
        layout = Layout.of(self.workload.layout).without(self.kinds_lacking())
        return Derived(self.case, layout, self.target, self.scratch, self.settings)

    @property
    def _references(self) -> References:
        return References(self.case, self.settings.accuracy, self.computes_in, self.takes_seeds)

    def _try(self, spec: TrialSpec, kept: Path, began: float) -> Outcome:
        if not spec.built:
            self.build(spec.route, spec.folder)
        build_s = perf_counter() - began
        timed = tensors.load(Path(self.case.timed))
        seeded, accuracy = self._references.seeded, None
        checker = self._references.checker(kept)
        screen = partial(checker.screen, is_default=spec.default is None)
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
                for name in self._references.check_steady([(first, other)]):
                    print(f"Output '{name}' differs from run to run, within the limit.")
            structure = runner.fingerprint()
            fingerprint = structure and digest(structure)
            timing = self._timing(runner, spec, fingerprint)
        if spec.default is None or checker.differs(accuracy):  # it may take minutes
            accuracy = self._scored(accuracy, spec.folder, kept)
        return Outcome(accuracy, timing, build_s, memory, fingerprint, list(self.idle))

    def confirm(
        self, engine: Path, default: Path, kept: Path, hopeless: Callable[[AccuracyRecord], bool]
    ) -> AccuracyRecord:
        checker = self._references.checker(kept)
        with ExitStack() as stack:

            def reference() -> Infer:
                cpu = self._derived.unoptimized(self.case)
                wanted = self.settings.accuracy.reference == "auto"
                if wanted and cpu.outputs(self.case.samples[:1]):
                    return cpu.open()
                return stack.enter_context(self.open(default)).infer

            infer = stack.enter_context(self.open(engine)).infer
            record = checker.confirm(infer, reference, self.scratch, hopeless)
        return self._scored(record, engine, kept) if record["complete"] else record

    def _scored(self, record: AccuracyRecord, engine: Path, kept: Path) -> AccuracyRecord:
        """On an engine loaded afresh, since a seeded one must draw as the reference did."""
        if not self.settings.accuracy.evaluate or record["fault"]:
            return record
        with self.open(engine) as runner:
            return record | self._references.checker(kept).score(runner.infer)

    def _over_shapes(self, runner: Runner, time: Callable[[Tensors], TimingRecord]) -> TimingRecord:
        case, timings = self.case, []
        for path in [shape["timed"] for shape in case.mix] or [case.timed]:
            runner.infer(timed := tensors.load(Path(path)))
            timings.append(time(timed) | runner.notes())
        return blend(timings, case.mix) if case.mix else timings[0]


def _for_the_builder(route: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in route.items() if not shapes_the_graph(k)}
