"""Outputs that differ between two runs of one engine on one sample."""

from collections.abc import Iterable, Mapping, Sequence

from routetune.errors import ConfigError
from routetune.measure.comparison import Outputs, compare
from routetune.measure.losses import identical
from routetune.measure.settings import Accuracy
from routetune.measure.tolerance import Tolerance


def check_steady(
    pairs: Iterable[tuple[Outputs, Outputs]],
    accuracy: Accuracy,
    floors: Mapping[str, float],
    operators: Sequence[str],
    seedable: bool,
) -> list[str]:
    """Lists the outputs that differ within the limit, and refuses any that differ by more.

    `operators` are the model's random ones.
    """
    tolerance = Tolerance(accuracy.metric, accuracy.threshold, floors)
    beyond: dict[str, bool] = {}
    for one, other in pairs:
        for name in (name for name in one if name not in accuracy.ignore):
            if not identical(alone := {name: one[name]}, other):
                found = compare([(other, alone)], accuracy, floors)
                breach = tolerance.breach(found, {"losses": {}})
                beyond[name] = beyond.get(name, False) or breach is not None
    if names := [name for name, far in beyond.items() if far]:
        raise ConfigError(_refusal(names, operators, seedable))
    return list(beyond)


def _refusal(names: Sequence[str], operators: Sequence[str], seedable: bool) -> str:
    cause = f", since the model has {' and '.join(operators)}" if operators else ""
    ways = ["Give `inputs:` or `values:` that turn the noise off, if the model has such an input."]
    if operators and seedable:
        ways.append("Seed the random operators: `accuracy: {seed: 1}`.")
    ways.append(f"Leave them unchecked: `accuracy: {{ignore: {list(names)}}}`.")
    return (
        f"These outputs differ from run to run on the same inputs{cause}, so no route can be "
        f"checked: {', '.join(map(repr, names))}. Do one of these:\n    " + "\n    ".join(ways)
    )
