"""Knob databases, in the format that `trtexec --helpBuildRoute` prints."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from routetune.errors import ExpressionError, nearest
from routetune.schemas import problem

Risk = Literal["safe", "lossy", "unsafe"]

# Help text which says that a knob changes what the model computes, or is not meant to be moved.
_CHANGES_MEANING = re.compile(
    r"causal mask|user must ensure|\bignore (io|input)|required for functionality|\(testing\)",
    re.IGNORECASE,
)
_LOSES_PRECISION = re.compile(
    r"imprecise|approx|fp16 acc|\bfor fp8 kernels|to hgemm|to hconv|fast.?math", re.IGNORECASE
)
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


class KnobEntry(TypedDict):
    option: str
    allowed_values: str
    default_value: str
    help: NotRequired[str]
    risk: NotRequired[Risk]  # trtexec prints none of these last three
    swept: NotRequired[bool]
    attributes: NotRequired[list[str]]


class KnobDatabase(TypedDict):
    tuner_version: NotRequired[str]
    tuner_options: list[KnobEntry]


@dataclass(frozen=True)
class Knob:
    name: str
    default: str
    values: tuple[str, ...] | None  # None: the knob is open and lists no values
    help: str = ""
    risk: Risk = "safe"
    integer: bool = True  # what an open knob takes
    swept: bool = True  # whether it may be in the default expression
    attributes: tuple[str, ...] = ()  # of any value but the default, beside "lossy"

    def checked(self, value: str) -> str:
        """The value in its one spelling. TensorRT ignores a bad value, so it must not get one."""
        if self.values is not None:
            if value not in self.values and value != self.default:
                raise ExpressionError(
                    f"{self.name} cannot be '{value}'; it takes {', '.join(self.values)}. "
                    + nearest(value, self.values)
                )
            return value
        if not self.integer and re.fullmatch(r"[^\s\[\]|]+", value):
            return value
        if not re.fullmatch(r"[+-]?[0-9]{1,19}", value):
            raise ExpressionError(f"{self.name} cannot be '{value}'; it takes a whole number.")
        return str(int(value))

    def entry(self) -> KnobEntry:
        """The knob as a database lists it."""
        form = "int" if self.values is None else f"[{'|'.join(self.values)}]"
        return {
            "option": self.name,
            "allowed_values": f"{self.name}={form}",
            "default_value": self.default,
            "help": self.help,
            "risk": self.risk,
            "swept": self.swept,
            "attributes": list(self.attributes),
        }


Knobs = Mapping[str, Knob]


def database(version: str, knobs: Iterable[Knob]) -> KnobDatabase:
    return {"tuner_version": version, "tuner_options": [knob.entry() for knob in knobs]}


def read_database(text: str) -> KnobDatabase:
    """The database in `text`, which may have log lines before and after it."""
    start = re.search(r'\{\s*"tuner_(version|options)"', text)
    if start is None:
        raise ExpressionError("No knob database found: expected what --helpBuildRoute prints.")
    try:
        content: KnobDatabase = json.JSONDecoder().raw_decode(text, start.start())[0]
    except (ValueError, RecursionError) as error:
        raise ExpressionError(f"The knob database is cut off or not JSON: {error}.") from error
    if fault := problem("knobs", content):
        raise ExpressionError(f"The knob database is malformed. {fault}")
    return content


def knobs_of(content: KnobDatabase) -> Knobs:
    return {entry["option"]: _knob(entry) for entry in content["tuner_options"]}


def _knob(entry: KnobEntry) -> Knob:
    form = entry["allowed_values"].rpartition("=")[2].strip()
    listed = tuple(value.strip() for value in form.strip("[]").split("|"))
    bounded = form.startswith("[") and "..." not in listed
    default, text = entry["default_value"], entry.get("help", "")
    return Knob(
        name=entry["option"],
        default=default,
        values=listed if bounded else None,
        help=text,
        risk=entry.get("risk") or _risk(text, default),
        integer="int" in form or listed[0].isdigit(),
        swept=entry.get("swept", True),
        attributes=tuple(entry.get("attributes", ())),
    )


def _risk(text: str, default: str) -> Risk:
    if _CHANGES_MEANING.search(text):
        return "unsafe"
    # Switching off a shortcut that is on by default can only add precision.
    return "lossy" if default == "off" and _LOSES_PRECISION.search(text) else "safe"


def default_expression(knobs: Knobs, lossy: bool) -> str:
    """Every knob that lists its values and is safe to sweep, with the lossy ones on request."""
    risks = ("safe", "lossy") if lossy else ("safe",)
    return every_value(knob for knob in knobs.values() if knob.swept and knob.risk in risks)


def every_value(knobs: Iterable[Knob]) -> str:
    return " ".join(
        f"{knob.name}=[{'|'.join(knob.values)}]"
        for knob in knobs
        if knob.values is not None and len(knob.values) > 1
    )


def idle_knobs(knobs: Iterable[Knob], operators: Collection[str] | None) -> frozenset[str]:
    """Those about operators that the model lacks.

    A builder may rewrite one operator as another, so this is a guess, and no knob is dropped on it.
    """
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
