"""What the user must know of a study whose check or timing says less than usual."""

from collections.abc import Iterable, Mapping, Sequence

from routetune.measure.settings import Accuracy
from routetune.model.case import Case

REACHED, IN_A_BODY = "reached", "inside an If, a Loop or a Scan"


def cautions(
    case: Case, accuracy: Accuracy, varying: Sequence[str], against_default: bool
) -> list[str]:
    """`varying` are the outputs that differ from run to run, within the limit."""
    notes = []
    if case.steering:
        notes.append(
            f"the values of {_listed(case.steering)} are made up, but decide how much work the "
            "model does. Give real `inputs:` or `values:` for times like those in use."
        )
    if against_default and accuracy.reference == "auto":
        notes.append(
            "ONNX Runtime cannot run this model, so routes are checked against the default "
            "route, and that against nothing. Give `references:` to check it too."
        )
    unchecked = [name for name in case.outputs if name in (*accuracy.ignore, *case.unanswered)]
    if len(unchecked) == len(case.outputs):
        notes.append("no route is checked, since the config leaves out every output.")
    elif unchecked:
        notes.append(f"the config leaves {_listed(unchecked)} unchecked.")
    if case.unlisted:
        notes.append(
            f"the model lists all its weights as inputs. {case.unlisted} of them are taken for "
            "constants, so no engine lets a caller override those."
        )
    if varying:
        notes.append(f"these outputs differ from run to run, within the limit: {_listed(varying)}.")
    if case.random and accuracy.seed is not None:
        notes.append(
            f"{' and '.join(case.random)} is seeded, in the engine too: each load of it draws the "
            "same series of numbers."
        )
    return notes


def reach_sentence(shares: Mapping[str, float]) -> str:
    """`shares` are by REACHED, or by the reason against."""
    reached = f"{shares.get(REACHED, 0):.0%} of the model's multiplications have a precision knob"
    rest = [f"{s:.0%} are {why}" for why, s in shares.items() if why != REACHED and s >= 0.005]
    return f"{reached}{'; ' * bool(rest)}{', and '.join(rest)}."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
