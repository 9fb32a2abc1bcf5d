"""What `verify` has found, as a record and as lines of text."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum

from routetune.files import Json

FORMAT = 1


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNCHECKED = "unchecked"  # it should have been checked, and could not be
    SKIPPED = "skipped"  # there is nothing to check, or the user has left it out


@dataclass(frozen=True)
class Check:
    status: Status
    text: str
    figures: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Verification:
    folder: str
    checks: dict[str, Check]  # files, model, accuracy and speed
    notes: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)  # of this machine, if it was used

    @property
    def outcome(self) -> str:
        if self._with(Status.FAILED):
            return "failed"
        return "incomplete" if self._with(Status.UNCHECKED) else "passed"

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def __bool__(self) -> bool:
        """So that `assert verify(folder)` cannot pass by mistake."""
        return self.passed

    def as_json(self) -> Json:
        return {"format": FORMAT, "outcome": self.outcome, **asdict(self)}

    def __str__(self) -> str:
        lines = [
            f"{check.status.upper() if check.status is Status.FAILED else check.status:<10} "
            f"{name:<9} {check.text}"
            for name, check in self.checks.items()
        ]
        lines += [f"{'note':<20} {note}" for note in self.notes]
        ending = "is verified"
        if failed := self._with(Status.FAILED):
            ending = f"has failed: {', '.join(failed)}"
        elif unchecked := self._with(Status.UNCHECKED):
            ending = f"is not verified, since this could not be checked: {', '.join(unchecked)}"
        elif skipped := self._with(Status.SKIPPED):
            ending += f", apart from what is skipped: {', '.join(skipped)}"
        indented = (line.replace("\n", "\n" + " " * 21) for line in lines)
        return "\n".join([*indented, "", f"{self.folder} {ending}."])

    def _with(self, status: Status) -> list[str]:
        return [name for name, check in self.checks.items() if check.status is status]
