"""Checks an engine's outputs: on a few samples in every trial, and on all before it can win."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path

from routetune.errors import ConfigError, RouteError
from routetune.files import read_json, write_json
from routetune.measure.comparison import Comparison, Expected, compare_all
from routetune.measure.records import AccuracyRecord
from routetune.measure.settings import Accuracy
from routetune.measure.tolerance import distance
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.evaluation import score
from routetune.model.padding import visible
from routetune.model.reference import keep_references, load_references, stored_at
from routetune.model.tensors import Infer, Tensors
from routetune.model.unoptimized import refusal

_FIRST_LOOK = 64  # samples, after which a hopeless engine is given up; then at each doubling
_MOST_CACHED_BYTES = 2e9


class Checker:
    """`kept` holds the references of the searched samples."""

    def __init__(
        self, case: Case, accuracy: Accuracy, kept: Path, floors: Mapping[str, float]
    ) -> None:
        self._case, self._accuracy, self._kept, self._floors = case, accuracy, kept, floors

    def screen(self, infer: Infer, is_default: bool) -> AccuracyRecord:
        """Checks the searched samples. The default route's outputs replace missing references."""
        missing = [s for s in self._case.samples if not stored_at(self._kept, s).exists()]
        own: dict[str, Tensors] = {}
        if is_default and missing:
            own = {sample: infer(tensors.load(Path(sample))) for sample in self._case.samples}
            answers = {sample: self._case.answered(own[sample]) for sample in missing}
            keep_references(self._kept, answers, self._accuracy.ignore)
        comparison = self._comparison()
        for sample, (inputs, expected) in zip(self._case.samples, self._searched(), strict=True):
            comparison.add(own.get(sample) or infer(inputs), expected)
        return comparison.record()

    def differs(self, record: AccuracyRecord) -> bool:
        """Whether the outputs differ by more than rounding, and so could change a score."""
        return any(distance(record, n) > self._floors.get(n, 0) for n in record["losses"])

    def confirm(
        self,
        infer: Infer,
        reference: Callable[[], Infer],
        scratch: Path,
        hopeless: Callable[[AccuracyRecord], bool],
    ) -> AccuracyRecord:
        """Checks every sample. `reference` opens the model that gives any missing references."""
        comparison, look = self._comparison(), _FIRST_LOOK
        for done, (inputs, expected) in enumerate(self._all(cache(reference), scratch), start=1):
            try:
                comparison.add(infer(inputs), expected)
            except RouteError as error:
                raise RouteError(f"On {expected.label}: {error}") from error
            if comparison.fault or done == look:
                if hopeless(record := comparison.record()):
                    return record | {"complete": False}
                look *= 2
        return comparison.record() | {"complete": True}

    def score(self, infer: Infer) -> AccuracyRecord:
        """What accuracy.evaluate adds to a record."""
        case, named = self._case, str(self._accuracy.evaluate)
        found = score(named, infer, case.inputs, tensors.load(Path(case.fixed)))
        if (expected := case.score) is None:  # the default route is the first to get here
            if not (path := self._kept / "score.json").exists():
                write_json(path, {"score": found})
            expected = read_json(path)["score"]
        return {"score": found, "model_score": expected, "score_drop": max(expected - found, 0.0)}

    def between(self, infer: Infer, reference: Infer) -> AccuracyRecord:
        """Compares two models on the searched samples, and ignores the stored references."""
        inputs = ((sample, tensors.load(Path(sample))) for sample in self._case.samples)
        pairs = [(infer(one), self._expected(name, one, reference(one))) for name, one in inputs]
        return compare_all(pairs, self._accuracy, self._floors)

    def against_given(self, infer: Infer) -> AccuracyRecord:
        """On the samples whose references the user gave."""
        comparison = self._comparison()
        for sample in (*self._case.samples, *self._case.held_out):
            if given := self._case.given(sample):
                inputs = tensors.load(Path(sample))
                expected = self._expected(sample, inputs, tensors.load(Path(given)))
                comparison.add(infer(inputs), expected)
        return comparison.record()

    def _comparison(self) -> Comparison:
        return Comparison(self._accuracy, lambda: (e for _, e in self._searched()), self._floors)

    def _searched(self) -> Iterator[tuple[Tensors, Expected]]:
        references = load_references(self._case, self._kept)
        for sample, outputs in zip(self._case.samples, references, strict=True):
            inputs = tensors.load(Path(sample))
            yield inputs, self._expected(sample, inputs, outputs)

    def _all(
        self, reference: Callable[[], Infer], scratch: Path
    ) -> Iterator[tuple[Tensors, Expected]]:
        case, cached = self._case, 0
        for inputs, expected in self._searched():
            if case.random:  # a seeded reference must have drawn as often as the engine
                reference()(inputs)
            yield inputs, expected
        for sample in case.held_out:
            inputs, path = tensors.load(Path(sample)), case.given(sample)
            if (file := Path(path or stored_at(scratch, sample))).exists():
                outputs = tensors.load(file)
            else:
                try:
                    outputs = case.answered(reference()(inputs))
                except RouteError as error:
                    raise ConfigError(refusal(case, sample, str(error))) from error
            cached += sum(array.nbytes for array in outputs.values())
            if not file.exists() and cached < _MOST_CACHED_BYTES and not case.random:
                tensors.save(file, outputs)
            yield inputs, self._expected(sample, inputs, outputs, held_out=True)

    def _expected(
        self, sample: str, inputs: Tensors, outputs: Tensors, held_out: bool = False
    ) -> Expected:
        case, shown = self._case, visible(self._case.padded, inputs, outputs)
        batches = {array.shape[:1] for array in inputs.values() if array.ndim > 1}
        columns = [name for name, array in outputs.items() if array.shape in batches]
        return Expected(outputs, case.label(sample), shown, case.is_made(sample), held_out, columns)
