"""How to time an engine, and how to judge its outputs."""

from dataclasses import dataclass, field

from routetune.files import Json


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
    margin: float = 4  # standard deviations of the samples' losses, for lower precision
    shorten: bool = True  # whether that is also checked on padded samples cut short
    atol: float = 1e-5
    rtol: float = 1e-5
    reference: str = "auto"
    ignore: list[str] = field(default_factory=list)  # outputs that go unchecked
    seed: int | None = None  # for the model's random operators
