"""Joins the parts into one model, and says how far its outputs are from the original's."""

from pathlib import Path

from routetune.errors import RouteError
from routetune.files import token
from routetune.measure.comparison import compare
from routetune.measure.tolerance import Tolerance
from routetune.study.parts import Parts, parts_of
from routetune.study.study import Study


def main(study: Study) -> None:
    with parts_of(study) as parts:
        parts.merge((draft := parts.scratch / token()) / "model.onnx")
        parts.hand_over(draft, "merged", last="model.onnx")
        folder = study.home / "merged"
        check = _check(study, parts, folder)
    study.say(f"{folder / 'model.onnx'} is the parts as one model. {check}")


def _check(study: Study, parts: Parts, folder: Path) -> str:
    try:
        # One after the other, since two sessions of a large model may not fit in memory.
        merged, original = (
            list(map(parts.cpu.open_file(path), parts.samples))
            for path in (folder / "model.onnx", parts.source[0])
        )
    except RouteError as error:
        return f"It was not checked. {error}"
    accuracy = compare(zip(merged, original, strict=True), study.settings.accuracy)
    if accuracy["fault"]:
        return f"Beside the original, its {accuracy['fault']}."
    distance = Tolerance("relative", None).loss(accuracy)
    if not distance:
        return "Its outputs equal the original's."
    return f"Its outputs differ from the original's by a relative distance of {distance:.3g}."
