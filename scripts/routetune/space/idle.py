"""Guesses which knobs are about operators that a model does not have."""

import re
from collections.abc import Collection, Iterable

from routetune.space.knobs import Knob

# What a knob's name or help mentions, and the operators that it would then act on.
_SUBJECTS = {
    r"deconv": r"ConvTranspose",
    r"conv(?!er)|nchw|nhwc": r"Conv",
    r"mha|attention": r"Softmax|Attention",
    r"quant|dq|dynq|int8|i8|fp8|igemm|integer|nbits": r"Quantize|QLinear|Integer|NBits",
    r"pool": r"Pool",
    r"(group|inst|instance)[_ ]?norm": r"(Group|Instance)Norm",
    r"topk": r"TopK|ArgM",
    r"gelu": r"Gelu|Erf|Tanh|Sigmoid",
    r"dropout": r"Dropout",
    r"scatter": r"Scatter",
    r"grid_?sample": r"GridSample",
}


def idle_knobs(knobs: Iterable[Knob], operators: Collection[str] | None) -> frozenset[str]:
    """Only a guess, since a builder may rewrite one operator as another. None is dropped on it."""
    if operators is None:
        return frozenset()
    present = " ".join(operators)
    absent = [subject for subject, needed in _SUBJECTS.items() if not re.search(needed, present)]
    return frozenset(
        knob.name
        for knob in knobs
        if knob.risk != "lossy"  # such a knob brings in the operators that it names
        and any(re.search(subject, f"{knob.name} {knob.help}".lower()) for subject in absent)
    )
