"""How to time an engine, and how to judge its outputs."""

from dataclasses import dataclass, field

from routetune.errors import ConfigError
from routetune.files import Json
from routetune.measure.records import AccuracyRecord

POOLED = ("top1", "kl")  # the metrics that are means over the rows of all samples
SCORE = "score"  # the metric under accuracy.evaluate
CHECK: AccuracyRecord = {"check": 2}  # An engine whose record lacks this is built again.
_OPPOSITES = {"cos": "a cosine similarity", "top1": "a share of rows that agree"}


@dataclass(frozen=True)
class Timing:
    mode: str = "warm"
    rule: str = "stdrel"
    samples: int = 100
    max_noise: float = 0.005
    min_samples: int = 10
    min_seconds: float = 0.1
    max_seconds: float = 0.25
    warmup_seconds: float = 0.1

    @classmethod
    def of(cls, given: Json, needs_tail: bool = False) -> "Timing":
        defaults: Json = {"min_samples": 200} if needs_tail else {}
        if given.get("rule", "stdrel") != "stdrel":
            defaults["max_seconds"] = 15  # these rules are chosen to be followed to their end
        elif "min_seconds" in given:
            defaults["max_seconds"] = max(cls.max_seconds, 2 * given["min_seconds"])
        if given.get("rule") == "count" and "samples" in given:
            defaults["min_samples"] = max(2, min(cls.min_samples, given["samples"]))
        return cls(**defaults | given)


@dataclass(frozen=True)
class Accuracy:
    algorithm: str = "l0"
    threshold: float | None = None
    evaluate: str | None = None  # FILE.py:FUNCTION, whose score takes the place of the algorithm
    margin: float | None = None  # standard deviations that a lossy route's losses must leave
    atol: float = 1e-5
    rtol: float = 1e-5
    reference: str = "auto"
    ignore: list[str] = field(default_factory=list)  # outputs that go unchecked
    seed: int | None = None  # for the model's random operators

    @property
    def metric(self) -> str:
        return SCORE if self.evaluate else self.algorithm


def check_threshold(place: str, algorithm: str, threshold: float | None) -> None:
    """Refuses a similarity, which as a loss would let nearly any output pass."""
    if threshold is None or algorithm not in _OPPOSITES or threshold <= 0.5:
        return
    meant = 1 - (threshold if threshold <= 1 else threshold / 100)
    remedy = f"For that, write {meant:.6g}." if 0 <= meant <= 0.5 else "It is at most 0.5."
    raise ConfigError(
        f"{place} is the largest {algorithm} loss, where 0 means equal, but {threshold:g} looks "
        f"like {_OPPOSITES[algorithm]}. {remedy}"
    )
