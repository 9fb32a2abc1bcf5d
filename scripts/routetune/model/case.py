"""A model with its shapes and samples, ready for any back end."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from routetune.files import Json


@dataclass(frozen=True)
class Case:
    model_files: list[str]  # the model, then its external weights
    plugins: list[str]  # libraries of custom operators
    inputs: dict[str, str]  # the name of each one's numpy type
    outputs: dict[str, str]
    profiles: dict[str, dict[str, list[int]]]  # each input's "min", "opt" and "max" shape
    samples: list[str]  # for the accuracy check, as `tensors.save` writes them
    timed: str  # the sample that is timed, which has the "opt" shapes
    references: list[str]  # the user's own, one for each sample, or none
    operators: list[str]
    weight_types: list[str]
    digest: str
    mix: list[Json] = field(default_factory=list)  # each shape's "label", "weight" and "timed"
    sources: list[str] = field(default_factory=list)  # the user's files that it was made from
    made_up: list[str] = field(default_factory=list)  # the inputs whose values are generated
    steering: list[str] = field(default_factory=list)  # those of them that set the amount of work
    random: list[str] = field(default_factory=list)  # the types of its random operators
    unanswered: list[str] = field(default_factory=list)  # outputs that `references` leaves out

    @property
    def model(self) -> str:
        return self.model_files[0]

    def within(self, folder: Path) -> "Case":
        """With each path that is relative taken from a folder."""
        lists = {"model_files": self.model_files, "samples": self.samples}
        lists["references"] = self.references
        moved: Json = {key: [str(folder / path) for path in paths] for key, paths in lists.items()}
        return replace(self, timed=str(folder / self.timed), **moved)
