"""What trtexec's accuracy flags do check, which can be less than they seem to."""

from collections.abc import Iterator, Mapping

from routetune.backends.trtexec.command import Command

# It skips an output of any other type, with a warning. Its parser turns float64 into float32.
_COMPARED = ("float32", "float64", "float16", "int32", "int8")


def outputs_to_check(command: Command, types: Mapping[str, str]) -> list[str]:
    """The references stand in for the outputs of a model that only trtexec can read."""
    return list(types or _referenced(command))


def gaps(command: Command, types: Mapping[str, str]) -> list[str]:
    """Why some output will have no loss. `types` are those of the model's outputs."""
    referenced = _referenced(command)
    if not referenced:
        idle = command.value("--accuracyThreshold") is not None
        why = "--accuracyThreshold does nothing without" if idle else "the command has no"
        return [f"no output is checked, since {why} --loadRefOutputs"]
    return list(_gaps_by_output(referenced, types))


def notes(command: Command, types: Mapping[str, str]) -> list[str]:
    found = gaps(command, types)
    if found:
        found.append("a route that changes a lossy knob can win only if every output is checked")
    if command.value("--refPair") is not None:
        found.append("trtexec checks every --refPair, but reports only the last one's losses")
    return [f"{sentence}." for sentence in found]


def _gaps_by_output(referenced: list[str], types: Mapping[str, str]) -> Iterator[str]:
    for name, kind in types.items():
        if kind and kind not in _COMPARED:
            yield f"output '{name}' is not checked, since trtexec does not compare {kind} values"
        elif name not in referenced:
            yield f"output '{name}' is not checked, since --loadRefOutputs has no file for it"


def _referenced(command: Command) -> list[str]:
    return list({name: None for pair in command.tensors("--loadRefOutputs") for name in pair})
