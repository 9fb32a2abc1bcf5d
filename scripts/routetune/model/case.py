"""A model with its shapes and samples, ready for any back end."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from routetune.measure.records import MixedShape
from routetune.model.tensors import Tensors


@dataclass(frozen=True)
class Case:
    """A sample is a file that `tensors.save` wrote: sample-N, or made-N if it is made of others."""

    model_files: list[str]  # the model, then its external weights
    plugins: list[str]  # libraries of custom operators
    inputs: dict[str, str]  # the name of each one's numpy type
    outputs: dict[str, str]
    profiles: dict[str, dict[str, list[int]]]  # each input's "min", "opt" and "max" shape
    samples: list[str]  # those that calibrate, and on which each trial is checked
    timed: str  # the sample that is timed, which has the "opt" shapes
    references: list[str]  # the user's own, one for each sample-N, or none
    operators: list[str]
    weight_types: list[str]
    digest: str
    held_out: list[str] = field(default_factory=list)  # the samples that only confirm a winner
    labels: dict[str, str] = field(default_factory=dict)  # what messages call a sample, by stem
    padded: dict[str, list[str]] = field(default_factory=dict)  # as `padding.visible` takes it
    fixed: str = ""  # a file of the inputs that a caller may leave out
    score: float | None = None  # the model's own, under accuracy.evaluate
    mix: list[MixedShape] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # the user's files that it was made from
    made_up: list[str] = field(default_factory=list)  # the inputs whose values are generated
    steering: list[str] = field(default_factory=list)  # those of them that set the amount of work
    random: list[str] = field(default_factory=list)  # the types of its random operators
    unanswered: list[str] = field(default_factory=list)  # outputs that `references` leaves out
    learned: list[str] = field(default_factory=list)  # outputs that depend on the weights
    unlisted: int = 0  # weights that the file lists as inputs, and no engine takes

    @property
    def model(self) -> str:
        return self.model_files[0]

    def within(self, folder: Path) -> "Case":
        """With each path that is relative taken from a folder."""
        keys = ("model_files", "samples", "references")
        moved: dict[str, Any] = {k: [str(folder / p) for p in getattr(self, k)] for k in keys}
        return replace(self, timed=str(folder / self.timed), **moved)

    def is_made(self, sample: str) -> bool:
        return Path(sample).stem.startswith("made-")

    def label(self, sample: str) -> str:
        return self.labels.get(stem := Path(sample).stem, stem.replace("-", " "))

    def given(self, sample: str) -> str | None:
        """The user's reference for a sample."""
        if not self.references or self.is_made(sample):
            return None
        return self.references[int(Path(sample).stem.removeprefix("sample-"))]

    def answered(self, outputs: Tensors) -> Tensors:
        return {name: array for name, array in outputs.items() if name not in self.unanswered}
